//! Cancelling a call from another thread.

use std::sync::mpsc;
use std::time::Instant;

use super::*;

/// Runs `call`, and cancels it once `ready` returns. It must not then sit out a 30 s timeout.
fn cancelled(ready: impl FnOnce() + Send, call: impl FnOnce(&Cancel) -> Error) -> Error {
    let cancel = Cancel::new();
    let (error, at) = thread::scope(|scope| {
        let canceller = scope.spawn(|| {
            ready();
            cancel.cancel();
            Instant::now()
        });
        (call(&cancel), canceller.join().unwrap())
    });
    assert!(at.elapsed() < Duration::from_secs(20));
    assert_eq!(
        (failure_kind(&error), error.stop_reason()),
        (FailureKind::Cancelled, Some(StopReason::Cancelled))
    );
    error
}

#[test]
fn a_call_that_was_cancelled_beforehand_sends_nothing() {
    let (server, cancel) = (healthy(), Cancel::new());
    cancel.cancel();
    let error = client().post(server.url("/")).cancel_with(&cancel).send().wait().unwrap_err();
    assert_says(&error, ErrorKind::Failed, "nothing was sent");
    assert_eq!((error.may_have_taken_effect(), server.connection_count()), (false, 0));
}

#[test]
fn cancelling_ends_a_wait_and_sends_nothing_more() {
    let server = serve([Reply::status(503).header("retry-after", "50")]);
    let (waits, waiting) = mpsc::channel();
    let client = builder().observer(move |event: &Event<'_>| {
        if matches!(event.kind(), EventKind::Wait(_)) {
            waits.send(()).unwrap();
        }
    });
    let request = client.build().unwrap().get(server.url("/"));
    cancelled(
        move || waiting.recv().unwrap(),
        |cancel| request.cancel_with(cancel).send().wait().unwrap_err(),
    );
    assert_eq!(server.request_count(), 1);
}

#[test]
fn cancelling_ends_an_attempt_and_is_no_failure_of_the_servers() {
    let breaker = Protection::new().breaker(Breaker::new().consecutive_failures(1));
    let client = builder().protection(breaker).build().unwrap();
    for reply in [Reply::stall(), Reply::ok("half of it").stall_after(4)] {
        let server = serve([reply, Reply::ok("ok")]);
        let error = cancelled(
            || assert!(server.wait_for_requests(1)),
            |cancel| client.get(server.url("/")).cancel_with(cancel).send().wait().unwrap_err(),
        );
        assert!(error.may_have_taken_effect() && server.wait_for_close());
        assert_eq!(server.request_count(), 1);
        assert_eq!(client.get_text(server.url("/")).wait().unwrap(), "ok");
    }
}

#[test]
fn cancelling_ends_a_stream_and_a_download() {
    let server = serve([Reply::resource("half of it", "\"v\"").stall_after(4)]);
    let folder = tempfile::tempdir().unwrap();
    let ends: [&dyn Fn(RequestBuilder) -> Error; 2] =
        [&|request| read_all(&mut request.stream().wait().unwrap()).1.unwrap_err(), &|request| {
            request.download(folder.path().join("file")).wait().unwrap_err()
        }];
    for end in ends {
        let (arrives, arrived) = mpsc::channel();
        let request = client().get(server.url("/")).on_progress(move |_| _ = arrives.send(()));
        cancelled(move || arrived.recv().unwrap(), |cancel| end(request.cancel_with(cancel)));
    }
    assert_eq!((server.request_count(), fs::read_dir(&folder).unwrap().count()), (2, 0));
}
