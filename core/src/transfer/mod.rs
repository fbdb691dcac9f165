//! Moving bodies whole: caps, conditional requests and resuming.

mod cap;
pub mod conditional;
mod range;
mod resume;

pub use cap::Cap;
pub use range::ContentRange;
pub(crate) use resume::{Continuation, Resume};
