//! Authentication against real servers: Redis, an OAuth 2 server on oauthlib, and the Docker registry.
//!
//! `redis-server`, `docker-registry` and `htpasswd` must be on the path, and `REDIAL_INTEROP_PYTHON`
//! must name a Python that has `.ci/requirements-auth.txt` installed.

#[macro_use]
#[path = "../auth/client.rs"]
#[expect(dead_code, reason = "these tests need only part of it")]
mod client;

mod oauth;
mod process;
mod redis;
mod registry;
