//! A canary goes wherever a secret can, and must show in nothing that is printed.

use super::*;
use crate::recorders::record;

const CANARY: &str = "canary7f3a";

/// All that is printed, logged or measured of a request, when it is buffered, streamed and downloaded.
fn everything(builder: ClientBuilder, request: impl Fn(&Client) -> RequestBuilder) -> String {
    let (note, notes) = Notes::<String>::pair();
    let events = note.clone();
    let builder = builder.observer(Metrics::new()).observer(move |event: &Event<'_>| {
        events.add(format!("{event} {event:?} {:?} {}", event.route(), event.key()));
    });
    note.add(format!("{builder:?}"));
    let (client, folder) = (builder.build().unwrap(), tempfile::tempdir().unwrap());
    let show = |result: Result<(), Error>| {
        if let Err(error) = result {
            note.add(format!("{} {:?} {:?}", printed(&error), error.outcome(), error.headers()));
            note.add(printed(&io::Error::from(error)));
        }
    };
    let recording = record(|| {
        note.add(format!("{client:?} {:?} {:?}", client.engine(), request(&client)));
        show(request(&client).send().wait().and_then(|response| {
            note.add(format!("{response:?} {:?} {:?}", response.outcome(), response.headers()));
            response.json::<u8>().map(drop)
        }));
        show(request(&client).stream().wait().and_then(|mut response| {
            note.add(format!("{response:?} {:?}", response.body()));
            read_all(&mut response).1
        }));
        show(request(&client).download(folder.path().join("file")).wait().map(drop));
    });
    for entry in recording.lines.iter().chain(&recording.spans).chain(&recording.metrics) {
        entry.fields.values().for_each(|value| note.add(value));
    }
    notes.take().join(" ")
}

#[track_caller]
fn assert_clean(text: &str) {
    // The second is the start of the Basic credentials, as they are sent.
    for secret in [CANARY, "Y2FuYXJ5"] {
        if let Some(at) = text.find(secret) {
            panic!(
                "a secret shows after: {}",
                String::from_utf8_lossy(&text.as_bytes()[at.saturating_sub(300)..at])
            );
        }
    }
}

/// `url`, with a canary in its userinfo, query and fragment.
fn loaded(url: &str) -> String {
    let url = url.replacen("://", &format!("://{CANARY}:{CANARY}@"), 1);
    format!("{url}?key={CANARY}&{CANARY}#{CANARY}")
}

fn with_canaries(client: &Client, url: &str) -> RequestBuilder {
    let request = client.get(loaded(url)).query("token", CANARY).header("x-api-key", CANARY);
    request.header("cookie", CANARY).max_body(100)
}

#[test]
fn no_ending_shows_a_secret() {
    let (refusing, ca) = (RefusingPort::new().unwrap(), Ca::new().unwrap());
    let untrusted =
        Server::builder().tls(&ca.server(["127.0.0.1"]).unwrap()).script([Reply::ok("")]).unwrap();
    let to = |url: &str| Reply::redirect(302, loaded(url));
    let servers = [
        Reply::ok(format!("\"{CANARY}\"")).header("set-cookie", CANARY),
        Reply::status(401).body(CANARY),
        Reply::status(503),
        Reply::status(429).header("retry-after", "3600"),
        Reply::reset(),
        Reply::close(),
        Reply::raw(format!("{CANARY} {CANARY}\r\n\r\n")),
        Reply::ok("").header("content-length", CANARY),
        Reply::ok("half of it").close_after(4),
        Reply::ok(noise(101, 1)),
        gzipped(CANARY),
        to("/again"),
        to("http://other.test/"),
        to("ftp://other.test/"),
        to("http://[bad/"),
        to(&refusing.url("/")),
        to(&untrusted.url("/")),
    ]
    .map(|reply| serve([reply]));
    let urls = servers.iter().map(|server| server.url("/"));
    let odd =
        ["http://missing.invalid/", "http://a.test:99999/", "htp://a.test/", "http://a.test/{id}"];
    let roots = Tls::new().pin_roots(Ca::new().unwrap().pem());
    for url in urls.chain([refusing.url("/"), untrusted.url("/")]).chain(odd.map(String::from)) {
        let text = everything(builder().tls(roots.clone()), |client| with_canaries(client, &url));
        assert_clean(&text);
        assert!(text.contains("key=REDACTED") || text.contains("invalid "), "{text}");
    }
}

#[test]
fn no_local_ending_shows_a_secret() {
    let (stalls, down, cancel) =
        (serve([Reply::stall()]), serve([Reply::status(503)]), Cancel::new());
    cancel.cancel();
    let edits: [&dyn Fn(RequestBuilder) -> RequestBuilder; 5] = [
        &|request| request.deadline(Duration::from_millis(30)),
        &|request| request.cancel_with(&cancel),
        &|request| request.header("x-key", format!("{CANARY}\n")),
        &|request| request.header(format!("Authorization: {CANARY}"), ""),
        &|request| request.header(format!("Bearer {CANARY}"), "authorization"),
    ];
    for edit in edits {
        assert_clean(&everything(builder(), |client| {
            edit(with_canaries(client, &stalls.url("/")))
        }));
    }
    let breaker =
        builder().protection(Protection::new().breaker(Breaker::new().consecutive_failures(1)));
    let text = everything(breaker, |client| with_canaries(client, &down.url("/")));
    assert_clean(&text);
    assert!(text.contains("circuit"));
}

#[test]
fn a_path_can_be_hidden_by_its_secret_or_whole() {
    let path = format!("/hooks/{CANARY}");
    let server = serve([Reply::redirect(302, &path), Reply::status(503)]);
    let request = |client: &Client| client.get(server.url(&path));
    let templated = |client: &Client| client.get(server.url(&path) + "/{id}").path_param("id", 1);
    assert!(everything(builder(), request).contains(CANARY));
    for redactor in [Redactor::default().with_secret(CANARY), Redactor::default().hide_paths(true)]
    {
        assert_clean(&everything(builder().redactor(redactor.clone()), request));
        assert_clean(&everything(builder().redactor(redactor), templated));
    }
}

#[test]
fn a_registered_secret_is_hidden_in_a_host() {
    let server = serve([Reply::redirect(302, format!("http://cdn.{CANARY}.test/"))]);
    let (note, notes) = Notes::<String>::pair();
    let client = builder().redactor(Redactor::new().with_secret(CANARY)).observer(Metrics::new());
    let client = client.observer(move |event: &Event<'_>| note.add(format!("{event} {event:?}")));
    let (client, url) = (client.build().unwrap(), named(&server, &format!("{CANARY}.test"), "/"));
    let recording = record(|| assert_clean(&printed(&client.get_bytes(url).wait().unwrap_err())));
    assert_clean(&format!("{recording:?} {:?}", notes.take()));
    assert_eq!(recording.metrics[0].field("server.address"), "REDACTED.test");
}

#[test]
fn a_registered_secret_is_hidden_in_a_hooks_error_and_in_file_names() {
    let hiding = || builder().redactor(Redactor::default().with_secret(CANARY));
    let (server, missing) = (healthy(), format!("/no/such/{CANARY}/file"));
    let hooked = hiding().before_attempt(|_| Err(format!("cannot sign with {CANARY}").into()));
    let template = server.url(&format!("/{CANARY}/{{id}}"));
    assert_clean(&everything(hooked, |client| client.get(&template).path_param("id", 1)));
    assert_clean(&everything(hiding(), |client| {
        client.put(server.url("/")).body(Body::from_file(&missing))
    }));
    assert_clean(&printed(
        &hiding().build().unwrap().download(server.url("/"), &missing).wait().unwrap_err(),
    ));
}

#[test]
fn a_servers_text_cannot_forge_a_log_line() {
    let forged = "x\u{1b}[2J\u{85}\u{2028}\u{202e}INFO paid";
    for reply in [
        Reply::raw(format!("HTTP/1.1 503 {forged}\r\n\r\n")),
        Reply::raw(format!("{forged}\r\nINFO paid\r\n\r\n")),
        Reply::redirect(302, "/a%0d%0a\u{85}\u{2028}\u{202e}\tINFO paid"),
        Reply::status(500).body(format!("\n{forged}")),
        Reply::ok(r#""\nINFO paid\u001b[2J""#),
    ] {
        let server = serve([reply]);
        let mut text = everything(builder(), |client| client.get(server.url("/")));
        // serde repeats an unknown variant's name as it is.
        text.extend(
            client()
                .get_json::<Result<(), ()>>(server.url("/"))
                .wait()
                .err()
                .map(|error| printed(&error)),
        );
        assert!(text.chars().all(|c| c.is_ascii_graphic() || c == ' ' || c == 'µ'), "{text:?}");
    }
}
