//! A failure rate over a sliding window.

use std::time::Duration;

use crate::Invalid;
use crate::invalid::require;
use crate::time::{Time, nanos};

const BUCKETS: u64 = 10;

/// Counts results in ten buckets, so the window slides a tenth at a time.
#[derive(Debug, Clone)]
pub(super) struct Window {
    share: f64,
    min_attempts: u32,
    span: Duration,
    /// Each bucket's place on the clock, its attempts and its failures.
    buckets: [(u64, u32, u32); BUCKETS as usize],
}

impl Window {
    pub(super) fn new(share: f64, min_attempts: u32, span: Duration) -> Self {
        Self { share, min_attempts, span, buckets: Default::default() }
    }

    /// Counts a result, and says whether it is a failure that takes the rate to its limit.
    pub(super) fn record(&mut self, failed: bool, now: Time) -> bool {
        let tick = now.nanos_since(Time::ZERO) / (nanos(self.span) / BUCKETS).max(1);
        let bucket = &mut self.buckets[(tick % BUCKETS) as usize];
        let (attempts, failures) = if bucket.0 == tick { (bucket.1, bucket.2) } else { (0, 0) };
        *bucket = (tick, attempts.saturating_add(1), failures.saturating_add(failed.into()));
        failed && {
            let live = self.buckets.iter().filter(|bucket| tick.saturating_sub(bucket.0) < BUCKETS);
            let (attempts, failures) =
                live.fold((0.0, 0.0), |(a, f), b| (a + f64::from(b.1), f + f64::from(b.2)));
            attempts >= self.min_attempts.into() && failures / attempts >= self.share
        }
    }

    pub(super) fn clear(&mut self) {
        self.buckets = Default::default();
    }

    pub(super) fn validate(&self) -> Result<(), Invalid> {
        const NAME: &str = "breaker failure_rate";
        require(
            self.share > 0.0 && self.share <= 1.0,
            NAME,
            "the share must be above 0 and at most 1",
        )?;
        require(self.min_attempts > 0, NAME, "the fewest attempts must be at least 1")?;
        require(!self.span.is_zero(), NAME, "the window must be longer than zero")
    }
}
