//! Downloads: the file appears whole or not at all.

use super::*;

/// Downloads over a file that holds `old`, and gives what the file holds afterwards.
fn replace(request: RequestBuilder) -> (Result<Response<u64>, Error>, Vec<u8>) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    fs::write(&path, "old").unwrap();
    let watched = path.clone();
    let request = request.on_progress(move |_| assert_eq!(fs::read(&watched).unwrap(), b"old"));
    let result = request.download(&path).wait();
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1, "a part was left");
    (result, fs::read(path).unwrap())
}

#[test]
fn a_download_is_resumed_and_reports_its_progress() {
    let data = noise(1_500_000, 1);
    let server = serve([
        Reply::redirect(302, "/b"),
        Reply::resource(data.clone(), "\"v\"").close_after(280_000),
    ]);
    let (folder, (note, notes)) = (tempfile::tempdir().unwrap(), Notes::<Progress>::pair());
    let request = client().get(server.url("/")).on_progress(move |progress| note.add(*progress));
    let response = request.download(folder.path().join("file")).wait().unwrap();
    assert_eq!((response.status().as_u16(), *response.body()), (200, 1_500_000));
    assert!(fs::read(folder.path().join("file")).unwrap() == data);
    assert_eq!((server.request_count(), last(&server).path()), (7, "/b"));
    let progress = notes.take();
    assert!(progress.is_sorted_by(|a, b| a.bytes() < b.bytes()));
    assert!(progress.iter().all(|progress| progress.total() == Some(1_500_000)));
    assert_eq!(progress.last().unwrap().bytes(), 1_500_000);
}

#[test]
fn a_download_that_cannot_be_resumed_starts_again() {
    let (old, new) = (noise(700_000, 1), noise(1000, 2));
    let cut = Reply::resource(old.clone(), "\"v\"").close_after(600_000);
    let wrong = Reply::status(206)
        .header("content-range", "bytes 5-9/700000")
        .header("etag", "\"v\"")
        .body("wrong");
    for (mut replies, new) in [
        (vec![Reply::ok(old).close_after(600_000)], new.clone()),
        (vec![cut.clone()], new.clone()),
        (vec![cut.clone()], Vec::new()),
        (vec![cut.clone(), Reply::status(400)], new.clone()),
        (vec![cut.clone(), Reply::status(412)], new.clone()),
        (vec![cut.clone(), Reply::status(416)], new.clone()),
        (vec![cut.clone(), Reply::status(501)], new.clone()),
        (vec![cut, wrong], new),
    ] {
        replies.push(Reply::resource(new.clone(), "\"w\""));
        let server = serve(replies);
        let (response, file) = replace(client().get(server.url("/")));
        assert_eq!(response.unwrap().headers()["etag"], "\"w\"");
        assert!(file == new);
    }
}

#[test]
fn chunks_overrule_a_declared_length() {
    for length in [2, 9] {
        let head =
            format!("HTTP/1.1 200 OK\r\ncontent-length: {length}\r\ntransfer-encoding: chunked");
        let server = serve([Reply::raw(format!("{head}\r\n\r\n5\r\nwhole\r\n0\r\n\r\n"))]);
        let (response, file) = replace(client().get(server.url("/")));
        assert_eq!((*response.unwrap().body(), &file[..]), (5, &b"whole"[..]));
    }
}

#[test]
fn a_failed_download_keeps_the_file_that_was_there() {
    let cut = Reply::resource(noise(1000, 1), "\"v\"").close_after(400);
    for (replies, kind, words) in [
        (vec![Reply::ok(noise(1000, 1)).close_after(400)], ErrorKind::Failed, "after 3 attempts"),
        (vec![Reply::status(404).body("gone")], ErrorKind::Status, "404"),
        (vec![cut, Reply::status(403)], ErrorKind::Auth, "403"),
        (vec![Reply::status(304)], ErrorKind::Status, "304"),
        (
            vec![Reply::status(206).header("content-range", "bytes 0-1/9").body("ab")],
            ErrorKind::Failed,
            "other than",
        ),
        (vec![Reply::ok(noise(2001, 1)).chunked()], ErrorKind::Failed, "over the cap"),
    ] {
        let server = serve(replies);
        let (result, file) = replace(client().get(server.url("/")).max_body(2000));
        assert_says(&result.unwrap_err(), kind, words);
        assert_eq!(file, b"old");
    }
}

#[test]
fn a_path_that_cannot_be_written_fails_before_anything_is_sent() {
    let (server, folder) = (healthy(), tempfile::tempdir().unwrap());
    for name in ["", "new/", "missing/file", &"x".repeat(300)] {
        let path = folder.path().join(name);
        let error = client().download(server.url("/"), &path).wait().unwrap_err();
        assert_says(&error, ErrorKind::File, &format!("cannot write {}", path.display()));
    }
    assert_eq!(server.connection_count(), 0);
}

#[cfg(unix)]
#[test]
fn a_download_writes_through_a_link_and_keeps_the_files_mode() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let (server, folder) = (healthy(), tempfile::tempdir().unwrap());
    let (file, link) = (folder.path().join("file"), folder.path().join("link"));
    fs::write(&file, "old").unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o700)).unwrap();
    symlink(&file, &link).unwrap();
    client().download(server.url("/"), &link).wait().unwrap();
    assert_eq!(fs::read(&file).unwrap(), b"ok");
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o700);
}
