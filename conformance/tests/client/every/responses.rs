//! Buffered responses: decoding, caps, the status check, classifiers and conditional GET.

use super::*;
use redial_kit::{MAX_HEAD_BYTES, MAX_HEADERS};

fn fetch(reply: Reply) -> Result<Response, Error> {
    let server = serve([reply]);
    client().get(server.url("/")).max_body(100_000).send().wait()
}

#[test]
fn text_and_json_say_why_they_cannot_be_read() {
    let ok = |body: &'static [u8]| fetch(Reply::ok(body)).unwrap();
    assert_eq!(ok("é".as_bytes()).text().unwrap(), "é");
    assert_says(&ok(b"\xe9").text().unwrap_err(), ErrorKind::Decode, "not UTF-8");
    assert_eq!(ok(b"[1, 2]").json::<Vec<u8>>().unwrap(), [1, 2]);
    assert_eq!(ok("\u{feff}[1]".as_bytes()).json::<Vec<u8>>().unwrap(), [1]);
    assert_says(&ok(b"[1,").json::<Vec<u8>>().unwrap_err(), ErrorKind::Decode, "line 1 column 3");
    assert_eq!(fetch(Reply::status(204)).unwrap().json::<Option<u8>>().unwrap(), None);
    let missing = serve([Reply::status(404).body("1")]);
    assert_says(
        &client().get_json::<u8>(missing.url("/")).wait().unwrap_err(),
        ErrorKind::Status,
        "404",
    );
}

#[test]
fn the_status_check_tells_auth_from_rate_limits_from_the_rest() {
    use ErrorKind::{Auth, RateLimited, Status};
    for (status, kind) in
        [(304, Status), (401, Auth), (403, Auth), (404, Status), (429, RateLimited), (503, Status)]
    {
        let reply = Reply::status(status).header("retry-after", "3600").body(vec![b'x'; 70_000]);
        let error = fetch(reply).unwrap().error_for_status().unwrap_err();
        assert_says(&error, kind, &status.to_string());
        assert_eq!(error.headers().unwrap()["retry-after"], "3600");
        assert_eq!(error.body().unwrap().len(), if status == 304 { 0 } else { 65_536 });
        assert!(status != 429 || error.hint() == Some(Duration::from_secs(3600)));
        assert_eq!(error.suggested_wait(), error.hint());
    }
}

#[test]
fn an_error_page_over_the_cap_does_not_hide_its_status() {
    let error =
        fetch(Reply::status(401).header("x-why", "expired").body(noise(100_001, 1))).unwrap_err();
    assert_says(&error, ErrorKind::Auth, "401 Unauthorized, then response body over the cap");
    assert_eq!(error.headers().unwrap()["x-why"], "expired");
}

#[test]
fn an_error_page_that_is_cut_or_undecodable_does_not_hide_its_status() {
    let page =
        |status| Reply::status(status).header("x-why", "expired").body("a page of plain text");
    for (reply, kind, failure) in [
        (page(401).close_after(3), ErrorKind::Auth, FailureKind::BodyCut),
        (page(429).close_after(3), ErrorKind::RateLimited, FailureKind::BodyCut),
        (page(404).header("content-encoding", "gzip"), ErrorKind::Status, FailureKind::Malformed),
    ] {
        let error = fetch(reply).unwrap_err();
        assert_eq!((error.kind(), failure_kind(&error)), (kind, failure), "{error}");
        assert_eq!(error.headers().unwrap()["x-why"], "expired");
        assert!(!error.to_string().contains("earlier: 401"), "{error}");
    }
    let server = serve([page(503).close_after(3), page(503).close_after(3), Reply::close()]);
    assert_eq!(client().get_bytes(server.url("/")).wait().unwrap_err().status(), None);
}

#[test]
fn the_cap_passes_its_own_size_and_not_a_byte_more() {
    let framings: [fn(Vec<u8>) -> Reply; 3] =
        [Reply::ok, |body| Reply::ok(body).chunked(), |body| gzipped(gzip(&body))];
    for reply in framings {
        assert!(fetch(reply(noise(100_000, 1))).unwrap().body() == &noise(100_000, 1));
        let error = fetch(reply(noise(100_001, 1))).unwrap_err();
        assert_says(&error, ErrorKind::Failed, "the cap is 100000 bytes");
        assert_eq!(format!("{error:#}"), format!("{error}: the cap is 100000 bytes"));
        assert_eq!(error.outcome().unwrap().attempts(), 1);
    }
}

#[test]
fn a_body_that_is_declared_or_unpacks_too_large_is_refused_without_reading_it_all() {
    let bomb = gzip(&vec![0; 1 << 20]).repeat(1024);
    let most = bomb.len() - 1;
    for reply in [Reply::ok(noise(200_000, 1)).stall_after(0), gzipped(bomb).stall_after(most)] {
        assert_eq!(failure_kind(&fetch(reply).unwrap_err()), FailureKind::BodyTooLarge);
    }
}

#[test]
fn a_body_that_is_cut_is_fetched_again() {
    let data = noise(1000, 1);
    let packed = gzipped(gzip(&data));
    for cut in [
        Reply::ok(data.clone()).reset_after(500),
        Reply::ok(data.clone()).chunked().close_after(500),
        packed.clone().close_after(500),
        packed.close_delimited().close_after(500),
    ] {
        let server = serve([cut, Reply::ok(data.clone())]);
        assert!(client().get_bytes(server.url("/")).wait().unwrap() == data);
        assert_eq!(server.request_count(), 2);
    }
}

#[test]
fn gzip_is_decoded_across_members_and_pieces() {
    let members = [gzip(b"one "), gzip(b""), gzip(b"two")].concat();
    for reply in [gzipped(members.clone()), gzipped(members).chunked().trickle(1, Duration::ZERO)] {
        let response = fetch(reply).unwrap();
        assert_eq!(response.body(), "one two");
        assert!(
            ["content-encoding", "content-length"]
                .iter()
                .all(|name| !response.headers().contains_key(*name))
        );
    }
}

#[test]
fn a_body_is_decoded_if_gzip_is_its_only_real_encoding() {
    let packed = gzip(b"plain");
    for (lines, decoded) in [
        (&["X-GZIP"][..], true),
        (&["identity, gzip"], true),
        (&["gzip,", "identity"], true),
        (&["gzip, br"], false),
        (&["gzip", "gzip"], false),
    ] {
        let reply = Reply::ok(packed.clone());
        let reply = lines.iter().fold(reply, |reply, line| reply.header("content-encoding", line));
        let expected: &[u8] = if decoded { b"plain" } else { &packed };
        assert_eq!(fetch(reply).unwrap().body(), expected, "{lines:?}");
    }
}

#[test]
fn gzip_that_is_short_or_damaged_is_never_passed_as_whole() {
    let whole = gzip(&noise(1000, 1));
    let mut damaged = whole.clone();
    damaged[500] ^= 1;
    let short = |length: usize| whole[..length].to_vec();
    for bytes in
        [short(5), short(500), short(whole.len() - 1), damaged, b"plain text, not gzip".into()]
    {
        assert_eq!(failure_kind(&fetch(gzipped(bytes)).unwrap_err()), FailureKind::Malformed);
    }
}

#[test]
fn gzip_is_left_alone_when_it_is_off_or_there_is_no_body() {
    let packed = gzip(&noise(1000, 1));
    let server = serve([gzipped(packed.clone())]);
    let off = builder().gzip(false).build().unwrap();
    assert!(off.get_bytes(server.url("/")).wait().unwrap() == packed);
    let head = client().head(server.url("/")).max_body(10).send().wait().unwrap();
    assert_eq!(head.headers()["content-length"], packed.len().to_string());
    client().get_bytes(server.url("/")).wait().unwrap();
    assert_eq!(header_of_each(&server, "accept-encoding"), ["-", "-", "gzip"]);
}

fn reads_bodies() -> Client {
    let policy = quick().classifier(|trial| match trial.body() {
        None => Verdict::ReadBody(6),
        Some(b"credit") => Verdict::Veto,
        Some(b"glitch") => Verdict::Retry,
        Some(_) => Verdict::Abstain,
    });
    builder().policy(policy.build().unwrap()).build().unwrap()
}

#[test]
fn a_classifier_can_veto_on_the_start_of_a_body() {
    let server = serve([
        gzipped(gzip(b"slow down")),
        Reply::status(429).body("slow"),
        Reply::status(429).body("credit is gone"),
    ]);
    assert_eq!(reads_bodies().get_text(server.url("/")).wait().unwrap(), "slow down");
    let error = reads_bodies().get_bytes(server.url("/")).wait().unwrap_err();
    assert_eq!((error.stop_reason(), server.request_count()), (Some(StopReason::Vetoed), 3));
    assert_eq!(error.body().unwrap(), "credit is gone");
}

#[test]
fn a_classifier_can_retry_an_error_inside_a_200() {
    let (glitch, data) = (gzipped(gzip(b"glitch in the works")), noise(200_000, 1));
    let server = serve([
        glitch.clone(),
        Reply::ok(data.clone()),
        glitch.clone(),
        Reply::ok(data.clone()),
        glitch,
    ]);
    let (client, url) = (reads_bodies(), server.url("/"));
    assert!(client.get_bytes(&url).wait().unwrap() == data);
    assert!(read_all(&mut client.get(&url).stream().wait().unwrap()).0 == data);
    assert_says(
        &client.get_bytes(&url).wait().unwrap_err(),
        ErrorKind::Status,
        "200 OK; stopped after 3",
    );
}

#[test]
fn a_conditional_get_carries_its_validators_forward() {
    let (old, new) = (Reply::resource("old", "\"1\""), Reply::resource("new", "\"2\""));
    let server = serve([old.clone(), Reply::status(503), old, new]);
    let (client, mut validators) = (client(), Validators::default());
    for expected in [Some("old"), None, Some("new"), None] {
        let request = client.get(server.url("/")).header("if-none-match", "\"stale\"");
        let answer = request.send_if_modified(&validators).wait().unwrap();
        assert_eq!(answer.body(), expected.map(Bytes::from).as_ref());
        validators = answer.validators().clone();
    }
    assert_eq!(header_of_each(&server, "if-none-match"), ["-", "\"1\"", "\"1\"", "\"1\"", "\"2\""]);
}

#[test]
fn only_a_200_or_a_304_that_was_asked_for_answers_a_conditional_get() {
    for status in [204, 304, 404] {
        let server = serve([Reply::status(status)]);
        let answer = client().get(server.url("/")).send_if_modified(&Validators::default()).wait();
        assert_says(&answer.unwrap_err(), ErrorKind::Status, &status.to_string());
    }
}

#[test]
fn a_head_over_its_limits_fails_at_once() {
    let many =
        (0..=MAX_HEADERS).fold(Reply::ok(""), |reply, n| reply.header(&format!("x-{n}"), "v"));
    for reply in [many, Reply::ok("").header("x", "v".repeat(2 * MAX_HEAD_BYTES))] {
        let error = fetch(reply).unwrap_err();
        assert_eq!(
            (failure_kind(&error), error.outcome().unwrap().attempts()),
            (FailureKind::HeadTooLarge, 1)
        );
        assert_says(&error, ErrorKind::Failed, "65536 bytes and 128 headers");
    }
}
