//! Credentials, together with the parts of them that do I/O.

use redial_core::Invalid;
use redial_core::auth::{Credentials, TokenJob};

/// Who a client or a request is, and to which origins.
#[derive(Debug, Clone)]
pub struct Auth {
    credentials: Credentials,
}

impl Auth {
    /// A user name and password for `origin`.
    pub fn basic(origin: &str, user: &str, password: &str) -> Result<Self, Invalid> {
        Credentials::basic(origin, user, password).map(Self::from_credentials)
    }

    /// A token for `origin` that never changes.
    pub fn bearer(origin: &str, token: &str) -> Result<Self, Invalid> {
        Credentials::bearer(origin, token).map(Self::from_credentials)
    }

    pub(crate) fn credentials(&self) -> &Credentials {
        &self.credentials
    }

    pub(crate) fn from_credentials(credentials: Credentials) -> Self {
        Self { credentials }
    }

    pub(crate) fn start<Fetcher>(&self, _job: TokenJob, _fetcher: Fetcher) {}
}
