//! Proxy addresses, bypass lists and the environment's variables.

use proptest::prelude::*;
use redial_core::origin::Origin;
use redial_core::proxy::{Hosts, Proxies, Proxy};

fn origin(url: &str) -> Origin {
    url.parse().unwrap()
}

fn lookup(vars: &[(&str, &str)], name: &str) -> Option<String> {
    vars.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string())
}

fn env(vars: &[(&str, &str)]) -> Proxies {
    Proxies::from_vars(|name| lookup(vars, name))
}

fn via(proxies: &Proxies, url: &str) -> String {
    match proxies.route(&origin(url)) {
        Ok(proxy) => proxy.map_or("direct".into(), |proxy| proxy.origin().host().to_string()),
        Err(error) => error.name().into(),
    }
}

#[test]
fn a_host_takes_the_first_proxy_that_lists_it_unless_it_is_bypassed() {
    let proxy = |name| Proxy::new(name).unwrap();
    let listed = Proxies::none()
        .for_hosts("eu.a.test".parse().unwrap(), proxy("first"))
        .for_hosts("a.test, 10.0.0.0/8".parse().unwrap(), proxy("second"));
    assert!(!listed.is_empty());
    assert_eq!(via(&listed, "https://b.test"), "direct");

    let proxies = listed.https(proxy("general")).bypass("wiki.a.test".parse().unwrap());
    for (url, expected) in [
        ("https://eu.a.test", "first"),
        ("http://us.a.test", "second"),
        ("https://10.1.2.3", "second"),
        ("https://wiki.a.test", "direct"),
        ("https://b.test", "general"),
    ] {
        assert_eq!(via(&proxies, url), expected, "{url}");
    }
}

#[test]
fn a_proxy_is_read_as_people_write_it() {
    for (text, expected, authorization) in [
        ("p.test:3128", "http://p.test:3128", None),
        (" HTTP://P.test:3128/\n", "http://p.test:3128", None),
        ("p.test", "http://p.test", None),
        ("[::1]:8080", "http://[::1]:8080", None),
        ("me@p.test", "http://p.test", Some("Basic bWU6")),
        ("http://me:p%40ss@p.test", "http://p.test", Some("Basic bWU6cEBzcw==")),
        ("http://me:p@ss@p.test", "http://p.test", Some("Basic bWU6cEBzcw==")),
        (r"D\u:p@p.test", "http://p.test", Some("Basic RFx1OnA=")),
    ] {
        let proxy = Proxy::new(text).unwrap();
        assert_eq!(*proxy.origin(), origin(expected), "{text}");
        assert_eq!(proxy.authorization().map(|v| v.to_str().unwrap()), authorization, "{text}");
    }
}

#[test]
fn an_unusable_proxy_is_refused_with_the_cause_and_without_its_password() {
    for (text, cause) in [
        ("socks5h://me:canary@p.test", "SOCKS"),
        ("https://me:canary@p.test", "TLS to the proxy"),
        ("me:canary://@p.test", "http://"),
        ("http://me:12#canary@p.test", "percent-encoded"),
        ("me:canary@p.test:99999", "port"),
        ("http://p.test/canary.pac", "PAC"),
        ("", "empty host"),
    ] {
        let error = Proxy::new(text).unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("canary"), "{error}");
    }
}

#[test]
fn credentials_are_taken_literally_and_never_print() {
    let proxy = Proxy::new("old:old@p.test").unwrap().with_credentials("me", "%40");
    assert_eq!(proxy.authorization().unwrap(), "Basic bWU6JTQw");
    assert!(proxy.authorization().unwrap().is_sensitive());
    assert!(!format!("{:?}", Proxies::all(proxy)).contains("bWU6"));
}

#[test]
fn each_kind_of_bypass_entry_matches_what_it_names_and_no_more() {
    for (list, inside, outside) in [
        ("a.test", "http://A.test.", "http://nota.test"),
        ("A.test.", "https://x.y.a.test:1", "http://a.test.b.test"),
        (".a.test", "http://a.test", "http://xa.test"),
        ("*.a.test", "http://x.a.test", "http://a.test"),
        ("bücher.test", "http://xn--bcher-kva.test", "http://bucher.test"),
        ("a.test:443", "https://a.test", "http://a.test"),
        ("https://a.test/", "https://a.test", "http://a.test:443"),
        ("*:8080", "http://b.test:8080", "http://b.test"),
        ("10.1.2.3", "http://[::ffff:10.1.2.3]", "http://110.1.2.3"),
        ("10.1.2.3:81", "http://10.1.2.3:81", "http://10.1.2.3"),
        ("10.9.9.9/8", "http://10.255.0.1", "http://10.a.test"),
        ("192.168.*", "http://192.168.4.4", "http://192.169.0.1"),
        ("fd00::1:80", "https://[fd00::1:80]", "http://[fd00::1]"),
        ("[fd00::1]", "http://[fd00:0::1]:9", "http://[fd00::2]"),
        ("[fd00::1]:81", "http://[fd00::1]:81", "http://[fd00::1]"),
        ("fd00::/8", "http://[fdff::1]", "http://[fe00::1]"),
        ("<local>", "http://wiki", "http://wiki.test"),
        ("\" x.test,, y.test;z.test \"", "http://z.test", "http://w.test"),
    ] {
        let bypass: Hosts = list.parse().unwrap();
        assert!(bypass.matches(&origin(inside)), "{list} {inside}");
        assert!(!bypass.matches(&origin(outside)), "{list} {outside}");
    }
}

#[test]
fn a_star_matches_everything_and_an_empty_list_nothing() {
    for url in ["http://a.test", "https://[fd00::1]:9"] {
        assert!("x.test,*".parse::<Hosts>().unwrap().matches(&origin(url)));
        assert!(!"".parse::<Hosts>().unwrap().matches(&origin(url)));
    }
}

#[test]
fn an_odd_entry_is_an_error_in_code_but_is_skipped_in_the_environment() {
    for odd in ["10.0.0.0/33", "a.test:http", "a*b.test", ".", "1.2.3.4.5.*"] {
        assert!(odd.parse::<Hosts>().unwrap_err().reason().contains(odd), "{odd}");
        let proxies = env(&[("ALL_PROXY", "p"), ("NO_PROXY", &format!("{odd},b.test"))]);
        assert_eq!(
            [via(&proxies, "http://a.test"), via(&proxies, "http://b.test")],
            ["p", "direct"]
        );
    }
}

#[test]
fn lower_case_beats_upper_case_which_beats_all_proxy() {
    let vars = [
        ("http_proxy", "lower"),
        ("HTTP_PROXY", "upper"),
        ("https_proxy", ""),
        ("HTTPS_PROXY", "secure"),
        ("ALL_PROXY", "all"),
    ];
    for (skip, expected) in
        [(0, ["lower", "secure"]), (1, ["upper", "secure"]), (4, ["all", "all"])]
    {
        let proxies = env(&vars[skip..]);
        assert_eq!([via(&proxies, "http://a.test"), via(&proxies, "https://a.test")], expected);
    }
    assert!(env(&[]).is_empty());
}

#[test]
fn a_cgi_program_ignores_the_variable_that_a_request_can_set() {
    let proxies = env(&[("REQUEST_METHOD", "GET"), ("HTTP_PROXY", "a"), ("HTTPS_PROXY", "b")]);
    assert_eq!([via(&proxies, "http://a.test"), via(&proxies, "https://a.test")], ["direct", "b"]);
}

#[test]
fn only_an_explicit_proxy_serves_loopback() {
    let ambient = env(&[("all_proxy", "p")]);
    for url in ["http://localhost:1", "http://127.0.0.2", "http://[::1]"] {
        assert_eq!(via(&ambient, url), "direct");
        assert_eq!(via(&ambient.clone().http("q".parse().unwrap()), url), "q");
    }
}

#[test]
fn an_unusable_variable_fails_only_the_origins_that_need_that_proxy() {
    let socks = ("ALL_PROXY", "socks5://p");
    let proxies = env(&[socks, ("https_proxy", "p"), ("no_proxy", "b.test")]);
    let urls = ["http://a.test", "https://a.test", "http://b.test", "http://127.0.0.1"];
    assert_eq!(urls.map(|url| via(&proxies, url)), ["ALL_PROXY", "p", "direct", "direct"]);
    assert!(env(&[socks, ("no_proxy", "*")]).is_empty());
}

proptest! {
    #[test]
    fn a_range_holds_the_addresses_that_share_its_prefix(net: u32, flip in 0..32u32, bits in 0..=32u32) {
        let address = |n| std::net::Ipv4Addr::from_bits(n);
        let bypass: Hosts = format!("{}/{bits}", address(net)).parse().unwrap();
        let other = origin(&format!("http://{}", address(net ^ (1 << (31 - flip)))));
        prop_assert_eq!(bypass.matches(&other), flip >= bits);
    }

    #[test]
    fn any_variable_gives_proxies_or_an_error_that_names_it(text in r"[a-c0-9.:/@*\[\]%, é]{0,24}") {
        let proxies = env(&[("all_proxy", &text), ("no_proxy", &text)]);
        prop_assert!(proxies.route(&origin("http://z.test")).err().is_none_or(|error| error.name() == "all_proxy"));
    }
}
