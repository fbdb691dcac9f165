//! An identity's tokens, and when they expire.

use std::time::{Duration, SystemTime};

use http::HeaderValue;

use super::header;
use crate::Invalid;
use crate::invalid::require;
use crate::redact::Secret;
use crate::time::{Now, nanos};

/// An access token, a refresh token, or both. `Debug` prints neither.
///
/// With the `oauth` feature, an access token that is a JWT gives its own expiry.
///
/// ```
/// # use {redial_core::auth::Tokens, std::time::Duration};
/// let tokens = Tokens::new("abc").with_refresh_token("def").with_expires_in(Duration::from_secs(300));
/// assert_eq!(tokens.access_token(), Some("abc"));
/// assert_eq!(tokens.lifetime(), Some(Duration::from_secs(300)));
/// assert!(!format!("{tokens:?}").contains("abc"));
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tokens {
    pub(super) access: Option<Secret>,
    pub(super) refresh: Option<Secret>,
    /// Since the Unix epoch.
    pub(super) expires_at: Option<Duration>,
    /// The whole life of the access token, which limits how early it is refreshed.
    pub(super) lifetime: Option<Duration>,
}

impl Tokens {
    pub(super) const NONE: Self =
        Self { access: None, refresh: None, expires_at: None, lifetime: None };

    /// An access token. White space around it and a leading `Bearer` are dropped.
    pub fn new(access_token: impl Into<Secret>) -> Self {
        let given = access_token.into();
        let access = header::bare(given.expose());
        #[cfg(feature = "oauth")]
        let expires_at = jwt_expiry(access);
        #[cfg(not(feature = "oauth"))]
        let expires_at = None;
        Self { access: Some(access.into()), expires_at, ..Self::NONE }
    }

    /// A refresh token alone. The first call exchanges it for an access token.
    pub fn from_refresh_token(refresh_token: impl Into<Secret>) -> Self {
        Self::NONE.with_refresh_token(refresh_token)
    }

    /// Adds the refresh token. An empty one counts as none.
    #[must_use]
    pub fn with_refresh_token(self, refresh_token: impl Into<Secret>) -> Self {
        let given = refresh_token.into();
        let refresh = Some(given.expose().trim_ascii()).filter(|token| !token.is_empty());
        Self { refresh: refresh.map(Secret::from), ..self }
    }

    /// Says how long the access token lasts, counted from when a call or a job first sees it.
    #[must_use]
    pub fn with_expires_in(self, lifetime: Duration) -> Self {
        Self { lifetime: Some(bounded(lifetime)), expires_at: None, ..self }
    }

    /// Says when the access token expires.
    #[must_use]
    pub fn with_expires_at(self, time: SystemTime) -> Self {
        let at = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Self { expires_at: Some(bounded(at)), ..self }
    }

    /// The access token.
    pub fn access_token(&self) -> Option<&str> {
        self.access.as_ref().map(Secret::expose)
    }

    /// The refresh token.
    pub fn refresh_token(&self) -> Option<&str> {
        self.refresh.as_ref().map(Secret::expose)
    }

    /// When the access token expires, if that is known.
    pub fn expires_at(&self) -> Option<SystemTime> {
        SystemTime::UNIX_EPOCH.checked_add(self.expires_at?)
    }

    /// The access token's whole life, if that is known. It limits how early the token is refreshed,
    /// so save it too, and give it to `with_expires_in` before calling `with_expires_at`.
    pub fn lifetime(&self) -> Option<Duration> {
        self.lifetime
    }

    pub(super) fn header(&self) -> Result<Option<HeaderValue>, Invalid> {
        self.access_token().map(header::bearer).transpose()
    }

    /// Refuses tokens from the application that no call could use.
    pub(super) fn check(&self) -> Result<(), Invalid> {
        require(self.header()?.is_some() || self.refresh.is_some(), "tokens", "they are empty")
    }

    pub(super) fn same_secrets(&self, other: &Self) -> bool {
        self.access == other.access && self.refresh == other.refresh
    }

    /// How long the access token has left, if it was issued at `now` or says when it expires.
    pub(super) fn remaining(&self, now: Now) -> Option<Duration> {
        match (self.expires_at, now.wall()) {
            (Some(at), Some(wall)) => Some(at.saturating_sub(wall)),
            _ => self.lifetime,
        }
    }

    /// Dates tokens that were issued just now.
    ///
    /// One that seems dead on arrival says more about a clock than about the token. Believing it
    /// would refresh on every call, so its expiry becomes unknown and a 401 decides.
    pub(super) fn issued(self, now: Now) -> Self {
        let lifetime = self.remaining(now).filter(|left| *left >= Duration::from_secs(1));
        let expires_at = lifetime.zip(now.wall()).map(|(left, wall)| bounded(wall + left));
        Self { expires_at, lifetime, ..self }
    }
}

/// Keeps a span within the range of the core's clock, so that sums of two cannot overflow.
fn bounded(span: Duration) -> Duration {
    Duration::from_nanos(nanos(span))
}

/// A count of seconds from a server. A negative one is zero.
#[cfg(feature = "oauth")]
pub(super) fn seconds(count: f64) -> Duration {
    bounded(Duration::try_from_secs_f64(count.max(0.0)).unwrap_or(Duration::MAX))
}

/// The signature is not checked: the claim only chooses when to refresh.
#[cfg(feature = "oauth")]
fn jwt_expiry(token: &str) -> Option<Duration> {
    use base64::Engine as _;

    let mut parts = token.split('.');
    let (Some(claims), Some(_), None) = (parts.nth(1), parts.next(), parts.next()) else {
        return None;
    };
    let claims = claims.trim_end_matches('=');
    let claims = base64::engine::general_purpose::URL_SAFE_NO_PAD.decode(claims).ok()?;
    serde_json::from_slice::<serde_json::Value>(&claims).ok()?.get("exp")?.as_f64().map(seconds)
}
