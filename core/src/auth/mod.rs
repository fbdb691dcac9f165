//! Credentials, and the origins that they may go to.

mod header;

use std::sync::Arc;
use std::task::Waker;

use http::{HeaderMap, HeaderValue, request};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::Invalid;
use crate::failure::Failure;
use crate::origin::Origin;
use crate::time::{Now, Time};

/// What one identity sends to the origins that it was given for.
#[derive(Debug, Clone)]
pub struct Credentials(Arc<(Origin, HeaderValue)>);

impl Credentials {
    /// A user name and password for `origin`.
    pub fn basic(origin: &str, user: &str, password: &str) -> Result<Self, Invalid> {
        Ok(Self(Arc::new((origin.parse()?, header::basic(user.as_bytes(), password.as_bytes())?))))
    }

    /// A token for `origin` that never changes.
    pub fn bearer(origin: &str, token: &str) -> Result<Self, Invalid> {
        Ok(Self(Arc::new((origin.parse()?, header::bearer(token)?))))
    }

    /// The Basic credentials in a URL's userinfo, percent-decoded, if it has any.
    pub fn from_userinfo(url: &Url) -> Result<Option<Self>, Invalid> {
        let [user, password] = [url.username(), url.password().unwrap_or_default()]
            .map(|part| percent_decode_str(part).collect::<Vec<u8>>());
        if user.is_empty() && password.is_empty() {
            return Ok(None);
        }
        Ok(Some(Self(Arc::new((Origin::of_url(url)?, header::basic(&user, &password)?)))))
    }

    /// Whether requests to `origin` carry these credentials.
    pub fn covers(&self, origin: &Origin) -> bool {
        self.0.0.covers(origin)
    }

    /// The most times that one call is sent again after a 401.
    pub fn max_replays(&self) -> u32 {
        0
    }

    /// The most token requests that one call can put on the wire.
    pub fn max_fetches(&self) -> u32 {
        0
    }
}

/// Getting one token, apart from the call that asked for it.
#[derive(Debug)]
pub struct TokenJob(());

/// What a call must do before it sends.
#[derive(Debug)]
pub(crate) enum Prepared {
    Ready(Option<HeaderValue>),
    Fetch(TokenJob),
    Wait(Time),
    Failed(Failure),
}

/// One call's use of its credentials.
#[derive(Debug)]
pub(crate) struct CallAuth(Credentials);

impl CallAuth {
    pub(crate) fn new(credentials: Credentials) -> Self {
        Self(credentials)
    }

    pub(crate) fn prepare(
        &mut self,
        origin: &Origin,
        _request: &request::Parts,
        _now: Now,
        _can_fetch: bool,
        _waker: Option<&Waker>,
    ) -> Prepared {
        Prepared::Ready(self.0.covers(origin).then(|| self.0.0.1.clone()))
    }

    pub(crate) fn on_unauthorized(
        &mut self,
        _origin: &Origin,
        _headers: &HeaderMap,
        _now: Now,
        _can_fetch: bool,
    ) -> bool {
        false
    }
}
