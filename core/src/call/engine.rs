//! The state that calls share.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use http::Request;
use http::request::Parts;

use super::{Call, Extras, Options, Plan};
use crate::Invalid;
use crate::origin::Origin;
use crate::protect::{Protection, Registry, Snapshot};
use crate::time::{Now, Time};

/// Starts calls, and keeps what they share: each origin's budget, breaker, limits and pause.
///
/// Clones share that state, across threads and runtimes, and must be told the time from one origin.
#[derive(Clone)]
pub struct Engine(Arc<Shared>);

struct Shared {
    registry: Registry,
    seed: u64,
    calls: AtomicU64,
}

impl Engine {
    /// An engine whose jitter all comes from `seed`: the same seed and inputs give the same steps.
    pub fn new(protection: Protection, seed: u64) -> Result<Self, Invalid> {
        protection.validate()?;
        Ok(Self(Arc::new(Shared {
            registry: Registry::new(protection, seed),
            seed,
            calls: AtomicU64::new(0),
        })))
    }

    /// Starts an HTTP call. The request's URI must be absolute.
    #[inline(always)]
    pub fn call(
        &self,
        request: Parts,
        options: &Options,
        plan: Plan,
        now: Now,
    ) -> Result<Call, Invalid> {
        if !Extras::are_needed(options, &plan)
            && let Some(scope) = self.registry().known(&request.uri)
        {
            return Ok(Call::new(self, scope, request, options, plan, None, now.time()));
        }
        self.prepare(request, options, plan, now.time())
    }

    /// Starts a call that has extras or a new origin. It is apart so that others move their request once.
    fn prepare(
        &self,
        mut request: Parts,
        options: &Options,
        plan: Plan,
        now: Time,
    ) -> Result<Call, Invalid> {
        let scope = match &options.0.key {
            Some(key) => self.registry().for_key(key, now),
            None => match self.registry().known(&request.uri) {
                Some(scope) => scope,
                None => self.registry().for_origin(&Origin::of_uri(&request.uri)?, now),
            },
        };
        let extras = Extras::are_needed(options, &plan)
            .then(|| Extras::new(&scope, &mut request, options, plan.response_body))
            .transpose()?;
        Ok(Call::new(self, scope, request, options, plan, extras, now))
    }

    /// Starts an operation that is not HTTP, guarded under `key`.
    ///
    /// Its only steps are to send, which means to run it, to wait, to discard a run that is out of
    /// time, and to be done. Report each run with [`Call::on_result`].
    pub fn operation(&self, key: &str, options: &Options, now: Now) -> Call {
        let scope = self.registry().for_key(key, now.time());
        let (request, plan) = (Request::new(()).into_parts().0, Plan::new().idempotent(true));
        Call::new(self, scope, request, options, plan, None, now.time())
    }

    /// The guards of a key, or of a URL's origin, if any call has used it lately.
    pub fn inspect(&self, key_or_url: &str, now: Time) -> Option<Snapshot> {
        self.0.registry.inspect(key_or_url, now)
    }

    /// How many origins and keys are remembered.
    pub fn remembered(&self) -> usize {
        self.0.registry.len()
    }

    #[inline]
    pub(super) fn registry(&self) -> &Registry {
        &self.0.registry
    }

    /// A seed for the next call, which is also its id: SplitMix64, which repeats no value.
    #[inline]
    pub(super) fn next_seed(&self) -> u64 {
        let count = self.0.calls.fetch_add(1, Ordering::Relaxed).wrapping_add(1);
        let mixed = self.0.seed.wrapping_add(count.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let mixed = (mixed ^ (mixed >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").field("remembered", &self.remembered()).finish_non_exhaustive()
    }
}
