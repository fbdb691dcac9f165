//! One proxy server and its credentials.

use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use percent_encoding::percent_decode_str;

use crate::Invalid;
use crate::origin::{Origin, parse_url};
use crate::redact::Secret;

/// An HTTP proxy. HTTPS requests go through it in a `CONNECT` tunnel.
///
/// ```
/// # use redial_core::proxy::Proxy;
/// let proxy = Proxy::new("me:p%40ss@proxy.test:3128")?;
/// assert_eq!(proxy.origin().to_string(), "http://proxy.test:3128");
/// assert_eq!(proxy.authorization().unwrap(), "Basic bWU6cEBzcw==");
/// # Ok::<(), redial_core::Invalid>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Proxy {
    origin: Origin,
    authorization: Option<HeaderValue>,
}

impl Proxy {
    /// Reads `[http://][user[:password]@]host[:port]`. The user and password are percent-decoded,
    /// and the port is 80 unless given. The error does not quote the text.
    pub fn new(url: impl AsRef<str>) -> Result<Self, Invalid> {
        let invalid = |reason: &str| Invalid::new("proxy", reason.to_owned());
        let url = url.as_ref().trim();
        let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
        match scheme.to_ascii_lowercase().as_str() {
            "http" => {}
            "https" => return Err(invalid("TLS to the proxy is not supported; use http://")),
            "socks" | "socks4" | "socks4a" | "socks5" | "socks5h" => {
                return Err(invalid("SOCKS is not supported; use an http:// proxy"));
            }
            _ => return Err(invalid("it must be an http:// proxy")),
        }
        // Any of these ends the authority, and part of the password would be taken for the host.
        let (userinfo, host) = rest.rsplit_once('@').map_or((None, rest), |(u, h)| (Some(u), h));
        if userinfo.is_some_and(|userinfo| userinfo.contains(['/', '?', '#'])) {
            return Err(invalid("a /, ? or # in its user or password must be percent-encoded"));
        }
        let url = parse_url(&format!("http://{host}"), None).map_err(|e| invalid(e.reason()))?;
        if url.path() != "/" || url.query().is_some() {
            return Err(invalid("it must have no path or query; PAC files are not supported"));
        }
        let authorization = userinfo.filter(|userinfo| !userinfo.is_empty()).and_then(|userinfo| {
            let mut pair: Vec<u8> = percent_decode_str(userinfo).collect();
            if !userinfo.contains(':') {
                pair.push(b':');
            }
            basic(&pair)
        });
        Ok(Self { origin: Origin::of_url(&url)?, authorization })
    }

    /// Sets the user and password, as they are, in place of any from the URL.
    #[must_use]
    pub fn with_credentials(self, user: impl AsRef<str>, password: impl Into<Secret>) -> Self {
        let pair = Secret::from([user.as_ref(), password.into().expose()].join(":"));
        Self { authorization: basic(pair.expose().as_bytes()), ..self }
    }

    /// Where the proxy listens.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// The value for `Proxy-Authorization`, marked sensitive. Only the proxy may see it.
    pub fn authorization(&self) -> Option<&HeaderValue> {
        self.authorization.as_ref()
    }
}

impl FromStr for Proxy {
    type Err = Invalid;

    fn from_str(url: &str) -> Result<Self, Invalid> {
        Self::new(url)
    }
}

fn basic(pair: &[u8]) -> Option<HeaderValue> {
    let mut value =
        HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(pair))).ok()?;
    value.set_sensitive(true);
    Some(value)
}
