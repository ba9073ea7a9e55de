//! The proxy's two checks against `allow_hosts`: whether a host is listed, and whether its resolved address is allowed.

use std::net::SocketAddr;

use super::address::is_public;
use crate::settings::network::{Endpoint, HostPattern, NetHost, is_subdomain};

/// The ports allowed by an entry that has no port.
pub(in crate::net) const WEB_PORTS: [u16; 2] = [80, 443];

pub(in crate::net) struct AllowList(pub(in crate::net) Vec<HostPattern>);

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
    let host_matches = match (&pattern.host, &target.host) {
        (NetHost::Name(domain), NetHost::Name(name)) if pattern.wildcard => {
            is_subdomain(name, domain)
        }
        (listed, wanted) => listed == wanted,
    };
    port_matches && host_matches
}
