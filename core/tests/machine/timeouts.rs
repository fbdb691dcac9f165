//! Deadlines, timeouts and cancellation.

use std::time::Duration;

use redial_core::call::{Plan, RequestBody, WaitReason};
use redial_core::failure::{Delivery, FailureKind};
use redial_core::retry::{Backoff, Policy, StopReason};

use crate::driver::*;

#[test]
fn the_default_limits_are_the_documented_ones() {
    let policy = Policy::default();
    assert_eq!((policy.attempts(), policy.deadline()), (3, Some(secs(120))));
    assert_eq!(
        (policy.connect_timeout(), policy.stall_timeout()),
        (Some(secs(10)), Some(secs(30)))
    );
    assert_eq!((policy.attempt_timeout(), policy.hint_limit()), (None, secs(60)));
    assert!(policy.has_default_deadline() && !policy.clamps_hints());
}

#[test]
fn by_default_a_head_is_given_up_early_only_if_a_retry_can_follow() {
    let limit = |request, policy| Run::new(request, with(policy)).send().response_timeout();
    assert_eq!(limit(get(), exact()), Some(secs(30)));
    assert_eq!(limit(post(), exact()), None);
    assert_eq!(limit(get(), exact().attempts(1)), None);
    assert_eq!(limit(get(), exact().retry_timeouts(false)), None);
    assert_eq!(limit(get(), exact().rate_limits_only(true)), None);
    assert_eq!(limit(post(), exact().response_timeout(secs(2))), Some(secs(2)));
    assert_eq!(limit(get(), exact().response_timeout(None)), None);
}

#[test]
fn an_attempt_gets_its_own_timeout_or_what_is_left_of_the_deadline() {
    let mut run = Run::new(get(), with(exact().attempt_timeout(secs(3)).deadline(secs(5))));
    let outcome = run.play(&[Reply::Silence]);
    let expiries: Vec<_> = run.sent.iter().map(|sent| sent.attempt.expires()).collect();
    assert_eq!(expiries, [Some(at(secs(3))), Some(at(secs(5)))]);
    assert_eq!((outcome.stop_reason(), outcome.elapsed()), (StopReason::Deadline, secs(5)));
    let kinds: Vec<_> = outcome.history().map(|record| record.failure().unwrap().kind()).collect();
    assert_eq!(kinds, [FailureKind::AttemptTimeout, FailureKind::Deadline]);
    assert!(run.discards.len() == 2 && run.discards.iter().all(|gone| gone.drain().is_none()));
}

#[test]
fn a_silent_server_gets_one_post_until_the_default_deadline() {
    let outcome = play(post(), exact(), &[Reply::Silence]);
    assert_eq!((outcome.requests(), outcome.elapsed()), (1, secs(120)));
    assert_eq!(kind(&outcome), Some(FailureKind::Deadline));
    assert!(outcome.may_have_taken_effect());
}

#[test]
fn a_wait_is_finite_even_with_no_limit_at_all() {
    let mut run = Run::new(post(), with(exact().deadline(None)));
    assert_eq!(run.send().expires(), None);
    for _ in 0..3 {
        let wait = run.sleep();
        assert_eq!((wait.duration(), wait.reason()), (secs(3600), WaitReason::Response));
    }
}

#[test]
fn no_call_sleeps_towards_a_deadline_that_it_cannot_meet() {
    let mut run = Run::new(get(), with(exact().attempts(9).deadline(ms(300))));
    let outcome = run.play(&[status(503)]);
    assert_eq!((outcome.stop_reason(), outcome.elapsed()), (StopReason::Deadline, ms(200)));
    assert_eq!((code(&outcome), run.discards.len()), (Some(503), 2));
}

#[test]
fn a_driver_that_oversleeps_sends_nothing_after_the_deadline() {
    let mut run = Run::new(get(), with(exact().deadline(secs(1))));
    run.exchange(status(503));
    run.now = at(secs(1));
    let outcome = run.done();
    assert_eq!((outcome.stop_reason(), code(&outcome)), (StopReason::Deadline, Some(503)));

    let mut run = Run::new(post(), with(exact().deadline(secs(1))));
    run.now = at(secs(1));
    let failure = run.done().failure().unwrap().clone();
    assert_eq!((failure.kind(), failure.delivery()), (FailureKind::Deadline, Delivery::NotSent));
}

#[test]
fn only_a_timeout_is_renamed_by_the_deadline() {
    let late = |failure| {
        let mut run = Run::new(get(), with(exact().deadline(secs(1))));
        let id = run.send().id();
        run.now = at(secs(1));
        run.reply(id, maybe_sent(failure));
        kind(&run.done()).unwrap()
    };
    assert_eq!(late(FailureKind::Stalled), FailureKind::Deadline);
    assert_eq!(late(FailureKind::Reset), FailureKind::Reset);
}

#[test]
fn a_streamed_upload_puts_off_only_the_default_deadline() {
    let ends = |policy, body| {
        let mut run = Run::planned(post(), with(policy), Plan::new().request_body(body));
        let attempt = run.send();
        for took in [50, 100, 70] {
            run.call.on_upload(attempt.id(), 4096, secs(took));
        }
        let outcome = run.play(&[]);
        assert_eq!(outcome.history().next().unwrap().bytes_sent(), 4096);
        (outcome.elapsed(), attempt.expires_despite_upload())
    };
    let firm = (secs(120), Some(at(secs(120))));
    assert_eq!(ends(exact(), RequestBody::Reopenable), (secs(220), None));
    assert_eq!(ends(exact(), RequestBody::InMemory), firm);
    assert_eq!(ends(exact().deadline(secs(120)), RequestBody::Reopenable), firm);
}

#[test]
fn cancelling_ends_a_wait_at_once_and_sends_nothing_more() {
    let mut run = Run::new(post(), with(exact().backoff(Backoff::constant(secs(30)))));
    run.exchange(status(429));
    run.wait();
    run.now += ms(20);
    run.call.cancel(run.clock());
    let outcome = run.done();
    assert_eq!((outcome.stop_reason(), outcome.elapsed()), (StopReason::Cancelled, ms(20)));
    assert_eq!(outcome.failure().unwrap().delivery(), Delivery::NotSent);
    assert_eq!(outcome.requests(), 1);
}

#[test]
fn cancelling_in_flight_discards_the_request_and_says_that_it_may_have_been_sent() {
    let mut run = Run::new(post(), with(exact()));
    let id = run.send().id();
    run.call.cancel(run.clock());
    let outcome = run.done();
    assert_eq!((run.discarded(), kind(&outcome)), (vec![id], Some(FailureKind::Cancelled)));
    assert_eq!(outcome.failure().unwrap().delivery(), Delivery::MaybeSent);
    assert!(outcome.may_have_taken_effect());
}

#[test]
fn cancelling_a_finished_call_changes_nothing() {
    let mut run = Run::new(get(), with(exact()));
    run.exchange(status(200));
    run.call.cancel(run.clock());
    assert!(run.done().is_success());
}

#[test]
fn a_backoff_of_zero_retries_without_a_wait() {
    let mut run = Run::new(get(), with(exact().base_delay(Duration::ZERO)));
    assert_eq!(run.play(&[hinted(503, "0")]).requests(), 3);
    assert_eq!(run.waits, []);
}
