//! For a binding that brings redial into another HTTP client, and yet must agree with redial's own.

use redial_core::Invalid;
use redial_core::call::{Call, Outcome};
use redial_core::proxy::Proxies;

use crate::response::Ending;
use crate::{Error, Network};

/// The error that a client would give for a call that ended so, with no response to hand over.
pub fn error(call: &Call, outcome: Outcome) -> Error {
    let (request, options) = (call.request(), call.options().clone());
    let ending =
        Ending { method: request.method.clone(), uri: request.uri.clone(), options, outcome };
    Error::ended(&ending, None)
}

/// A network without proxies, to [prepare](Network::prepare) requests for a transport that has its own.
pub fn direct_network() -> Result<Network, Invalid> {
    Network::new(None, None, Some(Proxies::none()), None)
}

#[cfg(feature = "async")]
pub use self::nonblocking::{Replay, now};

#[cfg(feature = "async")]
mod nonblocking {
    use std::fmt;

    use redial_core::failure::Failure;
    use redial_core::time::Now;

    use super::Invalid;
    use crate::body::Upload;
    use crate::host::Host;
    use crate::{Body, Payload, Runtime};

    /// The time as every client in this process measures it, which is what a shared engine needs.
    pub fn now<R: Runtime>() -> Now {
        Host::of::<R>().now()
    }

    /// A request's body, from which each attempt takes its own copy.
    pub struct Replay(Upload, &'static Host);

    impl Replay {
        /// Keeps up to `limit` bytes of a body that can be read only once, as they are sent.
        pub async fn new<R: Runtime>(body: Body, limit: usize) -> Result<Self, Invalid> {
            let host = Host::of::<R>();
            Ok(Self(Upload::new(body, None, host, limit).await?, host))
        }

        /// The body from its first byte. An earlier attempt can read no further.
        pub fn open(&self) -> Result<Payload, Failure> {
            Ok(self.0.open(self.1)?.0)
        }

        /// Whether it can be read only once, and all that was read has been kept.
        pub fn is_intact(&self) -> bool {
            self.0.is_intact()
        }
    }

    impl fmt::Debug for Replay {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.debug_struct("Replay").finish_non_exhaustive()
        }
    }
}
