//! Discarding, buffering and peeking at a response's body.

use redial_core::call::{Plan, ResponseBody};
use redial_core::failure::{Delivery, FailureKind};
use redial_core::retry::{PolicyBuilder, StopReason, Verdict};

use crate::driver::*;

fn buffered() -> Plan {
    Plan::new().response_body(ResponseBody::Buffered)
}

fn cut() -> Reply {
    maybe_sent(FailureKind::BodyCut)
}

fn peeking() -> PolicyBuilder {
    exact().classifier(|trial| match trial.body() {
        None => Verdict::ReadBody(5),
        Some(b"quota") => Verdict::Veto,
        Some(b"error") => Verdict::Retry,
        Some(_) => Verdict::ReadBody(100),
    })
}

#[track_caller]
fn show(run: &mut Run, status: u16, body: &[u8]) {
    let id = run.exchange(head(status, &[]));
    assert_eq!((run.read().id(), run.read().prefix()), (id, Some(5)));
    run.call.on_prefix(id, &response(status, &[]), body, run.clock());
}

#[test]
fn a_response_is_discarded_before_the_wait_and_the_last_is_kept() {
    let mut run = Run::new(get(), with(exact().attempts(2)));
    let first = run.exchange(status(503));
    run.sleep();
    let drain = run.discards[0].drain().unwrap();
    let (cap, until) = (drain.cap(), drain.until());
    assert_eq!((cap.bytes(), until), (65_536, at(ms(250))));
    let last = run.exchange(status(503));
    assert_eq!((run.done().response(), run.discarded()), (Some(last), vec![first]));
}

#[test]
fn draining_ends_by_the_deadline() {
    let mut run = Run::new(get(), with(exact().deadline(ms(150))));
    run.play(&[status(503)]);
    assert_eq!(run.discards[0].drain().unwrap().until(), at(ms(150)));
}

#[test]
fn a_buffered_body_that_is_cut_is_retried_on_the_same_count() {
    let mut run = Run::planned(get(), with(exact()).max_body(1000), buffered());
    run.exchange(not_sent(FailureKind::Refused));
    for _ in 0..2 {
        run.sleep();
        let id = run.exchange(status(200));
        let read = run.read();
        assert_eq!((read.prefix(), read.cap().bytes()), (None, 1000));
        assert!(run.call.on_data(id, 200, run.clock()) && run.call.on_data(id, 300, run.clock()));
        run.reply(id, cut());
    }
    let outcome = run.done();
    assert_eq!((outcome.stop_reason(), outcome.response()), (StopReason::AttemptsExhausted, None));
    let last = outcome.history().next_back().unwrap();
    assert_eq!(
        (last.to_string(), last.bytes_received()),
        ("200, then response body cut short".into(), 500)
    );
}

#[test]
fn a_post_whose_answer_is_cut_is_not_repeated_whatever_the_driver_claims() {
    let mut run = Run::planned(post(), with(exact()), buffered());
    let id = run.exchange(status(200));
    run.reply(id, not_sent(FailureKind::Reset));
    let outcome = run.done();
    assert_eq!(outcome.stop_reason(), StopReason::MayHaveTakenEffect);
    assert_eq!(outcome.failure().unwrap().delivery(), Delivery::MaybeSent);
}

#[test]
fn a_cut_body_does_not_reopen_a_decision_to_stop() {
    let mut run = Run::planned(get(), with(exact()), buffered());
    let id = run.exchange(hinted(503, "3600"));
    run.reply(id, cut());
    let outcome = run.done();
    assert_eq!(
        (outcome.stop_reason(), outcome.hint()),
        (StopReason::HintTooLong, Some(secs(3600)))
    );
}

#[test]
fn a_buffered_body_is_under_the_deadline() {
    let mut run = Run::planned(get(), with(exact()), buffered());
    let id = run.exchange(status(200));
    run.now = run.read().expires().unwrap();
    let outcome = run.done();
    assert_eq!((kind(&outcome), outcome.elapsed()), (Some(FailureKind::Deadline), secs(120)));
    assert_eq!(run.discarded(), [id]);
}

#[test]
fn a_classifier_can_veto_on_the_start_of_a_body() {
    let mut run = Run::planned(get(), with(peeking()), Plan::new().can_read_prefix());
    show(&mut run, 429, b"slow down");
    run.sleep();
    show(&mut run, 429, b"quota is gone");
    let outcome = run.done();
    assert_eq!((outcome.stop_reason(), code(&outcome)), (StopReason::Vetoed, Some(429)));
}

#[test]
fn a_classifier_can_retry_an_error_inside_a_200() {
    let mut run = Run::planned(get(), with(peeking()), buffered().can_read_prefix());
    show(&mut run, 200, b"error");
    run.sleep();
    show(&mut run, 200, b"ok");
    assert_eq!(run.read().prefix(), None);
    assert!(run.play(&[]).is_success());
}

#[test]
fn a_prefix_is_never_longer_than_the_cap() {
    let mut run = Run::planned(get(), with(peeking()).max_body(3), Plan::new().can_read_prefix());
    run.exchange(status(429));
    assert_eq!(run.read().prefix(), Some(3));
}

#[test]
fn a_driver_that_cannot_read_a_prefix_is_never_asked_to() {
    let mut run = Run::new(get(), with(peeking()));
    run.exchange(status(429));
    assert_eq!(run.wait().duration(), ms(100));
}

#[test]
fn a_head_that_declines_and_hints_still_counts_when_its_body_is_cut() {
    let mut run = Run::planned(post(), with(peeking()), Plan::new().can_read_prefix());
    let id = run.exchange(hinted(429, "5"));
    run.read();
    run.reply(id, cut());
    assert_eq!(run.wait().duration(), secs(5));
    assert!(!run.call.outcome_so_far().may_have_taken_effect());
}

#[test]
fn a_veto_stands_when_the_vetoed_responses_body_is_cut() {
    let policy = exact().classifier(|trial| match trial.status() {
        Some(_) => Verdict::Veto,
        None => Verdict::Abstain,
    });
    let mut run = Run::planned(get(), with(policy), buffered());
    let id = run.exchange(status(503));
    assert_eq!(run.call.outcome_so_far().stop_reason(), StopReason::Vetoed);
    run.reply(id, cut());
    assert_eq!(run.done().stop_reason(), StopReason::Vetoed);
}
