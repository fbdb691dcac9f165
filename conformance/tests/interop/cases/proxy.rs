use redial_conformance::ca::Ca;
use redial_conformance::server::{RefusingPort, Reply, Server};

use super::redial::{Client, FailureKind, Proxies, Proxy, StopReason};
use super::{builder, trusting, wait};
use crate::programs::tinyproxy::Tinyproxy;

fn through(proxy: &Tinyproxy, userinfo: &str, ca: &Ca) -> Client {
    builder(3)
        .proxies(Proxies::all(Proxy::new(proxy.url(userinfo)).unwrap()))
        .tls(trusting(ca))
        .build()
        .unwrap()
}

fn secure(ca: &Ca) -> Server {
    let certificate = ca.server(["127.0.0.1"]).unwrap();
    Server::builder()
        .tls(&certificate)
        .http2()
        .script([Reply::status(503), Reply::ok("hello")])
        .unwrap()
}

#[test]
fn http_and_https_pass_through_tinyproxy_and_only_it_sees_the_password() {
    let (proxy, ca) = (Tinyproxy::start("ann", "open-sesame"), Ca::new().unwrap());
    let client = through(&proxy, "ann:open-sesame@", &ca);
    for server in [Server::script([Reply::status(503), Reply::ok("hello")]).unwrap(), secure(&ca)] {
        assert_eq!(wait(client.get_text(server.url("/"))).unwrap(), "hello");
        assert!(proxy.requests().iter().any(|line| line.contains(&server.addr().to_string())));
        assert_eq!(server.request_count(), 2);
        for seen in server.requests() {
            assert_eq!(
                (seen.header("proxy-authorization"), seen.header("authorization")),
                (None, None)
            );
        }
    }
}

#[test]
fn a_missing_or_wrong_password_is_not_retried_and_keeps_its_status() {
    let (proxy, ca) = (Tinyproxy::start("ann", "open-sesame"), Ca::new().unwrap());
    let server = secure(&ca);
    // Some releases of tinyproxy answer a wrong password with 401.
    for (userinfo, statuses) in [("", &[407][..]), ("ann:guess@", &[401, 407])] {
        let error = wait(through(&proxy, userinfo, &ca).get_bytes(server.url("/"))).unwrap_err();
        let failure = error.failure().unwrap();
        assert_eq!(
            (failure.kind(), error.stop_reason()),
            (FailureKind::ProxyRefused, Some(StopReason::Permanent))
        );
        assert!(statuses.contains(&failure.proxy_status().unwrap().as_u16()), "{error:?}");
        assert!(!format!("{error} {error:?}").contains("guess"));
    }
    assert_eq!((proxy.requests().len(), server.connection_count()), (2, 0));
}

#[test]
fn a_tunnel_that_cannot_be_opened_is_known_to_have_sent_nothing() {
    let (proxy, dead) = (Tinyproxy::start("ann", "open-sesame"), RefusingPort::new().unwrap());
    let client = through(&proxy, "ann:open-sesame@", &Ca::new().unwrap());
    let error =
        wait(client.post(format!("https://{}/", dead.addr())).text("pay").send()).unwrap_err();
    println!("{error}");
    assert!(error.failure().unwrap().proxy_status().unwrap().is_server_error(), "{error:?}");
    assert!(!error.may_have_taken_effect());
}
