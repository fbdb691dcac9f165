//! The loop that does what the core asks, over somebody else's client.

use std::error::Error as StdError;
use std::future::poll_fn;
use std::pin::pin;
use std::task::{Poll, ready};
use std::time::Duration;

use http_body::Body;
use redial_core::call::{Attempt, Call, Plan, RequestBody, Step};
use redial_core::failure::causes;
use redial_core::time::{Now, Time};
use redial_kit::binding::{self, Replay};

use super::{Binding, ResponseBody};
use crate::http::{Response, request::Parts};
use crate::{Error, Exchange, Failure, FailureKind, Payload, Tokio};

pub(crate) type BoxError = Box<dyn StdError + Send + Sync>;

/// A body up to this size is written at once, so the wait for the response starts with the attempt.
const PROMPT_BODY: u64 = 64 * 1024;

/// A request's body.
pub(crate) enum Sending {
    /// The inner client can copy it. It has this length, if that is known.
    Copies(Option<u64>),
    Stream(Replay),
}

impl Sending {
    /// A body that can be read only once, of which `keep` bytes are kept for a retry.
    pub(crate) async fn stream<B>(body: B, keep: usize) -> Result<Self, Error>
    where
        B: Body<Error: Into<BoxError>> + Send + 'static,
    {
        Ok(Self::Stream(Replay::new::<Tokio>(crate::Body::from_http_body(body), keep).await?))
    }

    fn stop(&self) {
        if let Self::Stream(replay) = self {
            replay.stop();
        }
    }
}

/// The body of one attempt.
pub(crate) enum Outgoing {
    None,
    Copy,
    Stream(Payload),
}

/// The client inside a binding, together with the body of one request.
pub(crate) trait Inner: Send {
    type Body: Body<Error: Into<BoxError>> + Send;

    /// Waits until it can take a request.
    fn ready(&mut self) -> impl Future<Output = Result<(), Failure>> + Send {
        async { Ok(()) }
    }

    /// Makes one attempt. A failure's delivery is about the last request that the client made.
    fn send(
        &mut self,
        head: Parts,
        body: Outgoing,
    ) -> impl Future<Output = Result<Response<Self::Body>, Failure>> + Send;
}

impl Binding {
    /// Makes a call, and yields its last response with the outcome among its extensions.
    pub(crate) async fn run<I: Inner>(
        &self,
        head: Parts,
        mut body: Sending,
        mut inner: I,
    ) -> Result<Response<ResponseBody<I::Body>>, Error> {
        let plan = Plan::new().can_read_prefix().request_body(match body {
            Sending::Copies(_) => RequestBody::InMemory,
            Sending::Stream(_) => RequestBody::OneShot,
        });
        let plan = if self.sends_once { plan } else { plan.transport_may_resend() };
        let mut call = self.engine.call(head, &self.options, plan, now())?;
        // The latest response, and when reading it must end. A discarded one stays, without its
        // connection, since it is the result if its retry is refused.
        let mut last = None;
        loop {
            match next_step(&mut call).await {
                Step::Send(attempt) => {
                    last = None;
                    let expires = body_expiry(&call, &attempt);
                    let result = send(&mut call, attempt, &mut body, &mut inner).await;
                    if result.is_err() {
                        body.stop();
                    }
                    if let Sending::Stream(replay) = &mut body {
                        replay.report(&mut call, attempt.id());
                    }
                    match result {
                        Ok(response) => {
                            call.on_response(attempt.id(), &response, now());
                            last = Some((response.map(ResponseBody::new), expires));
                        }
                        Err(failure) => call.on_failure(attempt.id(), without_urls(failure), now()),
                    }
                }
                Step::Read(read) => {
                    let Some(((response, _), most)) = last.as_mut().zip(read.prefix()) else {
                        call.cancel(now());
                        continue;
                    };
                    let filled = before(read.expires(), response.body_mut().hold(most)).await;
                    match filled.unwrap_or(Err(Failure::maybe_sent(FailureKind::AttemptTimeout))) {
                        Ok(()) => {
                            call.on_prefix(read.id(), response, response.body().held(), now())
                        }
                        Err(failure) => {
                            last = None;
                            body.stop();
                            call.on_failure(read.id(), without_urls(failure), now());
                        }
                    }
                }
                Step::Discard(discard) => {
                    body.stop();
                    match last.as_mut().zip(discard.drain()) {
                        Some(((response, _), drain)) => {
                            let (cap, until) = (drain.cap(), drain.until());
                            let body = response.body_mut();
                            // A body that is too long, too slow or broken only costs its connection.
                            drop(
                                before(Some(until), body.hold(cap.bytes().saturating_add(1))).await,
                            );
                            body.hang_up();
                        }
                        None => last = None,
                    }
                }
                Step::Done(outcome) => {
                    let answered = outcome.response().is_some() && outcome.refusal().is_none();
                    let Some((mut response, expires)) = last.filter(|_| answered) else {
                        return Err(binding::error(&call, outcome));
                    };
                    if let Some(at) = expires {
                        response.body_mut().expire_in(time_until(at));
                    }
                    response.extensions_mut().insert(outcome);
                    return Ok(response);
                }
                // The core gives no step that the plan did not declare.
                _ => call.cancel(now()),
            }
        }
    }
}

/// Makes one attempt, within its time limits.
async fn send<I: Inner>(
    call: &mut Call,
    attempt: Attempt,
    body: &mut Sending,
    inner: &mut I,
) -> Result<Response<I::Body>, Failure> {
    let ready = before(attempt.expires(), inner.ready()).await;
    ready.ok_or(Failure::not_sent(FailureKind::AttemptTimeout))??;

    let head = call.request().clone();
    let (body, prompt) = match body {
        _ if !attempt.has_body() => (Outgoing::None, true),
        Sending::Copies(length) => (Outgoing::Copy, length.is_some_and(|n| n <= PROMPT_BODY)),
        Sending::Stream(replay) => {
            let (payload, exchange) = replay.open(call, &attempt)?;
            return within(&exchange, inner.send(head, Outgoing::Stream(payload))).await?;
        }
    };
    let answer_by = attempt.response_timeout().filter(|_| prompt).map(|span| now().time() + span);
    let until = answer_by.into_iter().chain(attempt.expires()).min();
    let late =
        if until == answer_by { FailureKind::ResponseTimeout } else { FailureKind::AttemptTimeout };
    before(until, inner.send(head, body)).await.ok_or(Failure::maybe_sent(late))?
}

/// The output of `work`, unless one of the limits of `exchange`, which move with its upload, ends first.
async fn within<F: Future>(exchange: &Exchange, work: F) -> Result<F::Output, Failure> {
    let mut work = pin!(work);
    loop {
        let limit = exchange.time_left()?.map(|left| now().time() + left);
        if let Some(output) = before(limit, &mut work).await {
            return Ok(output);
        }
    }
}

fn now() -> Now {
    binding::now::<Tokio>()
}

fn time_until(at: Time) -> Duration {
    at.since(now().time())
}

/// Sleeps through the core's waits. A call in a queue is woken when its turn comes.
async fn next_step(call: &mut Call) -> Step {
    let mut timer = None;
    poll_fn(|cx| {
        loop {
            match call.poll_with_waker(now(), cx.waker()) {
                Step::Wait(wait) => {
                    let timer = timer.insert(Box::pin(tokio::time::sleep(wait.duration())));
                    ready!(timer.as_mut().poll(cx));
                }
                step => return Poll::Ready(step),
            }
        }
    })
    .await
}

/// The output of `work`, unless `limit` comes first.
async fn before<F: Future>(limit: Option<Time>, work: F) -> Option<F::Output> {
    match limit {
        Some(at) => tokio::time::timeout(time_until(at), work).await.ok(),
        None => Some(work.await),
    }
}

/// The limits that go on binding a streamed body, of which the default deadline is not one.
fn body_expiry(call: &Call, attempt: &Attempt) -> Option<Time> {
    let policy = call.options().policy();
    match policy.has_default_deadline() {
        true => policy.attempt_timeout().map(|span| now().time() + span),
        false => attempt.expires(),
    }
}

/// Other crates' errors print URLs whole. A chain that does is replaced by its text without them.
fn without_urls(failure: Failure) -> Failure {
    let chain = || causes(&failure).skip(1);
    if !chain().any(|cause| format!("{cause} {cause:?}").contains("://")) {
        return failure;
    }
    let text = chain().map(ToString::to_string).collect::<Vec<_>>().join(": ");
    let words = text.split(' ').map(|word| if word.contains("://") { "(URL)" } else { word });
    failure.with_source(words.collect::<Vec<_>>().join(" "))
}
