//! The kit's connections, in the shape that ureq asks for.

use std::cell::Cell;
use std::sync::Arc;

use http::Uri;
use redial_core::failure::{Failure, FailureKind};
use redial_kit::{Connection, Exchange, MAX_HEAD_BYTES, Network};
use ureq::Error;
use ureq::config::Config;
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, Transport,
};

use super::head;

thread_local! {
    /// ureq has no way to pass a value from a request to its connection, but it picks the
    /// connection and starts writing on the caller's thread.
    static CURRENT: Cell<Option<Exchange>> = const { Cell::new(None) };
}

/// Runs `request`, during which the connection that it uses takes `exchange`.
pub(super) fn lend<T>(exchange: &Exchange, request: impl FnOnce() -> T) -> T {
    // A request's body may make a call of its own as it is read.
    let outer = swap(Some(exchange.clone()));
    let result = request();
    swap(outer);
    result
}

fn swap(exchange: Option<Exchange>) -> Option<Exchange> {
    CURRENT.try_with(|current| current.replace(exchange)).ok().flatten()
}

pub(super) fn borrowed() -> Result<Exchange, Error> {
    let exchange = swap(None);
    swap(exchange.clone());
    let lost = || Failure::not_sent(FailureKind::Unknown).with_source("the thread is ending");
    exchange.ok_or_else(|| error(lost()))
}

/// ureq takes a bare reset for the end of a body. Inside a `Failure` it stays an error.
pub(super) fn error(failure: Failure) -> Error {
    Error::Io(failure.into())
}

/// ureq resolves before it looks in its pool, so the lookup is left to [`Dialler`].
#[derive(Debug)]
pub(super) struct NoLookup;

impl Resolver for NoLookup {
    fn resolve(&self, _: &Uri, _: &Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, Error> {
        Ok(self.empty())
    }
}

#[derive(Debug)]
pub(super) struct Dialler(pub(super) Arc<Network>);

impl Connector for Dialler {
    type Out = Wire;

    fn connect(&self, details: &ConnectionDetails, _: Option<()>) -> Result<Option<Wire>, Error> {
        let connection = self.0.connect(details.uri, &borrowed()?).map_err(error)?;
        let authority = details.uri.authority().filter(|_| connection.is_forwarded());
        Ok(Some(Wire {
            connection,
            buffers: LazyBuffers::new(2 * MAX_HEAD_BYTES, details.config.output_buffer_size()),
            tls: details.needs_tls(),
            origin: authority.map(|authority| format!("http://{authority}")),
            exchange: None,
            expecting: Expecting::Head,
        }))
    }
}

#[derive(Debug)]
pub(super) struct Wire {
    connection: Connection,
    buffers: LazyBuffers,
    tls: bool,
    /// What goes before the path in each request line, if the peer is a proxy.
    origin: Option<String>,
    /// The attempt that is using this connection. Its body may be read on any thread.
    exchange: Option<Exchange>,
    expecting: Expecting,
}

#[derive(Debug, PartialEq)]
pub(super) enum Expecting {
    Head,
    Chunks,
    Bytes,
}

impl Expecting {
    /// Reads more of the response into `buffers`, and says whether there was any.
    pub(super) fn receive(
        &mut self,
        buffers: &mut LazyBuffers,
        mut read: impl FnMut(&mut [u8]) -> Result<usize, Failure>,
    ) -> Result<bool, Error> {
        let space = buffers.input_append_buf();
        let amount = if *self == Self::Head {
            let head = head::read(space, read).map_err(error)?;
            *self = if head.chunked { Self::Chunks } else { Self::Bytes };
            head.filled
        } else if space.is_empty() {
            let why = "a chunk's size line or trailer is too long";
            return Err(error(Failure::maybe_sent(FailureKind::Malformed).with_source(why)));
        } else {
            read(space).map_err(error)?
        };
        // ureq would let a close stand in for the end of the last chunk.
        if amount == 0 && *self == Self::Chunks {
            return Err(error(Failure::maybe_sent(FailureKind::BodyCut)));
        }
        buffers.input_appended(amount);
        Ok(amount > 0)
    }
}

impl Transport for Wire {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, _: NextTimeout) -> Result<(), Error> {
        let bytes = &self.buffers.output()[..amount];
        if let Some(exchange) = &self.exchange {
            return self.connection.write_all(bytes, exchange).map_err(error);
        }
        let exchange = self.exchange.insert(borrowed()?);
        self.expecting = Expecting::Head;
        exchange.time_left().map_err(error)?;
        exchange.sending();
        let written = match &self.origin {
            Some(origin) => {
                let method = bytes.iter().position(|byte| *byte == b' ').map_or(0, |at| at + 1);
                let bytes = [&bytes[..method], origin.as_bytes(), &bytes[method..]].concat();
                self.connection.write_all(&bytes, exchange)
            }
            None => self.connection.write_all(bytes, exchange),
        };
        written.map_err(error)
    }

    fn await_input(&mut self, _: NextTimeout) -> Result<bool, Error> {
        let Some(exchange) = &self.exchange else { return Ok(false) };
        self.expecting.receive(&mut self.buffers, |space| self.connection.read(space, exchange))
    }

    fn is_open(&mut self) -> bool {
        // ureq asks as it puts a connection in the pool, and again as it takes it out. The first
        // ends the exchange, and only the second is worth a system call.
        self.exchange.take().is_some() || self.connection.is_quiet()
    }

    fn is_tls(&self) -> bool {
        self.tls
    }
}
