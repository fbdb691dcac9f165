//! Faults that no setting can cause, forged into real traces to show that the checks would see them.

use std::time::Duration;

use proptest::test_runner::{Config, RngSeed, TestError, TestRunner};

use super::strategy::{requests, worlds};
use super::{Check, Simulator, Trace};
use crate::retry::{Policy, PolicyBuilder};

/// The shrunk story in which `check` sees through `forge`, and its reason.
fn caught(policy: PolicyBuilder, check: Check, forge: impl Fn(&mut Trace)) -> String {
    let (simulator, checks) = (Simulator::new(policy.build().unwrap()), [check]);
    let judge = |(request, world): &(_, _)| {
        let mut trace = simulator.run(request, world).unwrap();
        forge(&mut trace);
        trace.check(&checks)
    };
    let config = Config {
        cases: 10_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    match TestRunner::new(config).run(&(requests(), worlds()), |story| Ok(judge(&story)?)) {
        Err(TestError::Fail(_, story)) => {
            format!("{:?} meets {:?}: {}", story.0, story.1, judge(&story).unwrap_err().reason())
        }
        other => panic!("{checks:?} caught nothing: {other:?}"),
    }
}

/// Passes a trace off as one of the default policy.
fn as_default(trace: &mut Trace) {
    trace.options = trace.options.with_policy(Policy::default());
}

#[test]
fn a_machine_that_ignored_its_deadline_would_be_caught() {
    assert_eq!(
        caught(Policy::builder().deadline(None), Check::keeps_deadline(), as_default),
        "POST https://api.test/ meets [200, in 200s], seed 0: it ended 80s after its deadline"
    );
}

#[test]
fn a_machine_that_slept_up_to_its_deadline_would_be_caught() {
    let limit = Duration::from_secs(30);
    let story = caught(Policy::builder().deadline(limit), Check::keeps_deadline(), |trace| {
        let deadline = trace.began() + limit;
        trace.log.waits.iter_mut().for_each(|wait| wait.asked = deadline);
    });
    assert_eq!(
        story,
        "GET https://api.test/ meets [503], seed 0: \
         its wait (backoff) left no time for a request"
    );
}

#[test]
fn a_machine_that_made_one_attempt_too_many_would_be_caught() {
    let check = Check::never_multiplies_requests();
    assert_eq!(
        caught(Policy::builder().attempts(4), check, as_default),
        "GET https://api.test/ meets [503; then 503; then 200, trickling every 30s], seed 0: \
         it made 4 requests, and may make 3"
    );
}

#[test]
fn a_machine_that_dropped_the_last_byte_of_a_body_would_be_caught() {
    let story = caught(Policy::builder(), Check::delivers_whole_bodies(), |trace| {
        trace.log.body.as_mut().and_then(Vec::pop);
    });
    assert_eq!(
        story,
        "GET https://api.test/ meets [200], seed 0: \
         the caller's body parts from the server's at byte 4"
    );
}

#[test]
fn a_machine_that_misreported_a_status_would_be_caught() {
    let story = caught(Policy::builder(), Check::explains_ending(), |trace| {
        let answers = trace.log.sent.iter_mut().filter_map(|sent| sent.answer.as_mut());
        answers.for_each(|(_, status)| *status = http::StatusCode::TOO_EARLY);
    });
    assert_eq!(story, "GET https://api.test/ meets [200], seed 0: it says that #1 met \"200 OK\"");
}

#[test]
fn a_machine_that_printed_a_secret_would_be_caught() {
    // The forged secret is a word that the outcome of a failed call does print.
    let story = caught(Policy::builder(), Check::guards_credentials(), |trace| {
        let uri = http::Uri::from_static("https://api.test/?key=Unavailable");
        trace.log.sent.iter_mut().take(1).for_each(|sent| sent.uri = uri.clone());
    });
    assert_eq!(
        story,
        "GET https://api.test/ meets [503; then 200], seed 0: the outcome prints a secret of #1"
    );
}
