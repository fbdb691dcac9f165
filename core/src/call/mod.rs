//! One HTTP call: retries, redirects, credentials, guards and bodies under one deadline and one count.
//!
//! An [`Engine`] starts a [`Call`]. Its driver polls it for a [`Step`], does that, and reports back.

mod advance;
mod body;
mod credentials;
mod engine;
mod event;
mod flight;
mod history;
mod hop;
mod options;
mod outcome;
mod plan;
mod react;
mod step;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION};
use http::request::Parts;

pub use self::engine::Engine;
pub use self::event::{Event, EventKind, Observer};
use self::flight::Flight;
use self::history::History;
pub use self::history::Record;
pub use self::options::{Options, OptionsBuilder};
pub use self::outcome::Outcome;
use self::outcome::{Ending, Obstacle};
pub use self::plan::{Plan, RequestBody, ResponseBody};
pub use self::step::{
    Attempt, AttemptId, Discard, Drain, Purpose, Read, Step, Stream, Wait, WaitReason,
};
use crate::Invalid;
use crate::auth::CallAuth;
use crate::origin::Origin;
use crate::protect::{Gate, Scope};
use crate::redirect::Trail;
use crate::retry::{Retry, StopReason};
use crate::time::{Now, Time};
use crate::transfer::Resume;

/// One call in progress. Dropping it at any step gives back all that it holds, and counts as neither
/// a success nor a failure.
///
/// A report that does not fit, such as one under a stale id, is ignored. Time that goes back stands still.
// In this order the request is moved into place with one copy, not three.
#[repr(C)]
pub struct Call {
    /// The current hop.
    request: Parts,
    engine: Engine,
    options: Options,
    plan: Plan,
    id: u64,
    /// Whether the first hop was meant to change something.
    writes: bool,
    has_body: bool,
    body_intact: bool,
    retry: Retry,
    gate: Gate,
    phase: Phase,
    /// The attempt in flight or being read. A hedge that races it is among the extras.
    flight: Option<Flight>,
    discard: Option<Discard>,
    history: History,
    attempts: u32,
    requests: u32,
    ending: Ending,
    hint: Option<Duration>,
    /// The wait that observers last heard of.
    announced: Option<WaitReason>,
    started: Time,
    now: Time,
    extras: Option<Box<Extras>>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Phase {
    /// The next request goes at this time, if the credentials and the guards allow.
    Ready(Time, Purpose, WaitReason),
    Flying,
    /// The classifier wants this much of the body.
    Peeking(usize),
    /// The response is final for this reason, and its body is being buffered.
    Reading(StopReason),
    /// The body has been moving since this time.
    Streaming(Time),
    Done(StopReason),
}

/// What a plain call never needs, kept apart so that it allocates nothing and stays small.
#[derive(Debug, Default)]
struct Extras {
    /// The current origin, when the guards are under a key and so do not know it.
    origin: Option<Origin>,
    trail: Option<Trail>,
    left_first_origin: bool,
    resume: Option<Resume>,
    auth: Option<CallAuth>,
    /// Whether the `Authorization` header is ours, and whether a hop has taken it away for good.
    authorized: bool,
    credentials_dropped: bool,
    rival: Option<Flight>,
    second_discard: Option<Discard>,
    hedges: u32,
    /// A hint from the loser of a race still binds the winner's next request.
    not_before: Option<Time>,
    obstacle: Option<Arc<Obstacle>>,
}

impl Call {
    #[inline(always)]
    fn new(
        engine: &Engine,
        scope: Arc<Scope>,
        request: Parts,
        options: &Options,
        plan: Plan,
        extras: Option<Box<Extras>>,
        now: Time,
    ) -> Self {
        let id = engine.next_seed();
        Self {
            writes: !request.method.is_safe(),
            engine: engine.clone(),
            options: options.clone(),
            retry: Retry::new(options.policy(), id, now),
            gate: Gate::new(scope),
            id,
            has_body: true,
            body_intact: true,
            phase: Phase::Ready(now, Purpose::First, WaitReason::Backoff),
            flight: None,
            discard: None,
            history: History::default(),
            attempts: 0,
            requests: 0,
            ending: Ending::Result,
            hint: None,
            announced: None,
            started: now,
            now,
            extras,
            plan,
            request,
        }
    }

    /// The head of the request to send now. It changes with redirects, credentials and resumes.
    #[inline]
    pub fn request(&self) -> &Parts {
        &self.request
    }

    /// The settings that the call runs under.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// The current request's URL, fit for a log.
    pub fn redacted_url(&self) -> String {
        self.options.redactor().url(&self.request.uri.to_string())
    }

    /// The outcome so far, for a driver that hands a stream over before the call is done.
    pub fn outcome_so_far(&self) -> Outcome {
        let mut outcome = self.outcome(match self.phase {
            Phase::Done(reason) | Phase::Reading(reason) => reason,
            _ => StopReason::Answered,
        });
        if let Some(flight) = &self.flight {
            outcome.history.push(flight.record(None, self.now), self.options.0.history);
        }
        outcome
    }

    #[inline(always)]
    fn outcome(&self, reason: StopReason) -> Outcome {
        Outcome {
            reason,
            ending: self.ending.clone(),
            history: self.history.clone(),
            attempts: self.attempts,
            requests: self.requests,
            hint: self.hint,
            obstacle: self.extras.as_ref().and_then(|extras| extras.obstacle.clone()),
            writes: self.writes,
            elapsed_nanos: self.now.nanos_since(self.started),
        }
    }

    /// The current hop's origin. An operation that is not HTTP has none.
    #[inline]
    fn origin(&self) -> Option<&Origin> {
        self.gate.scope().origin.as_ref().or_else(|| self.extras.as_ref()?.origin.as_ref())
    }

    /// Whether the current hop is safe to repeat.
    #[inline(always)]
    fn is_idempotent(&self) -> bool {
        match self.plan.idempotent {
            Some(marked) => marked,
            None => self.retry.policy().is_idempotent(&self.request),
        }
    }

    fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    #[inline]
    fn resume(&mut self) -> Option<&mut Resume> {
        self.extras.as_mut()?.resume.as_mut()
    }

    #[inline]
    fn tick(&mut self, now: Now) -> Now {
        let now = now.at_least(self.now);
        self.now = now.time();
        now
    }

    #[inline]
    fn attempt_id(&self, number: u32) -> AttemptId {
        AttemptId { call: self.id, number }
    }

    #[inline]
    fn is_past_deadline(&self) -> bool {
        self.retry.deadline().is_some_and(|deadline| self.now >= deadline)
    }

    /// `at`, or the deadline if that is sooner.
    fn by_deadline(&self, at: Time) -> Time {
        self.retry.deadline().map_or(at, |deadline| deadline.min(at))
    }

    /// Ends the call with its latest real result.
    #[inline(always)]
    fn finish(&mut self, reason: StopReason) {
        self.phase = Phase::Done(reason);
        self.gate.leave();
        if self.extras.is_some() || self.is_observed() {
            self.wind_up(reason);
        }
    }

    fn wind_up(&mut self, reason: StopReason) {
        if let Some(extras) = &mut self.extras {
            extras.auth = None;
        }
        if self.is_observed() {
            let outcome = self.outcome(reason);
            self.emit(match reason {
                StopReason::Answered | StopReason::Cancelled => EventKind::Finished(&outcome),
                _ => EventKind::GaveUp(&outcome),
            });
        }
    }
}

impl Extras {
    /// Whether an HTTP call needs them from its start.
    #[inline(always)]
    fn are_needed(options: &Options, plan: &Plan) -> bool {
        let streams =
            matches!(plan.response_body, ResponseBody::Streamed | ResponseBody::Downloaded);
        streams || options.0.key.is_some() || options.0.credentials.is_some()
    }

    fn new(
        scope: &Scope,
        request: &mut Parts,
        options: &Options,
        body: ResponseBody,
    ) -> Result<Box<Self>, Invalid> {
        let mut extras = Box::<Self>::default();
        let origin = match &scope.origin {
            Some(origin) => origin,
            None => extras.origin.insert(Origin::of_uri(&request.uri)?),
        };
        if let Some(credentials) = &options.0.credentials {
            if request.headers.contains_key(AUTHORIZATION) && credentials.covers(origin) {
                return Err(Invalid::new(
                    "Authorization header",
                    "the call also has credentials for this origin",
                ));
            }
            extras.auth = Some(CallAuth::new(credentials.clone()));
        }
        if matches!(body, ResponseBody::Streamed | ResponseBody::Downloaded) {
            extras.resume = Some(Resume::new(body == ResponseBody::Downloaded));
            // Offsets mean nothing in a body that the server compresses as it goes.
            let encoding = request.headers.try_entry(ACCEPT_ENCODING).ok();
            encoding
                .and_then(|entry| entry.or_try_insert(HeaderValue::from_static("identity")).ok());
        }
        Ok(extras)
    }
}

impl Drop for Call {
    #[inline]
    fn drop(&mut self) {
        if self.flight.is_some() || self.extras.is_some() {
            self.release_flights();
        }
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call")
            .field("url", &self.origin().map(|_| self.redacted_url()))
            .field("phase", &self.phase)
            .field("requests", &self.requests)
            .finish_non_exhaustive()
    }
}
