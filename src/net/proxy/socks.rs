//! The messages of SOCKS5 (RFC 1928), for serving the sandbox and for talking to an upstream proxy.

use std::io;
use std::net::IpAddr;

use crate::net::transport::socket::Parsed;
use crate::settings::network::{Endpoint, NetHost};

pub(in crate::net) const VERSION: u8 = 5;
pub(in crate::net) const CONNECT: u8 = 1;

pub(in crate::net) const NO_AUTHENTICATION: u8 = 0;
pub(in crate::net) const PASSWORD: u8 = 2;
pub(in crate::net) const NO_ACCEPTABLE_METHOD: u8 = 0xff;

pub(in crate::net) const SUCCEEDED: u8 = 0;
pub(in crate::net) const NOT_ALLOWED: u8 = 2;
pub(in crate::net) const HOST_UNREACHABLE: u8 = 4;
pub(in crate::net) const CONNECTION_REFUSED: u8 = 5;
pub(in crate::net) const COMMAND_NOT_SUPPORTED: u8 = 7;
pub(in crate::net) const ADDRESS_NOT_SUPPORTED: u8 = 8;

const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;

/// A request or a reply, which have the same shape.
#[derive(Debug, PartialEq)]
pub(in crate::net) struct SocksMessage {
    /// The command of a request, or the result of a reply.
    pub(in crate::net) code: u8,
    /// `None` if the name is not a valid one.
    pub(in crate::net) target: Option<Endpoint>,
}

/// Returns the authentication methods that a client offers.
pub(in crate::net) fn parse_greeting(bytes: &[u8]) -> Parsed<Vec<u8>, io::Error> {
    match bytes {
        [] | [VERSION] => Ok(None),
        [VERSION, count, rest @ ..] => Ok(rest
            .get(..usize::from(*count))
            .map(|all| (all.to_vec(), all.len() + 2))),
        _ => Err(not_socks()),
    }
}

/// Returns the second byte of a two-byte reply: the chosen method, or the status of password authentication.
pub(in crate::net) fn parse_choice(bytes: &[u8]) -> Parsed<u8, io::Error> {
    Ok(bytes.get(1).map(|&choice| (choice, 2)))
}

pub(in crate::net) fn parse_message(bytes: &[u8]) -> Parsed<SocksMessage, io::Error> {
    let Some(&[version, code, _, kind, name_length]) = bytes.first_chunk() else {
        return Ok(None);
    };
    let (start, end) = match (version, kind) {
        (VERSION, IPV4) => (4, 8),
        (VERSION, IPV6) => (4, 20),
        (VERSION, NAME) => (5, 5 + usize::from(name_length)),
        _ => return Err(not_socks()),
    };
    let Some(&[high, low]) = bytes.get(end..end + 2) else {
        return Ok(None);
    };
    let address = &bytes[start..end];
    let host = match kind {
        IPV4 => <[u8; 4]>::try_from(address)
            .ok()
            .map(|octets| IpAddr::from(octets).into()),
        IPV6 => <[u8; 16]>::try_from(address)
            .ok()
            .map(|octets| IpAddr::from(octets).into()),
        _ => str::from_utf8(address).ok().and_then(NetHost::parse),
    };
    let target = host.map(|host| Endpoint {
        host,
        port: u16::from_be_bytes([high, low]),
    });
    Ok(Some((SocksMessage { code, target }, end + 2)))
}

pub(in crate::net) fn connect_request(target: &Endpoint) -> Vec<u8> {
    let address = match &target.host {
        NetHost::Address(IpAddr::V4(address)) => [&[IPV4][..], &address.octets()].concat(),
        NetHost::Address(IpAddr::V6(address)) => [&[IPV6][..], &address.octets()].concat(),
        NetHost::Name(name) => [&[NAME, name.len() as u8], name.as_bytes()].concat(),
    };
    [
        &[VERSION, CONNECT, 0][..],
        &address,
        &target.port.to_be_bytes(),
    ]
    .concat()
}

/// Builds a reply with a zero bound address, so that the host's own address is not revealed.
pub(in crate::net) fn reply(code: u8) -> [u8; 10] {
    [VERSION, code, 0, IPV4, 0, 0, 0, 0, 0, 0]
}

/// The request of RFC 1929.
pub(in crate::net) fn password_request(user: &[u8], password: &[u8]) -> io::Result<Vec<u8>> {
    let length = |text: &[u8]| {
        u8::try_from(text.len()).map_err(|_| io::Error::other("its login is over 255 bytes"))
    };
    Ok([&[1, length(user)?], user, &[length(password)?], password].concat())
}

fn not_socks() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the message is not SOCKS5")
}
