//! One way to make calls on any adapter, from a test's own thread.

use std::error::Error as StdError;
use std::sync::LazyLock;
use std::time::Duration;

use http::Method;
use redial_core::failure::causes;
use redial_kit::{
    Auth, AuthBuilder, Cancel, Error, Mode, Policy, Proxies, Proxy, RequestBuilder, Response,
    StopReason, Tls,
};
use tokio::runtime::Runtime;

/// Makes each function three tests.
macro_rules! on_every_adapter {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            use super::Adapter;

            #[test]
            fn blocking() {
                super::$name(Adapter::Blocking);
            }

            #[test]
            fn tokio() {
                super::$name(Adapter::Tokio);
            }

            #[test]
            fn async_std() {
                super::$name(Adapter::AsyncStd);
            }
        }
    )*};
}

static TOKIO: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

#[derive(Clone, Copy)]
pub(crate) enum Adapter {
    Blocking,
    Tokio,
    AsyncStd,
}

impl Adapter {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Blocking => "blocking",
            Self::Tokio => "tokio",
            Self::AsyncStd => "async-std",
        }
    }

    pub(crate) fn plain(self) -> Client {
        self.build(Setup::default())
    }

    pub(crate) fn with(self, auth: Auth) -> Client {
        self.build(Setup { auth: Some(auth), ..Setup::default() })
    }

    pub(crate) fn build(self, setup: Setup) -> Client {
        match self {
            Self::Blocking => Client::Blocking(setup.build()),
            Self::Tokio => Client::Tokio(setup.build()),
            Self::AsyncStd => Client::AsyncStd(setup.build()),
        }
    }
}

#[derive(Default)]
pub(crate) struct Setup {
    pub(crate) auth: Option<Auth>,
    pub(crate) attempts: Option<u32>,
    pub(crate) roots: Option<String>,
    pub(crate) proxy: Option<String>,
    pub(crate) header: Option<(&'static str, &'static str)>,
}

impl Setup {
    pub(crate) fn new(auth: AuthBuilder) -> Self {
        Self { auth: Some(auth.build().unwrap()), ..Self::default() }
    }

    fn build<M: Mode>(self) -> redial_kit::Client<M> {
        let policy = Policy::builder().attempts(self.attempts.unwrap_or(3));
        let policy = policy.base_delay(Duration::from_millis(1)).build().unwrap();
        let proxies =
            self.proxy.map_or(Proxies::none(), |url| Proxies::all(Proxy::new(&url).unwrap()));
        let mut builder = redial_kit::Client::builder().policy(policy).proxies(proxies);
        if let Some(auth) = self.auth {
            builder = builder.auth(auth);
        }
        if let Some(pem) = self.roots {
            builder = builder.tls(Tls::new().pin_roots(pem));
        }
        if let Some((name, value)) = self.header {
            builder = builder.header(name, value);
        }
        builder.build().unwrap()
    }
}

pub(crate) struct Call {
    method: Method,
    url: String,
    body: Option<&'static str>,
    header: Option<(&'static str, &'static str)>,
    auth: Option<Auth>,
}

impl Call {
    pub(crate) fn get(url: &str) -> Self {
        Self { method: Method::GET, url: url.into(), body: None, header: None, auth: None }
    }

    pub(crate) fn post(url: &str, body: &'static str) -> Self {
        Self::with_body(Method::POST, url, body)
    }

    pub(crate) fn with_body(method: Method, url: &str, body: &'static str) -> Self {
        Self { method, body: Some(body), ..Self::get(url) }
    }

    pub(crate) fn header(self, name: &'static str, value: &'static str) -> Self {
        Self { header: Some((name, value)), ..self }
    }

    pub(crate) fn auth(self, auth: Auth) -> Self {
        Self { auth: Some(auth), ..self }
    }

    fn on<M: Mode>(self, client: &redial_kit::Client<M>) -> RequestBuilder<M> {
        let request = client.request(self.method, self.url);
        let request = self.body.into_iter().fold(request, RequestBuilder::body);
        let request = self.auth.into_iter().fold(request, RequestBuilder::auth);
        self.header.into_iter().fold(request, |request, (name, value)| request.header(name, value))
    }
}

pub(crate) enum Client {
    Blocking(redial_blocking::Client),
    Tokio(redial_tokio::Client),
    AsyncStd(redial_async_std::Client),
}

impl Client {
    /// Starts a call on a thread or a task of its own.
    pub(crate) fn start(&self, call: Call) -> Started {
        match self {
            Self::Blocking(client) => {
                let cancel = Cancel::new();
                let request = call.on(client).cancel_with(&cancel);
                Started::Blocking(std::thread::spawn(|| request.send()), cancel)
            }
            Self::Tokio(client) => Started::Tokio(TOKIO.spawn(call.on(client).send())),
            Self::AsyncStd(client) => {
                Started::AsyncStd(async_std::task::spawn(call.on(client).send()))
            }
        }
    }

    pub(crate) fn send(&self, call: Call) -> Result<Response, Error> {
        self.start(call).join()
    }

    pub(crate) fn get(&self, url: &str) -> Result<Response, Error> {
        self.send(Call::get(url))
    }

    #[track_caller]
    pub(crate) fn status(&self, url: &str) -> u16 {
        self.get(url).unwrap().status().as_u16()
    }
}

pub(crate) enum Started {
    Blocking(std::thread::JoinHandle<Result<Response, Error>>, Cancel),
    Tokio(tokio::task::JoinHandle<Result<Response, Error>>),
    AsyncStd(async_std::task::JoinHandle<Result<Response, Error>>),
}

impl Started {
    pub(crate) fn join(self) -> Result<Response, Error> {
        match self {
            Self::Blocking(thread, _) => thread.join().unwrap(),
            Self::Tokio(task) => TOKIO.block_on(task).unwrap(),
            Self::AsyncStd(task) => async_std::task::block_on(task),
        }
    }

    /// Drops the unfinished call's future, or cancels a blocking call.
    pub(crate) fn abandon(self) {
        match self {
            Self::Blocking(thread, cancel) => {
                cancel.cancel();
                let error = thread.join().unwrap().unwrap_err();
                assert_eq!(error.stop_reason(), Some(StopReason::Cancelled));
            }
            Self::Tokio(task) => {
                task.abort();
                assert!(TOKIO.block_on(task).unwrap_err().is_cancelled());
            }
            Self::AsyncStd(task) => assert!(async_std::task::block_on(task.cancel()).is_none()),
        }
    }
}

/// All that an error and its causes can print.
pub(crate) fn printed(error: &(dyn StdError + 'static)) -> String {
    causes(error).map(|cause| format!("{cause} {cause:?} ")).collect()
}
