//! What is particular to the tower layer.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::{Client, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use redial_conformance::server::{Reply, Server};
use redial_tokio::tower_0_5::RetryLayer;
use redial_tokio::{Error, FailureKind, Outcome, Policy, StopReason};
use tower::limit::ConcurrencyLimit;
use tower::{BoxError, Layer, Service, ServiceExt, service_fn};

use crate::{kind, policy, printed};

pub(crate) fn hyper_client<B>() -> Client<HttpConnector, B>
where
    B: BodyExt<Data: Send> + Send,
{
    Client::builder(TokioExecutor::new()).build_http()
}

fn get(uri: &str) -> Request<String> {
    Request::get(uri).body(String::new()).unwrap()
}

#[tokio::test]
async fn every_attempt_waits_until_the_inner_service_is_ready() {
    // This service panics at a call for which it was not made ready.
    let service = RetryLayer::new(policy()).layer(ConcurrencyLimit::new(hyper_client(), 1));
    let server = Server::script([Reply::status(503), Reply::status(503), Reply::ok("")]).unwrap();
    let call = || service.clone().oneshot(get(&server.url("/")));
    let (first, second) = tokio::join!(call(), call());
    assert!(first.unwrap().status().is_success() && second.unwrap().status().is_success());
    assert_eq!(server.request_count(), 4);
}

/// Answers 503 once. After that it is never ready, or is broken.
#[derive(Clone)]
struct Once {
    used: bool,
    breaks: bool,
}

impl Service<Request<String>> for Once {
    type Response = Response<String>;
    type Error = BoxError;
    type Future = Ready<Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        match (self.used, self.breaks) {
            (false, _) => Poll::Ready(Ok(())),
            (true, true) => Poll::Ready(Err("broken".into())),
            (true, false) => Poll::Pending,
        }
    }

    fn call(&mut self, _: Request<String>) -> Self::Future {
        assert!(!std::mem::replace(&mut self.used, true));
        ready(Ok(Response::builder().status(503).body(String::new()).unwrap()))
    }
}

#[tokio::test(start_paused = true)]
async fn a_service_that_breaks_or_is_never_ready_ends_the_call() {
    for (breaks, expected) in [(true, FailureKind::Aborted), (false, FailureKind::Deadline)] {
        let service = RetryLayer::new(Policy::default()).layer(Once { used: false, breaks });
        let error = service.oneshot(get("http://a.test/")).await.unwrap_err();
        assert_eq!(kind(error.downcast_ref::<Error>().unwrap().outcome().unwrap()), expected);
    }
}

#[tokio::test]
async fn a_one_shot_body_is_sent_again_only_if_all_that_was_read_was_kept() {
    for (keep, reason, requests) in
        [(5, StopReason::Answered, 2), (4, StopReason::BodyNotReplayable, 1)]
    {
        // hyper's own `Incoming`, as a proxy would pass it on.
        let source = Server::script([Reply::ok("order").chunked()]).unwrap();
        let body = hyper_client().request(get(&source.url("/"))).await.unwrap().into_body();

        let server = Server::script([Reply::status(503), Reply::ok("")]).unwrap();
        let service = RetryLayer::new(policy()).one_shot_bodies(keep).layer(hyper_client());
        let response = service.oneshot(Request::put(server.url("/")).body(body).unwrap()).await;
        assert_eq!(response.unwrap().extensions().get::<Outcome>().unwrap().stop_reason(), reason);
        let bodies: Vec<_> = server.requests().iter().map(|seen| seen.body().to_vec()).collect();
        assert_eq!(bodies, vec![b"order"; requests]);
    }
}

#[tokio::test]
async fn the_response_body_streams() {
    let server = Server::script([Reply::ok("endless").stall_after(1)]).unwrap();
    let service = RetryLayer::new(policy()).layer(hyper_client());
    let mut body = service.oneshot(get(&server.url("/"))).await.unwrap().into_body();
    assert_eq!(body.frame().await.unwrap().unwrap().into_data().unwrap(), "e");
}

#[tokio::test(start_paused = true)]
async fn a_path_alone_extensions_and_response_trailers_pass_through() {
    let calls = Arc::new(AtomicU32::new(0));
    let inner = service_fn(move |request: Request<String>| {
        assert_eq!(request.uri().to_string(), "/a?b");
        assert_eq!(request.extensions().get(), Some(&7_u8));
        let status = if calls.fetch_add(1, Ordering::SeqCst) == 0 { 503 } else { 200 };
        let trailers = HeaderMap::from_iter([(http::header::ETAG, 1.into())]);
        let body = Full::new(Bytes::from("hi")).with_trailers(ready(Some(Ok(trailers))));
        ready(Ok::<_, Infallible>(Response::builder().status(status).body(body).unwrap()))
    });
    let request = Request::get("/a?b").extension(7_u8).body(String::new()).unwrap();
    let response = RetryLayer::new(Policy::default()).layer(inner).oneshot(request).await.unwrap();
    assert_eq!(response.status(), 200);
    assert_eq!(response.into_body().collect().await.unwrap().trailers().unwrap()["etag"], "1");
}

#[tokio::test]
async fn a_url_in_the_inner_services_error_is_not_passed_on() {
    let inner = service_fn(|request: Request<String>| {
        ready(Err::<Response<String>, _>(format!("no route to {}", request.uri())))
    });
    let call = RetryLayer::new(policy()).layer(inner).oneshot(get("http://a.test/?key=s3cret"));
    let text = printed(&*call.await.unwrap_err());
    assert!(text.contains("no route to") && !text.contains("s3cret"), "{text}");
}
