//! The two traits that bring the async client to a new runtime.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::task::{Context, Poll};
use std::time::Instant;

use crate::BoxFuture;

/// An async runtime's sockets, timer and spawner. The kit supplies everything else.
pub trait Runtime: 'static {
    /// A TCP connection.
    type Socket: Socket;

    /// Opens a TCP connection with `TCP_NODELAY` set. Dropping the future must abandon it.
    fn connect(
        address: SocketAddr,
    ) -> impl Future<Output = io::Result<Self::Socket>> + Send + 'static;

    /// Ends once [`now`](Self::now) has reached `at`.
    fn sleep_until(at: Instant) -> impl Future<Output = ()> + Send + 'static;

    /// Runs a task to its end, in the background.
    fn spawn(task: BoxFuture<'static, ()>);

    /// Runs a task on a thread that may block.
    fn spawn_blocking(task: Box<dyn FnOnce() + Send>);

    /// The clock that the timer follows. Override it if the runtime can pause time.
    fn now() -> Instant {
        Instant::now()
    }

    /// For a runtime whose paused clock jumps to the next timer whenever it is idle: keeps the
    /// clock from jumping until the value is dropped. It is held while the network is awaited.
    fn hold_clock() -> Option<Box<dyn Send>> {
        None
    }
}

/// A TCP connection that is read and written by polling, and closed by dropping.
pub trait Socket: Send + Unpin + 'static {
    /// Reads into `buffer`. Zero means that the peer has closed its side.
    fn poll_read(&mut self, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>>;

    /// Writes some of `buffers`, in order, without holding any back.
    fn poll_write(
        &mut self,
        cx: &mut Context<'_>,
        buffers: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>>;

    /// Whether data or a close has arrived, asked of the system itself before an idle connection
    /// is used again. Override it if `poll_read` can be pending without having tried to read.
    fn has_unseen_input(&self) -> bool {
        false
    }
}

/// Declares an async adapter's public names for its [`Runtime`]: `Client`, its builders, `retry`,
/// `retry_with`, and everything in [`api`](crate::api).
#[macro_export]
macro_rules! async_adapter {
    ($runtime:ty) => {
        #[doc(inline)]
        pub use $crate::api::*;
        pub use $crate::http_body;
        #[doc(inline)]
        pub use $crate::{AsyncTransport as Transport, BodyStream, BoxFuture};

        /// An async HTTP client. Clones are cheap, and share connections, guards and tokens.
        pub type Client = $crate::Client<$crate::Async<$runtime>>;

        /// Builds a [`Client`].
        pub type ClientBuilder = $crate::ClientBuilder<$crate::Async<$runtime>>;

        /// One request, from [`Client`]'s `get`, `post` and the like.
        pub type RequestBuilder = $crate::RequestBuilder<$crate::Async<$runtime>>;

        /// An operation that is not HTTP, under a [`Client`]'s guards.
        pub type Operation = $crate::Operation<$crate::Async<$runtime>>;

        /// The rest of the way to the wire, as a middleware sees it.
        pub type Next = $crate::Next<$crate::Async<$runtime>>;

        /// Runs `operation` until it succeeds or the policy stops.
        ///
        /// Any error is retried, unless it is [`Marked`] otherwise. The policy's attempts, backoff,
        /// hint limit and deadline apply. An attempt is dropped when it outlasts the attempt timeout,
        /// or a deadline that was set.
        #[inline]
        pub fn retry<T, E: OperationError, F: Future<Output = Result<T, E>>>(
            policy: &Policy,
            operation: impl FnMut() -> F,
        ) -> impl Future<Output = Result<T, RetryError<E::Inner>>> {
            $crate::retry_on::<$runtime, _, _, _>(policy, operation)
        }

        /// As [`retry`], but `judge` marks each result, so that an `Ok` value can ask for a retry too.
        #[inline]
        pub fn retry_with<T, E, F: Future<Output = Result<T, E>>>(
            policy: &Policy,
            operation: impl FnMut() -> F,
            judge: impl FnMut(&Result<T, E>) -> Mark,
        ) -> impl Future<Output = Result<T, RetryError<E, T>>> {
            $crate::retry_with_on::<$runtime, _, _, _>(policy, operation, judge)
        }
    };
}
