//! Each check catches a deliberately bad policy or server, and the story shrinks to its bones.
//!
//! No setting can break the promises on deadlines and counts. The crate's own tests forge those.

use http::HeaderName;
use proptest::prelude::*;
use proptest::test_runner::TestError;
use redial_core::call::Options;
use redial_core::failure::FailureKind;
use redial_core::redirect::Redirects;
use redial_core::retry::{Backoff, Policy, PolicyBuilder, Verdict};
use redial_core::sim::strategy::{replies, requests, worlds, worlds_of};
use redial_core::sim::{Check, Reply, Request, Simulator, World};

use crate::{ms, search, secs};

/// Searches for a request and a world that break `check`, shrinks them, and tells their story.
fn counterexample(
    options: impl Into<Options>,
    worlds: impl Strategy<Value = World>,
    check: Check,
) -> String {
    let (simulator, checks) = (Simulator::new(options), [check]);
    let judge = |(request, world): &(_, _)| simulator.run(request, world).unwrap().check(&checks);
    match search(50_000, (requests(), worlds), |story| Ok(judge(&story)?)) {
        Err(TestError::Fail(_, story)) => {
            format!("{:?} meets {:?}: {}", story.0, story.1, judge(&story).unwrap_err().reason())
        }
        other => panic!("{checks:?} caught nothing: {other:?}"),
    }
}

fn against(policy: PolicyBuilder, check: Check) -> String {
    // Exact waits keep the figures in a story round.
    let policy = policy.backoff(Backoff::constant(ms(500)));
    counterexample(policy.build().unwrap(), worlds(), check)
}

/// Vouches that no 500 took effect, which nobody can know.
fn gullible() -> PolicyBuilder {
    Policy::builder().classifier(|trial| match trial.status() {
        Some(status) if status == 500 => Verdict::Declined,
        _ => Verdict::Abstain,
    })
}

#[test]
fn a_classifier_that_vouches_falsely_is_caught_repeating_a_request() {
    assert_eq!(
        against(gullible(), Check::repeats_only_when_safe()),
        "POST https://api.test/ meets [500], seed 0: #2 repeats #1, which may have taken effect"
    );
}

#[test]
fn a_policy_that_clamps_hints_is_caught_coming_early() {
    let deaf = Policy::builder().hint_limit(secs(0)).clamp_hints(true);
    assert_eq!(
        against(deaf, Check::obeys_hints()),
        "GET https://api.test/ meets [503, retry after 1s], seed 0: \
         #1 asked for 1s, and got only 500ms"
    );
}

#[test]
fn a_forwarded_api_key_is_caught_leaving_its_origin() {
    let leaky = Redirects::any_host().forward_header(HeaderName::from_static("x-api-key"));
    let options = Options::builder().redirects(leaky).build().unwrap();
    assert_eq!(
        counterexample(options, worlds(), Check::guards_credentials()),
        "GET https://api.test/, with x-api-key meets [307 to https://api.test:8443/], seed 0: \
         #2 took x-api-key to another origin"
    );
}

#[test]
fn a_server_that_changes_a_body_under_one_tag_is_caught_splicing() {
    let version = |body| Just(Reply::resource(body, "\"same\"").cut_after(3));
    let worlds = worlds_of(prop_oneof![replies(), version("abcdef"), version("uvwxyz")]);
    assert_eq!(
        counterexample(Policy::default(), worlds, Check::delivers_whole_bodies()),
        "GET https://api.test/, response Streamed meets \
         [200, version \"same\", cut at byte 3; then 200, version \"same\", cut at byte 3], seed 0: \
         the caller's body parts from the server's at byte 0"
    );
}

#[test]
fn a_classifier_that_vouches_falsely_is_caught_hiding_an_effect() {
    assert_eq!(
        against(gullible(), Check::explains_ending()),
        "GET https://api.test/ meets [500], seed 0: it hides that #1 may have acted"
    );
}

#[test]
fn a_policy_with_one_attempt_too_many_is_caught_sending() {
    let options = Options::builder().redirects(Redirects::none()).build().unwrap();
    assert_eq!(
        counterexample(options, worlds(), Check::at_most_sends(2)),
        "GET https://api.test/ meets [200, cut at byte 2], seed 0: it made 3"
    );
}

#[test]
fn a_policy_that_limits_only_each_attempt_is_caught_overrunning() {
    let policy = Policy::builder().attempt_timeout(secs(30));
    assert_eq!(
        against(policy, Check::done_within(secs(30))),
        "PUT https://api.test/ meets [200, connecting for 10s], seed 0: it took 31s"
    );
}

#[test]
fn a_policy_that_calls_every_method_idempotent_is_caught_repeating_a_post() {
    let careless = Policy::builder().all_methods_idempotent();
    assert_eq!(
        against(careless, Check::never_repeats_a_post()),
        "POST https://api.test/ meets [200, cut at byte 2], seed 0: \
         #2 repeats #1, which may have taken effect"
    );
}

#[test]
fn a_rule_of_the_users_own_is_caught_and_shrunk_like_any_other() {
    let check = Check::new("never waits", |trace| trace.waits().is_empty());
    assert_eq!(
        against(Policy::builder(), check),
        "GET https://api.test/ meets [200, connecting for 10s], seed 0: it does not hold"
    );
}

#[test]
fn a_classifier_is_believed_about_a_reply_that_was_declined() {
    let world = World::new([Reply::status(500).declined()]);
    let trace = Simulator::new(gullible().build().unwrap()).run(&Request::post(), &world).unwrap();
    assert_eq!(trace.sent().len(), 3);
    trace.check(&Check::promises()).unwrap();
}

#[test]
fn a_violation_prints_its_check_its_request_and_its_timeline() {
    let world = World::new([Reply::ok("").delay(secs(2))]);
    let trace = Simulator::new(Policy::default()).run(&Request::get(), &world).unwrap();
    let violation =
        trace.check(&[Check::at_most_sends(1), Check::done_within(secs(1))]).unwrap_err();
    let heading = "broke \"done within 1s\": it took 2s\nGET https://api.test/\n";
    assert_eq!(violation.to_string(), format!("{heading}{trace}"));
}

#[test]
fn a_sweep_catches_a_classifier_that_is_wrong_about_any_one_status_or_failure() {
    let caught = |policy: PolicyBuilder| {
        let simulator = Simulator::new(policy.build().unwrap());
        World::sweep().find_map(|world| {
            let trace = simulator.run(&Request::post(), &world).unwrap();
            trace.check(&[Check::never_repeats_a_post()]).err().map(|_| format!("{world:?}"))
        })
    };
    let vouch = |wrong| if wrong { Verdict::Declined } else { Verdict::Abstain };
    for status in [202, 409, 423, 529, 999] {
        let policy = Policy::builder()
            .classifier(move |trial| vouch(trial.status().is_some_and(|own| own == status)));
        assert_eq!(caught(policy), Some(format!("[{status}], seed 0")));
    }
    let policy = Policy::builder().classifier(move |trial| {
        vouch(trial.failure().is_some_and(|it| it.kind() == FailureKind::HeadTooLarge))
    });
    assert!(caught(policy).unwrap().contains("after sending"));
    assert_eq!(caught(Policy::builder()), None);
}

#[test]
fn a_hint_is_judged_in_decimals_and_dates_as_in_whole_seconds() {
    let deaf =
        Policy::builder().hint_limit(secs(0)).clamp_hints(true).backoff(Backoff::constant(ms(500)));
    let judge = |policy: PolicyBuilder, reply: &Reply| {
        let world = World::new([reply.clone().delay(secs(5)), Reply::ok("")]);
        let trace = Simulator::new(policy.build().unwrap()).run(&Request::get(), &world).unwrap();
        trace.check(&[Check::obeys_hints()]).map_err(|violation| violation.reason().to_owned())
    };
    let hinting = |value| Reply::status(503).header("retry-after", value);
    let dated = hinting("Tue, 01 Jan 2030 00:00:20 GMT");
    for (reply, asked) in [
        (hinting("20"), "20s"),
        (hinting(" 0.7 "), "700ms"),
        (hinting("1").header("Retry-After", "2.5"), "2.5s"),
        (dated.clone(), "15s"),
        (dated.header("date", "Tue, 01 Jan 2030 00:00:17 GMT"), "3s"),
        (Reply::status(503).meaning_wait(secs(15)).header("retry-after", "1893456020"), "15s"),
    ] {
        assert_eq!(
            judge(deaf.clone(), &reply),
            Err(format!("#1 asked for {asked}, and got only 500ms"))
        );
        assert_eq!(judge(Policy::builder(), &reply), Ok(()));
    }
    for no_hint in ["-1", "NaN", "inf", "1e400", "."] {
        assert_eq!(judge(deaf.clone(), &hinting(no_hint)), Ok(()));
    }
}

#[test]
fn a_secret_header_of_any_name_is_caught_leaving_its_origin() {
    let leaky = Redirects::any_host().forward_header(HeaderName::from_static("private-token"));
    let world = World::new([Reply::redirect(307, "https://other.test/"), Reply::ok("")]);
    let judge = |redirects| {
        let simulator = Simulator::new(Options::builder().redirects(redirects).build().unwrap());
        let request = Request::get().secret_header("Private-Token", "0123456789");
        simulator.run(&request, &world).unwrap().check(&[Check::guards_credentials()])
    };
    assert_eq!(judge(leaky).unwrap_err().reason(), "#2 took private-token to another origin");
    judge(Redirects::any_host()).unwrap();
}

#[test]
fn a_call_that_was_abandoned_while_it_retried_keeps_no_limit_on_sends() {
    let daily = Policy::builder().attempts(u32::MAX).backoff(Backoff::constant(secs(86_400)));
    let simulator = Simulator::new(daily.deadline(None).build().unwrap());
    let judge = |reply| {
        let trace = simulator.run(&Request::post(), &World::new([reply])).unwrap();
        trace.check(&[Check::at_most_sends(100)])
    };
    let violation = judge(Reply::status(429)).unwrap_err();
    assert_eq!(violation.reason(), "it made 30, and showed no sign of ending");
    judge(Reply::stall()).unwrap();
}
