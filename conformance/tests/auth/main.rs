//! Authentication over real sockets, on every adapter.

#[macro_use]
mod client;

mod challenges;
mod cli;
mod fixed;
mod issuer;
mod refresh;
mod store;
