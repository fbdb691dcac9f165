//! A bypass list matches what its entries name, and nothing else.
#![no_main]

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use redial_core::origin::Origin;
use redial_core::proxy::{Hosts, Proxies};
use url::Host;

#[derive(Debug, Arbitrary)]
enum Input<'a> {
    /// A host, a line break and a list.
    List(&'a str),
    V4 {
        network: u32,
        bits: u8,
        flipped: u8,
    },
    V6 {
        network: u128,
        bits: u8,
        flipped: u8,
    },
}

fuzz_target!(|input: Input<'_>| match input {
    Input::List(text) => {
        let (host, list) = text.split_once('\n').unwrap_or(("a.test", text));
        if let Ok(origin) = format!("http://{host}").parse() {
            union_of_entries(list, &origin);
            named(&origin);
        }
    }
    Input::V4 { network, bits, flipped } => {
        let [network, other] = [network, network ^ (1 << 31 >> (flipped % 32))].map(Ipv4Addr::from);
        range(network.into(), bits % 33, other.into(), flipped % 32);
    }
    Input::V6 { network, bits, flipped } => {
        let other = network ^ (1 << 127 >> (flipped % 128));
        let [network, other] = [network, other].map(Ipv6Addr::from);
        range(network.into(), bits % 129, other.into(), flipped % 128);
    }
});

fn matches(list: &str, origin: &Origin) -> bool {
    list.parse::<Hosts>().unwrap().matches(origin)
}

fn is_separator(c: char) -> bool {
    c.is_whitespace() || ",;\"'".contains(c)
}

fn union_of_entries(list: &str, origin: &Origin) {
    let entries: Vec<_> = list.split(is_separator).map(str::parse::<Hosts>).collect();
    let expected = entries.iter().flatten().any(|entry| entry.matches(origin));
    match list.parse::<Hosts>() {
        Ok(whole) => {
            assert!(entries.iter().all(Result::is_ok));
            assert_eq!(whole.matches(origin), expected);
            assert_eq!(list.to_ascii_uppercase().parse::<Hosts>().unwrap(), whole);
        }
        Err(error) => {
            assert!(entries.iter().any(Result::is_err));
            let text = error.to_string();
            assert!(!text.contains(|c: char| c.is_control() || c == '@'), "{text:?}");
        }
    }
    // In the environment, an entry that cannot be read neither matches nor spoils the others.
    let proxies = Proxies::from_vars(|name| match name {
        "all_proxy" => Some("proxy.test".into()),
        "no_proxy" => Some(list.into()),
        _ => None,
    });
    assert_eq!(proxies.route(origin).unwrap().is_none(), expected || origin.is_loopback());
}

/// An origin's own text, as an entry, matches it and the names under it, but no neighbour.
fn named(origin: &Origin) {
    let (host, port) = (origin.host(), origin.port());
    let entry = format!("http://{host}:{port}");
    if entry.contains(|c| is_separator(c) || c == '*') || entry.parse::<Hosts>().is_err() {
        return;
    }
    assert!(matches(&entry, origin), "{entry}");
    let expect = |url: String, expected: bool| {
        if let Ok(other) = url.parse() {
            assert_eq!(matches(&entry, &other), expected, "{entry} and {url}");
        }
    };
    expect(format!("https://{host}:{port}"), false);
    expect(format!("http://{host}:{}", port ^ 1), false);
    if matches!(host, Host::Domain(name) if !name.starts_with('.')) {
        expect(format!("http://under.{host}:{port}"), true);
        expect(format!("http://not{host}:{port}"), false);
    }
}

/// `other` differs from `network` in the one bit `flipped`, counted from the left.
fn range(network: IpAddr, bits: u8, other: IpAddr, flipped: u8) {
    let origin = |ip| format!("http://{}", SocketAddr::new(ip, 80)).parse::<Origin>().unwrap();
    let entry = format!("{network}/{bits}");
    assert!(matches(&entry, &origin(network)), "{entry}");
    assert_eq!(matches(&entry, &origin(other)), flipped >= bits, "{entry} and {other}");
    assert!(matches(&network.to_string(), &origin(network)), "{network}");
    assert!(!matches(&network.to_string(), &origin(other)), "{network} and {other}");
}
