//! Opens connections with ureq's own connectors, on a thread that the caller can stop waiting for.

use std::net::{IpAddr, SocketAddr};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::{fmt, io, thread};

use http::Uri;
use redial_core::failure::{Delivery, Failure, FailureKind};
use redial_core::origin::Origin;
use redial_kit::{Exchange, ResolveError, Resolver, read_failure};
use rustls::crypto::{CryptoProvider, ring};
use ureq::Error;
use ureq::config::Config;
use ureq::tls::TlsConfig;
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver as UreqResolver};
use ureq::unversioned::transport::{
    ConnectionDetails, Connector, DefaultConnector, NextTimeout, ShutdownHandle, Transport,
};

use super::watch::{Socket, TICK, Watchdog};
use super::wire::Wire;
use crate::transport::wire::{borrowed, error};

/// The most addresses that ureq has room for.
const MAX_ADDRESSES: usize = 16;

type Opened = Result<Box<dyn Transport>, Error>;

#[derive(Debug)]
pub(super) struct Dialler {
    parts: Arc<Parts>,
    watchdog: Watchdog,
}

#[derive(Debug)]
struct Parts {
    config: Config,
    connector: DefaultConnector,
    lookup: Lookup,
}

impl Dialler {
    pub(super) fn new(config: &Config, resolver: Arc<dyn Resolver>) -> Self {
        let (config, connector) = (for_connecting(config), DefaultConnector::new());
        let parts = Arc::new(Parts { config, connector, lookup: Lookup(resolver) });
        Self { parts, watchdog: Watchdog::default() }
    }

    fn dial(&self, details: &ConnectionDetails, exchange: &Exchange) -> Result<Wire, Failure> {
        let socket = Socket::default();
        let (done, opened) = mpsc::channel();
        let open = self.opener(details, exchange, &socket)?;
        thread::Builder::new().name("redial-dial".into()).spawn(move || drop(done.send(open())))?;
        loop {
            let opened = opened.recv_timeout(TICK);
            exchange.time_left().inspect_err(|_| socket.shut_down())?;
            match opened {
                Ok(opened) => {
                    let (inner, watchdog) = (opened.map_err(failure)?, self.watchdog.clone());
                    return Ok(Wire::new(inner, socket, watchdog, details));
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    let why = "ureq panicked, as it does if its configuration needs a feature \
                               that is off, or has an unusable client certificate";
                    return Err(Failure::not_sent(FailureKind::Unknown).with_source(why));
                }
            }
        }
    }

    /// The work of the thread, which owns all that it needs since it may be left behind.
    fn opener(
        &self,
        details: &ConnectionDetails,
        exchange: &Exchange,
        socket: &Socket,
    ) -> Result<impl FnOnce() -> Opened + Send + use<>, Failure> {
        let (uri, now, current_time) =
            (details.uri.clone(), details.now, details.current_time.clone());
        let mut timeout = details.timeout;
        if let Some(left) = exchange.time_left()? {
            timeout.after = timeout.after.min(left.into());
        }
        let (exchange, socket) = (exchange.clone(), socket.clone());
        let register_shutdown = Arc::new(move |handle: Weak<dyn ShutdownHandle>| {
            socket.set(handle);
            exchange.time_left().map(drop).map_err(error)
        });
        let (parts, again) = (self.parts.clone(), self.parts.clone());
        // A proxy's connector comes back for the connection to the proxy.
        let run_connector = Arc::new(move |details: &ConnectionDetails| again.open(details));
        Ok(move || {
            let (config, resolver) = (&parts.config, &parts.lookup);
            let proxy = config.proxy().filter(|proxy| !proxy.is_no_proxy(&uri));
            let addrs = match proxy.is_none_or(|proxy| proxy.resolve_target()) {
                true => resolver.resolve(&uri, config, timeout)?,
                false => resolver.empty(),
            };
            parts.open(&ConnectionDetails {
                uri: &uri,
                addrs,
                config,
                request_level: false,
                resolver,
                now,
                timeout,
                current_time,
                run_connector,
                register_shutdown,
            })
        })
    }
}

impl Parts {
    fn open(&self, details: &ConnectionDetails) -> Opened {
        self.connector.connect(details, None)?.ok_or(Error::ConnectionFailed)
    }
}

impl Connector for Dialler {
    type Out = Wire;

    fn connect(&self, details: &ConnectionDetails, _: Option<()>) -> Result<Option<Wire>, Error> {
        self.dial(details, &borrowed()?).map(Some).map_err(error)
    }
}

fn failure(error: Error) -> Failure {
    let failure = match error {
        Error::Timeout(_) => Failure::not_sent(FailureKind::ConnectTimeout).with_source(error),
        Error::Io(error) => read_failure(error),
        Error::Rustls(error) => read_failure(error),
        // ureq keeps the status only at the end of this text. Its version is pinned.
        Error::ConnectProxyFailed(ref text) => match text.rsplit('/').next().map(str::parse) {
            Some(Ok(status)) => Failure::from_proxy_status(status),
            _ => Failure::not_sent(FailureKind::Closed).with_source(error),
        },
        // This one prints the URL.
        Error::BadUri(_) => Failure::not_sent(FailureKind::InvalidRequest),
        error => Failure::not_sent(FailureKind::Unknown).with_source(error),
    };
    failure.with_delivery(Delivery::NotSent)
}

/// The settings that connectors read, with a rustls provider, for want of which ureq would panic.
fn for_connecting(config: &Config) -> Config {
    let tls = config.tls_config();
    let chosen =
        tls.unversioned_rustls_crypto_provider().as_ref().or(CryptoProvider::get_default());
    #[allow(deprecated, reason = "ring is the chosen provider, though it has no post-quantum keys")]
    let provider = chosen.cloned().unwrap_or_else(|| ring::default_provider().into());
    let tls = TlsConfig::builder()
        .provider(tls.provider())
        .client_cert(tls.client_cert().cloned())
        .root_certs(tls.root_certs().clone())
        .use_sni(tls.use_sni())
        .disable_verification(tls.disable_verification())
        .unversioned_rustls_crypto_provider(provider);
    Config::builder()
        .tls_config(tls.build())
        .proxy(config.proxy().cloned())
        .ip_family(config.ip_family())
        .no_delay(config.no_delay())
        .user_agent(config.user_agent().clone())
        .input_buffer_size(config.input_buffer_size())
        .output_buffer_size(config.output_buffer_size())
        .build()
}

/// redial's resolver in ureq's shape. Its error, and so the DNS code, stays in the chain.
struct Lookup(Arc<dyn Resolver>);

impl UreqResolver for Lookup {
    fn resolve(
        &self,
        uri: &Uri,
        config: &Config,
        _: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, Error> {
        // A SOCKS proxy's URL has no origin, but it has a port.
        let port = uri.port_u16().or_else(|| Origin::of_uri(uri).ok().map(|origin| origin.port()));
        let (host, port) = (uri.host().unwrap_or_default(), port.unwrap_or(1080));
        let found = match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(ip) => vec![ip],
            Err(_) => self.0.resolve(host).map_err(io::Error::other)?,
        };
        let found = found.into_iter().map(|ip| SocketAddr::new(ip, port));
        let mut addresses = self.empty();
        for address in config.ip_family().keep_wanted(found).take(MAX_ADDRESSES) {
            addresses.push(address);
        }
        if addresses.is_empty() {
            return Err(io::Error::other(ResolveError::no_address()).into());
        }
        Ok(addresses)
    }
}

impl fmt::Debug for Lookup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Lookup")
    }
}
