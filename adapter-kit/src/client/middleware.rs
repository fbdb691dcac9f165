//! The user's own code around each attempt.

use std::error::Error;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Method, Request, Response, Uri};
use redial_core::call::{Attempt, Purpose};
use redial_core::failure::{Failure, FailureKind};

use crate::{AsyncTransport, Blocking, BoxFuture, Exchange, Payload, park};

type BoxError = Box<dyn Error + Send + Sync>;
pub(super) type Reply = Result<Response<Payload>, Failure>;

/// The rest of the way to the wire, as a middleware sees it. It can be taken only once, so
/// middleware cannot retry behind the core's back.
pub struct Next<M> {
    transport: Arc<dyn AsyncTransport>,
    exchange: Exchange,
    mode: PhantomData<fn() -> M>,
}

impl<M> Next<M> {
    /// The attempt's progress and time limits.
    pub fn exchange(&self) -> &Exchange {
        &self.exchange
    }
}

impl<A> Next<Blocking<A>> {
    /// Sends the request on, and returns its response's head.
    pub fn run(self, request: Request<Payload>) -> Result<Response<Payload>, Failure> {
        park::block_on(self.transport.send(request, &self.exchange))
    }
}

#[cfg(feature = "async")]
impl<R> Next<crate::Async<R>> {
    /// Sends the request on, and yields its response's head.
    pub async fn run(self, request: Request<Payload>) -> Result<Response<Payload>, Failure> {
        self.transport.send(request, &self.exchange).await
    }
}

impl<M> fmt::Debug for Next<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Next").finish_non_exhaustive()
    }
}

pub(super) type Middleware<M> =
    Box<dyn Fn(Request<Payload>, Next<M>) -> BoxFuture<'static, Reply> + Send + Sync>;

/// A middleware and what lies inside it, which together are a transport.
pub(super) struct Layered<M>(pub(super) Middleware<M>, pub(super) Arc<dyn AsyncTransport>);

impl<M: 'static> AsyncTransport for Layered<M> {
    fn send(&self, request: Request<Payload>, exchange: &Exchange) -> BoxFuture<'static, Reply> {
        (self.0)(
            request,
            Next { transport: self.1.clone(), exchange: exchange.clone(), mode: PhantomData },
        )
    }
}

/// A clean copy of the request that is about to be sent, for a hook to change.
pub struct Outgoing<'a> {
    request: &'a mut Request<Payload>,
    attempt: &'a Attempt,
}

impl Outgoing<'_> {
    /// The request's place among those of its call, from 1.
    pub fn number(&self) -> u32 {
        self.attempt.id().number()
    }

    /// Why it is sent.
    pub fn purpose(&self) -> Purpose {
        self.attempt.purpose()
    }

    /// The method.
    pub fn method(&self) -> &Method {
        self.request.method()
    }

    /// The URI.
    pub fn uri(&self) -> &Uri {
        self.request.uri()
    }

    /// Replaces the path and query, which must be percent-encoded already. The origin stays.
    pub fn set_path_and_query(&mut self, path_and_query: &str) -> Result<(), http::Error> {
        *self.request.uri_mut() =
            http::uri::Builder::from(self.uri().clone()).path_and_query(path_and_query).build()?;
        Ok(())
    }

    /// The headers.
    pub fn headers(&self) -> &HeaderMap {
        self.request.headers()
    }

    /// The headers, to change for this attempt alone.
    pub fn headers_mut(&mut self) -> &mut HeaderMap {
        self.request.headers_mut()
    }

    /// The body, if it is in memory.
    pub fn body(&self) -> Option<&Bytes> {
        self.request.body().as_bytes()
    }
}

impl fmt::Debug for Outgoing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outgoing").field("number", &self.number()).finish_non_exhaustive()
    }
}

type HookFn = dyn Fn(&mut Outgoing<'_>) -> Result<(), BoxError> + Send + Sync;

/// The hooks that run before each attempt, in the order in which they were added.
#[derive(Default)]
pub(crate) struct Hooks(pub(super) Vec<Box<HookFn>>);

impl Hooks {
    pub(crate) fn run(
        &self,
        request: &mut Request<Payload>,
        attempt: &Attempt,
    ) -> Result<(), Failure> {
        let mut outgoing = Outgoing { request, attempt };
        let ran = self.0.iter().try_for_each(|hook| hook(&mut outgoing));
        ran.map_err(|error| Failure::not_sent(FailureKind::Aborted).with_source(error))
    }
}
