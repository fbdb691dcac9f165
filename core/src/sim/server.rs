//! A server that a whole fleet shares, and can overload.

use std::ops::Range;
use std::time::Duration;

use super::Reply;
use crate::Invalid;
use crate::invalid::require;
use crate::time::Time;

/// A server of finite capacity, for a [`Fleet`](super::Fleet).
///
/// It takes requests in arrival order at a steady rate, and answers each with a 200. One that would
/// wait too long for its turn gets a 503, as does every request in an outage. A 503 costs it nothing.
#[derive(Debug, Clone)]
#[must_use]
pub struct Server {
    capacity: u32,
    latency: Duration,
    backlog: Duration,
    outages: Vec<Range<Time>>,
}

impl Server {
    /// A server that can serve this many requests a second.
    pub fn new(capacity: u32) -> Self {
        let (latency, backlog) = (Duration::from_millis(50), Duration::from_millis(100));
        Self { capacity, latency, backlog, outages: Vec::new() }
    }

    /// The round trip of a request that does not wait. The default is 50 ms.
    pub fn latency(self, latency: Duration) -> Self {
        Self { latency, ..self }
    }

    /// The longest that a request waits for its turn. The default is 100 ms.
    pub fn backlog(self, backlog: Duration) -> Self {
        Self { backlog, ..self }
    }

    /// Adds an outage that begins `after` the start of the run.
    pub fn outage(mut self, after: Duration, lasting: Duration) -> Self {
        self.outages.push(Time::ZERO + after..Time::ZERO + after + lasting);
        self
    }

    /// Starts it: the function gives the reply to a request that arrives at some time.
    pub(super) fn start(&self) -> Result<impl FnMut(Time) -> Reply, Invalid> {
        require(self.capacity > 0, "server capacity", "it must be at least 1")?;
        let (turn, mut free_at) = (Duration::from_secs(1) / self.capacity, Time::ZERO);
        let unavailable = Reply::status(503).delay(self.latency);
        Ok(move |now| {
            let wait = free_at.since(now);
            if wait > self.backlog || self.outages.iter().any(|outage| outage.contains(&now)) {
                return unavailable.clone();
            }
            free_at = now + wait + turn;
            Reply::status(200).delay(self.latency.saturating_add(wait))
        })
    }
}
