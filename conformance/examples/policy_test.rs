//! A property test of a retry policy, on virtual time: `cargo test --example policy_test`.

use std::time::Duration;

use redial_blocking::proptest::prelude::*;
use redial_blocking::sim::strategy::{replies, requests, worlds_of};
use redial_blocking::sim::{Check, Reply, Request, Simulator, World};
use redial_blocking::{Invalid, Policy, Verdict};

const LIMIT: Duration = Duration::from_secs(30);

/// The policy that the application ships. Its API answers 423 while a record is locked.
fn policy() -> Result<Policy, Invalid> {
    let policy = Policy::builder().attempts(5).deadline(LIMIT);
    let policy = policy.classifier(|trial| match trial.status() {
        Some(status) if status == 423 => Verdict::Retry,
        _ => Verdict::Abstain,
    });
    policy.build()
}

fn main() {
    let mut checks = Check::promises();
    checks.extend([Check::never_repeats_a_post(), Check::done_within(LIMIT)]);
    let simulator = Simulator::new(policy().unwrap());
    for world in World::sweep() {
        simulator.run(&Request::post(), &world).unwrap().check(&checks).unwrap();
    }
    // Random worlds hold no 423, so mix it in for the classifier to meet.
    let worlds = worlds_of(prop_oneof![4 => replies(), 1 => Just(Reply::status(423))]);
    proptest!(ProptestConfig::with_cases(1000), |(request in requests(), world in worlds)| {
        simulator.run(&request, &world)?.check(&checks)?;
    });
    println!("every check held");
}

#[test]
fn the_policy_never_repeats_a_post_and_never_takes_over_30_seconds() {
    main();
}
