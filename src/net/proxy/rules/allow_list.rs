//! The proxy's two checks against `allow_hosts`: whether a host is listed, and whether its resolved address is allowed.

use std::net::SocketAddr;

use super::address::is_public;
use crate::settings::network::{Endpoint, HostPattern, NetHost, is_subdomain};

/// The ports allowed by an entry that has no port.
pub(in crate::net) const WEB_PORTS: [u16; 2] = [80, 443];

pub(in crate::net) struct AllowList(pub(in crate::net) Vec<HostPattern>);

/// Whether `deny_hosts` has `target`. An entry without a port stands for every port.
pub(in crate::net) fn denies(denied: &[HostPattern], target: &Endpoint) -> bool {
    denied.iter().any(|pattern| {
        pattern.port.is_none_or(|port| port == target.port) && has_host(pattern, &target.host)
    })
}

impl AllowList {
    pub(in crate::net) fn lists(&self, target: &Endpoint) -> bool {
        self.0.iter().any(|pattern| matches(pattern, target))
    }

    /// Whether a listed name may be reached at `address`. Whoever controls the name's DNS chooses its address, so a
    /// non-public address must also be listed, for the same port.
    pub(in crate::net) fn permits(&self, address: SocketAddr) -> bool {
        let (ip, port) = (address.ip().to_canonical(), address.port());
        is_public(ip)
            || self.lists(&Endpoint {
                host: ip.into(),
                port,
            })
            || ip.is_loopback()
                && self.lists(&Endpoint {
                    host: NetHost::Name("localhost".to_owned()),
                    port,
                })
    }

    /// Whether some port of the host's loopback is listed.
    pub(in crate::net) fn opens_loopback(&self) -> bool {
        self.0.iter().any(|pattern| pattern.host.is_loopback())
    }
}

fn matches(pattern: &HostPattern, target: &Endpoint) -> bool {
    let port_matches = pattern
        .port
        .map_or(WEB_PORTS.contains(&target.port), |port| port == target.port);
    port_matches && has_host(pattern, &target.host)
}

fn has_host(pattern: &HostPattern, host: &NetHost) -> bool {
    match (&pattern.host, host) {
        (_, NetHost::Address(address)) if pattern.is_any() => is_public(*address),
        // An upstream proxy resolves names itself, so those that are local by their form must not reach it.
        (_, NetHost::Name(name)) if pattern.is_any() => {
            name.contains('.')
                && !["localhost", "local", "internal", "lan", "home.arpa"]
                    .iter()
                    .any(|domain| is_subdomain(name, domain))
        }
        (NetHost::Name(domain), NetHost::Name(name)) if pattern.wildcard => {
            is_subdomain(name, domain)
        }
        (listed, wanted) => listed == wanted,
    }
}
