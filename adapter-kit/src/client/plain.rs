//! Recognises a URL that the URL parser would leave as it is, so that most requests skip the parser.
//! Parsing costs about a tenth of a whole request on a warm connection.

use std::net::Ipv4Addr;

use redial_core::origin::MAX_URL_BYTES;

pub(super) fn is_plain(url: &str) -> bool {
    let (rest, default_port) = match (url.strip_prefix("https://"), url.strip_prefix("http://")) {
        (Some(rest), _) => (rest, "443"),
        (_, Some(rest)) => (rest, "80"),
        _ => return false,
    };
    let Some(slash) = rest.bytes().position(|byte| byte == b'/') else { return false };
    let (authority, target) = rest.split_at(slash);
    let (host, port) = match authority.bytes().position(|byte| byte == b':') {
        Some(colon) => (&authority[..colon], Some(&authority[colon + 1..])),
        None => (authority, None),
    };
    let is_plain_port = |port: &str| {
        port != default_port && !port.starts_with(['0', '+']) && port.parse::<u16>().is_ok()
    };
    url.len() <= MAX_URL_BYTES
        && port.is_none_or(is_plain_port)
        && is_plain_host(host)
        && is_plain_target(target.as_bytes())
}

/// A last label that starts with a digit may be an address in some other notation, and `--` may be punycode.
fn is_plain_host(host: &str) -> bool {
    let bytes = host.as_bytes();
    match bytes.rsplit(|byte| *byte == b'.').next() {
        Some([b'a'..=b'z', ..]) => {
            bytes.iter().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
                && !bytes.windows(2).any(|pair| pair == b"--")
        }
        _ => host.parse::<Ipv4Addr>().is_ok(),
    }
}

/// A segment that starts with a dot or an escape may be `.` or `..`.
fn is_plain_target(target: &[u8]) -> bool {
    let is_kept = |byte: &u8| byte.is_ascii_alphanumeric() || b"/-._?=&%,:+~@;".contains(byte);
    target.iter().all(is_kept) && !target.windows(2).any(|pair| matches!(pair, b"/." | b"/%"))
}

#[cfg(test)]
mod tests {
    use redial_core::origin::{parse_url, wire_uri};

    use super::is_plain;

    #[test]
    fn the_parser_leaves_every_plain_url_as_it_is() {
        let parts: [&[&str]; 4] = [
            &["http://", "https://", "https://", "HTTP://", "ftp://"],
            &["a", "api", ".", ".com", "-", "xn--", "1", "0", "0x", "10.0.0.1", "A", "@", "é", "_"],
            &["", "", "", ":", ":80", ":443", ":81", ":081", ":+81", ":65536", ":0"],
            &["/", "/", "a", ".", "..", "%2e", "%", "?", "=&,:+~@;", "#", "'", " ", "\\", "{", "Z"],
        ];
        let (mut rng, mut plain) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..300_000 {
            let mut url = String::new();
            for (choices, most) in parts.iter().zip([1, 4, 1, 5]) {
                url.extend((0..rng.usize(1..=most)).map(|_| choices[rng.usize(..choices.len())]));
            }
            if is_plain(&url) {
                plain += 1;
                let parsed = parse_url(&url, None).and_then(|url| wire_uri(&url));
                assert_eq!(parsed.map(|uri| uri.to_string()).ok().as_ref(), Some(&url));
            }
        }
        assert!(plain > 500, "only {plain} URLs were plain");
    }
}
