//! Other people's servers, each started on loopback in a temporary folder and stopped on drop.
//!
//! This folder depends on nothing else in the tests, so a benchmark can take it with
//! `#[path = "../tests/interop/programs/mod.rs"] mod programs;`.

#![allow(dead_code, reason = "each target that includes this uses a part of it")]

pub(crate) mod daemon;
pub(crate) mod dnsmasq;
pub(crate) mod httpbin;
pub(crate) mod nginx;
pub(crate) mod tinyproxy;
