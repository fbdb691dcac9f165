//! redial inside clients that users already have, on real sockets.

mod both;
mod http2;
mod reqwest_middleware;
mod tower_layer;
mod ureq_config;

use std::error::Error as StdError;
use std::net::IpAddr;
use std::time::Duration;

use redial_core::failure::causes;
use redial_tokio::{Backoff, FailureKind, Outcome, Policy, PolicyBuilder, ResolveError};

/// A limit that is meant to be reached.
const SHORT: Duration = Duration::from_millis(300);

/// Three attempts, with next to no wait between them.
fn quick() -> PolicyBuilder {
    Policy::builder().backoff(Backoff::constant(Duration::from_millis(1)))
}

fn policy() -> Policy {
    quick().build().unwrap()
}

fn kind(outcome: &Outcome) -> FailureKind {
    outcome.failure().unwrap().kind()
}

fn resolver(name: &str) -> Result<Vec<IpAddr>, ResolveError> {
    match name {
        "here.test" => Ok(vec![[127, 0, 0, 1].into()]),
        "servfail.test" => Err(ResolveError::failed("SERVFAIL")),
        "empty.test" => Ok(Vec::new()),
        _ => Err(ResolveError::not_found()),
    }
}

/// Each name that [`resolver`] fails, how, and the attempts that a POST to it gets.
const BAD_NAMES: [(&str, FailureKind, u32); 3] = [
    ("missing.test", FailureKind::NameNotFound, 1),
    ("servfail.test", FailureKind::Dns, 3),
    ("empty.test", FailureKind::NoAddress, 3),
];

/// All that an error and its causes can print.
fn printed(error: &(dyn StdError + 'static)) -> String {
    causes(error).map(|cause| format!("{cause} {cause:?}\n")).collect()
}
