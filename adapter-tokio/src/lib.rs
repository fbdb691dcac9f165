//! An HTTP client for tokio that survives flaky servers without doing anything twice by accident.

mod runtime;

pub use runtime::Tokio;
