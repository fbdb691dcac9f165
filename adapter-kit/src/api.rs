//! What every adapter re-exports, so that an application needs one dependency.

pub use bytes::Bytes;
#[cfg(feature = "proptest")]
pub use proptest;
pub use redial_core::auth::{
    Answer, BoxError, Challenge, ChallengeContext, Challenges, Identity, ProviderContext,
    TokenError, TokenErrorKind, TokenNotice, TokenRecord, Tokens,
};
#[cfg(feature = "oauth")]
pub use redial_core::auth::{CookiePolicy, Grant, ReplyFormat};
pub use redial_core::call::{
    Attempt, Engine, Event, EventKind, Observer, Outcome, Purpose, Record, Wait, WaitReason,
};
pub use redial_core::failure::{Delivery, Failure, FailureKind};
pub use redial_core::origin::Origin;
pub use redial_core::protect::{
    Breaker, Budget, Circuit, Hedge, Limiter, LimiterContext, OpenCircuit, Pause, Protection,
    RateLimit, Snapshot, Transition,
};
pub use redial_core::proxy::{Hosts, Proxies, Proxy};
pub use redial_core::redact::{self, Redactor, Secret};
pub use redial_core::redirect::{RedirectContext, Redirects, Refusal, RefusalReason};
pub use redial_core::retry::hint::VendorHint;
pub use redial_core::retry::{
    Backoff, BackoffContext, Jitter, KeyedConflict, Mark, Marked, Observation, OperationError,
    Policy, PolicyBuilder, RetryError, StopReason, Trial, Verdict,
};
#[cfg(feature = "sim")]
pub use redial_core::sim;
pub use redial_core::time::Time;
pub use redial_core::transfer::Validators;
pub use redial_core::{self, Invalid};
pub use {http, url};

#[cfg(feature = "redis")]
pub use crate::auth::RedisStore;
pub use crate::auth::{Auth, AuthBuilder, Identities, MemoryStore, TokenStore};
pub use crate::body::Body;
pub use crate::cancel::Cancel;
pub use crate::client::{Outgoing, PathContext};
pub use crate::error::{Error, ErrorKind};
pub use crate::exchange::Exchange;
pub use crate::net::{
    Pool, ResolveError, Resolver, SystemResolver, Tls, read_body_failure, read_failure,
};
#[cfg(feature = "tracing")]
pub use crate::observe::{Level, Tracing};
pub use crate::payload::Payload;
pub use crate::response::{Conditional, Response};
pub use crate::stream::Progress;

/// Counters and histograms, for version 0.25 of the `metrics` crate.
#[cfg(feature = "metrics-0_25")]
pub mod metrics_0_25 {
    pub use crate::observe::Metrics;
}
