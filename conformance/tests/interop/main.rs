//! Each adapter against other people's servers. Run `.ci/install` first.
//!
//! The cases are written once and compiled for each adapter, as `redial`. `wait` finishes a call.

#![allow(clippy::duplicate_mod, reason = "the same cases run on each adapter")]

mod child;
mod programs;

#[path = "."]
mod blocking {
    use redial_blocking as redial;

    const VERSION_OVER_TLS: &str = "HTTP/1.1";

    fn wait<T>(result: T) -> T {
        result
    }

    mod cases;
}

#[path = "."]
mod on_tokio {
    use std::sync::LazyLock;

    use redial_tokio as redial;
    use tokio::runtime::Runtime;

    const VERSION_OVER_TLS: &str = "HTTP/2.0";

    fn wait<T>(call: impl Future<Output = T>) -> T {
        static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
        RUNTIME.block_on(call)
    }

    mod cases;
}

#[path = "."]
mod on_async_std {
    use async_std::task::block_on as wait;
    use redial_async_std as redial;

    const VERSION_OVER_TLS: &str = "HTTP/2.0";

    mod cases;
}
