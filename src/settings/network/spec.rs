//! Parses the values of `allow_hosts`, `relays` and `publish`. Errors suggest the correct syntax.

use std::ffi::OsStr;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::endpoint::{Endpoint, NetHost, parse_port, split_authority, split_port};

/// Room for a port and the longest path.
const MAX_LENGTH: usize = 4200;

/// A misspelt value. The message does not repeat the value, which may be a URL with a password in it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum SpecError {
    #[error("a host is wanted, not a URL; write {spelling:?}")]
    Url { spelling: String },
    #[error("a wildcard stands for the subdomains of a name; write it as in {spelling:?}")]
    Wildcard { spelling: String },
    #[error("this spelling of an address is easily misread; write \"{spelling}\"")]
    Address { spelling: Ipv4Addr },
    #[error("{port:?} is not a port; write a number from 1 to 65535, as in {example:?}")]
    Port { port: String, example: &'static str },
    #[error("a name must be ASCII; write its punycode form, as in \"xn--bcher-kva.example\"")]
    NotAscii,
    #[error(
        "write one HOST[:PORT], as in \"example.com\", \"*.example.com\", \"10.0.0.5:5432\" or \"[::1]:8080\""
    )]
    Host,
    #[error(
        "write PORT=HOST:PORT or PORT=SOCKET_PATH, as in \"5432=localhost:5432\" or \"9119=./agent.sock\""
    )]
    Relay,
    #[error(
        "write PORT or HOSTPORT:PORT, as in \"8080:3000\"; the host's side is always 127.0.0.1"
    )]
    Publish,
    #[error("it is longer than {MAX_LENGTH} bytes")]
    TooLong,
    #[error("there is no such group of hosts; the groups are {}", Vec::from_iter(groups().map(|(name, _)| format!("@{name}"))).join(", "))]
    Group,
    #[error(
        "write NAME@HOST[:PORT][,HOST...] for the variable NAME, or a table with `name`, `hosts`, and `file` or `command`"
    )]
    Secret,
    #[error(
        "a secret's value is never written here, where others can read it; export the variable, and write NAME@HOST"
    )]
    SecretValue,
    #[error("a secret for `*` could be sent anywhere; name the hosts that may have it")]
    SecretForAny,
}

/// Each line has a group's name and then its hosts.
fn groups() -> impl Iterator<Item = (&'static str, &'static str)> {
    include_str!("groups.txt")
        .lines()
        .filter_map(|line| line.split_once(' '))
}

/// An entry of `secrets`. It never holds the value.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Secret {
    pub(crate) name: String,
    pub(crate) hosts: Vec<HostPattern>,
    pub(crate) source: SecretSource,
    /// It is dropped if its variable is not set.
    pub(crate) is_optional: bool,
    /// More variables that get the placeholder.
    pub(crate) aliases: Vec<String>,
    pub(crate) placeholder: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum SecretSource {
    #[default]
    Variable,
    File(PathBuf),
    Command(Vec<std::ffi::OsString>),
}

/// The network settings of a sandbox.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct NetworkSettings {
    /// `None` means no proxy; an empty list means a proxy that refuses every host.
    pub(crate) allow_hosts: Option<Vec<HostPattern>>,
    pub(crate) deny_hosts: Vec<HostPattern>,
    pub(crate) secrets: Vec<Secret>,
    pub(crate) relays: Vec<Relay>,
    pub(crate) publish: Vec<Publish>,
}

/// An entry of `allow_hosts`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct HostPattern {
    pub(crate) host: NetHost,
    /// Matches the subdomains of `host`, but not `host` itself.
    pub(crate) wildcard: bool,
    /// `None` means ports 80 and 443.
    pub(crate) port: Option<u16>,
}

impl HostPattern {
    /// `*`: every public host. No real host has that name.
    pub(crate) fn any() -> Self {
        Self {
            host: NetHost::Name("*".into()),
            wildcard: false,
            port: None,
        }
    }

    pub(crate) fn is_any(&self) -> bool {
        matches!(&self.host, NetHost::Name(name) if name == "*")
    }

    pub(crate) fn parse_with_groups(text: &OsStr) -> Result<Vec<Self>, SpecError> {
        let Some(wanted) = trimmed(text)?.strip_prefix(b"@") else {
            return Ok(vec![Self::parse(text)?]);
        };
        let (_, hosts) = groups()
            .find(|(name, _)| name.as_bytes().eq_ignore_ascii_case(wanted))
            .ok_or(SpecError::Group)?;
        hosts
            .split(' ')
            .map(|host| Self::parse(host.as_ref()))
            .collect()
    }

    pub(crate) fn parse(text: &OsStr) -> Result<Self, SpecError> {
        let text = str::from_utf8(trimmed(text)?).map_err(|_| SpecError::NotAscii)?;
        refuse_url(text)?;
        let (host, port) = split_port(text);
        if host == "*" {
            return Ok(Self {
                port: port.map(|port| checked_port(port, "*:8443")).transpose()?,
                ..Self::any()
            });
        }
        let (wildcard, host) = host
            .strip_prefix("*.")
            .map_or((false, host), |domain| (true, domain));
        if host.contains('*') || host.starts_with('.') {
            return Err(wildcard_error(host));
        }
        let host = plain_host(host)?;
        if wildcard && matches!(host, NetHost::Address(_)) {
            return Err(wildcard_error(""));
        }
        Ok(Self {
            host,
            wildcard,
            port: port
                .map(|port| checked_port(port, "example.com:8443"))
                .transpose()?,
        })
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.wildcard { "*." } else { "" }, self.host)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

/// An entry of `relays`: a port of the sandbox's loopback, and where on the host it leads.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Relay {
    pub(crate) port: u16,
    pub(crate) target: RelayTarget,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum RelayTarget {
    Tcp(Endpoint),
    Unix(PathBuf),
}

impl Relay {
    pub(crate) fn parse(text: &OsStr) -> Result<Self, SpecError> {
        let text = trimmed(text)?;
        let equals = text
            .iter()
            .position(|&byte| byte == b'=')
            .ok_or(SpecError::Relay)?;
        let port = checked_port(
            String::from_utf8_lossy(&text[..equals]).trim_end(),
            RELAY_EXAMPLE,
        )?;
        Ok(Self {
            port,
            target: RelayTarget::parse(text[equals + 1..].trim_ascii_start(), port)?,
        })
    }

    /// The path of the host's socket, if the target is one.
    pub(crate) fn socket_path(&self) -> Option<&Path> {
        match &self.target {
            RelayTarget::Unix(path) => Some(path),
            RelayTarget::Tcp(_) => None,
        }
    }

    pub(crate) fn socket_path_mut(&mut self) -> Option<&mut PathBuf> {
        match &mut self.target {
            RelayTarget::Unix(path) => Some(path),
            RelayTarget::Tcp(_) => None,
        }
    }
}

const RELAY_EXAMPLE: &str = "5432=localhost:5432";

impl RelayTarget {
    fn parse(bytes: &[u8], inside_port: u16) -> Result<Self, SpecError> {
        let text = String::from_utf8_lossy(bytes);
        let url = |target: &str| SpecError::Url {
            spelling: format!("{inside_port}={target}"),
        };
        if let Some(path) = text
            .strip_prefix("unix:")
            .filter(|rest| parse_port(rest).is_none())
        {
            return Err(url(path.strip_prefix("//").unwrap_or(path)));
        }
        if let Some((scheme, rest)) = text.split_once("://") {
            let default_port = if scheme == "https" { 443 } else { 80 };
            let target = Endpoint::parse(split_authority(rest).1, Some(default_port))
                .ok_or(SpecError::Relay)?;
            return Err(url(&target.to_string()));
        }
        if (text.contains('/') || text.ends_with(".sock") || text.ends_with(".socket"))
            && !text.contains('\0')
        {
            return Ok(Self::Unix(OsStr::from_bytes(bytes).into()));
        }
        let (host, Some(port)) = split_port(&text) else {
            return Err(SpecError::Relay);
        };
        let host = plain_host(host).map_err(|error| {
            if error == SpecError::Host {
                SpecError::Relay
            } else {
                error
            }
        })?;
        Ok(Self::Tcp(Endpoint {
            host,
            port: checked_port(port, RELAY_EXAMPLE)?,
        }))
    }
}

impl fmt::Display for Relay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.target {
            RelayTarget::Tcp(target) => write!(f, "{}={target}", self.port),
            RelayTarget::Unix(path) => write!(f, "{}={}", self.port, path.display()),
        }
    }
}

/// An entry of `publish`: a port of the host's loopback, and the sandbox's port that it leads to.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Publish {
    pub(crate) host_port: u16,
    pub(crate) port: u16,
}

impl Publish {
    pub(crate) fn parse(text: &OsStr) -> Result<Self, SpecError> {
        let text = String::from_utf8_lossy(trimmed(text)?);
        let (host_port, port) = text.split_once(':').unwrap_or((&text, &text));
        if port.contains(':') || host_port.contains('.') {
            return Err(SpecError::Publish);
        }
        Ok(Self {
            host_port: checked_port(host_port, "8080:3000")?,
            port: checked_port(port, "8080:3000")?,
        })
    }
}

impl fmt::Display for Publish {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host_port, self.port)
    }
}

fn trimmed(text: &OsStr) -> Result<&[u8], SpecError> {
    if text.len() > MAX_LENGTH {
        Err(SpecError::TooLong)
    } else {
        Ok(text.as_bytes().trim_ascii())
    }
}

fn checked_port(text: &str, example: &'static str) -> Result<u16, SpecError> {
    parse_port(text).ok_or_else(|| SpecError::Port {
        port: text.to_owned(),
        example,
    })
}

/// Parses a host, and rejects legacy IPv4 forms: the C library reads `010.0.0.1` as 8.0.0.1, which is rarely intended.
fn plain_host(text: &str) -> Result<NetHost, SpecError> {
    match NetHost::parse(text) {
        // Probably a port without a host. Suggesting the IPv4 address that the number encodes would mislead.
        _ if parse_port(text).is_some() => Err(SpecError::Host),
        Some(NetHost::Address(IpAddr::V4(spelling)))
            if !text.contains(':') && text != spelling.to_string() =>
        {
            Err(SpecError::Address { spelling })
        }
        Some(host) => Ok(host),
        None if text.is_ascii() => Err(SpecError::Host),
        None => Err(SpecError::NotAscii),
    }
}

fn refuse_url(text: &str) -> Result<(), SpecError> {
    let scheme_and_rest = text.split_once("://");
    let (user, host, path) = split_authority(scheme_and_rest.map_or(text, |(_, rest)| rest));
    let spelling = match (scheme_and_rest, user, split_port(host)) {
        (None, None, _) if path.is_empty() => return Ok(()),
        // Probably a network such as 10.0.0.0/8. Suggesting its first address would mislead.
        (None, None, _) if host.parse::<IpAddr>().is_ok() => return Err(SpecError::Host),
        (_, _, ("", _)) => return Err(SpecError::Host),
        (Some(("ssh", _)), _, (name, None)) | (None, Some(_), (name, _)) => format!("{name}:22"),
        _ => host.to_owned(),
    };
    Err(SpecError::Url { spelling })
}

fn wildcard_error(host: &str) -> SpecError {
    let spelling = match NetHost::parse(host.trim_start_matches(['*', '.'])) {
        Some(NetHost::Name(domain)) => format!("*.{domain}"),
        _ => "*.example.com".to_owned(),
    };
    SpecError::Wildcard { spelling }
}
