//! A blocking HTTP client that survives flaky servers without doing anything twice by accident.

mod transport;

pub use transport::Ureq;
