//! The order and pace in which a host's addresses are tried (RFC 8305).

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use redial_core::failure::{Failure, FailureKind};

use super::dial_failure;

/// How long an address has to itself before the next is tried beside it.
pub(crate) const STAGGER: Duration = Duration::from_millis(250);

/// Alternates between the families, so that a broken one costs a single stagger.
pub(super) fn interleave(found: Vec<IpAddr>, port: u16) -> Vec<SocketAddr> {
    let preferred = found.first().map(IpAddr::is_ipv6);
    let mut seen = [0_usize; 2];
    let mut ranked: Vec<_> = found
        .into_iter()
        .map(|ip| {
            let family = usize::from(Some(ip.is_ipv6()) != preferred);
            seen[family] += 1;
            ((seen[family], family), SocketAddr::new(ip, port))
        })
        .collect();
    ranked.sort_unstable();
    ranked.into_iter().map(|(_, address)| address).collect()
}

/// The most telling of the failures that the addresses met.
#[derive(Default)]
pub(crate) struct Misses(Option<Failure>);

impl Misses {
    pub(crate) fn add(&mut self, error: io::Error) {
        // A family that this machine lacks says less than an answer from the host does.
        let weight = |failure: &Failure| match failure.kind() {
            FailureKind::Unknown => 0,
            FailureKind::Unreachable => 1,
            _ => 2,
        };
        let failure = dial_failure(error);
        if self.0.as_ref().is_none_or(|kept| weight(&failure) > weight(kept)) {
            self.0 = Some(failure);
        }
    }

    pub(crate) fn failure(&mut self) -> Failure {
        self.0.take().unwrap_or_else(|| Failure::not_sent(FailureKind::NoAddress))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn families_alternate_from_the_resolvers_first_choice() {
        let found = ["::3", "::2", "::1", "10.0.0.2", "10.0.0.1"].map(|ip| ip.parse().unwrap());
        let order: Vec<_> =
            interleave(found.into(), 80).iter().map(|address| address.ip().to_string()).collect();
        assert_eq!(order, ["::3", "10.0.0.2", "::2", "10.0.0.1", "::1"]);
    }

    #[test]
    fn a_refusal_outweighs_a_missing_address_family() {
        use io::ErrorKind::*;
        let mut misses = Misses::default();
        for kind in [Unsupported, ConnectionRefused, NetworkUnreachable] {
            misses.add(kind.into());
        }
        assert_eq!(misses.failure().kind(), FailureKind::Refused);
    }
}
