//! Which addresses are not on the public internet. The proxy connects to one only if it is itself listed.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// An IP network: its first address and prefix length.
pub(in crate::net) struct Cidr(pub(in crate::net) IpAddr, pub(in crate::net) u32);

impl Cidr {
    pub(in crate::net) fn contains(&self, address: IpAddr) -> bool {
        let shared_bits = match (self.0, address) {
            (IpAddr::V4(first), IpAddr::V4(address)) => {
                (first.to_bits() ^ address.to_bits()).leading_zeros()
            }
            (IpAddr::V6(first), IpAddr::V6(address)) => {
                (first.to_bits() ^ address.to_bits()).leading_zeros()
            }
            _ => return false,
        };
        shared_bits >= self.1
    }
}

const fn v4(a: u8, b: u8, c: u8, d: u8, prefix: u32) -> Cidr {
    Cidr(IpAddr::V4(Ipv4Addr::new(a, b, c, d)), prefix)
}

const fn v6(a: u16, b: u16, prefix: u32) -> Cidr {
    Cidr(IpAddr::V6(Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0)), prefix)
}

const NOT_PUBLIC: &[Cidr] = &[
    v4(0, 0, 0, 0, 8),        // "this host": Linux connects 0.0.0.0 to loopback
    v4(10, 0, 0, 0, 8),       // private
    v4(100, 64, 0, 0, 10),    // carrier-grade NAT and mesh VPNs
    v4(127, 0, 0, 0, 8),      // loopback
    v4(168, 63, 129, 16, 32), // Azure's host agent, which looks public
    v4(169, 254, 0, 0, 16),   // link-local, where clouds serve credentials
    v4(172, 16, 0, 0, 12),    // private
    v4(192, 0, 0, 0, 24),     // protocol assignments
    v4(192, 0, 2, 0, 24),     // documentation
    v4(192, 88, 99, 0, 24),   // 6to4 relays
    v4(192, 168, 0, 0, 16),   // private
    v4(198, 18, 0, 0, 15),    // for benchmarks, and used as private space
    v4(198, 51, 100, 0, 24),  // documentation
    v4(203, 0, 113, 0, 24),   // documentation
    v4(224, 0, 0, 0, 3),      // multicast, reserved and broadcast
    v6(0x2001, 0, 23), // protocol assignments, with Teredo, which tunnels to any IPv4 address
    v6(0x2001, 0xdb8, 32), // documentation
    v6(0x3fff, 0, 20), // documentation
];

/// All of public IPv6. Loopback, link-local, unique-local and multicast addresses lie outside it.
const GLOBAL_UNICAST: Cidr = v6(0x2000, 0, 3);
const NAT64: Cidr = v6(0x64, 0xff9b, 96);
const SIX_TO_FOUR: Cidr = v6(0x2002, 0, 16);

pub(in crate::net) fn is_public(address: IpAddr) -> bool {
    let address = final_destination(address);
    (address.is_ipv4() || GLOBAL_UNICAST.contains(address))
        && !NOT_PUBLIC.iter().any(|range| range.contains(address))
}

/// The IPv4 address embedded in a NAT64, 6to4 or IPv4-mapped address. Any other address is returned unchanged.
fn final_destination(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(bits) if NAT64.contains(address) => {
            Ipv4Addr::from_bits(bits.to_bits() as u32).into()
        }
        IpAddr::V6(bits) if SIX_TO_FOUR.contains(address) => {
            Ipv4Addr::from_bits((bits.to_bits() >> 80) as u32).into()
        }
        _ => address.to_canonical(),
    }
}
