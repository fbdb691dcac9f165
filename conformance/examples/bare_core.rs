//! The bare core, driven by hand over `std::net`. The core decides; this file only does I/O.
//!
//! `cargo run --example bare_core`

use std::error::Error;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use http::{Request, Response, request::Parts};
use redial_conformance::server::{Reply, Server};
use redial_core::call::{Engine, Options, Plan, Step};
use redial_core::failure::{Delivery, Failure, FailureKind};
use redial_core::protect::Protection;
use redial_core::redirect::Redirects;
use redial_core::time::{Now, Time};

fn main() -> Result<(), Box<dyn Error>> {
    let busy = Reply::status(503).header("retry-after", "1");
    let moved = Reply::redirect(302, "/new");
    let server = Server::script([Reply::reset(), busy, moved, Reply::ok("hello")])?;

    // The core reads no clock and draws no randomness, so both come from here.
    let (origin, wall) = (Instant::now(), SystemTime::now().duration_since(UNIX_EPOCH)?);
    let now = || Now::new(Time::ZERO + origin.elapsed()).with_wall(wall + origin.elapsed());
    let engine = Engine::new(Protection::new(), wall.subsec_nanos().into())?;

    // This driver knows one address, so it must not be sent to another origin.
    let options = Options::builder().redirects(Redirects::same_origin()).build()?;
    let (request, ()) = Request::get(server.url("/old")).body(())?.into_parts();
    let mut call = engine.call(request, &options, Plan::new(), now())?;
    let mut body = Vec::new();
    let outcome = loop {
        match call.poll(now()) {
            Step::Send(attempt) => {
                println!("GET {} ({})", call.redacted_url(), attempt.purpose().label());
                let left = attempt.expires().map(|at| at.since(now().time()));
                match exchange(server.addr(), call.request(), left) {
                    Ok(response) => {
                        call.on_response(attempt.id(), &response, now());
                        body = response.into_body();
                    }
                    Err(failure) => call.on_failure(attempt.id(), failure, now()),
                }
            }
            Step::Wait(wait) => {
                println!("  waiting {:.2?} ({})", wait.duration(), wait.reason());
                std::thread::sleep(wait.duration());
            }
            Step::Done(outcome) => break outcome,
            // A discarded response holds no connection here, and the plan declared no other step.
            _ => {}
        }
    };
    if !outcome.is_success() {
        return Err(outcome.to_string().into());
    }
    println!("{outcome}: {}", String::from_utf8(body)?);
    Ok(())
}

/// One GET on a connection of its own. It is just enough HTTP for this server, which sends lengths.
fn exchange(
    address: SocketAddr,
    request: &Parts,
    timeout: Option<std::time::Duration>,
) -> Result<Response<Vec<u8>>, Failure> {
    // Only a failure to connect proves that nothing was sent.
    let mut socket = TcpStream::connect(address)
        .map_err(|error| Failure::from(error).with_delivery(Delivery::NotSent))?;
    socket.set_read_timeout(timeout)?;
    let target = request.uri.path_and_query().map_or("/", |target| target.as_str());
    let head = format!("GET {target} HTTP/1.1\r\nhost: {address}\r\nconnection: close\r\n\r\n");
    socket.write_all(head.as_bytes())?;
    let mut bytes = Vec::new();
    socket.read_to_end(&mut bytes)?;

    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut head = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(length) = head.parse(&bytes).map_err(malformed)? else {
        return Err(Failure::maybe_sent(FailureKind::Closed));
    };
    let response = Response::builder().status(head.code.unwrap_or_default());
    let response = head.headers.iter().fold(response, |all, one| all.header(one.name, one.value));
    let response = response.body(bytes[length..].to_vec()).map_err(malformed)?;
    match response.headers().get("content-length") {
        Some(length) if *length == response.body().len().to_string() => Ok(response),
        _ => Err(Failure::maybe_sent(FailureKind::BodyCut)),
    }
}

fn malformed(error: impl Error + Send + Sync + 'static) -> Failure {
    Failure::maybe_sent(FailureKind::Malformed).with_source(error)
}
