use std::fs;

use serde_json::{Value, json};

use super::redial::{Client, ErrorKind, FailureKind, Redirects, RefusalReason, Validators};
use super::{builder, wait};
use crate::programs::httpbin::Httpbin;

fn start() -> (Httpbin, Client) {
    (Httpbin::start(), builder(3).build().unwrap())
}

#[test]
fn redirects_are_followed_to_the_hop_limit_with_the_methods_of_rfc_9110() {
    let (httpbin, client) = start();
    for path in ["/relative-redirect/5", "/absolute-redirect/5"] {
        let response = wait(client.get(httpbin.url(path)).send()).unwrap();
        assert_eq!((response.uri().path(), response.outcome().requests()), ("/get", 6));
    }
    let error = wait(client.get_bytes(httpbin.url("/redirect/6"))).unwrap_err();
    assert_eq!(error.outcome().unwrap().refusal().unwrap().reason(), RefusalReason::TooMany);
    let unfollowed =
        wait(client.get(httpbin.url("/redirect/1")).redirects(Redirects::none()).send()).unwrap();
    assert_eq!(unfollowed.status(), 302);

    for (status, method, data) in [
        (301, "GET", ""),
        (302, "GET", ""),
        (303, "GET", ""),
        (307, "POST", "hi"),
        (308, "POST", "hi"),
    ] {
        let request = client
            .post(httpbin.url("/redirect-to"))
            .query("url", "/anything")
            .query("status_code", status);
        let echo: Value = wait(request.text("hi").send()).unwrap().json().unwrap();
        assert_eq!((&echo["method"], &echo["data"]), (&json!(method), &json!(data)), "{status}");
    }
}

#[test]
fn a_secret_header_does_not_follow_a_redirect_to_another_origin() {
    let ((httpbin, client), other) = (start(), Httpbin::start());
    for (target, expected) in [(&httpbin, json!("Bearer key")), (&other, Value::Null)] {
        let request = client.get(httpbin.url("/redirect-to")).query("url", target.url("/headers"));
        let echo: Value =
            wait(request.header("authorization", "Bearer key").send()).unwrap().json().unwrap();
        assert_eq!(echo["headers"]["Authorization"], expected);
    }
}

#[test]
fn gzip_is_decoded_and_the_cap_counts_what_comes_out() {
    let (httpbin, client) = start();
    // httpbin echoes this header, which shrinks to almost nothing.
    let request = || client.get(httpbin.url("/gzip")).header("x-padding", "a".repeat(4000));
    let echo: Value = wait(request().send()).unwrap().json().unwrap();
    assert_eq!(
        (&echo["gzipped"], &echo["headers"]["Accept-Encoding"]),
        (&json!(true), &json!("gzip"))
    );
    let error = wait(request().max_body(2000).send()).unwrap_err();
    assert_eq!(error.failure().unwrap().kind(), FailureKind::BodyTooLarge);
}

#[test]
fn ranges_and_downloads_give_the_bytes_asked_for() {
    let (httpbin, client) = start();
    let alphabet: Vec<u8> = (b'a'..=b'z').cycle().take(50_000).collect();
    let part =
        wait(client.get(httpbin.url("/range/50000")).header("range", "bytes=100-199").send())
            .unwrap();
    assert_eq!((part.status().as_u16(), &part.body()[..]), (206, &alphabet[100..200]));
    let beyond =
        wait(client.get(httpbin.url("/range/26")).header("range", "bytes=26-").send()).unwrap();
    assert_eq!((beyond.status().as_u16(), beyond.outcome().attempts()), (416, 1));

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out");
    assert_eq!(
        wait(client.download(httpbin.url("/range/50000?chunk_size=999"), &path)).unwrap(),
        50_000
    );
    assert!(fs::read(path).unwrap() == alphabet);
}

#[test]
fn a_conditional_get_fetches_only_what_has_changed() {
    let (httpbin, client) = start();
    let get = |path, validators: &Validators| {
        wait(client.get(httpbin.url(path)).send_if_modified(validators)).unwrap()
    };
    let first = get("/cache", &Validators::default());
    assert!(first.body().is_some() && first.validators().last_modified().is_some());
    assert!(get("/cache", first.validators()).body().is_none());

    let held = Validators::new(Some("\"v1\""), None).unwrap();
    assert!(get("/etag/v1", &held).body().is_none());
    assert!(get("/etag/v2", &held).body().is_some());
}

#[test]
fn forms_queries_paths_and_json_arrive_as_the_text_that_was_given() {
    const AWKWARD: &str = "a&b=c +%20#?\"é雪";
    let (httpbin, client) = start();
    let request = client
        .post(httpbin.url("/anything/{id}"))
        .path_param("id", "a?b#c")
        .query(AWKWARD, AWKWARD);
    let echo: Value =
        wait(request.form([("k", AWKWARD), ("k", "")]).send()).unwrap().json().unwrap();
    assert_eq!(
        (&echo["args"], &echo["form"]),
        (&json!({ AWKWARD: AWKWARD }), &json!({ "k": [AWKWARD, ""] }))
    );
    assert!(echo["url"].as_str().unwrap().contains("/anything/a%3Fb%23c?"), "{echo}");

    let value = json!({ "k": [AWKWARD, 1.5, null] });
    let echo: Value =
        wait(client.put(httpbin.url("/put")).json(&value).send()).unwrap().json().unwrap();
    assert_eq!(echo["json"], value);
}

#[test]
fn userinfo_becomes_basic_and_statuses_become_kinds() {
    let (httpbin, client) = start();
    let url = httpbin.url("/basic-auth/ann/p%40ss");
    assert_eq!(
        wait(client.get(url.replace("://", "://ann:p%40ss@")).send()).unwrap().status(),
        200
    );
    for (url, kind, attempts) in [
        (url, ErrorKind::Auth, 1),
        (httpbin.url("/status/404"), ErrorKind::Status, 1),
        (httpbin.url("/status/429"), ErrorKind::RateLimited, 3),
    ] {
        let error = wait(client.get_bytes(url)).unwrap_err();
        assert_eq!((error.kind(), error.outcome().unwrap().attempts()), (kind, attempts));
    }
}
