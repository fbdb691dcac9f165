//! Reads a response's head before ureq does, to apply the limits and to hide some headers from it.
//!
//! Any crate in a build can turn on ureq's `gzip`, `brotli`, `charset` and `cookies` features, and
//! none has a switch at run time. Each acts on a header, so ureq is shown those under other names.

use http::header::{CONTENT_ENCODING, CONTENT_TYPE, Entry, SET_COOKIE};
use http::{HeaderMap, HeaderName};
use redial_core::failure::{Failure, FailureKind};
use redial_kit::{MAX_HEAD_BYTES, MAX_HEADERS};

/// Stands in for the first letter of a hidden name. It is legal in a name, and nobody uses it.
const MASK: u8 = b'`';

static HIDDEN: [(HeaderName, HeaderName); 3] = [
    (CONTENT_ENCODING, HeaderName::from_static("`ontent-encoding")),
    (CONTENT_TYPE, HeaderName::from_static("`ontent-type")),
    (SET_COOKIE, HeaderName::from_static("`et-cookie")),
];

pub(super) struct Head {
    /// How much of the buffer holds the head and whatever came with it.
    pub(super) filled: usize,
    pub(super) chunked: bool,
}

enum Scan {
    Partial,
    Interim { length: usize },
    Final { chunked: bool },
}

/// Reads until `buffer` starts with a whole, final head. Interim heads are dropped.
pub(super) fn read(
    buffer: &mut [u8],
    mut read: impl FnMut(&mut [u8]) -> Result<usize, Failure>,
) -> Result<Head, Failure> {
    let mut filled = 0;
    loop {
        let start = filled;
        filled += read(&mut buffer[start..])?;
        if filled == start {
            return Err(Failure::maybe_sent(FailureKind::Closed));
        }
        // A head that trickles in is parsed once a line, not once a byte.
        if start > 0 && filled < MAX_HEAD_BYTES && !buffer[start..filled].contains(&b'\n') {
            continue;
        }
        loop {
            match scan(&mut buffer[..filled.min(MAX_HEAD_BYTES)])? {
                Scan::Partial => break,
                Scan::Interim { length } => {
                    buffer.copy_within(length..filled, 0);
                    filled -= length;
                }
                Scan::Final { chunked } => return Ok(Head { filled, chunked }),
            }
        }
    }
}

/// Gives the hidden headers their names back.
pub(super) fn unmask(headers: &mut HeaderMap) {
    if !headers.keys().any(|name| name.as_str().as_bytes().starts_with(&[MASK])) {
        return;
    }
    for (name, masked) in &HIDDEN {
        if let Entry::Occupied(entry) = headers.entry(masked) {
            let values: Vec<_> = entry.iter().cloned().collect();
            entry.remove();
            for value in values {
                headers.append(name, value);
            }
        }
    }
}

fn scan(bytes: &mut [u8]) -> Result<Scan, Failure> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut head = httparse::Response::new(&mut headers);
    let length = match head.parse(bytes) {
        Ok(httparse::Status::Complete(length)) => length,
        Ok(httparse::Status::Partial) if bytes.len() < MAX_HEAD_BYTES => return Ok(Scan::Partial),
        Ok(httparse::Status::Partial) | Err(httparse::Error::TooManyHeaders) => {
            let limits = format!("the limits are {MAX_HEAD_BYTES} bytes and {MAX_HEADERS} headers");
            return Err(Failure::maybe_sent(FailureKind::HeadTooLarge).with_source(limits));
        }
        Err(error) => return Err(Failure::maybe_sent(FailureKind::Malformed).with_source(error)),
    };
    if matches!(head.code, Some(100 | 102..=199)) {
        return Ok(Scan::Interim { length });
    }
    let (mut chunked, mut hidden) = (false, Vec::new());
    for header in &*head.headers {
        let is = |name: &str| header.name.eq_ignore_ascii_case(name);
        let mentions = |word: &[u8]| {
            header.value.windows(word.len()).any(|part| part.eq_ignore_ascii_case(word))
        };
        chunked |= is("transfer-encoding") && mentions(b"chunked");
        if is("content-encoding") || is("set-cookie") || is("content-type") && mentions(b"charset")
        {
            hidden.push(header.name.as_ptr().addr() - bytes.as_ptr().addr());
        }
    }
    for start in hidden {
        bytes[start] = MASK;
    }
    Ok(Scan::Final { chunked })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_final_heads_names_are_masked_however_the_reads_are_split() {
        let wire = "HTTP/1.1 103 Hints\r\nSet-Cookie: early\r\n\r\n\
            HTTP/1.1 200 OK\r\nSet-Cookie: a\r\nx: set-cookie: b\r\nCONTENT-ENCODING: gzip\r\n\r\n\
            set-cookie: body";
        let masked = "HTTP/1.1 200 OK\r\n`et-Cookie: a\r\nx: set-cookie: b\r\n`ONTENT-ENCODING: gzip\r\n\r\n";
        for size in 1..=wire.len() {
            let (mut pieces, mut buffer) = (wire.as_bytes().chunks(size), [0; 256]);
            let head = read(&mut buffer, |space| {
                let piece = pieces.next().unwrap();
                space[..piece.len()].copy_from_slice(piece);
                Ok(piece.len())
            });
            let seen = str::from_utf8(&buffer[..head.unwrap().filled]).unwrap();
            assert!("set-cookie: body".starts_with(seen.strip_prefix(masked).unwrap()), "{seen}");
        }
    }

    #[test]
    fn repeated_headers_come_back_in_order() {
        let mut headers = HeaderMap::new();
        headers.append("`et-cookie", "a".parse().unwrap());
        headers.append("`et-cookie", "b".parse().unwrap());
        unmask(&mut headers);
        assert_eq!(headers.get_all(SET_COOKIE).iter().collect::<Vec<_>>(), ["a", "b"]);
        assert_eq!(headers.len(), 2);
    }
}
