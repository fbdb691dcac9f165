//! What redial's adapters share: the client, its one driver, bodies, TLS and the hyper transport.
//!
//! Applications depend on an adapter (`redial-blocking`, `redial-tokio` or `redial-async-std`), which
//! re-exports [`api`]. Depend on this crate to write an adapter. For an async runtime, implement
//! `Runtime` and name `Client<Async<YourRuntime>>`; for a blocking HTTP library, implement
//! [`BlockingAdapter`] and name `Client<Blocking<YourAdapter>>`.
//!
//! Nothing here decides anything: every retry, wait and redirect is a step of `redial-core`'s.

pub mod api;
pub mod binding;

mod auth;
mod body;
mod cancel;
mod client;
mod download;
mod driver;
mod error;
mod exchange;
mod host;
mod net;
mod observe;
mod park;
mod payload;
mod response;
mod retry;
mod stream;
mod transport;

#[cfg(feature = "async")]
mod hyper;
#[cfg(feature = "async")]
mod runtime;

#[doc(no_inline)]
pub use api::*;
pub use client::{Blocking, Client, ClientBuilder, Mode, Next, Operation, RequestBuilder};
pub use net::{BlockingAdapter, Connection, MAX_HEAD_BYTES, MAX_HEADERS, Network, Permit};
pub use retry::{retry, retry_with};
pub use stream::BodyReader;
pub use transport::{AsyncTransport, BlockingTransport, BoxFuture};
#[cfg(feature = "async")]
pub use {
    client::Async,
    http_body,
    retry::{retry_on, retry_with_on},
    runtime::{Runtime, Socket},
    stream::BodyStream,
};
