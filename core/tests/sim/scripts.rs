//! Single scripted calls: the simulator does to the machine what a real driver would.

use http::Method;
use redial_core::auth::Credentials;
use redial_core::call::{Options, Purpose, RequestBody, ResponseBody};
use redial_core::failure::FailureKind;
use redial_core::protect::Hedge;
use redial_core::retry::{Backoff, Policy, PolicyBuilder, StopReason, Verdict};
use redial_core::sim::{Reply, Request, Sent, Simulator, Trace, World};

use crate::{ms, secs};

fn exact() -> PolicyBuilder {
    Policy::builder().backoff(Backoff::constant(secs(1)))
}

fn run(policy: PolicyBuilder, request: Request, replies: &[Reply]) -> Trace {
    Simulator::new(policy.build().unwrap()).run(&request, &World::new(replies.to_vec())).unwrap()
}

fn purposes(trace: &Trace) -> Vec<Purpose> {
    trace.sent().iter().map(Sent::purpose).collect()
}

#[test]
fn a_trace_prints_as_a_timeline() {
    let replies = [
        Reply::unsent(FailureKind::Refused).delay(ms(5)),
        Reply::status(503).retry_after(secs(2)).delay(ms(40)),
        Reply::ok("hello").delay(ms(40)),
    ];
    let timeline = "   0.000s  #1 GET https://api.test/ (first)
   0.005s  #1 connection refused, not sent
   0.005s  wait 1.000s (backoff)
   1.005s  #2 GET https://api.test/ (retry)
   1.045s  #2 got 503, retry after 2s
   1.045s  wait 2.000s (hint)
   3.045s  #3 GET https://api.test/ (retry)
   3.085s  #3 got 200
   3.085s  done: 200 OK (earlier: 503 Service Unavailable) after 3 attempts
";
    assert_eq!(run(exact(), Request::get(), &replies).to_string(), timeline);
}

#[test]
fn each_phase_ends_at_its_own_timeout() {
    let put = Request::new(Method::PUT).body(RequestBody::InMemory);
    for (reply, kind, takes, reached) in [
        (Reply::hang_connecting(), FailureKind::ConnectTimeout, 2, false),
        (Reply::stop_reading().connecting(secs(1)), FailureKind::Stalled, 4, true),
        (Reply::stall().uploading(secs(10)), FailureKind::ResponseTimeout, 15, true),
        (Reply::ok("abc").delay(secs(4)).stall_after(1), FailureKind::Stalled, 7, true),
        (Reply::ok([0; 99]).trickle(1, secs(2)), FailureKind::AttemptTimeout, 21, true),
    ] {
        let policy = exact().attempts(1).connect_timeout(secs(2)).stall_timeout(secs(3));
        let policy = policy.response_timeout(secs(5)).attempt_timeout(secs(21));
        let trace = run(policy, put.clone(), &[reply]);
        let sent = &trace.sent()[0];
        assert_eq!((sent.failure(), sent.reached_server()), (Some(kind), reached), "{trace}");
        assert_eq!(trace.elapsed(), secs(takes), "{trace}");
    }
}

#[test]
fn a_cut_stream_resumes_and_a_changed_download_starts_again() {
    let (old, new) = (Reply::resource("abcdef", "\"1\""), Reply::resource("uvwxyz", "\"2\""));
    let stream = Request::get().response(ResponseBody::Streamed);
    let resumed = run(exact(), stream.clone(), &[old.clone().cut_after(1)]);
    assert_eq!((resumed.body(), resumed.sent().len()), (Some(&b"abcdef"[..]), 6));
    assert_eq!(resumed.sent()[5].headers()["range"], "bytes=5-");

    let changes = [old.cut_after(2), new];
    let stopped = run(exact(), stream, &changes);
    assert_eq!(stopped.outcome().stop_reason(), StopReason::CannotResume);
    assert_eq!(stopped.body(), Some(&b"ab"[..]));
    let download = run(exact(), Request::get().response(ResponseBody::Downloaded), &changes);
    assert_eq!(download.body(), Some(&b"uvwxyz"[..]));
}

#[test]
fn a_one_shot_body_is_sent_again_only_if_it_never_left() {
    let put = Request::new(Method::PUT).body(RequestBody::OneShot);
    let trace = run(exact(), put, &[Reply::unsent(FailureKind::Refused), Reply::status(503)]);
    assert_eq!(trace.outcome().stop_reason(), StopReason::BodyNotReplayable);
    assert_eq!(trace.sent().len(), 2);
}

#[test]
fn the_default_deadline_excuses_a_slow_upload_and_a_slow_stream() {
    let request = Request::post().body(RequestBody::Reopenable).response(ResponseBody::Streamed);
    let slow = Reply::ok([0; 10]).uploading(secs(300)).trickle(1, secs(20));
    let trace = run(exact(), request, &[slow]);
    assert!(trace.outcome().is_success(), "{trace}");
    assert_eq!(trace.elapsed(), secs(500));
}

#[test]
fn a_hedge_wins_against_a_request_that_hangs() {
    let options = Options::builder().hedge(Hedge::after(ms(100))).build().unwrap();
    let world = World::new([Reply::stall(), Reply::ok("quick").delay(ms(30))]);
    let trace = Simulator::new(options).run(&Request::get(), &world).unwrap();
    assert_eq!(purposes(&trace), [Purpose::First, Purpose::Hedge]);
    assert_eq!((trace.elapsed(), trace.body()), (ms(130), Some(&b"quick"[..])));
}

#[test]
fn a_peeked_body_still_reaches_the_caller() {
    let policy = exact().classifier(|trial| match trial.body() {
        None => Verdict::ReadBody(4),
        Some(b"busy") => Verdict::Retry,
        Some(_) => Verdict::Abstain,
    });
    for response in [ResponseBody::Buffered, ResponseBody::Streamed] {
        let replies = [Reply::ok("busy now"), Reply::ok("all done").trickle(3, ms(1))];
        let trace = run(policy.clone(), Request::get().response(response), &replies);
        assert_eq!((trace.sent().len(), trace.body()), (2, Some(&b"all done"[..])));
    }
}

#[test]
fn a_401_fetches_a_new_token_and_replays() {
    let world = World::new([Reply::status(401), Reply::ok("in")])
        .token_replies([Reply::status(200).delay(ms(70))]);
    let trace =
        Simulator::new(Policy::default()).run(&Request::post().signed_in(), &world).unwrap();
    assert_eq!(purposes(&trace), [Purpose::First, Purpose::Reauthenticate]);
    assert_ne!(
        trace.sent()[0].headers()["authorization"],
        trace.sent()[1].headers()["authorization"]
    );
    assert_eq!((trace.token_requests(), trace.elapsed()), (1, ms(70)));
}

#[test]
fn a_run_leaves_the_credentials_that_it_was_given_as_they_were() {
    let credentials = Credentials::builder("https://api.test").provider().build().unwrap();
    let options = Options::builder().credentials(credentials.clone()).build().unwrap();
    let (simulator, world) = (Simulator::new(options), World::new([Reply::status(200)]));
    for _ in 0..2 {
        assert_eq!(simulator.run(&Request::get(), &world).unwrap().token_requests(), 1);
    }
    assert_eq!(credentials.tokens(), None);
}

#[test]
fn a_call_that_would_never_end_is_abandoned() {
    let hung = run(exact().deadline(None), Request::post(), &[Reply::stall()]);
    let spinning = exact().deadline(None).attempts(u32::MAX);
    assert!(hung.was_abandoned());
    assert!(run(spinning, Request::get(), &[Reply::status(503)]).was_abandoned());

    let cancelled = run(exact(), Request::post().cancel_after(secs(3)), &[Reply::stall()]);
    assert_eq!(cancelled.outcome().stop_reason(), StopReason::Cancelled);
    assert_eq!((cancelled.elapsed(), cancelled.was_abandoned()), (secs(3), false));
}

#[test]
fn a_bad_request_or_reply_is_named() {
    let error = |request: Request, reply| {
        let world = World::new([reply]);
        Simulator::new(Policy::default()).run(&request, &world).unwrap_err().to_string()
    };
    assert!(error(Request::get(), Reply::status(42)).contains("42 is not a final HTTP status"));
    assert!(error(Request::get(), Reply::ok("").header("a b", "c")).contains("\"a b\""));
    assert!(error(Request::get().url("no url"), Reply::ok("")).contains("URL"));
}
