//! Many calls waiting at once, and two threads on one engine.

use std::process::Command;
use std::time::Instant;

use http::{Response, StatusCode};
use redial_core::call::{Call, Engine, Options, Plan, Step, WaitReason};
use redial_core::protect::Protection;
use redial_core::time::{Now, Time};

use crate::{Result, numbers, verdict, work};

pub(crate) fn report_memory() -> Result {
    println!("| Calls waiting to retry | Bytes each | Time each | Target |\n|---|---|---|---|");
    for calls in ["10000", "100000"] {
        let [bytes, micros] =
            numbers(Command::new(std::env::current_exe()?).args(["--wait", calls]))?;
        println!("| {calls} | {bytes:.0} | {micros:.2} µs | 1024: {} |", verdict(bytes < 1024.0));
    }
    Ok(())
}

/// Fails each call once and leaves it in the budget's queue. Prints the resident memory and the time
/// for each. The requests share one URI and have no headers, since those are the caller's.
pub(crate) fn wait(count: usize) -> Result {
    let (engine, options, uri) =
        (Engine::new(Protection::new(), 1)?, Options::default(), work::request().uri().clone());
    let mut unavailable = Response::new(());
    *unavailable.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
    let (before, start) = (resident()?, Instant::now());
    let mut calls: Vec<Call> = Vec::with_capacity(count);
    for _ in 0..count {
        let mut now = Now::new(Time::ZERO);
        let head = http::Request::get(uri.clone()).body(())?.into_parts().0;
        let mut call = engine.call(head, &options, Plan::new(), now)?;
        loop {
            match call.poll(now) {
                Step::Send(attempt) if attempt.id().number() == 1 => {
                    call.on_response(attempt.id(), &unavailable, now)
                }
                Step::Wait(wait) if wait.reason() == WaitReason::Backoff => {
                    now = wait.until().into()
                }
                Step::Discard(_) => {}
                _ => break,
            }
        }
        calls.push(call);
    }
    let (took, used) = (start.elapsed(), resident()? - before);
    let queued = engine.inspect(&uri.to_string(), Time::ZERO).map_or(0, |guards| guards.queued());
    assert!(queued + 20 > count, "only {queued} calls are waiting");
    println!("{} {}", used / count as f64, took.as_secs_f64() * 1e6 / count as f64);
    Ok(())
}

fn resident() -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/smaps_rollup")?;
    let kilobytes =
        status.lines().find_map(|line| line.strip_prefix("Rss:")?.split_whitespace().next());
    Ok(kilobytes.ok_or("the kernel gave no resident size")?.parse::<f64>()? * 1024.0)
}

pub(crate) fn report_threads() -> Result {
    const CALLS: usize = 1_000_000;
    println!("| Threads on one engine and origin | Calls a second, in all |\n|---|---|");
    for threads in [1, 2] {
        let (engine, options) = (Engine::new(Protection::new(), 1)?, Options::default());
        let start = Instant::now();
        std::thread::scope(|scope| {
            for _ in 0..threads {
                scope.spawn(|| {
                    let (uri, ok) = (work::request().uri().clone(), Response::new(()));
                    for _ in 0..CALLS {
                        let mut request = http::Request::new(());
                        *request.uri_mut() = uri.clone();
                        assert!(work::succeed(&engine, &options, request, &ok, Time::ZERO.into()));
                    }
                });
            }
        });
        println!("| {threads} | {:.0} |", (threads * CALLS) as f64 / start.elapsed().as_secs_f64());
    }
    Ok(())
}
