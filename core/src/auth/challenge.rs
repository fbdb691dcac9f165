//! The `WWW-Authenticate` grammar of RFC 9110, section 11.

use std::fmt;

use http::HeaderMap;
use http::header::WWW_AUTHENTICATE;

use crate::Invalid;

/// The most challenges in one response, and the most parameters in one challenge.
const MAX_ITEMS: usize = 64;

/// One way in which a server offers to authenticate a request.
///
/// ```
/// # use redial_core::auth::Challenge;
/// let offered = Challenge::parse(r#"Basic realm="a", Bearer x="",scope="r:pull,push""#)?;
/// assert_eq!(offered[0].realm(), Some("a"));
/// assert!(offered[1].is("bearer"));
/// assert_eq!(offered[1].param("scope"), Some("r:pull,push"));
/// # Ok::<(), redial_core::Invalid>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Challenge {
    scheme: String,
    token68: Option<String>,
    params: Vec<(String, String)>,
}

impl Challenge {
    /// Parses the value of a `WWW-Authenticate` or `Proxy-Authenticate` header, of at most 64
    /// challenges with 64 parameters each. The error gives an offset, and does not quote the input.
    ///
    /// Beyond the grammar it accepts what servers send and that has one reading: a value such as a
    /// URL without its quotes, an empty value, and parameters with only spaces between them.
    pub fn parse(value: impl AsRef<[u8]>) -> Result<Vec<Self>, Invalid> {
        let mut challenges = Vec::new();
        Parser { input: value.as_ref(), at: 0 }.list(&mut challenges)?;
        Ok(challenges)
    }

    /// The challenges on all of a response's `WWW-Authenticate` lines, in order. A malformed
    /// challenge is left out, with the rest of its line.
    pub fn from_headers(headers: &HeaderMap) -> Vec<Self> {
        let (mut done, mut open) = (Vec::new(), Vec::new());
        for line in headers.get_all(WWW_AUTHENTICATE) {
            // A list may be split over lines at any comma, even between two parameters.
            let before = open.len();
            if (Parser { input: line.as_bytes(), at: 0 }).list(&mut open).is_err() {
                open.truncate(open.len().saturating_sub(1).max(before));
                done.append(&mut open);
            }
            if done.len() >= MAX_ITEMS {
                break;
            }
        }
        done.append(&mut open);
        done.truncate(MAX_ITEMS);
        done
    }

    /// The scheme, as the server wrote it.
    pub fn scheme(&self) -> &str {
        &self.scheme
    }

    /// Whether the scheme is this one, in any case.
    pub fn is(&self, scheme: &str) -> bool {
        self.scheme.eq_ignore_ascii_case(scheme)
    }

    /// The `realm` parameter.
    pub fn realm(&self) -> Option<&str> {
        self.param("realm")
    }

    /// The first parameter of this name, in any case, without its quotes and escapes.
    pub fn param(&self, name: &str) -> Option<&str> {
        self.params().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    /// Every parameter's name and value, in order.
    pub fn params(&self) -> impl Iterator<Item = (&str, &str)> {
        self.params.iter().map(|(name, value)| (&**name, &**value))
    }

    /// The opaque data that schemes such as `Negotiate` send in place of parameters.
    pub fn token68(&self) -> Option<&str> {
        self.token68.as_deref()
    }
}

/// Values stay out, since a realm may be a URL with a secret in it.
impl fmt::Debug for Challenge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.params().map(|(name, _)| name).collect();
        f.debug_struct("Challenge")
            .field("scheme", &self.scheme)
            .field("params", &names)
            .finish_non_exhaustive()
    }
}

#[derive(Clone, Copy)]
struct Parser<'a> {
    input: &'a [u8],
    at: usize,
}

impl<'a> Parser<'a> {
    /// Commas part challenges and parameters alike. An element is a parameter if its first word is
    /// followed by `=`.
    fn list(mut self, challenges: &mut Vec<Challenge>) -> Result<(), Invalid> {
        loop {
            self.take(|byte| is_space(byte) || byte == b',');
            if self.peek().is_none() {
                return Ok(());
            }
            if !self.sees_param() {
                if challenges.len() >= MAX_ITEMS {
                    return Err(self.error("it has over 64 challenges"));
                }
                let scheme = text(self.take(is_token));
                if scheme.is_empty() {
                    return Err(self.error("a scheme or a parameter was expected"));
                }
                let spaced = !self.take(is_space).is_empty();
                let token68 = if spaced { self.token68() } else { None };
                challenges.push(Challenge { scheme, token68, params: Vec::new() });
            }
            let challenge = challenges.last_mut().ok_or_else(|| self.error("it has no scheme"))?;
            while !self.at_element_end() {
                self.param(challenge)?;
                self.take(is_space);
            }
        }
    }

    fn param(&mut self, challenge: &mut Challenge) -> Result<(), Invalid> {
        if !self.sees_param() {
            return Err(self.error("a parameter or a comma was expected"));
        }
        if challenge.params.len() >= MAX_ITEMS {
            return Err(self.error("a challenge has over 64 parameters"));
        }
        // `a=` reads as token68 until another parameter shows that it was an empty value.
        if let Some(data) = challenge.token68.take() {
            let name = data.strip_suffix('=').filter(|name| name.bytes().all(is_token));
            let name = name.ok_or_else(|| self.error("a parameter follows token68 data"))?;
            challenge.params.push((name.into(), String::new()));
        }
        let name = text(self.take(is_token));
        self.take(is_space);
        self.at += 1;
        self.take(is_space);
        let value = match self.peek() {
            Some(b'"') => self.quoted()?,
            _ => text(self.take(|byte| byte.is_ascii_graphic() && !b",\"".contains(&byte))),
        };
        challenge.params.push((name, value));
        Ok(())
    }

    fn quoted(&mut self) -> Result<String, Invalid> {
        let mut value = Vec::new();
        loop {
            self.at += 1;
            let escaped = self.peek() == Some(b'\\');
            self.at += usize::from(escaped);
            match self.peek() {
                Some(b'"') if !escaped => break,
                Some(byte) if byte == b'\t' || !byte.is_ascii_control() => value.push(byte),
                Some(_) => return Err(self.error("a quoted string holds a control character")),
                None => return Err(self.error("a quoted string has no end")),
            }
        }
        self.at += 1;
        Ok(text(&value))
    }

    fn token68(&mut self) -> Option<String> {
        let mut ahead = *self;
        let data = ahead.take(|byte| byte.is_ascii_alphanumeric() || b"-._~+/".contains(&byte));
        let padding = ahead.take(|byte| byte == b'=');
        ahead.take(is_space);
        (!data.is_empty() && ahead.at_element_end()).then(|| {
            *self = ahead;
            text(&[data, padding].concat())
        })
    }

    fn sees_param(mut self) -> bool {
        let named = !self.take(is_token).is_empty();
        self.take(is_space);
        named && self.peek() == Some(b'=')
    }

    fn at_element_end(&self) -> bool {
        matches!(self.peek(), None | Some(b','))
    }

    fn peek(&self) -> Option<u8> {
        self.input.get(self.at).copied()
    }

    fn take(&mut self, wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let rest = self.input.get(self.at..).unwrap_or_default();
        let length = rest.iter().take_while(|byte| wanted(**byte)).count();
        self.at += length;
        &rest[..length]
    }

    fn error(&self, reason: &str) -> Invalid {
        Invalid::new("challenge", format!("{reason}, at byte {}", self.at))
    }
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

fn is_token(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte)
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
