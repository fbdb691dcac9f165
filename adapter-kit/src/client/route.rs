//! The user's function that turns a path into a label.

use std::fmt;

use http::Method;
use http::request::Parts;

pub(super) type Normalizer = Box<dyn Fn(&PathContext<'_>) -> Option<String> + Send + Sync>;

/// A request, as a [path normaliser](super::ClientBuilder::path_normalizer) sees it.
pub struct PathContext<'a>(pub(super) &'a Parts);

impl PathContext<'_> {
    /// The method.
    pub fn method(&self) -> &Method {
        &self.0.method
    }

    /// The host, for a client that calls several APIs.
    pub fn host(&self) -> &str {
        self.0.uri.host().unwrap_or_default()
    }

    /// The path as it is sent, which may hold secrets.
    pub fn path(&self) -> &str {
        self.0.uri.path()
    }
}

impl fmt::Debug for PathContext<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PathContext").field("method", self.method()).finish_non_exhaustive()
    }
}
