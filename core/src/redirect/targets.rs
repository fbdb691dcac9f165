//! Where redirects may lead.

use std::fmt;
use std::net::Ipv6Addr;
use std::sync::Arc;

use http::{Method, StatusCode, Uri};
use url::Host;

use super::{RefusalReason, Trail};
use crate::origin::Origin;
use crate::{Invalid, redact};

/// A redirect, as [`Redirects::custom`](super::Redirects::custom) sees it.
pub struct RedirectContext<'a> {
    pub(super) trail: &'a Trail,
    pub(super) from: &'a Origin,
    pub(super) to: &'a Origin,
    pub(super) uri: &'a Uri,
    pub(super) status: StatusCode,
    pub(super) method: &'a Method,
}

impl RedirectContext<'_> {
    /// The origin of the caller's own request.
    pub fn first(&self) -> &Origin {
        self.trail.first()
    }

    /// The origin that sent the redirect.
    pub fn from(&self) -> &Origin {
        self.from
    }

    /// The origin that it leads to.
    pub fn to(&self) -> &Origin {
        self.to
    }

    /// The URI that it leads to.
    pub fn uri(&self) -> &Uri {
        self.uri
    }

    /// The redirect's status.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// The method that the next request would have.
    pub fn method(&self) -> &Method {
        self.method
    }

    /// How many redirects were followed before this one.
    pub fn hops(&self) -> u32 {
        self.trail.hops()
    }
}

/// Leaves out the path and query, which may hold a token.
impl fmt::Debug for RedirectContext<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedirectContext")
            .field("status", &self.status)
            .field("from", self.from)
            .field("to", self.to)
            .finish_non_exhaustive()
    }
}

#[derive(Debug, Clone)]
pub(super) enum Targets {
    SameOrigin,
    SameHost,
    Listed(Arc<[Result<Pattern, Invalid>]>),
    Any,
    Custom(Custom),
}

#[derive(Clone)]
pub(super) struct Custom(pub(super) Arc<dyn Fn(&RedirectContext<'_>) -> bool + Send + Sync>);

impl fmt::Debug for Custom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

impl Targets {
    pub(super) fn listed(hosts: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self::Listed(hosts.into_iter().map(|host| Pattern::parse(host.as_ref().trim())).collect())
    }

    pub(super) fn validate(&self) -> Result<(), Invalid> {
        let Self::Listed(patterns) = self else { return Ok(()) };
        patterns.iter().find_map(|pattern| pattern.as_ref().err()).cloned().map_or(Ok(()), Err)
    }

    pub(super) fn refuse(&self, redirect: &RedirectContext<'_>) -> Option<RefusalReason> {
        let (first, host) = (redirect.first(), redirect.to.host());
        let allowed = match self {
            Self::SameOrigin => {
                return (redirect.to != first).then_some(RefusalReason::OtherOrigin);
            }
            Self::SameHost => host == first.host(),
            Self::Listed(patterns) => {
                host == first.host() || patterns.iter().flatten().any(|p| p.matches(host))
            }
            Self::Any => true,
            Self::Custom(Custom(allow)) => allow(redirect),
        };
        (!allowed).then_some(RefusalReason::NotAllowed)
    }
}

#[derive(Debug)]
pub(super) struct Pattern {
    host: Host,
    itself: bool,
    subdomains: bool,
}

impl Pattern {
    fn parse(entry: &str) -> Result<Self, Invalid> {
        let (name, itself, subdomains) = match (entry.strip_prefix("*."), entry.strip_prefix('.')) {
            (Some(name), _) => (name, false, true),
            (_, Some(name)) => (name, true, true),
            _ => (entry, true, false),
        };
        let host = name.parse::<Ipv6Addr>().map(Host::Ipv6).or_else(|_| Host::parse(name)).ok();
        let host = host.filter(|host| match host {
            Host::Domain(name) => !name.starts_with('.') && !name.contains(['*', ',', ';']),
            _ => !subdomains,
        });
        host.map(|host| Self { host, itself, subdomains }).ok_or_else(|| {
            let shown = if entry.contains('/') { redact::url(entry) } else { redact::text(entry) };
            let wanted = "a host, `.suffix` or `*.suffix`, with no scheme, port or path";
            Invalid::new("redirect allow-list", format!("`{shown}` is not {wanted}"))
        })
    }

    fn matches(&self, host: &Host) -> bool {
        let under = match (host, &self.host) {
            (Host::Domain(name), Host::Domain(suffix)) => {
                name.strip_suffix(suffix).is_some_and(|front| front.ends_with('.'))
            }
            _ => false,
        };
        (self.itself && *host == self.host) || (self.subdomains && under)
    }
}
