//! Validates the network settings and binds host ports, so that errors come before the sandbox starts.

use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use super::error::{MAX_PORTS, NetworkError};
use super::proxy::environment;
use super::proxy::rules::allow_list::AllowList;
use super::proxy::serve::Proxy;
use super::proxy::upstream::Upstreams;
use super::secrets::Secrets;
use super::server::{NetworkServer, Service};
use super::transport::dial::SocketSource;
use crate::host::Environment;
use crate::settings::network::{HostPattern, NetworkSettings, Publish, Relay, RelayTarget};

/// Above the kernel's default ephemeral port range, and far from common server ports.
const FIRST_PROXY_PORT: u16 = 61080;

/// The network of one launch, with its host ports already bound.
pub(crate) struct NetworkSetup {
    proxy: Option<(u16, Box<Proxy>)>,
    relays: Vec<Relay>,
    published: Vec<(TcpListener, u16)>,
}

impl NetworkSetup {
    pub(crate) fn new(
        network: &NetworkSettings,
        caller_env: &[(OsString, OsString)],
    ) -> Result<Self, NetworkError> {
        let relays = distinct(&network.relays, "relays")?;
        let publish = distinct(&network.publish, "publish")?;
        check_ports(&relays, &publish)?;
        let is_free = |port: &u16| {
            !relays.iter().any(|relay| relay.port == *port)
                && !publish.iter().any(|entry| entry.port == *port)
        };
        let proxy_port = (FIRST_PROXY_PORT..u16::MAX)
            .find(is_free)
            .unwrap_or(u16::MAX);
        let proxy = network
            .allow_hosts
            .as_deref()
            .map(|patterns| new_proxy(network, patterns, caller_env))
            .transpose()?;
        Ok(Self {
            proxy: proxy.map(|proxy| (proxy_port, proxy)),
            relays: relays
                .into_iter()
                .map(with_real_path)
                .collect::<Result<_, _>>()?,
            published: publish
                .into_iter()
                .map(bind_host_port)
                .collect::<Result<_, _>>()?,
        })
    }

    /// The TCP listeners that the launch must create inside the sandbox's network namespace.
    pub(crate) fn inside_addresses(&self) -> Vec<SocketAddr> {
        let ports = self
            .proxy
            .iter()
            .map(|(port, _)| *port)
            .chain(self.relays.iter().map(|relay| relay.port));
        ports
            .map(|port| (Ipv4Addr::LOCALHOST, port).into())
            .collect()
    }

    /// Replaces the caller's proxy settings with the sandbox's. Does nothing if no network setting is in use.
    pub(crate) fn adjust_environment(&self, environment: &mut Environment) {
        if self.proxy.is_some() || !self.relays.is_empty() || !self.published.is_empty() {
            environment::remove_proxy_settings(environment);
        }
        if let Some((port, proxy)) = &self.proxy {
            environment::point_to_proxy(environment, *port, proxy.allowed.opens_loopback());
            proxy.secrets.point_to_trust_files(environment);
        }
    }

    pub(crate) fn secrets(&self) -> Secrets {
        self.proxy
            .as_ref()
            .map(|(_, proxy)| proxy.secrets.clone())
            .unwrap_or_default()
    }

    /// The files that make programs trust the proxy, by their paths inside.
    pub(crate) fn trust_files(&self) -> Vec<(&'static str, Vec<u8>)> {
        self.secrets().trust_files()
    }

    /// Starts serving. `listeners` are bound to `inside_addresses`, in that order. `inside_socket` gives a fresh TCP
    /// socket of the sandbox's namespace; published ports need it, and so does the proxy if loopback is listed.
    pub(crate) fn serve(
        self,
        listeners: Vec<OwnedFd>,
        inside_socket: Box<SocketSource>,
    ) -> io::Result<NetworkServer> {
        if listeners.len() != self.inside_addresses().len() {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "the launch gave the wrong number of listeners",
            ));
        }
        let proxy = self
            .proxy
            .into_iter()
            .map(|(_, proxy)| Service::Proxy(proxy));
        let relays = self
            .relays
            .into_iter()
            .map(|relay| Service::Relay(relay.target));
        let inside = listeners
            .into_iter()
            .map(TcpListener::from)
            .zip(proxy.chain(relays));
        let published = self
            .published
            .into_iter()
            .map(|(listener, inside_port)| (listener, Service::Publish { inside_port }));
        NetworkServer::start(inside.chain(published).collect(), inside_socket.into())
    }
}

impl fmt::Debug for NetworkSetup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NetworkSetup")
            .field("inside_addresses", &self.inside_addresses())
            .finish_non_exhaustive()
    }
}

/// Removes duplicates, since a flag may repeat an entry of the config file.
fn distinct<'a, T: PartialEq>(
    entries: &'a [T],
    setting: &'static str,
) -> Result<Vec<&'a T>, NetworkError> {
    if entries.len() > MAX_PORTS {
        return Err(NetworkError::TooMany { setting });
    }
    let mut unique = Vec::new();
    for entry in entries {
        if !unique.contains(&entry) {
            unique.push(entry);
        }
    }
    Ok(unique)
}

fn check_ports(relays: &[&Relay], publish: &[&Publish]) -> Result<(), NetworkError> {
    for (index, &&Relay { port, .. }) in relays.iter().enumerate() {
        if relays[..index].iter().any(|earlier| earlier.port == port) {
            return Err(NetworkError::RelayedTwice { port });
        }
        if publish.iter().any(|entry| entry.port == port) {
            return Err(NetworkError::RelayedAndPublished { port });
        }
    }
    for (index, entry) in publish.iter().enumerate() {
        if publish[..index]
            .iter()
            .any(|earlier| earlier.host_port == entry.host_port)
        {
            return Err(NetworkError::PublishedTwice {
                port: entry.host_port,
            });
        }
    }
    Ok(())
}

fn new_proxy(
    network: &NetworkSettings,
    patterns: &[HostPattern],
    caller_env: &[(OsString, OsString)],
) -> Result<Box<Proxy>, NetworkError> {
    let upstreams = if patterns.is_empty() {
        Upstreams::default()
    } else {
        Upstreams::from_environment(caller_env)?
    };
    Ok(Box::new(Proxy {
        allowed: AllowList(patterns.to_vec()),
        denied: network.deny_hosts.clone(),
        upstreams,
        secrets: Secrets::load(&network.secrets, caller_env)?,
    }))
}

fn bind_host_port(
    &Publish { host_port, port }: &Publish,
) -> Result<(TcpListener, u16), NetworkError> {
    match TcpListener::bind((Ipv4Addr::LOCALHOST, host_port)) {
        Ok(listener) => Ok((listener, port)),
        Err(cause) => Err(NetworkError::HostPort {
            host_port,
            port,
            cause,
        }),
    }
}

/// Resolves symlinks in a relay's socket path once. Later connections follow none.
fn with_real_path(relay: &Relay) -> Result<Relay, NetworkError> {
    let mut relay = relay.clone();
    if let RelayTarget::Unix(path) = &mut relay.target {
        *path = real_socket_path(path).map_err(|cause| NetworkError::RelaySocket {
            path: path.clone(),
            cause,
        })?;
    }
    Ok(relay)
}

/// The socket need not exist yet, since its server may still be starting, but its directory must.
fn real_socket_path(path: &Path) -> io::Result<PathBuf> {
    match fs::metadata(path) {
        Ok(found) if found.file_type().is_socket() => fs::canonicalize(path),
        Ok(_) => Err(io::Error::other("it is not a socket")),
        Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => {
            let path = std::path::absolute(path)?;
            let (directory, name) = path.parent().zip(path.file_name()).ok_or(error)?;
            Ok(fs::canonicalize(directory)?.join(name))
        }
        Err(error) => Err(error),
    }
}
