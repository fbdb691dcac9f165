//! What a call does about a server's hint.

use std::time::Duration;

use redial_core::call::{Plan, WaitReason};
use redial_core::retry::hint::VendorHint;
use redial_core::retry::{Decision, Mark, Policy, Retry, StopReason};
use redial_core::time::{Now, Time};

use crate::driver::*;

const DATE: (&str, &str) = ("date", "Wed, 21 Oct 2026 07:28:00 GMT");
const UNIX_DATE: u64 = 1_792_567_680;

/// How long after a 429 with these headers its retry goes, with a backoff of 100 ms.
fn retry_comes_after(headers: Headers<'_>) -> Duration {
    let policy = exact().hint_limit(secs(300)).deadline(None).vendor_hint(VendorHint::RetryAfterMs);
    let mut run = Run::new(get(), with(policy));
    assert!(run.play(&[head(429, headers), status(200)]).is_success(), "{headers:?}");
    run.times()[1]
}

#[test]
fn a_hint_is_obeyed_in_any_usual_spelling() {
    let spellings = [
        ("0.503", ms(503)),
        ("292.052427053", Duration::new(292, 52_427_053)),
        ("30,120", secs(120)),
        ("0,120", secs(120)),
        ("30s", secs(30)),
        ("Wed, 21 Oct 2026 07:28:09 GMT", secs(9)),
        (&(UNIX_DATE + 7).to_string(), secs(7)),
        (&((UNIX_DATE + 7) * 1000).to_string(), secs(7)),
    ];
    for (hint, wait) in spellings {
        assert_eq!(retry_comes_after(&[DATE, ("retry-after", hint)]), wait, "{hint}");
    }
    assert_eq!(retry_comes_after(&[("retry-after", "30"), ("retry-after", "40")]), secs(40));
    assert_eq!(retry_comes_after(&[("retry-after-ms", "250")]), ms(250));
}

#[test]
fn a_bad_past_or_short_hint_leaves_the_backoff() {
    let past = "Wed, 21 Oct 2026 06:28:00 GMT";
    for hint in ["-1", "NaN", "inf", "1e999", "", "bientôt", "0", "0.01", past] {
        assert_eq!(retry_comes_after(&[DATE, ("retry-after", hint)]), ms(100), "{hint}");
    }
    assert_eq!(retry_comes_after(&[("retry-after-ms", "-1")]), ms(100));
}

#[test]
fn a_date_is_measured_from_the_wall_clock_if_the_response_has_none() {
    let mut run = Run::new(get(), with(exact()));
    let (id, now) = (run.send().id(), Now::new(Time::ZERO).with_wall(secs(UNIX_DATE - 4)));
    run.call.on_response(id, &response(503, &[("retry-after", DATE.1)]), now);
    assert_eq!(run.wait().duration(), secs(4));
}

#[test]
fn a_wait_says_whether_the_hint_or_the_backoff_set_it() {
    let mut run = Run::new(get(), with(exact().attempts(5)));
    run.play(&[hinted(503, "1"), hinted(503, "0.1"), hinted(503, "0"), status(503)]);
    let reasons: Vec<_> = run.waits.iter().map(|wait| wait.reason()).collect();
    let [hint, backoff] = [WaitReason::Hint, WaitReason::Backoff];
    assert_eq!(reasons, [hint, backoff, backoff, backoff]);
}

#[test]
fn a_hint_over_the_limit_ends_the_call_at_once_and_is_handed_back_whole() {
    let huge = "9".repeat(40);
    let hints =
        [("60.001", ms(60_001)), ("9999999999", secs(9_999_999_999)), (&huge, Duration::MAX)];
    for (hint, wait) in hints {
        let mut run = Run::new(get(), with(exact()));
        let outcome = run.play(&[hinted(503, hint)]);
        assert_eq!(outcome.stop_reason(), StopReason::HintTooLong);
        assert_eq!((outcome.hint(), outcome.suggested_wait()), (Some(wait), Some(wait)));
        assert_eq!((code(&outcome), outcome.elapsed()), (Some(503), Duration::ZERO));
        assert_eq!(run.discarded(), [], "the response must be left whole");
    }
    assert!(play(get(), exact(), &[hinted(503, "60"), status(200)]).is_success());
}

#[test]
fn clamping_cuts_a_hint_to_the_limit() {
    for (limit, wait) in [(secs(5), secs(5)), (Duration::ZERO, ms(100))] {
        let mut run = Run::new(get(), with(exact().hint_limit(limit).clamp_hints(true)));
        run.play(&[hinted(503, "3600"), status(200)]);
        assert_eq!(run.times()[1], wait);
    }
}

#[test]
fn a_hint_past_the_deadline_ends_the_call_at_once() {
    for hint in [5, 86_400] {
        let policy = exact().deadline(secs(5)).hint_limit(Duration::MAX);
        let outcome = play(get(), policy, &[hinted(503, &hint.to_string())]);
        assert_eq!(
            (outcome.stop_reason(), outcome.elapsed()),
            (StopReason::Deadline, Duration::ZERO)
        );
        assert_eq!((code(&outcome), outcome.hint()), (Some(503), Some(secs(hint))));
    }
}

fn hinted_waits(policy: &Policy, hint: Duration) -> (Duration, Duration) {
    let wait = |seed| match Retry::new(policy, seed, Time::ZERO)
        .next(Mark::RetryAfter(hint), Time::ZERO)
    {
        Decision::Wait(wait) => wait,
        Decision::Stop(reason) => panic!("{reason}"),
    };
    ((0..500).map(wait).min().unwrap(), (0..500).map(wait).max().unwrap())
}

#[test]
fn a_hint_is_spread_only_upward_by_a_tenth_and_at_most_a_second() {
    for (hint, spread) in [(secs(5), ms(500)), (secs(60), secs(1))] {
        let (least, most) = hinted_waits(&Policy::default(), hint);
        assert!(hint <= least && least < hint + spread / 10, "{least:?}");
        assert!(hint + spread * 9 / 10 < most && most <= hint + spread, "{most:?}");
    }
    assert_eq!(Policy::default().longest_hinted_wait(), secs(61));
    assert_eq!(exact().build().unwrap().longest_hinted_wait(), secs(60));
}

#[test]
fn the_spread_on_a_hint_is_never_what_misses_the_deadline() {
    let policy = Policy::builder().deadline(ms(5100)).build().unwrap();
    let (least, most) = hinted_waits(&policy, secs(5));
    assert!(least == secs(5) && most < ms(5100));
}

#[test]
fn a_hint_does_not_outlive_its_response() {
    let refused = not_sent(redial_core::failure::FailureKind::Refused);
    let mut run = Run::planned(get(), with(exact()), Plan::new());
    assert_eq!(run.play(&[hinted(503, "2"), refused]).hint(), None);
    assert_eq!(run.times(), [0, 2000, 2100].map(ms));
}
