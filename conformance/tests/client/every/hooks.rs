//! The user's code in the path of a request: hooks, middleware and transports.

use super::*;

#[test]
fn a_hook_signs_a_clean_copy_for_each_attempt() {
    let server = flaky();
    let client = builder().before_attempt(|request| {
        let (number, length) = (request.number(), request.body().unwrap().len());
        request.headers_mut().append("x-signature", format!("{number}:{length}").parse()?);
        Ok(request.set_path_and_query(&format!(
            "{}&n={number}",
            request.uri().path_and_query().unwrap()
        ))?)
    });
    client.build().unwrap().put(server.url("/?a")).body("abc").send().wait().unwrap();
    assert_eq!(header_of_each(&server, "x-signature"), ["1:3", "2:3"]);
    assert_eq!(last(&server).target(), "/?a&n=2");
}

#[test]
fn a_hook_can_abort_the_call_with_its_own_error() {
    let server = flaky();
    let client = builder().before_attempt(|request| match request.purpose() {
        Purpose::Retry => Err(std::fmt::Error.into()),
        _ => Ok(()),
    });
    let error = client.build().unwrap().get_bytes(server.url("/")).wait().unwrap_err();
    assert_eq!((failure_kind(&error), server.request_count()), (FailureKind::Aborted, 1));
    assert!(std::error::Error::source(&error).unwrap().is::<std::fmt::Error>());
}

#[test]
fn a_hook_signs_nothing_once_the_call_has_left_its_origin() {
    let other = flaky();
    let first = serve([Reply::redirect(302, "/b"), Reply::redirect(302, other.url("/"))]);
    let client = builder().before_attempt(|request| {
        request.headers_mut().insert("x-signature", "s".parse()?);
        Ok(())
    });
    client.build().unwrap().get_bytes(first.url("/")).wait().unwrap();
    assert_eq!(header_of_each(&first, "x-signature"), ["s", "s"]);
    assert_eq!(header_of_each(&other, "x-signature"), ["-", "-"]);
}

#[test]
fn middleware_nests_in_order_around_each_attempt() {
    let (server, (note, notes)) = (flaky(), Notes::<String>::pair());
    let layered = ["outer", "inner"].into_iter().fold(builder(), |builder, name| {
        let note = note.clone();
        let mark = move |request: &mut http::Request<Payload>| {
            assert_eq!(request.extensions().get::<u8>(), Some(&7));
            request.headers_mut().append("x-via", name.parse().unwrap());
        };
        around(builder, mark, move |arrival| {
            note.add(format!("{name} {}", arrival.as_ref().unwrap().status().as_u16()));
            arrival
        })
    });
    let request = http::Request::get(server.url("/")).extension(7_u8).body(()).unwrap();
    layered.build().unwrap().send(request).wait().unwrap();
    assert_eq!(notes.take(), ["inner 503", "outer 503", "inner 200", "outer 200"]);
    assert_eq!(
        last(&server).headers().get_all("x-via").iter().collect::<Vec<_>>(),
        ["outer", "inner"]
    );
}

#[test]
fn what_middleware_returns_is_judged_as_the_servers_answer() {
    let server = healthy();
    let client = around(builder(), |_| {}, |_| answer(503, "made up")).build().unwrap();
    assert_eq!(client.get(server.url("/")).send().wait().unwrap().body(), "made up");
    assert_eq!(server.request_count(), 3);
}

#[test]
fn a_transports_word_on_delivery_decides_whether_a_post_is_repeated() {
    for (delivery, attempts) in [(Delivery::NotSent, 3), (Delivery::MaybeSent, 1)] {
        let client =
            over(move |_| Err(Failure::new(FailureKind::Reset, delivery))).build().unwrap();
        let error = client.post("http://a.test/").send().wait().unwrap_err();
        assert_eq!(error.outcome().unwrap().attempts(), attempts);
        assert_eq!(error.may_have_taken_effect(), delivery == Delivery::MaybeSent);
    }
}

#[test]
fn a_transports_body_that_ends_early_is_a_cut() {
    let short = |_| Ok(http::Response::new(Payload::from_reader(Cursor::new("half"), Some(8))));
    let error = over(short).build().unwrap().get_bytes("http://a.test/").wait().unwrap_err();
    assert_eq!(failure_kind(&error), FailureKind::BodyCut);
}
