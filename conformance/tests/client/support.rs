//! What the tests share, whatever the adapter.

pub(crate) use std::io::{self, Cursor, Read, Write};
pub(crate) use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
pub(crate) use std::sync::{Arc, Mutex};
pub(crate) use std::time::Duration;
pub(crate) use std::{fs, thread};

pub(crate) use redial_conformance::ca::Ca;
pub(crate) use redial_conformance::server::{RefusingPort, Reply, Seen, Server};
pub(crate) use redial_kit::api::{metrics_0_25::Metrics, *};
use redial_kit::{Client, ClientBuilder, Mode};

/// A wait that no test sits through.
pub(crate) const LONG: Duration = Duration::from_secs(50);

pub(crate) type Arrival = Result<http::Response<Payload>, Failure>;

/// The default policy, without its waits.
pub(crate) fn quick() -> PolicyBuilder {
    Policy::builder().base_delay(Duration::ZERO)
}

/// Settings that reach nothing but loopback: no proxy, and only names under `.test`.
pub(crate) fn local<M: Mode>() -> ClientBuilder<M> {
    let resolver = |name: &str| match name.ends_with(".test") {
        true => Ok(vec![[127, 0, 0, 1].into()]),
        false => Err(ResolveError::not_found()),
    };
    let builder = Client::builder().policy(quick().build().unwrap()).drain(64 * 1024, LONG);
    builder.proxies(Proxies::none()).resolver(resolver)
}

pub(crate) fn serve(replies: impl IntoIterator<Item = Reply>) -> Server {
    Server::script(replies).unwrap()
}

pub(crate) fn healthy() -> Server {
    serve([Reply::ok("ok")])
}

/// A server that fails once.
pub(crate) fn flaky() -> Server {
    serve([Reply::status(503), Reply::ok("ok")])
}

/// A URL of `server` under another name.
pub(crate) fn named(server: &Server, host: &str, path: &str) -> String {
    server.url(path).replacen("127.0.0.1", host, 1)
}

pub(crate) fn last(server: &Server) -> Seen {
    server.requests().pop().unwrap()
}

/// One header's value in each request, or a dash.
pub(crate) fn header_of_each(server: &Server, name: &str) -> Vec<String> {
    server.requests().iter().map(|seen| seen.header(name).unwrap_or("-").into()).collect()
}

/// The bodies that arrived whole.
pub(crate) fn whole_bodies(server: &Server) -> Vec<Vec<u8>> {
    let requests = server.requests();
    requests.iter().filter(|seen| seen.is_whole()).map(|seen| seen.body().into()).collect()
}

/// Bytes in which any shift or splice shows.
pub(crate) fn noise(length: usize, seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub(crate) fn gzipped(encoded: impl Into<Bytes>) -> Reply {
    Reply::ok(encoded).header("content-encoding", "gzip")
}

pub(crate) fn answer(status: u16, body: &'static str) -> Arrival {
    Ok(http::Response::builder().status(status).body(Bytes::from(body).into()).unwrap())
}

/// All that an error and its causes print.
pub(crate) fn printed(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |cause| cause.source());
    chain.map(|cause| format!("{cause:#} | {cause:?} | ")).collect()
}

#[track_caller]
pub(crate) fn assert_says(error: &Error, kind: ErrorKind, words: &str) {
    let text = printed(error);
    assert!(error.kind() == kind && text.contains(words), "expected {kind:?}, {words:?}: {text}");
}

#[track_caller]
pub(crate) fn failure_kind(error: &Error) -> FailureKind {
    error.failure().unwrap_or_else(|| panic!("no failure in {error:?}")).kind()
}

/// A list that callbacks add to.
#[derive(Clone)]
pub(crate) struct Notes<T>(Arc<Mutex<Vec<T>>>);

impl<T> Notes<T> {
    pub(crate) fn pair() -> (Self, Self) {
        let notes = Arc::default();
        (Self(Arc::clone(&notes)), Self(notes))
    }

    pub(crate) fn add(&self, note: impl Into<T>) {
        self.0.lock().unwrap().push(note.into());
    }

    pub(crate) fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}
