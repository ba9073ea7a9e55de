//! The caller's own proxy, as its environment names it. Hosts that `allow_hosts` lists are reached through it.

use std::ffi::OsString;
use std::io;

use super::{response, socks};
use crate::net::error::NetworkError;
use crate::net::proxy::rules::address::Cidr;
use crate::net::transport::socket::Socket;
use crate::net::transport::stop::Deadline;
use crate::settings::network::{Endpoint, NetHost, is_subdomain, parse_port, split_port};

/// Lower case takes precedence, as in most programs.
const FOR_PLAIN_HTTP: [&str; 4] = ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"];
const FOR_TUNNELS: [&str; 4] = ["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"];
const FOR_EXCEPTIONS: [&str; 2] = ["no_proxy", "NO_PROXY"];

#[derive(Clone, Copy, PartialEq)]
pub(in crate::net) enum Traffic {
    PlainHttp,
    Tunnel,
}

#[derive(Default)]
pub(in crate::net) struct Upstreams {
    plain_http: Option<Upstream>,
    tunnels: Option<Upstream>,
    exceptions: String,
}

impl Upstreams {
    pub(in crate::net) fn from_environment(
        environment: &[(OsString, OsString)],
    ) -> Result<Self, NetworkError> {
        let first_set = |names: &[&'static str]| {
            names.iter().find_map(|&wanted| {
                let (_, value) = environment
                    .iter()
                    .find(|(name, value)| name == wanted && !value.is_empty())?;
                Some((wanted, value.to_string_lossy()))
            })
        };
        let upstream = |names| {
            first_set(names)
                .map(|(variable, url)| {
                    Upstream::parse(&url).ok_or(NetworkError::Upstream { variable })
                })
                .transpose()
        };
        Ok(Self {
            plain_http: upstream(&FOR_PLAIN_HTTP)?,
            tunnels: upstream(&FOR_TUNNELS)?,
            exceptions: first_set(&FOR_EXCEPTIONS)
                .map(|(_, list)| list.into_owned())
                .unwrap_or_default(),
        })
    }

    /// The proxy to go through, or `None` for a direct connection.
    pub(in crate::net) fn choose(&self, target: &Endpoint, traffic: Traffic) -> Option<&Upstream> {
        let upstream = if traffic == Traffic::PlainHttp {
            &self.plain_http
        } else {
            &self.tunnels
        };
        let mut exceptions = self.exceptions.split([',', ' ']);
        // Through a proxy, loopback would be the proxy's own.
        if target.host.is_loopback() || exceptions.any(|entry| exempts(entry, target)) {
            return None;
        }
        upstream.as_ref()
    }
}

/// One entry of `no_proxy`: `*`, a network, an address, or a name with its subdomains; the last two with any port.
fn exempts(entry: &str, target: &Endpoint) -> bool {
    if let (Some((first, prefix)), NetHost::Address(address)) =
        (entry.split_once('/'), &target.host)
    {
        let (Ok(first), Ok(prefix)) = (first.parse(), prefix.parse()) else {
            return false;
        };
        return Cidr(first, prefix).contains(*address);
    }
    let (host, port) = split_port(entry);
    let host_matches = match (
        NetHost::parse(host.trim_start_matches(['*', '.'])),
        &target.host,
    ) {
        (Some(NetHost::Name(domain)), NetHost::Name(name)) => {
            *name == domain || is_subdomain(name, &domain)
        }
        (Some(listed), wanted) => listed == *wanted,
        (None, _) => host == "*",
    };
    host_matches && port.is_none_or(|port| parse_port(port) == Some(target.port))
}

/// Has no `Debug`, since it holds a password.
pub(in crate::net) struct Upstream {
    pub(in crate::net) address: Endpoint,
    pub(in crate::net) speaks_http: bool,
    login: Option<(Vec<u8>, Vec<u8>)>,
}

impl Upstream {
    pub(in crate::net) fn parse(url: &str) -> Option<Self> {
        let (scheme, rest) = url.trim().split_once("://").unwrap_or(("http", url.trim()));
        let (speaks_http, default_port) = match scheme.to_ascii_lowercase().as_str() {
            "http" => (true, 80),
            "socks" | "socks5" | "socks5h" => (false, 1080),
            _ => return None,
        };
        let (login, address) = rest
            .rsplit_once('@')
            .map_or((None, rest), |(login, address)| (Some(login), address));
        let login = login.map(|login| login.split_once(':').unwrap_or((login, "")));
        Some(Self {
            address: Endpoint::parse(address.trim_end_matches('/'), Some(default_port))?,
            speaks_http,
            login: login.map(|(user, password)| (percent_decode(user), percent_decode(password))),
        })
    }

    /// The `Proxy-Authorization` header line, or an empty string if there is no login.
    pub(in crate::net) fn authorization(&self) -> String {
        let Some((user, password)) = &self.login else {
            return String::new();
        };
        format!(
            "Proxy-Authorization: Basic {}\r\n",
            base64(&[user, &b":"[..], password].concat())
        )
    }

    /// Asks the proxy on `socket` for a tunnel to `target`. The proxy's reply is never forwarded to the sandbox.
    pub(in crate::net) fn open_tunnel(
        &self,
        socket: &mut Socket,
        target: &Endpoint,
        deadline: Deadline<'_>,
    ) -> io::Result<()> {
        let (code, is_open) = if self.speaks_http {
            let request = format!(
                "CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{}\r\n",
                self.authorization()
            );
            socket.write_all(request.as_bytes(), deadline)?;
            let status = socket.read_message(response::parse_head, deadline)?.status;
            (status, (200..300).contains(&status))
        } else {
            self.greet_socks(socket, deadline)?;
            socket.write_all(&socks::connect_request(target), deadline)?;
            let code = socket.read_message(socks::parse_message, deadline)?.code;
            (code.into(), code == socks::SUCCEEDED)
        };
        if is_open {
            Ok(())
        } else {
            Err(io::Error::other(format!("it answered {code}")))
        }
    }

    fn greet_socks(&self, socket: &mut Socket, deadline: Deadline<'_>) -> io::Result<()> {
        let methods: &[u8] = match self.login {
            Some(_) => &[socks::NO_AUTHENTICATION, socks::PASSWORD],
            None => &[socks::NO_AUTHENTICATION],
        };
        socket.write_all(
            &[&[socks::VERSION, methods.len() as u8], methods].concat(),
            deadline,
        )?;
        let is_accepted = match (
            socket.read_message(socks::parse_choice, deadline)?,
            &self.login,
        ) {
            (socks::PASSWORD, Some((user, password))) => {
                socket.write_all(&socks::password_request(user, password)?, deadline)?;
                socket.read_message(socks::parse_choice, deadline)? == socks::SUCCEEDED
            }
            (method, _) => method == socks::NO_AUTHENTICATION,
        };
        if is_accepted {
            Ok(())
        } else {
            Err(io::Error::other("it refused the login"))
        }
    }
}

fn percent_decode(text: &str) -> Vec<u8> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let (mut rest, mut decoded) = (text.as_bytes(), Vec::new());
    while let [first, tail @ ..] = rest {
        let escaped = match rest {
            [b'%', high, low, ..] => digit(high)
                .zip(digit(low))
                .map(|(high, low)| (high << 4 | low) as u8),
            _ => None,
        };
        decoded.push(escaped.unwrap_or(*first));
        rest = if escaped.is_some() { &tail[2..] } else { tail };
    }
    decoded
}

fn base64(bytes: &[u8]) -> String {
    const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let encode_group = |group: &[u8]| {
        let bits = group
            .iter()
            .fold(0, |bits, &byte| bits << 8 | usize::from(byte))
            << (8 * (3 - group.len()));
        [0, 1, 2, 3].map(|place| {
            if place > group.len() {
                '='
            } else {
                DIGITS[bits >> (18 - 6 * place) & 63].into()
            }
        })
    };
    bytes.chunks(3).flat_map(encode_group).collect()
}
