//! The loop that does what the core asks, over somebody else's client.

use std::error::Error as StdError;
use std::future::poll_fn;
use std::task::{Poll, ready};
use std::time::Duration;

use http_body::Body;
use redial_core::call::{Attempt, Call, Plan, RequestBody, Step};
use redial_core::failure::causes;
use redial_core::time::{Now, Time};
use redial_kit::binding;

use super::{Binding, ResponseBody};
use crate::http::{Response, request::Parts};
use crate::{Delivery, Error, Failure, FailureKind, Tokio};

pub(crate) type BoxError = Box<dyn StdError + Send + Sync>;

/// A body up to this size is written at once, so the wait for the response starts with the attempt.
const PROMPT_BODY: u64 = 64 * 1024;

/// What is known about a request's body.
pub(crate) struct Sending {
    pub(crate) kind: RequestBody,
    pub(crate) length: Option<u64>,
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
        with_body: bool,
    ) -> impl Future<Output = Result<Response<Self::Body>, Failure>> + Send;

    /// Whether a one-shot body can still be sent whole.
    fn is_body_intact(&self) -> bool;
}

impl Binding {
    /// Makes a call, and yields its last response with the outcome among its extensions.
    pub(crate) async fn run<I: Inner>(
        &self,
        head: Parts,
        body: Sending,
        mut inner: I,
    ) -> Result<Response<ResponseBody<I::Body>>, Error> {
        let plan = Plan::new().request_body(body.kind).can_read_prefix();
        let mut call = self.engine.call(head, self.options(), plan, now())?;
        // The latest response, and when reading it must end. A discarded one stays, without its
        // connection, since it is the result if its retry is refused.
        let mut last = None;
        loop {
            match next_step(&mut call).await {
                Step::Send(attempt) => {
                    last = None;
                    let expires = body_expiry(&call, &attempt);
                    let result = self.attempt(&call, &attempt, &body, &mut inner).await;
                    if inner.is_body_intact() {
                        call.on_body_intact();
                    }
                    match result {
                        Ok(response) => {
                            call.on_response(attempt.id(), &response, now());
                            last = Some((response.map(ResponseBody::new), expires));
                        }
                        Err(failure) => call.on_failure(attempt.id(), failure, now()),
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
                            call.on_failure(read.id(), without_urls(failure), now());
                        }
                    }
                }
                Step::Discard(discard) => match last.as_mut().zip(discard.drain()) {
                    Some(((response, _), (cap, until))) => {
                        let body = response.body_mut();
                        // A body that is too long, too slow or broken only costs its connection.
                        drop(before(Some(until), body.hold(cap.bytes().saturating_add(1))).await);
                        body.hang_up();
                    }
                    None => last = None,
                },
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

    fn attempt<'a, I: Inner>(
        &self,
        call: &Call,
        attempt: &Attempt,
        body: &Sending,
        inner: &'a mut I,
    ) -> impl Future<Output = Result<Response<I::Body>, Failure>> + Send + use<'a, I> {
        let (head, attempt, sends_once) = (call.request().clone(), *attempt, self.wary.is_none());
        let prompt = !attempt.has_body() || body.length.is_some_and(|bytes| bytes <= PROMPT_BODY);
        async move {
            let ready = before(attempt.expires(), inner.ready()).await;
            ready.ok_or(Failure::not_sent(FailureKind::AttemptTimeout))?.map_err(without_urls)?;

            let answer_by =
                attempt.response_timeout().filter(|_| prompt).map(|span| now().time() + span);
            let until = answer_by.into_iter().chain(attempt.expires()).min();
            match before(until, inner.send(head, attempt.has_body())).await {
                Some(Ok(response)) => Ok(response),
                Some(Err(failure)) if sends_once => Err(without_urls(failure)),
                Some(Err(failure)) => Err(without_urls(failure).with_delivery(Delivery::MaybeSent)),
                None if until == answer_by => {
                    Err(Failure::maybe_sent(FailureKind::ResponseTimeout))
                }
                None => Err(Failure::maybe_sent(FailureKind::AttemptTimeout)),
            }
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
