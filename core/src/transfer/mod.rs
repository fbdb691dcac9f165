//! Moving bodies whole.

pub mod conditional;
