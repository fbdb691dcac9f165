//! What redial's adapters share.

mod auth;
mod cancel;
mod exchange;
mod host;
mod park;
mod payload;
mod transport;

#[cfg(feature = "async")]
mod runtime;

pub use auth::Auth;
pub use cancel::Cancel;
pub use exchange::Exchange;
pub use payload::Payload;
#[cfg(feature = "async")]
pub use runtime::{Runtime, Socket};
pub use transport::{AsyncTransport, BlockingTransport, BoxFuture};
