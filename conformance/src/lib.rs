//! redial's conformance suite, fault server and command-line program.

pub mod ca;
pub mod server;

#[cfg(all(doctest, feature = "cli"))]
mod manual;
