//! Credentials across hops, and the one replay after a 401.

use redial_core::auth::{Credentials, TokenJob, TokenStep, Tokens};
use redial_core::call::{OptionsBuilder, Plan, Purpose, RequestBody, Step, WaitReason};
use redial_core::failure::FailureKind;
use redial_core::protect::Protection;
use redial_core::redirect::Redirects;
use redial_core::retry::StopReason;
use redial_core::time::Time;

use crate::driver::*;

const SENT: Option<&str> = Some("Bearer old");

fn fixed(origin: &str) -> OptionsBuilder {
    let redirects = Redirects::any_host().allow_downgrade(true);
    with(exact()).redirects(redirects).credentials(Credentials::bearer(origin, "old").unwrap())
}

fn refreshable() -> OptionsBuilder {
    let credentials = Credentials::builder(A).provider().tokens(Tokens::new("old")).build();
    fixed(A).credentials(credentials.unwrap())
}

fn fetching() -> Plan {
    Plan::new().can_fetch_tokens()
}

#[track_caller]
fn job(run: &mut Run) -> TokenJob {
    match run.step() {
        Step::Fetch(job) => job,
        other => panic!("expected a fetch, got {other:?}"),
    }
}

fn provide(mut job: TokenJob, token: Result<&str, &str>, now: Time) {
    assert!(matches!(job.poll(now.into()), TokenStep::Provide(_)));
    job.on_provided(token.map(Tokens::new).map_err(Into::into), now.into());
    while !matches!(job.poll(now.into()), TokenStep::Done(_)) {
        job.on_done();
    }
}

#[test]
fn credentials_stay_on_their_origin_and_do_not_return_with_a_later_hop() {
    for options in [fixed(A), fixed(A).protection_key("k")] {
        for away in [B, "http://a.test:443/"] {
            let mut run = Run::new(get(), options.clone());
            let same = moved(302, "https://a.test:443/same");
            run.play(&[
                same,
                status(503),
                moved(302, away),
                status(503),
                moved(302, A),
                status(200),
            ]);
            assert_eq!(run.headers("authorization"), [SENT, SENT, SENT, None, None, None]);
        }
    }
}

#[test]
fn credentials_follow_an_upgrade_and_wait_for_their_own_origin() {
    let mut run = Run::new(request("GET", "http://a.test/", &[]), fixed("http://a.test"));
    run.play(&[moved(301, A), status(200)]);
    assert_eq!(run.headers("authorization"), [SENT, SENT]);

    let mut run = Run::new(request("GET", B, &[("authorization", "mine")]), fixed(A));
    run.play(&[moved(302, "/same"), moved(302, A), status(200)]);
    assert_eq!(run.headers("authorization"), [Some("mine"), Some("mine"), SENT]);
}

#[test]
fn a_header_and_credentials_for_the_same_origin_are_refused() {
    let (options, get) = (fixed(A).build().unwrap(), request("GET", A, &[("authorization", "x")]));
    let call = engine(Protection::new()).call(get, &options, Plan::new(), Time::ZERO.into());
    assert_eq!(call.unwrap_err().name(), "Authorization header");
}

#[test]
fn a_401_is_replayed_once_with_a_new_token_and_spends_no_attempt() {
    let options = refreshable().policy(exact().attempts(1).build().unwrap());
    let mut run = Run::planned(post(), options, fetching());
    run.exchange(status(401));
    let job = job(&mut run);
    assert_eq!(run.wait().reason(), WaitReason::Token);
    provide(job, Ok("new"), run.now);
    let outcome = run.play(&[status(401)]);
    assert_eq!(run.headers("authorization"), [SENT, Some("Bearer new")]);
    assert_eq!(run.sent[1].attempt.purpose(), Purpose::Reauthenticate);
    assert_eq!((code(&outcome), outcome.attempts(), outcome.requests()), (Some(401), 1, 2));
    assert!(!outcome.may_have_taken_effect());
}

#[test]
fn a_401_that_cannot_be_helped_is_the_answer() {
    let end = |options, plan, script: &[Reply]| {
        let outcome = Run::planned(get(), options, plan).play(script);
        assert_eq!((code(&outcome), outcome.requests() as usize), (Some(401), script.len()));
        outcome.stop_reason()
    };
    let (denied, answered) = (|| status(401), StopReason::Answered);
    assert_eq!(end(fixed(A), fetching(), &[denied()]), answered);
    assert_eq!(end(refreshable(), Plan::new(), &[denied()]), answered);
    assert_eq!(end(refreshable(), fetching(), &[moved(302, B), denied()]), answered);
    assert_eq!(end(refreshable(), fetching(), &[moved(302, B), moved(302, A), denied()]), answered);
    let one_shot = fetching().request_body(RequestBody::OneShot);
    assert_eq!(end(refreshable(), one_shot, &[denied()]), StopReason::BodyNotReplayable);
}

#[test]
fn a_failed_refresh_fails_the_call_and_keeps_the_401_in_its_history() {
    let mut run = Run::planned(get(), refreshable(), fetching());
    run.exchange(status(401));
    provide(job(&mut run), Err("no"), run.now);
    let outcome = run.done();
    assert_eq!(kind(&outcome), Some(FailureKind::Token));
    assert_eq!(outcome.history().next().unwrap().status().unwrap(), 401);
}

#[test]
fn a_slow_refresh_does_not_hold_a_call_past_its_deadline() {
    let options = refreshable().policy(exact().deadline(ms(1010)).build().unwrap());
    let mut run = Run::planned(get(), options, fetching());
    run.exchange(status(401));
    let _hung = job(&mut run);
    let outcome = run.play(&[]);
    assert_eq!((outcome.stop_reason(), outcome.elapsed()), (StopReason::Deadline, ms(1010)));
}

#[test]
fn a_request_with_no_room_for_its_credentials_is_not_sent_without_them() {
    let mut full = get();
    for name in (0..).map(|n| http::HeaderName::try_from(format!("x-{n}")).unwrap()) {
        if full.headers.try_insert(name, http::HeaderValue::from_static("")).is_err() {
            break;
        }
    }
    assert_eq!(kind(&Run::new(full, fixed(A)).done()), Some(FailureKind::InvalidRequest));
}

#[test]
fn under_a_transport_that_may_resend_only_an_idempotent_request_is_replayed_after_a_401() {
    let refused = |request| {
        let mut run = Run::planned(request, refreshable(), fetching().transport_may_resend());
        run.exchange(status(401));
        run
    };
    assert_eq!(refused(post()).done().stop_reason(), StopReason::MayHaveTakenEffect);
    let mut run = refused(get());
    provide(job(&mut run), Ok("new"), Time::ZERO);
    assert_eq!(code(&run.play(&[status(200)])), Some(200));
}
