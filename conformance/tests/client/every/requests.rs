//! URLs, headers and settings.

use proptest::prelude::*;

use super::*;

#[test]
fn a_path_goes_under_the_base_however_the_slashes_fall() {
    let server = healthy();
    for (base, path, target) in [
        ("/v1", "users", "/v1/users"),
        ("/v1/", "/users/", "/v1/users/"),
        ("", "users", "/users"),
        ("/v1", "", "/v1"),
        ("/v1?key=k", "users?page=2", "/v1/users?key=k&page=2"),
        ("/v1", "//other.test/x", "/v1/other.test/x"),
        ("/v1", "go?to=http://other.test", "/v1/go?to=http://other.test"),
        ("/v1", "jobs:run", "/v1/jobs:run"),
        ("/v1", &format!(" {}\n", server.url("/whole")), "/whole"),
    ] {
        let client = builder().base_url(server.url(base)).build().unwrap();
        client.get_bytes(path).wait().unwrap();
        assert_eq!(last(&server).target(), target);
    }
}

#[test]
fn query_pairs_are_encoded_and_follow_the_urls_own() {
    let server = healthy();
    let request = client().get(server.url("/s?a=1#top")).query("q", "x&y=z #é");
    request.query_pairs([("n", 1), ("n", 2)]).send().wait().unwrap();
    assert_eq!(last(&server).target(), "/s?a=1&q=x%26y%3Dz+%23%C3%A9&n=1&n=2");
}

#[test]
fn setting_a_query_pair_replaces_all_of_that_name_and_respells_no_other() {
    let server = healthy();
    let client = builder().base_url(server.url("/?page=0")).build().unwrap();
    for (path, target) in
        [("/s", "/s?page=4"), ("/s?p%61ge=1&at=a%20b:c&page&x", "/s?at=a%20b:c&x&page=4")]
    {
        client
            .get(path)
            .query("page", 2)
            .set_query("page", 3)
            .set_query("page", 4)
            .send()
            .wait()
            .unwrap();
        assert_eq!(last(&server).target(), target);
    }
}

#[test]
fn a_path_parameter_stays_one_segment() {
    let (server, client) = (healthy(), client());
    for (value, segment) in [
        ("../admin", "..%2Fadmin"),
        ("a\\b?c#d", "a%5Cb%3Fc%23d"),
        ("%2e%2e", "%252e%252e"),
        ("a\r\nx: y", "a%0D%0Ax%3A%20y"),
        ("{id}", "%7Bid%7D"),
        ("é...", "%C3%A9..."),
    ] {
        client.get(server.url("/u/{id}/x")).path_param("id", value).send().wait().unwrap();
        assert_eq!(last(&server).target(), format!("/u/{segment}/x"));
    }
}

#[test]
fn a_bad_request_names_its_cause_and_sends_nothing() {
    let client = over(|_| panic!("nothing may be sent")).build().unwrap();
    let get = |path: &str| client.get(format!("http://a.test{path}"));
    let long = "x".repeat(40_000);
    for (request, words) in [
        (client.get("a.test/x"), "must start with http://"),
        (client.get("ftp://a.test/"), "must start with http://"),
        (client.get("http:/{id}").path_param("id", "b.test"), "must start with http://"),
        (client.get("http:///{id}").path_param("id", "b.test"), "no host"),
        (client.get("http://{id}.test/").path_param("id", "b"), "only the path"),
        (get(":99999/"), "port"),
        (get(&format!("/{long}")), "limit of 32768 bytes"),
        (get("/").query("q", &long), "limit of 32768 bytes"),
        (get(&"/{a}".repeat(8000)).path_param("a", long.repeat(25)), "limit of 32768 bytes"),
        (get("/{id}"), "{id}: it has no value"),
        (get("/x").path_param("id", 1), "{id}: the path has no such placeholder"),
        (get("/a/{id}").path_param("id", ".."), "cannot be empty"),
        (get("/a/{id}").path_param("id", ""), "cannot be empty"),
        (get("/a/.{id}").path_param("id", "."), "cannot be empty"),
        (get("/a\\{id}").path_param("id", ".."), "cannot be empty"),
        (get("/").header("x key", "v"), "header name `x `"),
        (get("/").header("x-key", "v\r\nevil: 1"), "header x-key: its value holds a line break"),
        (get("/").header("content-length", "many"), "Content-Length"),
        (get("/").adjust_policy(|policy| policy.attempts(0)), "attempts"),
        (get("/").on_progress(|_| {}), "on_progress"),
        (get("/").body(Body::from_file("/no/such/file")), "body file /no/such/file"),
    ] {
        assert_says(&request.send().wait().unwrap_err(), ErrorKind::Invalid, words);
    }
}

#[test]
fn a_bad_setting_is_named_at_build() {
    for (builder, words) in [
        (builder().base_url("api.test"), "base_url"),
        (builder().base_url("http://a.test/{tenant}"), "base_url"),
        (builder().header("x-key", "a\nb"), "header x-key"),
        (builder().header("Idempotency-Key", "k"), "idempotency-key"),
        (builder().header("Content-Length", "1"), "content-length"),
        (builder().max_history(0), "max_history"),
        (builder().redirects(Redirects::any_host().max_hops(0)), "hops"),
        (builder().engine(client().engine().clone()).seed(1), "seed"),
        (over(|_| answer(200, "")).tls(Tls::new()), "tls"),
    ] {
        assert_says(&builder.build().unwrap_err(), ErrorKind::Invalid, words);
    }
}

#[test]
fn a_requests_headers_replace_the_clients() {
    let server = healthy();
    let client = builder().header("x-a", "client").header("x-b", "client").build().unwrap();
    let request = client.get(server.url("/")).header("X-B", " one ").append_header("x-b", "two");
    request.send().wait().unwrap();
    let seen = last(&server);
    assert_eq!(seen.header("x-a"), Some("client"));
    assert_eq!(seen.headers().get_all("x-b").iter().collect::<Vec<_>>(), ["one", "two"]);
    assert!(seen.header("user-agent").unwrap().starts_with("redial/"));
}

#[test]
fn a_requests_credentials_replace_the_clients() {
    let server = healthy();
    let auth = Auth::bearer(server.url("/"), "client").unwrap();
    for builder in [builder().auth(auth), builder().header("authorization", "Bearer client")] {
        let client = builder.build().unwrap();
        let get = || client.get(server.url("/"));
        for (request, header) in [
            (get(), "Bearer client"),
            (get().bearer_auth("own"), "Bearer own"),
            (get().basic_auth("me", "pw"), "Basic bWU6cHc="),
            (client.get(named(&server, "me:pw@127.0.0.1", "/")), "Basic bWU6cHc="),
        ] {
            request.send().wait().unwrap();
            assert_eq!(last(&server).header("authorization"), Some(header));
        }
    }
}

#[test]
fn an_http_request_goes_out_as_it_is_spelled() {
    let server = flaky();
    let request = http::Request::builder().method("QUERY").uri(server.url("/a/%2e%2e/b?x='1'"));
    let response = client().send(request.body("select").unwrap()).wait().unwrap();
    assert_eq!(response.extensions().get::<Outcome>().unwrap().attempts(), 2);
    let seen = last(&server);
    assert_eq!((seen.method().as_str(), seen.target()), ("QUERY", "/a/%2e%2e/b?x='1'"));
}

#[test]
fn a_policy_for_one_request_leaves_the_clients_alone() {
    let (server, client) = (serve([Reply::status(503)]), client());
    let attempts = |request: RequestBuilder| request.send().wait().unwrap().outcome().attempts();
    let get = || client.get(server.url("/"));
    let once = quick().attempts(1).build().unwrap();
    assert_eq!(attempts(get().policy(once.clone())), 1);
    assert_eq!(attempts(get().adjust_policy(|policy| policy.attempts(2)).policy(once)), 2);
    assert_eq!(attempts(get().idempotent(false)), 1);
    assert_eq!(attempts(client.post(server.url("/")).idempotent(true)), 3);
    assert_eq!(attempts(get()), 3);
}

#[test]
fn a_generated_key_is_the_same_for_all_attempts_and_for_no_other_call() {
    let server = serve([Reply::reset(), Reply::status(409), Reply::ok("paid")]);
    let keyed = || builder().generate_idempotency_keys(true).seed(1).build().unwrap();
    assert_eq!(keyed().post(server.url("/")).send().wait().unwrap().body(), "paid");
    keyed().post(server.url("/")).send().wait().unwrap();
    client().post(server.url("/")).generate_idempotency_key().send().wait().unwrap();
    keyed().post(server.url("/")).idempotency_key("mine").send().wait().unwrap();
    keyed().get(server.url("/")).send().wait().unwrap();
    client().post(server.url("/")).send().wait().unwrap();
    let keys = header_of_each(&server, "idempotency-key");
    assert!(keys[0] == keys[1] && keys[1] == keys[2] && keys[2] != keys[3], "{keys:?}");
    assert!(keys[..5].iter().all(|key| key.len() == 38), "{keys:?}");
    assert_eq!(keys[5..], ["mine", "-", "-"]);
}

#[test]
fn a_keyed_post_that_timed_out_outwaits_its_own_first_attempt() {
    let server = serve([Reply::stall(), Reply::status(409), Reply::ok("paid")]);
    let request = client().post(server.url("/")).idempotency_key("k");
    let request = request
        .adjust_policy(|policy| policy.attempts(9).response_timeout(Duration::from_millis(500)));
    assert_eq!(request.send().wait().unwrap().body(), "paid");
    assert!(header_of_each(&server, "idempotency-key").iter().all(|key| key == "k"));
}

const AWKWARD: &str = r"(https?://|a\.test|\{a\}|%2e|\.\.|[/\\{}@:?#%\[\] \t\n.]|(?s:.)){0,10}";

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_input_panics(base in AWKWARD, url in AWKWARD, name in AWKWARD, value in AWKWARD) {
        let mock = || over(|_| answer(200, ""));
        let (plain, based) = (mock().build().unwrap(), mock().base_url(&base).build());
        let under = mock().base_url("http://a.test/v1").build().unwrap();
        for client in [plain, under].into_iter().chain(based) {
            for request in [
                client.get(&url),
                client.get(&url).path_param("a", &value).query(&name, &value),
                client.get("http://a.test/").header(&name, &value).basic_auth(&name, &value),
            ] {
                let error = request.send().wait().err();
                prop_assert!(error.is_none_or(|error| error.kind() == ErrorKind::Invalid));
            }
        }
    }

    #[test]
    fn any_parameter_arrives_as_it_was_given(value in AWKWARD) {
        let client = over(|_| answer(200, "")).build().unwrap();
        match client.get("http://a.test/u/{a}/x").path_param("a", &value).send().wait() {
            Ok(response) => {
                let segments: Vec<_> = response.uri().path().split('/').collect();
                let ["", "u", segment, "x"] = segments[..] else { panic!("{segments:?}") };
                let (decoded, _) = url::form_urlencoded::parse(segment.as_bytes()).next().unwrap();
                prop_assert_eq!(decoded, value);
            }
            Err(_) => prop_assert!(["", ".", ".."].contains(&&*value)),
        }
    }
}
