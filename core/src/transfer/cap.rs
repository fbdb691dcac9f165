//! The limit on a body that is held in memory.

use crate::failure::{Failure, FailureKind};

/// The most bytes of a body that may be buffered, counted after decoding.
///
/// ```
/// # use redial_core::transfer::Cap;
/// assert!(Cap::new(10).check(10).is_ok());
/// assert!(Cap::new(10).check(11).is_err());
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cap(usize);

#[derive(Debug, thiserror::Error)]
#[error("the cap is {0} bytes")]
struct Over(usize);

impl Cap {
    /// A cap that a body of exactly `bytes` passes.
    pub const fn new(bytes: usize) -> Self {
        Self(bytes)
    }

    /// The longest body that passes.
    pub fn bytes(self) -> usize {
        self.0
    }

    /// Judges a body's declared length, or the length read so far.
    #[inline]
    pub fn check(self, length: u64) -> Result<(), Failure> {
        if length > self.0 as u64 {
            return Err(Failure::maybe_sent(FailureKind::BodyTooLarge).with_source(Over(self.0)));
        }
        Ok(())
    }
}

impl Default for Cap {
    /// 10 MiB.
    fn default() -> Self {
        Self(10 * 1024 * 1024)
    }
}
