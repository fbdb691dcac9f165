//! What redial's adapters share.

mod auth;
mod cancel;
mod exchange;
mod host;
mod net;
mod park;
mod payload;
mod transport;

#[cfg(feature = "async")]
mod hyper;
#[cfg(feature = "async")]
mod runtime;

pub use auth::Auth;
pub use cancel::Cancel;
pub use exchange::Exchange;
pub use net::{
    BlockingAdapter, Connection, MAX_HEAD_BYTES, MAX_HEADERS, Network, Permit, Pool, ResolveError,
    Resolver, SystemResolver, Tls, read_body_failure, read_failure,
};
pub use payload::Payload;
#[cfg(feature = "async")]
pub use runtime::{Runtime, Socket};
pub use transport::{AsyncTransport, BlockingTransport, BoxFuture};
