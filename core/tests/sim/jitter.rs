//! AWS's study of backoff and jitter, run again with our own backoff.
//!
//! Each of 100 clients must update one row once. It reads the version and writes, and if another
//! wrote in between it backs off and starts again. Only writes count as calls.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::f64::consts::TAU;
use std::time::Duration;

use fastrand::Rng;
use redial_core::retry::{Backoff, Jitter};

use crate::ms;

const CLIENTS: usize = 100;
const RUNS: u64 = 100;

/// The time that this many messages take, in nanoseconds. Each takes Normal(10, 2) ms.
fn messages(count: f64, rng: &mut Rng) -> u64 {
    let normal = (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos();
    ((10.0 * count + 2.0 * count.sqrt() * normal).abs() * 1e6) as u64
}

/// The calls that one run makes, and the milliseconds until its last client is done.
fn contend(backoff: &Backoff, seed: u64) -> (f64, f64) {
    let rng = &mut Rng::with_seed(seed);
    let mut delays: Vec<_> = (0..CLIENTS).map(|_| backoff.delays(rng.u64(..))).collect();
    // Requests by when they reach the server. A write carries the version that its client read.
    let mut arriving: BinaryHeap<_> =
        (0..CLIENTS).map(|client| (Reverse(messages(1.0, rng)), client, None)).collect();
    let (mut version, mut calls, mut done) = (0, 0, 0);
    while let Some((Reverse(now), client, read)) = arriving.pop() {
        calls += u32::from(read.is_some());
        let (pause, next) = match read {
            None => (Duration::ZERO, Some(version)),
            Some(read) if read != version => (delays[client].next().unwrap(), None),
            Some(_) => {
                (version, done) = (version + 1, done.max(now + messages(1.0, rng)));
                continue;
            }
        };
        arriving.push((Reverse(now + messages(2.0, rng) + pause.as_nanos() as u64), client, next));
    }
    (calls.into(), done as f64 / 1e6)
}

#[test]
fn jitter_study() {
    // The study doubles its 5 ms base before the first retry. Our base is the first delay itself.
    let exponential = |jitter| Backoff::exponential(ms(10), 2.0).ceiling(ms(2000)).jitter(jitter);
    // The middle of what the study's own simulator gave for three seeds.
    let table = [
        ("no backoff", Backoff::constant(Duration::ZERO), 2422.5, 2029.5),
        ("exponential", exponential(Jitter::None), 1853.0, 63_329.0),
        ("equal jitter", exponential(Jitter::Equal), 812.5, 6609.0),
        ("full jitter", exponential(Jitter::Full), 795.5, 4918.5),
        ("decorrelated", Backoff::decorrelated(ms(5)).ceiling(ms(2000)), 1000.0, 4608.5),
    ];
    for (name, backoff, their_calls, their_time) in table {
        let runs = (0..RUNS).map(|seed| contend(&backoff, seed));
        let (calls, time) = runs.fold((0.0, 0.0), |sum, run| (sum.0 + run.0, sum.1 + run.1));
        let (calls, time) = (calls / RUNS as f64, time / RUNS as f64);
        println!("{name}: {calls:.0} calls, {time:.0} ms");
        assert!((calls / their_calls - 1.0).abs() <= 0.05, "{name}: {calls} calls");
        assert!((time / their_time - 1.0).abs() <= 0.10, "{name}: {time} ms");
    }
}
