//! The CONNECT exchange with a proxy, without its I/O.

use http::StatusCode;
use redial_core::failure::{Delivery, Failure, FailureKind};

use super::{MAX_HEAD_BYTES, MAX_HEADERS, Route, head_too_large};

impl Route<'_> {
    /// The request that opens a tunnel, if this route needs one.
    pub(crate) fn tunnel_request(&self) -> Option<Vec<u8>> {
        let proxy = self.proxy.filter(|_| self.origin.is_https())?;
        let target = format!("{}:{}", self.origin.host(), self.origin.port());
        let mut request = format!("CONNECT {target} HTTP/1.1\r\nhost: {target}\r\n").into_bytes();
        if let Some(credentials) = proxy.authorization() {
            request.extend([b"proxy-authorization: ", credentials.as_bytes(), b"\r\n"].concat());
        }
        request.extend(b"\r\n");
        Some(request)
    }

    /// Whether requests go to a proxy as they are, and so must name their whole URL.
    pub(crate) fn is_forwarded(&self) -> bool {
        self.proxy.is_some() && !self.origin.is_https()
    }
}

/// The proxy's reply so far.
#[derive(Default)]
pub(crate) struct Reply(Vec<u8>);

impl Reply {
    /// Takes the result of one read, and says whether the tunnel is now open.
    pub(crate) fn feed(&mut self, bytes: &[u8]) -> Result<bool, Failure> {
        if bytes.is_empty() {
            return Err(Failure::not_sent(FailureKind::Closed));
        }
        self.0.extend(bytes);
        while let Some((status, length)) = self.head()? {
            self.0.drain(..length);
            match status.as_u16() {
                100..=199 => {}
                200..=299 if self.0.is_empty() => return Ok(true),
                // In TLS the client speaks first, so these bytes are not the server's.
                200..=299 => return Err(malformed("the proxy sent data after opening the tunnel")),
                _ => return Err(Failure::from_proxy_status(status)),
            }
        }
        Ok(false)
    }

    fn head(&self) -> Result<Option<(StatusCode, usize)>, Failure> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut head = httparse::Response::new(&mut headers);
        match head.parse(&self.0[..self.0.len().min(MAX_HEAD_BYTES)]) {
            Ok(httparse::Status::Complete(length)) => {
                let status = StatusCode::from_u16(head.code.unwrap_or_default());
                Ok(Some((status.map_err(|_| malformed("the proxy's status is invalid"))?, length)))
            }
            Ok(httparse::Status::Partial) if self.0.len() < MAX_HEAD_BYTES => Ok(None),
            Ok(httparse::Status::Partial) | Err(httparse::Error::TooManyHeaders) => {
                Err(head_too_large().with_delivery(Delivery::NotSent))
            }
            Err(_) => Err(malformed("the proxy's reply is not HTTP")),
        }
    }
}

fn malformed(why: &'static str) -> Failure {
    Failure::not_sent(FailureKind::Malformed).with_source(why)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_may_come_a_byte_at_a_time_after_an_interim_one() {
        let bytes = b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.0 200 Connection established\r\n\r\n";
        let mut reply = Reply::default();
        let open = bytes.iter().position(|byte| reply.feed(&[*byte]).unwrap());
        assert_eq!(open, Some(bytes.len() - 1));
    }

    #[test]
    fn a_reply_that_opens_no_tunnel_says_why() {
        let endless = format!("HTTP/1.1 200 OK\r\nx: {}", "y".repeat(MAX_HEAD_BYTES));
        for (bytes, kind) in [
            ("", FailureKind::Closed),
            ("SSH-2.0\r\n", FailureKind::Malformed),
            ("HTTP/1.1 200 OK\r\n\r\nextra", FailureKind::Malformed),
            ("HTTP/1.1 407 No\r\ncontent-length: 2\r\n\r\nno", FailureKind::ProxyRefused),
            (&endless, FailureKind::HeadTooLarge),
        ] {
            assert_eq!(Reply::default().feed(bytes.as_bytes()).unwrap_err().kind(), kind);
        }
    }
}
