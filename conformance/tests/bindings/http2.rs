//! A refused HTTP/2 stream, read from the errors of clients that redial did not build.

use std::io::{self, Read, Write};
use std::net::TcpListener;
use std::thread;

use http::Request;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use redial_tokio::reqwest_0_13::{OutcomeExt, RetryMiddleware};
use redial_tokio::tower_0_5::RetryLayer;
use redial_tokio::{Binding, Outcome};
use tower::{Layer, ServiceExt};

use crate::policy;

const PREFACE: usize = 24;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const END_STREAM_AND_HEADERS: u8 = 5;
const REFUSED_STREAM: [u8; 4] = [0, 0, 0, 7];
const STATUS_200: [u8; 1] = [0x88];

fn frame(kind: u8, flags: u8, stream: &[u8], payload: &[u8]) -> Vec<u8> {
    [&[0, 0, payload.len() as u8, kind, flags], stream, payload].concat()
}

/// Refuses the first stream and answers the rest. The fault server's HTTP/2 needs TLS, which these
/// clients are built without.
fn refuses_once() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    thread::spawn(move || -> io::Result<()> {
        let (mut socket, _) = listener.accept()?;
        socket.read_exact(&mut [0; PREFACE])?;
        socket.write_all(&frame(SETTINGS, 0, &[0; 4], &[]))?;
        loop {
            let mut head = [0; 9];
            socket.read_exact(&mut head)?;
            socket.read_exact(&mut vec![0; u16::from_be_bytes([head[1], head[2]]).into()])?;
            socket.write_all(&match (head[3], &head[5..]) {
                (HEADERS, first @ [0, 0, 0, 1]) => frame(RST_STREAM, 0, first, &REFUSED_STREAM),
                (HEADERS, later) => frame(HEADERS, END_STREAM_AND_HEADERS, later, &STATUS_200),
                _ => Vec::new(),
            })?;
        }
    });
    url
}

#[tokio::test]
async fn the_layer_sends_a_refused_post_again() {
    let client = Client::builder(TokioExecutor::new()).http2_only(true).build_http();
    let service = RetryLayer::new(Binding::new(policy()).inner_sends_once()).layer(client);
    let request = Request::post(refuses_once()).body(String::new()).unwrap();
    let response = service.oneshot(request).await.unwrap();
    assert_eq!(response.extensions().get::<Outcome>().unwrap().attempts(), 2);
}

#[tokio::test]
async fn the_built_client_leaves_a_refused_post_to_redial() {
    let client = reqwest::Client::builder().no_proxy().http2_prior_knowledge();
    let client = RetryMiddleware::new(policy()).build_client(client).unwrap().build();
    let response = client.post(refuses_once()).send().await.unwrap();
    assert_eq!(response.outcome().unwrap().attempts(), 2);
}
