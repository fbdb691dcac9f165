//! Cleaning a failure's source chain, whose text other crates and servers wrote.

use std::error::Error;
use std::sync::Arc;
use std::{fmt, iter};

use super::{Failure, causes};
use crate::redact::Redactor;

/// A chain that is deeper than this is cut, since it may be a loop.
const MAX_DEPTH: usize = 32;

impl Failure {
    /// This failure with nothing in its source chain that is unfit to log.
    ///
    /// The chain is kept as it is, and can still be downcast, unless one of its links prints a
    /// registered secret or a control character. Then each link is replaced by its cleaned text.
    ///
    /// ```
    /// use redial_core::failure::{Failure, FailureKind};
    /// use redial_core::redact::Redactor;
    /// use std::error::Error;
    ///
    /// let failure = Failure::not_sent(FailureKind::Token).with_source("bad key hunter2");
    /// let failure = failure.redacted(&Redactor::default().with_secret("hunter2"));
    /// assert_eq!(failure.source().unwrap().to_string(), "bad key REDACTED");
    /// ```
    #[must_use]
    pub fn redacted(self, redactor: &Redactor) -> Self {
        let Some(first) = self.source() else { return self };
        let links: Vec<_> =
            iter::successors(Some(first), |&link| link.source()).take(MAX_DEPTH + 1).collect();
        let unfit = |link: &(dyn Error + 'static)| {
            redactor.objects_to(&link.to_string()) || redactor.objects_to(&format!("{link:?}"))
        };
        if links.len() <= MAX_DEPTH && !links.iter().copied().chain(causes(first)).any(unfit) {
            return self;
        }
        let chain = links.iter().take(MAX_DEPTH).rev().fold(None, |source, link| {
            Some(Box::new(Scrubbed { text: redactor.text(&link.to_string()), source }))
        });
        Self { source: chain.map(|link| Arc::new(*link) as _), ..self }
    }
}

#[derive(thiserror::Error)]
#[error("{text}")]
struct Scrubbed {
    text: String,
    source: Option<Box<Scrubbed>>,
}

impl fmt::Debug for Scrubbed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)?;
        self.source.as_ref().map_or(Ok(()), |source| write!(f, ": {source:?}"))
    }
}
