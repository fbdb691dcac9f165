//! redial's conformance suite, fault server and command-line program.

pub mod ca;
mod scenario;
pub mod server;
pub mod suite;

#[cfg(all(doctest, feature = "cli"))]
mod manual;
