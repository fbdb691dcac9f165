//! A tower layer that puts redial around any service of `http` requests.
//!
//! ```
//! use redial_tokio::tower_0_5::RetryLayer;
//! use redial_tokio::{Binding, Policy};
//!
//! // Over any service, for bodies that are `Clone`.
//! let layer = RetryLayer::new(Policy::default());
//! // Over hyper-util's client, which follows no redirect, for bodies that can be read only once.
//! let layer = RetryLayer::new(Binding::default().inner_sends_once()).one_shot_bodies(64 * 1024);
//! ```
//!
//! A call yields its last response whatever the status, with the [`Outcome`](crate::Outcome) among its
//! extensions. Its error downcasts to an [`Error`](crate::Error); one from `poll_ready` is the inner
//! service's own. Every attempt waits until the inner service is ready.
//!
//! **Some promises lapse if the inner service retries or redirects by itself**, and some time limits
//! are its to keep. [`Binding`] lists both.

use std::mem;
use std::task::{Context, Poll};

use http_body::Body;
use hyper_util::client::legacy;
use redial_core::call::RequestBody;
use redial_core::failure::causes;
use redial_kit::binding::Replay;
use tower_layer::Layer;
use tower_service::Service;

pub use crate::binding::ResponseBody;
use crate::binding::{BoxError, Inner, Sending};
use crate::http::uri::{self, Authority, Scheme};
use crate::http::{Request, Response, Uri, request::Parts};
use crate::{Binding, BoxFuture, Delivery, Failure, FailureKind, Payload, Tokio, read_failure};

/// Stands for the origin of a request whose URI is a path alone. The inner service never sees it.
const NO_ORIGIN: &str = "service.invalid";

/// Wraps services in [`Retry`]. All of them share its guards.
#[derive(Debug, Clone)]
pub struct RetryLayer<K = Cloned> {
    binding: Binding,
    bodies: K,
}

/// Request bodies are `Clone`, and each attempt sends a clone.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Cloned;

/// Request bodies can be read only once. See [`RetryLayer::one_shot_bodies`].
#[derive(Debug, Clone, Copy)]
pub struct OneShot {
    keep: usize,
}

impl RetryLayer {
    /// A layer with this [`Policy`](crate::Policy) or [`Binding`].
    pub fn new(binding: impl Into<Binding>) -> Self {
        Self { binding: binding.into(), bodies: Cloned }
    }

    /// Takes any request body, such as hyper's `Incoming` or axum's `Body`, and gives the inner
    /// service a [`Payload`] in its place. Request trailers are dropped.
    ///
    /// The body streams through, and up to `keep` bytes are copied as they pass. It is sent again
    /// only if no more than that was read, so with zero only if none was.
    pub fn one_shot_bodies(self, keep: usize) -> RetryLayer<OneShot> {
        RetryLayer { binding: self.binding, bodies: OneShot { keep } }
    }
}

impl<S, K: Clone> Layer<S> for RetryLayer<K> {
    type Service = Retry<S, K>;

    fn layer(&self, inner: S) -> Retry<S, K> {
        Retry { inner, layer: self.clone() }
    }
}

/// The service that a [`RetryLayer`] makes. Dropping its future sends nothing more.
#[derive(Debug, Clone)]
pub struct Retry<S, K = Cloned> {
    inner: S,
    layer: RetryLayer<K>,
}

impl<S: Clone, K> Retry<S, K> {
    /// The inner service that was made ready goes with the call, and a clone stays.
    fn take_ready(&mut self) -> (S, Binding) {
        let clone = self.inner.clone();
        (mem::replace(&mut self.inner, clone), self.layer.binding.clone())
    }
}

/// `Default` gives the empty body for a redirect that turns the request into a GET.
impl<S, B, R> Service<Request<B>> for Retry<S, Cloned>
where
    S: Service<Request<B>, Response = Response<R>> + Clone + Send + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
    B: Body + Clone + Default + Send + 'static,
    R: Body<Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<ResponseBody<R>>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(cx).map_err(Into::into)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let ((service, binding), (head, body)) = (self.take_ready(), request.into_parts());
        let sending = Sending { kind: RequestBody::InMemory, length: body.size_hint().exact() };
        let inner = Attempts { service, source: Clones(body) };
        Box::pin(async move { Ok(binding.run(with_origin(head), sending, inner).await?) })
    }
}

impl<S, B, R> Service<Request<B>> for Retry<S, OneShot>
where
    S: Service<Request<Payload>, Response = Response<R>> + Clone + Send + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
    B: Body<Error: Into<BoxError>> + Send + 'static,
    R: Body<Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<ResponseBody<R>>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(cx).map_err(Into::into)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let ((service, binding), (head, body)) = (self.take_ready(), request.into_parts());
        let keep = self.layer.bodies.keep;
        let (kind, length, body) = match body.is_end_stream() {
            true => (RequestBody::InMemory, Some(0), crate::Body::empty()),
            false => {
                (RequestBody::OneShot, body.size_hint().exact(), crate::Body::from_stream(body))
            }
        };
        Box::pin(async move {
            let source = Replay::new::<Tokio>(body, keep).await.map_err(crate::Error::from)?;
            let inner = Attempts { service, source };
            Ok(binding.run(with_origin(head), Sending { kind, length }, inner).await?)
        })
    }
}

/// Where each attempt gets its body.
trait Source: Send {
    type Body: Default + Send;

    fn open(&self) -> Result<Self::Body, Failure>;

    fn is_intact(&self) -> bool;
}

struct Clones<B>(B);

impl<B: Clone + Default + Send> Source for Clones<B> {
    type Body = B;

    fn open(&self) -> Result<B, Failure> {
        Ok(self.0.clone())
    }

    fn is_intact(&self) -> bool {
        true
    }
}

impl Source for Replay {
    type Body = Payload;

    fn open(&self) -> Result<Payload, Failure> {
        self.open()
    }

    fn is_intact(&self) -> bool {
        self.is_intact()
    }
}

struct Attempts<S, O> {
    service: S,
    source: O,
}

impl<S, O, R> Inner for Attempts<S, O>
where
    S: Service<Request<O::Body>, Response = Response<R>> + Send,
    S::Error: Into<BoxError>,
    S::Future: Send,
    O: Source,
    R: Body<Error: Into<BoxError>> + Send,
{
    type Body = R;

    async fn ready(&mut self) -> Result<(), Failure> {
        // A service that fails to get ready must not be used again.
        let dead = |error| Failure::not_sent(FailureKind::Aborted).with_source(error);
        std::future::poll_fn(|cx| self.service.poll_ready(cx).map_err(dead)).await
    }

    async fn send(&mut self, head: Parts, with_body: bool) -> Result<Response<R>, Failure> {
        let body = if with_body { self.source.open()? } else { O::Body::default() };
        let response = self.service.call(Request::from_parts(without_origin(head), body));
        response.await.map_err(|error| failure(error.into()))
    }

    fn is_body_intact(&self) -> bool {
        self.source.is_intact()
    }
}

fn failure(error: BoxError) -> Failure {
    let connecting = causes(&*error)
        .any(|cause| cause.downcast_ref::<legacy::Error>().is_some_and(legacy::Error::is_connect));
    let failure = read_failure(error);
    match failure.kind() {
        _ if !connecting => failure,
        kind if kind.is_timeout() => {
            failure.with_kind(FailureKind::ConnectTimeout).with_delivery(Delivery::NotSent)
        }
        _ => failure.with_delivery(Delivery::NotSent),
    }
}

/// The core keeps its guards by origin, but many services are given only a path.
fn with_origin(mut head: Parts) -> Parts {
    if head.uri.authority().is_none() {
        let mut parts = uri::Parts::from(head.uri.clone());
        parts.scheme = Some(Scheme::HTTP);
        parts.authority = Some(Authority::from_static(NO_ORIGIN));
        head.uri = Uri::from_parts(parts).unwrap_or(head.uri);
    }
    head
}

fn without_origin(mut head: Parts) -> Parts {
    if head.uri.authority().is_some_and(|authority| authority == NO_ORIGIN) {
        head.uri = head.uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
    }
    head
}
