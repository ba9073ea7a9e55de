//! Hosts and ports in canonical form, so that different spellings of one host compare equal.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

const MAX_NAME: usize = 253;
const MAX_LABEL: usize = 63;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum NetHost {
    /// In lower case, without a trailing dot, and never something that a resolver would read as an address.
    Name(String),
    /// Never an IPv4 address mapped into IPv6.
    Address(IpAddr),
}

impl NetHost {
    /// Reads a name or an address in any spelling that the C library accepts. IPv6 may stand in brackets.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        if text.contains(':') {
            let bare = text
                .strip_prefix('[')
                .and_then(|rest| rest.strip_suffix(']'))
                .unwrap_or(text);
            return bare
                .parse::<Ipv6Addr>()
                .ok()
                .map(|address| IpAddr::from(address).into());
        }
        let name = text.strip_suffix('.').unwrap_or(text);
        if name.len() > MAX_NAME || !name.split('.').all(is_label) {
            return None;
        }
        let name = name.to_ascii_lowercase();
        if name.rsplit('.').next().is_some_and(looks_numeric) {
            return parse_legacy_ipv4(&name).map(|address| Self::Address(address.into()));
        }
        Some(Self::Name(name))
    }

    /// Whether this is loopback by definition, without asking a resolver (RFC 6761).
    pub(crate) fn is_loopback(&self) -> bool {
        match self {
            Self::Name(name) => name == "localhost" || is_subdomain(name, "localhost"),
            Self::Address(address) => address.is_loopback(),
        }
    }
}

impl From<IpAddr> for NetHost {
    fn from(address: IpAddr) -> Self {
        Self::Address(address.to_canonical())
    }
}

impl fmt::Display for NetHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Address(IpAddr::V4(address)) => address.fmt(f),
            Self::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}

/// The destination of a connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Endpoint {
    pub(crate) host: NetHost,
    pub(crate) port: u16,
}

impl Endpoint {
    /// Reads `HOST:PORT`, or a bare `HOST` if there is a default port.
    pub(crate) fn parse(text: &str, default_port: Option<u16>) -> Option<Self> {
        let (host, port) = split_port(text);
        Some(Self {
            host: NetHost::parse(host)?,
            port: port.map_or(default_port, parse_port)?,
        })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// Splits `HOST[:PORT]`. The colons of an IPv6 address separate no port unless the address is in brackets.
pub(crate) fn split_port(text: &str) -> (&str, Option<&str>) {
    match text.rsplit_once(':') {
        Some((host, port)) if host.ends_with(']') || !host.contains(':') => (host, Some(port)),
        _ => (text, None),
    }
}

pub(crate) fn parse_port(text: &str) -> Option<u16> {
    text.parse()
        .ok()
        .filter(|&port| port != 0 && !text.starts_with('+'))
}

/// Whether `name` is a subdomain of `domain`, at any depth.
pub(crate) fn is_subdomain(name: &str, domain: &str) -> bool {
    name.strip_suffix(domain)
        .is_some_and(|front| front.ends_with('.'))
}

/// The user information, the host with its port, and the rest of a URL whose `scheme://` is already gone.
pub(crate) fn split_authority(text: &str) -> (Option<&str>, &str, &str) {
    let (authority, rest) = text.split_at(text.find(['/', '?', '#']).unwrap_or(text.len()));
    match authority.rsplit_once('@') {
        Some((user, host)) => (Some(user), host, rest),
        None => (None, authority, rest),
    }
}

/// As in RFC 1123, with the underscores that container and service names have.
fn is_label(label: &str) -> bool {
    (1..=MAX_LABEL).contains(&label.len())
        && label
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_')
        && !label.starts_with('-')
        && !label.ends_with('-')
}

fn looks_numeric(label: &str) -> bool {
    match label.strip_prefix("0x") {
        Some(digits) => digits.bytes().all(|byte| byte.is_ascii_hexdigit()),
        None => label.bytes().all(|byte| byte.is_ascii_digit()),
    }
}

/// The forms of `inet_aton`: one to four numbers in base 8, 10 or 16, of which the last fills the remaining bytes.
fn parse_legacy_ipv4(text: &str) -> Option<Ipv4Addr> {
    let numbers: Vec<u32> = text.split('.').map(parse_c_number).collect::<Option<_>>()?;
    let (last, leading) = numbers
        .split_last()
        .filter(|(_, leading)| leading.len() < 4)?;
    let mut octets = last.to_be_bytes();
    for (octet, &number) in octets.iter_mut().zip(leading) {
        if *octet != 0 {
            return None;
        }
        *octet = u8::try_from(number).ok()?;
    }
    Some(octets.into())
}

fn parse_c_number(text: &str) -> Option<u32> {
    match text.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16).ok(),
        None => u32::from_str_radix(text, if text.starts_with('0') { 8 } else { 10 }).ok(),
    }
}
