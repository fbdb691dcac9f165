//! Tokens that a token endpoint sets as cookies. There is no jar: each reply is read alone, so
//! nothing can pass from one identity to another.

use std::time::{Duration, SystemTime};

use http::HeaderMap;
use http::header::SET_COOKIE;
use url::Url;

use super::tokens::seconds;
use crate::time::Now;

/// Which cookies in a token endpoint's reply are believed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CookiePolicy {
    /// None: tokens come only from JSON.
    Ignore,
    /// Those with no `Domain`, or one that the token endpoint's host belongs to.
    #[default]
    OriginalServer,
    /// All, whatever their `Domain`, as when the endpoint is behind a gateway of another name.
    Any,
}

pub(super) struct Cookie<'a> {
    pub(super) value: &'a str,
    pub(super) max_age: Option<Duration>,
}

/// The last accepted cookie called `name`, unless that one is a deletion.
pub(super) fn find<'a>(
    headers: &'a HeaderMap,
    name: &str,
    policy: CookiePolicy,
    url: &Url,
    now: Now,
) -> Option<Cookie<'a>> {
    let lines = headers.get_all(SET_COOKIE).iter().rev().filter_map(|line| line.to_str().ok());
    let (value, attributes) = lines
        .filter_map(|line| {
            let (pair, attributes) = line.split_once(';').unwrap_or((line, ""));
            let (own, value) = pair.split_once('=')?;
            (own.trim() == name).then_some((value.trim().trim_matches('"'), attributes))
        })
        .find(|(_, attributes)| match policy {
            CookiePolicy::Ignore => false,
            CookiePolicy::OriginalServer => {
                attribute(attributes, "Domain").is_none_or(|domain| belongs(url, domain))
            }
            CookiePolicy::Any => true,
        })?;
    let max_age = attribute(attributes, "Max-Age").and_then(|age| age.parse().ok()).map(seconds);
    let deleted = match max_age {
        Some(age) => age.is_zero(),
        None => attribute(attributes, "Expires").is_some_and(|date| is_long_past(date, now)),
    };
    (!deleted && !value.is_empty()).then_some(Cookie { value, max_age })
}

fn attribute<'a>(attributes: &'a str, name: &str) -> Option<&'a str> {
    let mut pairs = attributes.rsplit(';').filter_map(|pair| pair.split_once('='));
    let (_, value) = pairs.find(|(own, _)| own.trim().eq_ignore_ascii_case(name))?;
    Some(value.trim()).filter(|value| !value.is_empty())
}

fn belongs(url: &Url, domain: &str) -> bool {
    let domain = domain.trim_start_matches('.').to_ascii_lowercase();
    let parent = url.domain().and_then(|host| host.strip_suffix(&domain));
    url.host_str() == Some(&domain) || parent.is_some_and(|rest| rest.ends_with('.'))
}

/// A day's allowance, so that a wrong clock does not throw a rotated token away.
fn is_long_past(date: &str, now: Now) -> bool {
    // Cookies often have dashes between day, month and a four-digit year.
    let date = httpdate::parse_http_date(date)
        .or_else(|_| httpdate::parse_http_date(&date.replace('-', " ")));
    let date = date.ok().and_then(|date| date.duration_since(SystemTime::UNIX_EPOCH).ok());
    date.zip(now.wall()).is_some_and(|(date, wall)| date + Duration::from_secs(86_400) < wall)
}
