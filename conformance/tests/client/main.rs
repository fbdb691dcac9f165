//! The client as its users see it, on real sockets.
//!
//! The files under `every/` are compiled once for each adapter. `blocking.rs` and `nonblocking.rs`
//! supply the little that differs, and test what only their kind of client has.

#![allow(clippy::duplicate_mod, reason = "the same tests run on each adapter")]

mod blocking;
mod paused;
mod recorders;
mod support;

#[path = "."]
mod on_tokio {
    use std::sync::LazyLock;

    use redial_tokio as redial;
    use tokio::runtime::{Builder, Runtime};

    mod nonblocking;

    fn block_on<F: Future>(future: F) -> F::Output {
        static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
            Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
        });
        RUNTIME.block_on(future)
    }
}

#[path = "."]
mod on_async_std {
    use async_std::task::block_on;
    use redial_async_std as redial;

    mod nonblocking;
}
