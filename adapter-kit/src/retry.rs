//! Retrying any operation under a policy alone: no client, no shared state and no allocation.

use std::cell::Cell;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use redial_core::retry::{Decision, Mark, OperationError, Policy, Retry, RetryError};
use redial_core::time::Time;

/// One attempt's result: a value to return, or something to judge and its mark.
pub(crate) type Judged<T, E, U> = Result<T, (Result<U, E>, Mark)>;

#[inline]
pub(crate) fn by_error<T, E: OperationError>(
    result: Result<T, E>,
) -> Judged<T, E::Inner, Infallible> {
    result.map_err(|error| {
        let (error, mark) = error.unmark();
        (Err(error), mark)
    })
}

#[inline]
pub(crate) fn by_judge<T, E>(
    result: Result<T, E>,
    judge: impl FnOnce(&Result<T, E>) -> Mark,
) -> Judged<T, E, T> {
    match (judge(&result), result) {
        (Mark::Done, Ok(value)) => Ok(value),
        (Mark::Done, error) => Err((error, Mark::Permanent)),
        (mark, result) => Err((result, mark)),
    }
}

/// Runs `operation` until it succeeds or the policy stops, sleeping on this thread in between.
///
/// Any error is retried, unless it is [`Marked`](redial_core::retry::Marked) otherwise. The policy's
/// attempts, backoff, hint limit and deadline apply. An attempt that has begun is never interrupted.
///
/// ```
/// # use redial_kit::{api::{Marked, Policy, StopReason}, retry};
/// use std::{fs, io};
///
/// let result = retry(&Policy::default(), || match fs::read("/no/such/file") {
///     Err(error) if error.kind() == io::ErrorKind::NotFound => Err(Marked::permanent(error)),
///     other => Ok(other?),
/// });
/// assert_eq!(result.unwrap_err().stop_reason(), StopReason::Permanent);
/// ```
#[inline]
pub fn retry<T, E: OperationError>(
    policy: &Policy,
    mut operation: impl FnMut() -> Result<T, E>,
) -> Result<T, RetryError<E::Inner>> {
    run(policy, || by_error(operation()))
}

/// As [`retry`], but `judge` marks each result, so that an `Ok` value can ask for a retry too.
///
/// ```
/// # use redial_kit::{api::{Mark, Policy}, retry_with};
/// # let policy = Policy::builder().base_delay(std::time::Duration::ZERO).build()?;
/// let mut states = ["pending", "pending", "ready"].into_iter();
/// let state = retry_with(&policy, || states.next().ok_or("gone"), |result| match result {
///     Ok("pending") => Mark::Transient,
///     _ => Mark::Done,
/// })?;
/// assert_eq!(state, "ready");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[inline]
pub fn retry_with<T, E>(
    policy: &Policy,
    mut operation: impl FnMut() -> Result<T, E>,
    mut judge: impl FnMut(&Result<T, E>) -> Mark,
) -> Result<T, RetryError<E, T>> {
    run(policy, || by_judge(operation(), &mut judge))
}

#[inline]
fn run<T, E, U>(
    policy: &Policy,
    mut attempt: impl FnMut() -> Judged<T, E, U>,
) -> Result<T, RetryError<E, U>> {
    let mut schedule = Schedule::new(policy, Instant::now);
    loop {
        let (last, mark) = match attempt() {
            Ok(value) => return Ok(value),
            Err(judged) => judged,
        };
        let wait = schedule.next(mark).map_err(|error| error.with_last(Some(last)))?;
        if !wait.is_zero() {
            std::thread::sleep(wait);
        }
    }
}

/// The core's [`Retry`], made only when it is needed, and a clock that is read only if the policy
/// has a time limit.
struct Schedule<'a, C> {
    policy: &'a Policy,
    clock: C,
    start: Option<Instant>,
    retry: Option<Retry>,
}

impl<'a, C: Fn() -> Instant> Schedule<'a, C> {
    #[inline]
    fn new(policy: &'a Policy, clock: C) -> Self {
        let timed = policy.deadline().is_some() || policy.attempt_timeout().is_some();
        Self { policy, start: timed.then(&clock), clock, retry: None }
    }

    #[inline]
    fn now(&self) -> Time {
        self.start.map_or(Time::ZERO, |start| {
            Time::ZERO + (self.clock)().saturating_duration_since(start)
        })
    }

    #[inline]
    fn retry(&mut self) -> &mut Retry {
        self.retry.get_or_insert_with(|| Retry::new(self.policy, seed(), Time::ZERO))
    }

    /// When to drop an attempt that begins now. The default limits never do, and cost nothing here.
    #[cfg(feature = "async")]
    #[inline]
    fn interrupt_at(&mut self) -> Option<Instant> {
        if self.policy.has_default_deadline() && self.policy.attempt_timeout().is_none() {
            return None;
        }
        let (start, now) = (self.start?, self.now());
        start.checked_add(self.retry().interrupt_at(now)?.since(Time::ZERO))
    }

    #[inline]
    fn next<E, U>(&mut self, mark: Mark) -> Result<Duration, RetryError<E, U>> {
        let now = self.now();
        let retry = self.retry();
        match retry.next(mark, now) {
            Decision::Wait(wait) => Ok(wait),
            Decision::Stop(reason) => {
                Err(RetryError::new(reason, retry.attempts()).with_suggested_wait(mark.hint()))
            }
        }
    }
}

/// A seed for jitter. Each thread asks the system once, and counts on from there.
#[inline]
pub(crate) fn seed() -> u64 {
    thread_local!(static NEXT: Cell<u64> = const { Cell::new(0) });
    let mut rng = fastrand::Rng::with_seed(match NEXT.get() {
        0 => system_seed(),
        state => state,
    });
    let seed = rng.u64(..);
    NEXT.set(rng.get_seed());
    seed
}

#[cold]
fn system_seed() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ())
}

#[cfg(feature = "async")]
pub use nonblocking::{retry_on, retry_with_on};

#[cfg(feature = "async")]
mod nonblocking {
    use super::*;
    use crate::Runtime;
    use crate::net::before;

    /// [`retry`] for an async operation, on the runtime `R`.
    ///
    /// An attempt is dropped when it outlasts the policy's attempt timeout, or a deadline that was set.
    #[inline]
    pub fn retry_on<R: Runtime, T, E: OperationError, F: Future<Output = Result<T, E>>>(
        policy: &Policy,
        operation: impl FnMut() -> F,
    ) -> impl Future<Output = Result<T, RetryError<E::Inner>>> {
        run::<R, _, _, _, _>(policy, operation, by_error)
    }

    /// [`retry_with`] for an async operation, on the runtime `R`.
    #[inline]
    pub fn retry_with_on<R: Runtime, T, E, F: Future<Output = Result<T, E>>>(
        policy: &Policy,
        operation: impl FnMut() -> F,
        mut judge: impl FnMut(&Result<T, E>) -> Mark,
    ) -> impl Future<Output = Result<T, RetryError<E, T>>> {
        run::<R, _, _, _, _>(policy, operation, move |result| by_judge(result, &mut judge))
    }

    #[inline]
    async fn run<R: Runtime, T, E, U, F: Future>(
        policy: &Policy,
        mut operation: impl FnMut() -> F,
        mut judge: impl FnMut(F::Output) -> Judged<T, E, U>,
    ) -> Result<T, RetryError<E, U>> {
        let mut schedule = Schedule::new(policy, R::now);
        let mut last = None;
        loop {
            // Only an attempt that can be interrupted needs the result before it, which may hold
            // something that the attempt needs, such as a pool's only connection.
            let limit = schedule.interrupt_at();
            last = last.filter(|_| limit.is_some());
            let output = match limit {
                None => Some(operation().await),
                Some(at) => before(async { R::sleep_until(at).await }, operation()).await,
            };
            let timed_out = output.is_none();
            let mark = match output.map(&mut judge) {
                Some(Ok(value)) => return Ok(value),
                Some(Err((result, mark))) => {
                    last = Some(result);
                    mark
                }
                None => Mark::Transient,
            };
            let wait = match schedule.next(mark) {
                Ok(wait) => wait,
                Err(error) => return Err(error.with_timed_out(timed_out).with_last(last)),
            };
            if !wait.is_zero() {
                match R::now().checked_add(wait) {
                    Some(at) => R::sleep_until(at).await,
                    None => std::future::pending().await,
                }
            }
        }
    }
}
