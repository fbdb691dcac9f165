//! An HTTP client for async-std that survives flaky servers without doing anything twice by accident.
