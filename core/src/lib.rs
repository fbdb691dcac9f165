//! The sans-IO core of redial.

mod invalid;
pub use invalid::Invalid;

pub mod time;

pub mod origin;

pub mod redact;

pub mod failure;

pub mod retry;

pub mod redirect;

pub mod proxy;

pub mod transfer;

pub mod protect;

pub mod auth;

pub mod call;
