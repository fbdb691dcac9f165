//! Responses. A server may send the wrong part of a body, or another version of it, but its headers
//! say truly what it sends.

use arbitrary::Arbitrary;
use http::Response;

use crate::setup::{URLS, VOUCHED};

const STATUSES: [u16; 16] =
    [200, 206, 503, 429, 401, 307, 302, 303, 416, 500, 404, 408, 409, 413, 204, VOUCHED];

/// The length of each version of the body.
const LENGTHS: [u64; 3] = [8, 8, 20];

#[derive(Debug, Clone, Copy, Arbitrary)]
pub struct Reply {
    status: u8,
    hint: Option<u8>,
    /// The version of a body, or the target of a redirect.
    variant: u8,
    untagged: bool,
    chunked: bool,
    /// The first and last byte of a 206, instead of those that were asked for.
    span: Option<(u8, u8)>,
}

/// The part of a body that a response holds.
#[derive(Debug, Clone, Copy)]
pub struct Part {
    pub version: usize,
    pub next: u64,
    pub end: u64,
    /// The length of the whole, unless only the framing will tell.
    pub total: Option<u64>,
}

impl Reply {
    pub const WELL: Self =
        Self { status: 0, hint: None, variant: 0, untagged: false, chunked: false, span: None };

    pub fn status(self) -> u16 {
        STATUSES[usize::from(self.status) % STATUSES.len()]
    }

    pub fn hint_seconds(self) -> Option<u64> {
        self.hint.map(|hint| [0, 1, 3, 59, 61][usize::from(hint % 5)])
    }

    /// The response to a request for the bytes from `asked` on.
    pub fn to(self, asked: u64) -> (Response<()>, Part) {
        let version = usize::from(self.variant % 3);
        let length = LENGTHS[version];
        let mut part = Part { version, next: 0, end: length, total: Some(length) };
        let mut head = Response::builder().status(self.status());
        head = match self.status() {
            200 if !self.chunked => head.header("content-length", length),
            206 => {
                let (first, last) = self.span.map_or((asked, length - 1), |(first, last)| {
                    (u64::from(first) % length, u64::from(last) % length)
                });
                (part.next, part.end) = (first, last + 1);
                head.header("content-range", format!("bytes {first}-{last}/{length}"))
                    .header("content-length", part.end.saturating_sub(first))
            }
            416 => head.header("content-range", format!("bytes */{length}")),
            300..=399 => head.header("location", URLS[version]),
            401 => head.header("www-authenticate", "Basic realm=r"),
            _ => {
                part.total = None;
                head
            }
        };
        // With no tag, a 416 from another version could not be told from one that confirms this.
        if !self.untagged || self.status() == 416 {
            head = head.header("etag", format!("\"{version}\""));
        }
        if let Some(seconds) = self.hint_seconds() {
            head = head.header("retry-after", seconds);
        }
        (head.body(()).unwrap(), part)
    }
}
