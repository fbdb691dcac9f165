//! Whether and when to try again.

pub mod hint;
