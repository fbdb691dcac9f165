//! One way to make a call on any adapter, and to say how it failed.

use std::net::IpAddr;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{Request, Response};
use redial_conformance::ca::Ca;
use redial_conformance::server::{Server, ServerBuilder};
use redial_core::failure::{Delivery, FailureKind, causes};
use redial_core::proxy::Proxies;
use redial_kit::{Backoff, Body, Error, Mode, Policy, Pool, ResolveError, Resolver, Tls};

/// A timeout that a test expects to pass.
pub(crate) const SHORT: Duration = Duration::from_millis(300);
/// A timeout that only a fault should reach.
pub(crate) const LONG: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy)]
pub(crate) enum Adapter {
    Blocking,
    Tokio,
    AsyncStd,
}

pub(crate) const ALL: &[Adapter] = &[Adapter::Blocking, Adapter::Tokio, Adapter::AsyncStd];
pub(crate) const ASYNC: &[Adapter] = &[Adapter::Tokio, Adapter::AsyncStd];

pub(crate) fn each(adapters: &[Adapter], test: impl Fn(Adapter)) {
    for adapter in adapters {
        println!("on {adapter:?}");
        test(*adapter);
    }
}

/// A client's settings. By default it makes one attempt, uses no proxy and knows no name.
#[derive(Clone)]
pub(crate) struct Setup {
    pub(crate) tls: Tls,
    pub(crate) resolver: Arc<dyn Resolver>,
    /// `None` leaves them to the environment.
    pub(crate) proxies: Option<Proxies>,
    pub(crate) pool: Pool,
    pub(crate) attempts: u32,
    pub(crate) connect: Duration,
    pub(crate) response: Duration,
    pub(crate) stall: Duration,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            tls: Tls::new(),
            resolver: Arc::new(|_: &str| Err(ResolveError::not_found())),
            proxies: Some(Proxies::none()),
            pool: Pool::new().idle_timeout(LONG),
            attempts: 1,
            connect: LONG,
            response: LONG,
            stall: LONG,
        }
    }
}

impl Setup {
    pub(crate) fn build<M: Mode>(self) -> Result<redial_kit::Client<M>, Error> {
        let policy = Policy::builder()
            .attempts(self.attempts)
            .backoff(Backoff::constant(Duration::from_millis(1)))
            .connect_timeout(self.connect)
            .response_timeout(self.response)
            .stall_timeout(self.stall);
        let mut builder = redial_kit::Client::builder()
            .policy(policy.build().unwrap())
            .gzip(false)
            .tls(self.tls)
            .pool(self.pool)
            .resolver(move |name: &str| self.resolver.resolve(name));
        if let Some(proxies) = self.proxies {
            builder = builder.proxies(proxies);
        }
        builder.build()
    }

    pub(crate) fn trusting(ca: &Ca) -> Self {
        Self { tls: Tls::new().pin_roots(ca.pem()), ..Self::default() }
    }

    pub(crate) fn attempts(self, attempts: u32) -> Self {
        Self { attempts, ..self }
    }

    pub(crate) fn proxies(self, proxies: Proxies) -> Self {
        Self { proxies: Some(proxies), ..self }
    }

    pub(crate) fn resolver(
        self,
        resolver: impl Fn(&str) -> Result<Vec<IpAddr>, ResolveError> + Send + Sync + 'static,
    ) -> Self {
        Self { resolver: Arc::new(resolver), ..self }
    }
}

/// A TLS server that has yet to be given its replies, and settings that trust it.
pub(crate) fn secure() -> (ServerBuilder, Setup) {
    let ca = Ca::new().unwrap();
    (Server::builder().tls(&ca.server(["127.0.0.1"]).unwrap()), Setup::trusting(&ca))
}

pub(crate) type Outcome = Result<Response<Bytes>, Error>;

/// A client of any adapter, which blocks until its call ends.
pub(crate) enum Client {
    Blocking(redial_blocking::Client),
    Tokio(redial_tokio::Client, tokio::runtime::Runtime),
    AsyncStd(redial_async_std::Client),
}

impl Adapter {
    pub(crate) fn client(self, setup: Setup) -> Client {
        self.try_client(setup).unwrap()
    }

    pub(crate) fn try_client(self, setup: Setup) -> Result<Client, Error> {
        Ok(match self {
            Self::Blocking => Client::Blocking(setup.build()?),
            Self::AsyncStd => Client::AsyncStd(setup.build()?),
            Self::Tokio => {
                let mut runtime = tokio::runtime::Builder::new_multi_thread();
                Client::Tokio(
                    setup.build()?,
                    runtime.worker_threads(1).enable_all().build().unwrap(),
                )
            }
        })
    }
}

impl Client {
    pub(crate) fn send(&self, request: Request<Body>) -> Outcome {
        match self {
            Self::Blocking(client) => client.send(request),
            Self::Tokio(client, runtime) => runtime.block_on(client.send(request)),
            Self::AsyncStd(client) => async_std::task::block_on(client.send(request)),
        }
    }

    pub(crate) fn get(&self, url: impl AsRef<str>) -> Outcome {
        self.send(Request::get(url.as_ref()).body(Body::empty()).unwrap())
    }

    pub(crate) fn post(&self, url: impl AsRef<str>) -> Outcome {
        self.send(Request::post(url.as_ref()).body(Body::from("payload")).unwrap())
    }
}

/// What the last attempt of a call that must fail met.
#[track_caller]
pub(crate) fn failure(outcome: Outcome) -> (FailureKind, Delivery) {
    let error = outcome.unwrap_err();
    println!("{}", chain(&error));
    let failure = error.failure().unwrap();
    (failure.kind(), failure.delivery())
}

/// All that an error and its causes print.
pub(crate) fn chain(error: &(dyn std::error::Error + 'static)) -> String {
    causes(error).map(|cause| format!("{cause}: ")).chain([format!("{error:?}")]).collect()
}

/// Runs `call` on `count` threads.
pub(crate) fn at_once<T: Send>(count: usize, call: impl Fn(usize) -> T + Sync) -> Vec<T> {
    thread::scope(|scope| {
        let call = &call;
        let threads: Vec<_> = (0..count).map(|n| scope.spawn(move || call(n))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[track_caller]
pub(crate) fn eventually(holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < LONG, "the condition never came to hold");
        thread::sleep(Duration::from_millis(5));
    }
}
