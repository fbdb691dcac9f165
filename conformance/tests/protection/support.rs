//! What the cases share, whatever the adapter.

use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use redial_conformance::server::{Reply, Server};
use redial_core::protect::{Breaker, Protection};
use redial_core::retry::Policy;

/// Longer than any test runs.
pub(crate) const AGES: Duration = Duration::from_secs(3600);

pub(crate) fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// This many attempts, with next to no backoff.
pub(crate) fn attempts(attempts: u32) -> Policy {
    Policy::builder().attempts(attempts).base_delay(ms(1)).build().unwrap()
}

/// A breaker that one failure opens for `open_for`.
pub(crate) fn fragile(open_for: Duration, probe_timeout: Duration) -> Protection {
    let breaker = Breaker::new().consecutive_failures(1);
    Protection::new().breaker(breaker.open_for(open_for).probe_timeout(probe_timeout))
}

/// Runs `call` on `callers` threads at once.
pub(crate) fn crowd<T: Send>(callers: usize, call: impl Fn(usize) -> T + Sync) -> Vec<T> {
    thread::scope(|scope| {
        let call = &call;
        let threads: Vec<_> =
            (0..callers).map(|caller| scope.spawn(move || call(caller))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// Waits for a state that nothing announces, such as a circuit's time running out.
#[track_caller]
pub(crate) fn eventually(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(60), "it never came to pass");
        thread::sleep(ms(2));
    }
}

/// Lets a server answer. Dropping it does too, so that a failed test does not hang.
pub(crate) struct Release(Arc<OnceLock<()>>);

impl Drop for Release {
    fn drop(&mut self) {
        self.0.get_or_init(|| ());
    }
}

/// A server that fails `/fail` at once, and holds every other request until it is released.
pub(crate) fn holding_server() -> (Server, Release) {
    let released = Arc::new(OnceLock::new());
    let release = Release(released.clone());
    let server = Server::respond(move |seen| {
        if seen.path() == "/fail" {
            return Reply::status(503);
        }
        released.wait();
        Reply::ok("")
    });
    (server.unwrap(), release)
}
