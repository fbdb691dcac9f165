//! The test servers, checked with bare sockets so that no client's fault can hide one of theirs.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use redial_conformance::ca::{Ca, Certificate};
use redial_conformance::server::{
    ErrorCode, Handshake, HangingPort, MockProxy, RefusingPort, Reply, Server,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

const GET: &str = "GET / HTTP/1.1\r\nconnection: close\r\n\r\n";

/// All that comes back, and the error that ended it.
fn talk(mut stream: impl Read + Write, request: &str) -> (String, Option<std::io::Error>) {
    let mut answer = Vec::new();
    let error =
        stream.write_all(request.as_bytes()).and_then(|()| stream.read_to_end(&mut answer)).err();
    (String::from_utf8_lossy(&answer).into(), error)
}

fn tcp(addr: SocketAddr) -> TcpStream {
    TcpStream::connect(addr).unwrap()
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, which a loopback test does not need"
)]
fn tls(
    server: &Server,
    ca: &Ca,
    me: Option<&Certificate>,
    alpn: &str,
) -> StreamOwned<ClientConnection, TcpStream> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(ca.pem().as_bytes()).unwrap()).unwrap();
    let builder =
        ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let builder =
        builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
    let mut config = match me.map(|me| me.pem().into_bytes()) {
        None => builder.with_no_client_auth(),
        Some(pem) => {
            let chain = vec![CertificateDer::from_pem_slice(&pem).unwrap()];
            builder
                .with_client_auth_cert(chain, PrivateKeyDer::from_pem_slice(&pem).unwrap())
                .unwrap()
        }
    };
    config.alpn_protocols = vec![alpn.into()];
    StreamOwned::new(
        ClientConnection::new(config.into(), server.addr().ip().into()).unwrap(),
        tcp(server.addr()),
    )
}

#[test]
fn a_script_repeats_its_last_reply_and_records_each_request() {
    let server = Server::script([Reply::status(503), Reply::ok("hi").chunked()]).unwrap();
    let post =
        "POST /a?b HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\n\r\n";
    let (answer, _) = talk(tcp(server.addr()), &format!("{post}{post}{GET}"));
    assert!(answer.starts_with("HTTP/1.1 503 "));
    assert_eq!(answer.matches("2\r\nhi\r\n0\r\n\r\n").count(), 2);
    let seen = &server.requests()[1];
    assert_eq!(
        (seen.target(), seen.body(), seen.is_whole(), seen.connection()),
        ("/a?b", &b"abc"[..], true, 0)
    );
    assert!(server.wait_for_close());
}

#[test]
fn a_cut_upload_is_recorded_as_cut() {
    let server = Server::script([Reply::ok("")]).unwrap();
    tcp(server.addr()).write_all(b"PUT / HTTP/1.1\r\ncontent-length: 9\r\n\r\nabc").unwrap();
    assert!(server.wait_for_requests(1));
    assert_eq!(
        (server.requests()[0].body(), server.requests()[0].is_whole()),
        (&b"abc"[..], false)
    );
}

#[test]
fn a_body_is_cut_by_reset_or_by_fin() {
    let server =
        Server::script([Reply::ok("abcdef").reset_after(2), Reply::ok("abcdef").close_after(3)])
            .unwrap();
    let (answer, error) = talk(tcp(server.addr()), GET);
    assert!(answer.ends_with("\r\nab"));
    assert_eq!(error.unwrap().kind(), ErrorKind::ConnectionReset);
    let (answer, error) = talk(tcp(server.addr()), GET);
    assert!(answer.ends_with("\r\nabc") && error.is_none());
}

#[test]
fn an_early_reply_does_not_wait_for_the_body() {
    let server = Server::script([Reply::status(413).early().then_close()]).unwrap();
    assert!(
        talk(tcp(server.addr()), "PUT / HTTP/1.1\r\ncontent-length: 9\r\n\r\n")
            .0
            .starts_with("HTTP/1.1 413")
    );
}

#[test]
fn a_resource_honours_a_range_only_while_it_is_unchanged() {
    let server = Server::script([Reply::resource("abcdef", "\"1\"")]).unwrap();
    for (range, etag, status, end) in
        [("4-", 1, 206, "\nef"), ("4-", 2, 200, "\nabcdef"), ("6-", 1, 416, "\n")]
    {
        let get = format!(
            "GET / HTTP/1.1\r\nrange: bytes={range}\r\nif-range: \"{etag}\"\r\nconnection: close\r\n\r\n"
        );
        let (answer, _) = talk(tcp(server.addr()), &get);
        assert!(
            answer.starts_with(&format!("HTTP/1.1 {status}")) && answer.ends_with(end),
            "{answer}"
        );
    }
}

#[test]
fn dropping_a_server_ends_its_stalled_connections() {
    let server =
        Server::script([Reply::stall(), Reply::ok("").delay(Duration::MAX), Reply::stop_reading()])
            .unwrap();
    let mut sockets: Vec<_> = (0..300).map(|_| tcp(server.addr())).collect();
    sockets.iter_mut().for_each(|socket| socket.write_all(GET.as_bytes()).unwrap());
    assert!(server.wait_for_requests(300));
    assert_eq!(server.open_connections(), 300);
    drop(server);
    assert!(sockets.into_iter().all(|socket| talk(socket, "").0.is_empty()));
}

#[test]
fn each_bad_certificate_fails_for_its_own_reason() {
    let ca = Ca::new().unwrap();
    for (certificate, reason) in [
        (ca.expired_server(["127.0.0.1"]), "expired"),
        (ca.wrong_host_server(), "not valid for name"),
        (Ca::new().unwrap().server(["127.0.0.1"]), "UnknownIssuer"),
    ] {
        let server = Server::builder().tls(&certificate.unwrap()).script([Reply::ok("")]).unwrap();
        let error = talk(tls(&server, &ca, None, "http/1.1"), GET).1.unwrap().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn tls_faults_come_in_the_order_given() {
    let ca = Ca::new().unwrap();
    let server = Server::builder()
        .tls(&ca.server(["127.0.0.1"]).unwrap())
        .require_client_certificate(&ca)
        .handshakes([Handshake::Eof, Handshake::Reset, Handshake::Accept])
        .script([Reply::corrupt(), Reply::ok("in")])
        .unwrap();
    let me = ca.client("me").unwrap();
    let get = |me| talk(tls(&server, &ca, me, "http/1.1"), GET);
    assert_eq!(get(None).1.unwrap().kind(), ErrorKind::UnexpectedEof);
    assert_eq!(get(None).1.unwrap().kind(), ErrorKind::ConnectionReset);
    assert!(get(None).1.unwrap().to_string().contains("CertificateRequired"));
    assert!(get(Some(&me)).1.unwrap().to_string().contains("decrypt"));
    assert!(matches!(get(Some(&me)), (answer, None) if answer.ends_with("in")));
}

#[test]
fn http2_answers_refuses_and_goes_away() {
    let ca = Ca::new().unwrap();
    let script = [
        Reply::ok("hi"),
        Reply::refuse_stream(),
        Reply::go_away_unprocessed(ErrorCode::ENHANCE_YOUR_CALM),
    ];
    let server =
        Server::builder().tls(&ca.server(["127.0.0.1"]).unwrap()).http2().script(script).unwrap();
    let mut stream = tls(&server, &ca, None, "h2");
    stream.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0").unwrap();
    for id in [1, 3, 5] {
        // HEADERS for `GET https /`, from HPACK's static table.
        stream.write_all(&[0, 0, 3, 1, 5, 0, 0, 0, id, 0x82, 0x87, 0x84]).unwrap();
    }
    let (frames, error) = talk(stream, "");
    let data = "\0\0\x02\0\x01\0\0\0\x01hi";
    let refused = "\0\0\x04\x03\0\0\0\0\x03\0\0\0\x07";
    let go_away = "\0\0\x08\x07\0\0\0\0\0\0\0\0\x03\0\0\0\x0b";
    assert!(
        frames.ends_with(&[data, refused, go_away].concat()) && error.is_none(),
        "{frames:?} {error:?}"
    );
    assert_eq!(server.requests()[2].target(), "/");
}

#[test]
fn the_proxy_checks_its_password_follows_its_script_and_knows_only_its_names() {
    let server = Server::script([Reply::ok("origin")]).unwrap();
    let proxy = MockProxy::builder()
        .password("a", "b")
        .host("api.test", server.addr())
        .connect_statuses([503, 200]);
    let proxy = proxy.start().unwrap();
    let ask = |line: &str, then: &str| {
        talk(
            tcp(proxy.addr()),
            &format!("{line} HTTP/1.1\r\nproxy-authorization: Basic YTpi\r\n\r\n{then}"),
        )
        .0
    };
    assert!(
        talk(tcp(proxy.addr()), "CONNECT api.test:443 HTTP/1.1\r\n\r\n")
            .0
            .starts_with("HTTP/1.1 407")
    );
    assert!(ask("CONNECT api.test:443", "").starts_with("HTTP/1.1 503"));
    assert!(ask("CONNECT api.test:443", GET).ends_with("origin"));
    assert!(ask("GET http://api.test/x?y", "").ends_with("origin"));
    assert!(ask("GET http://other.test/", "").starts_with("HTTP/1.1 403"));
    let forwarded = &server.requests()[1];
    assert_eq!((forwarded.target(), forwarded.header("proxy-authorization")), ("/x?y", None));
    assert_eq!(proxy.requests().len(), 5);
}

#[test]
fn dead_ports_refuse_or_hang() {
    let (refusing, hanging) = (RefusingPort::new().unwrap(), HangingPort::new().unwrap());
    assert_eq!(
        TcpStream::connect(refusing.addr()).unwrap_err().kind(),
        ErrorKind::ConnectionRefused
    );
    let error =
        TcpStream::connect_timeout(&hanging.addr(), Duration::from_millis(200)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TimedOut);
}

#[cfg(unix)]
#[test]
fn a_key_file_is_private_to_its_owner() {
    use std::os::unix::fs::PermissionsExt;
    let file = Ca::new().unwrap().client("me").unwrap().pem_file().unwrap();
    assert_eq!(file.path().metadata().unwrap().permissions().mode() & 0o777, 0o600);
}
