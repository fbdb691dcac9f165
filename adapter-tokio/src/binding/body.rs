//! The inner client's response body, behind whatever of it the call had to read.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use http_body::{Body, Frame, SizeHint};
use redial_kit::read_body_failure;
use tokio::time::Sleep;

use super::BoxError;
use crate::http::HeaderMap;
use crate::{Failure, FailureKind};

/// The inner service's response body, still streaming, with its trailers.
///
/// A response that was set aside for a retry which was then refused has only what was drained from
/// it. If that is not all, reading it ends in an error.
pub struct ResponseBody<B> {
    held: BytesMut,
    trailers: Option<HeaderMap>,
    rest: Rest<B>,
    expiry: Option<Pin<Box<Sleep>>>,
}

enum Rest<B> {
    Streaming(Pin<Box<B>>),
    Lost(Failure),
    Ended,
}

impl<B: Body<Error: Into<BoxError>>> ResponseBody<B> {
    pub(super) fn new(body: B) -> Self {
        let rest = Rest::Streaming(Box::pin(body));
        Self { held: BytesMut::new(), trailers: None, rest, expiry: None }
    }

    /// Reads until `enough` bytes are held, or the body ends.
    pub(super) async fn hold(&mut self, enough: usize) -> Result<(), Failure> {
        while self.held.len() < enough
            && let Rest::Streaming(body) = &mut self.rest
        {
            match poll_fn(|cx| body.as_mut().poll_frame(cx)).await {
                Some(Ok(frame)) => match frame.into_data() {
                    Ok(data) => self.held.put(data),
                    Err(frame) => self.trailers = frame.into_trailers().ok(),
                },
                Some(Err(error)) => {
                    let failure = read_body_failure(error);
                    self.rest = Rest::Lost(failure.clone());
                    return Err(failure);
                }
                None => self.rest = Rest::Ended,
            }
        }
        Ok(())
    }

    pub(super) fn held(&self) -> &[u8] {
        &self.held
    }

    /// Lets the connection go, whether or not the body has ended.
    pub(super) fn hang_up(&mut self) {
        self.rest = match &self.rest {
            Rest::Streaming(body) if body.is_end_stream() => Rest::Ended,
            Rest::Streaming(_) => Rest::Lost(
                Failure::maybe_sent(FailureKind::BodyCut)
                    .with_source("the rest was dropped for a retry that was then refused"),
            ),
            _ => return,
        };
    }

    pub(super) fn expire_in(&mut self, span: Duration) {
        self.expiry = Some(Box::pin(tokio::time::sleep(span)));
    }
}

impl<B: Body<Error: Into<BoxError>>> Body for ResponseBody<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = self.get_mut();
        if !this.held.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(this.held.split().freeze()))));
        }
        if let Some(trailers) = this.trailers.take() {
            return Poll::Ready(Some(Ok(Frame::trailers(trailers))));
        }
        if matches!(&this.rest, Rest::Streaming(body) if !body.is_end_stream())
            && this.expiry.as_mut().is_some_and(|expiry| expiry.as_mut().poll(cx).is_ready())
        {
            this.rest = Rest::Lost(Failure::maybe_sent(FailureKind::Deadline));
        }
        Poll::Ready(match &mut this.rest {
            Rest::Streaming(body) => ready!(body.as_mut().poll_frame(cx)).map(|frame| {
                let frame = frame.map_err(Into::into)?;
                Ok(frame.map_data(|mut data| data.copy_to_bytes(data.remaining())))
            }),
            // As an I/O error, a timeout is one that other crates recognise.
            Rest::Lost(failure) => Some(Err(std::io::Error::from(failure.clone()).into())),
            Rest::Ended => None,
        })
    }

    fn is_end_stream(&self) -> bool {
        let ended = match &self.rest {
            Rest::Streaming(body) => body.is_end_stream(),
            Rest::Lost(_) => false,
            Rest::Ended => true,
        };
        ended && self.held.is_empty() && self.trailers.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        let rest = match &self.rest {
            Rest::Streaming(body) => body.size_hint().exact(),
            Rest::Lost(_) => None,
            Rest::Ended => Some(0),
        };
        let length = rest.and_then(|rest| rest.checked_add(self.held.len() as u64));
        length.map_or_else(SizeHint::default, SizeHint::with_exact)
    }
}

impl<B> fmt::Debug for ResponseBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}
