//! An HTTP client for async-std that survives flaky servers without doing anything twice by accident.

mod runtime;

pub use runtime::AsyncStd;
