//! The error for input that is refused before anything is sent.

use std::borrow::Cow;

/// A setting, URL or header that cannot be used, and why.
///
/// ```
/// # use redial_core::Invalid;
/// let error = Invalid::new("attempts", "must be at least 1");
/// assert_eq!(error.to_string(), "invalid attempts: must be at least 1");
/// ```
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("invalid {name}: {reason}")]
pub struct Invalid {
    name: Cow<'static, str>,
    reason: Cow<'static, str>,
}

impl Invalid {
    /// Both texts are printed as they are, so neither may hold a secret.
    pub fn new(name: impl Into<Cow<'static, str>>, reason: impl Into<Cow<'static, str>>) -> Self {
        Self { name: name.into(), reason: reason.into() }
    }

    /// The setting or part of the request that was refused.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What is wrong with it.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}

/// Refuses the setting `name` unless `holds`.
pub(crate) fn require(
    holds: bool,
    name: &'static str,
    reason: &'static str,
) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid::new(name, reason)) }
}
