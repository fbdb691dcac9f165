//! One of ureq's own connections, made to say when it sends and to tell a cut from an end.

use std::fmt;
use std::io::{self, Read, Write};

use redial_core::failure::{Failure, FailureKind};
use redial_kit::{Exchange, MAX_HEAD_BYTES, read_failure};
use ureq::Error;
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, LazyBuffers, NextTimeout, Transport, TransportAdapter,
};

use super::watch::{Socket, Watchdog};
use crate::transport::wire::{Expecting, borrowed, error};

/// The most that is written between two reports of progress.
const PIECE: usize = 16 * 1024;

pub(super) struct Wire {
    io: Io,
    buffers: LazyBuffers,
    /// The attempt that is using this connection. Its body may be read on any thread.
    exchange: Option<Exchange>,
    expecting: Expecting,
}

struct Io {
    inner: TransportAdapter,
    socket: Socket,
    watchdog: Watchdog,
}

impl Wire {
    pub(super) fn new(
        inner: Box<dyn Transport>,
        socket: Socket,
        watchdog: Watchdog,
        details: &ConnectionDetails,
    ) -> Self {
        let inner = TransportAdapter::new(inner, details.current_time.clone());
        Self {
            io: Io { inner, socket, watchdog },
            buffers: LazyBuffers::new(2 * MAX_HEAD_BYTES, details.config.output_buffer_size()),
            exchange: None,
            expecting: Expecting::Head,
        }
    }
}

impl Io {
    fn run<T>(
        &mut self,
        exchange: &Exchange,
        operation: impl FnOnce(&mut TransportAdapter) -> io::Result<T>,
    ) -> Result<T, Failure> {
        let result = self.watchdog.guard(exchange, &self.socket, || operation(&mut self.inner))?;
        result.map_err(|error| match Error::from(error) {
            Error::Io(error) => read_failure(error),
            error @ Error::Timeout(_) => {
                Failure::maybe_sent(FailureKind::AttemptTimeout).with_source(error)
            }
            error => read_failure(error),
        })
    }
}

impl Transport for Wire {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        let exchange = match &self.exchange {
            Some(exchange) => exchange,
            None => {
                let exchange = self.exchange.insert(borrowed()?);
                self.expecting = Expecting::Head;
                exchange.time_left().map_err(error)?;
                exchange.sending();
                exchange
            }
        };
        self.io.inner.set_timeout(timeout);
        for piece in self.buffers.output()[..amount].chunks(PIECE) {
            self.io.run(exchange, |inner| inner.write_all(piece)).map_err(error)?;
            exchange.wrote();
        }
        Ok(())
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        let Some(exchange) = &self.exchange else { return Ok(false) };
        self.io.inner.set_timeout(timeout);
        self.expecting
            .receive(&mut self.buffers, |space| self.io.run(exchange, |inner| inner.read(space)))
    }

    fn is_open(&mut self) -> bool {
        // ureq asks as it puts a connection in the pool, which ends the exchange.
        self.exchange = None;
        let inner = self.io.inner.get_mut();
        inner.buffers().input().is_empty() && inner.is_open()
    }

    fn is_tls(&self) -> bool {
        self.io.inner.get_ref().is_tls()
    }
}

impl fmt::Debug for Wire {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.io.inner.get_ref().fmt(f)
    }
}
