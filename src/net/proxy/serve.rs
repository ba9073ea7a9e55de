//! One connection to the proxy, which speaks HTTP and SOCKS5 on the same port.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use super::host_log::entry_for;
use super::http::{self, PlainRequest, ProxyRequest};
use super::response::{BAD_GATEWAY, CloseAfterResponse, TUNNEL_OPEN, error_page};
use super::socks;
use super::upstream::{Traffic, Upstream, Upstreams};
use crate::net::proxy::rules::allow_list::{AllowList, denies};
use crate::net::secrets::Secrets;
use crate::net::state::ConnectionPermit;
use crate::net::transport::copier::{Copier, StreamFilter};
use crate::net::transport::dial::{self, CONNECT_TIMEOUT};
use crate::net::transport::pump::{IDLE_LIMIT, pump};
use crate::net::transport::socket::Socket;
use crate::net::transport::stop::Deadline;
use crate::settings::network::{Endpoint, HostPattern};

/// How long a client has to send its request.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a rejected client has to read the error.
const LINGER_TIMEOUT: Duration = Duration::from_secs(5);
/// Most clients show only the status line of the response to CONNECT.
const FORBIDDEN: &str = "403 Forbidden by allow_hosts";

pub(in crate::net) struct Proxy {
    pub(in crate::net) allowed: AllowList,
    pub(in crate::net) denied: Vec<HostPattern>,
    pub(in crate::net) upstreams: Upstreams,
    pub(in crate::net) secrets: Secrets,
}

#[derive(Debug, thiserror::Error)]
enum ConnectError {
    #[error("{target} is not in `allow_hosts`; to allow it, add {entry:?} (--allow-host)", entry = entry_for(.target))]
    NotListed { target: Endpoint },
    #[error("{target} is in `deny_hosts`")]
    Denied { target: Endpoint },
    #[error(
        "{target} has the non-public address {address}; to allow it, add that to `allow_hosts` too"
    )]
    NotPublic {
        target: Endpoint,
        address: SocketAddr,
    },
    #[error("cannot reach {target}: {cause}")]
    Unreachable { target: Endpoint, cause: io::Error },
    #[error("cannot reach {target} through the upstream proxy: {cause}")]
    Upstream { target: Endpoint, cause: io::Error },
}

impl ConnectError {
    fn page(&self) -> Vec<u8> {
        let status = match self {
            Self::NotListed { .. } | Self::Denied { .. } | Self::NotPublic { .. } => FORBIDDEN,
            Self::Unreachable { .. } | Self::Upstream { .. } => BAD_GATEWAY,
        };
        error_page(status, self)
    }

    fn socks_code(&self) -> u8 {
        match self {
            Self::NotListed { .. } | Self::Denied { .. } | Self::NotPublic { .. } => {
                socks::NOT_ALLOWED
            }
            Self::Unreachable { cause, .. } if cause.kind() == io::ErrorKind::ConnectionRefused => {
                socks::CONNECTION_REFUSED
            }
            Self::Unreachable { .. } | Self::Upstream { .. } => socks::HOST_UNREACHABLE,
        }
    }
}

impl Proxy {
    pub(in crate::net) fn serve(
        &self,
        mut client: Socket,
        permit: &ConnectionPermit,
    ) -> io::Result<()> {
        let deadline = Deadline::new(permit.stop(), REQUEST_TIMEOUT);
        client.read_more(deadline)?;
        let connection = ProxyConnection {
            proxy: self,
            permit,
        };
        if client.read_ahead.starts_with(&[socks::VERSION]) {
            return connection.serve_socks(client, deadline);
        }
        match client.read_message(http::parse_request, deadline) {
            Ok(ProxyRequest::Connect(target)) => match connection.open_tunnel(&target) {
                Ok(server) => connection.serve_tunnel(client, server, &target, TUNNEL_OPEN),
                Err(failure) => connection.reject(client, &failure.page()),
            },
            Ok(ProxyRequest::Plain(request)) => connection.forward(client, request),
            Err(bad) => connection.reject(client, &error_page(bad.status(), &bad)),
        }
    }
}

#[derive(Clone, Copy)]
struct ProxyConnection<'a> {
    proxy: &'a Proxy,
    permit: &'a ConnectionPermit,
}

impl<'a> ProxyConnection<'a> {
    fn serve_socks(self, mut client: Socket, deadline: Deadline<'_>) -> io::Result<()> {
        if !client
            .read_message(socks::parse_greeting, deadline)?
            .contains(&socks::NO_AUTHENTICATION)
        {
            return self.reject(client, &[socks::VERSION, socks::NO_ACCEPTABLE_METHOD]);
        }
        client.write_all(&[socks::VERSION, socks::NO_AUTHENTICATION], deadline)?;
        let request = client.read_message(socks::parse_message, deadline)?;
        let server = match request.target {
            _ if request.code != socks::CONNECT => Err(socks::COMMAND_NOT_SUPPORTED),
            None => Err(socks::ADDRESS_NOT_SUPPORTED),
            Some(target) => self
                .open_tunnel(&target)
                .map(|server| (server, target))
                .map_err(|failure| failure.socks_code()),
        };
        match server {
            Ok((server, target)) => {
                self.serve_tunnel(client, server, &target, &socks::reply(socks::SUCCEEDED))
            }
            Err(code) => self.reject(client, &socks::reply(code)),
        }
    }

    /// Passes on one request for an `http://` URL, and its response.
    fn forward(self, mut client: Socket, request: PlainRequest) -> io::Result<()> {
        let (server, head, is_from_proxy) = match self.open_for(&request) {
            Ok(opened) => opened,
            Err(failure) => return self.reject(client, &failure.page()),
        };
        if request.target.host.is_loopback() && self.has_secret(&request.target) && !is_from_proxy {
            client.read_ahead.splice(..0, head);
            return self.proxy.secrets.intercept(
                client,
                server,
                &request.target,
                false,
                self.permit.stop(),
            );
        }
        server.write_all(&head, self.deadline())?;
        let body: Option<Box<dyn StreamFilter>> = if request.upgrades {
            None
        } else {
            Some(Box::new(request.body))
        };
        let response = Box::new(CloseAfterResponse::new(is_from_proxy));
        pump(
            Copier::new(&client, &server, body),
            Copier::new(&server, &client, Some(response)),
            IDLE_LIMIT,
            self.permit.stop(),
        )
    }

    /// Returns a connection for the request, the head to send on it, and whether the upstream proxy will answer.
    fn open_for(self, request: &PlainRequest) -> Result<(Socket, Vec<u8>, bool), ConnectError> {
        // After an upgrade the sandbox's bytes are not parsed, and a proxy may answer TRACE by echoing the request with
        // its password. So both go through a tunnel, whose content the upstream proxy does not interpret.
        let needs_tunnel = request.upgrades || request.method.eq_ignore_ascii_case("TRACE");
        Ok(match self.open(&request.target, Traffic::PlainHttp)? {
            (server, Some(upstream)) if upstream.speaks_http && !needs_tunnel => (
                server,
                request.head_for_proxy(&upstream.authorization()),
                true,
            ),
            (server, upstream) => (
                self.tunnel(server, upstream, &request.target)?,
                request.head_for_server(),
                false,
            ),
        })
    }

    fn open_tunnel(self, target: &Endpoint) -> Result<Socket, ConnectError> {
        let (server, upstream) = self.open(target, Traffic::Tunnel)?;
        self.tunnel(server, upstream, target)
    }

    fn tunnel(
        self,
        mut server: Socket,
        upstream: Option<&Upstream>,
        target: &Endpoint,
    ) -> Result<Socket, ConnectError> {
        if let Some(upstream) = upstream
            && let Err(cause) = upstream.open_tunnel(&mut server, target, self.deadline())
        {
            return Err(ConnectError::Upstream {
                target: target.clone(),
                cause,
            });
        }
        Ok(server)
    }

    /// Connects to `target` if it is allowed, or to the upstream proxy for it. Every outgoing connection starts here.
    fn open(
        self,
        target: &Endpoint,
        traffic: Traffic,
    ) -> Result<(Socket, Option<&'a Upstream>), ConnectError> {
        if denies(&self.proxy.denied, target) {
            self.permit.record_denial(target);
            return Err(ConnectError::Denied {
                target: target.clone(),
            });
        } else if !self.proxy.allowed.lists(target) {
            return self.open_inside(target).map(|server| (server, None));
        }
        let Some(upstream) = self.proxy.upstreams.choose(target, traffic) else {
            let addresses = self.permitted_addresses(target)?;
            self.permit.record_contact(target);
            let connected = self.connect(&addresses);
            return Ok((
                connected.map_err(|cause| ConnectError::Unreachable {
                    target: target.clone(),
                    cause,
                })?,
                None,
            ));
        };
        // The upstream proxy resolves all other names, since a caller behind a proxy often has no DNS.
        self.permit.record_contact(target);
        let connected = self
            .resolve(&upstream.address)
            .and_then(|addresses| self.connect(&addresses));
        Ok((
            connected.map_err(|cause| ConnectError::Upstream {
                target: target.clone(),
                cause,
            })?,
            Some(upstream),
        ))
    }

    /// Once a port of the host's loopback is listed, clients send all of loopback to the proxy. The other ports then
    /// still mean the sandbox's own servers.
    fn open_inside(self, target: &Endpoint) -> Result<Socket, ConnectError> {
        let means_inside = self.proxy.allowed.opens_loopback() && target.host.is_loopback();
        if means_inside
            && let Ok(server) =
                dial::resolve(target).and_then(|found| self.permit.connect_inside(&found))
        {
            return Ok(server);
        }
        self.permit.record_denial(target);
        Err(ConnectError::NotListed {
            target: target.clone(),
        })
    }

    /// Resolves once and returns the allowed addresses. The connection uses exactly these, which prevents DNS
    /// rebinding.
    fn permitted_addresses(self, target: &Endpoint) -> Result<Vec<SocketAddr>, ConnectError> {
        let found = self
            .resolve(target)
            .map_err(|cause| ConnectError::Unreachable {
                target: target.clone(),
                cause,
            })?;
        let permitted: Vec<_> = found
            .iter()
            .copied()
            .filter(|&address| self.proxy.allowed.permits(address))
            .filter(|address| {
                !denies(
                    &self.proxy.denied,
                    &Endpoint {
                        host: address.ip().into(),
                        port: address.port(),
                    },
                )
            })
            .collect();
        match found.first() {
            Some(&address) if permitted.is_empty() => {
                self.permit.record_denial(target);
                // The name is listed already, so the report would otherwise not say what to add.
                self.permit.record_denial(&Endpoint {
                    host: address.ip().into(),
                    port: target.port,
                });
                Err(ConnectError::NotPublic {
                    target: target.clone(),
                    address,
                })
            }
            _ => Ok(permitted),
        }
    }

    fn resolve(self, target: &Endpoint) -> io::Result<Vec<SocketAddr>> {
        let addresses = self.permit.uninterruptible(|| dial::resolve(target))?;
        self.deadline().check()?;
        Ok(addresses)
    }

    fn connect(self, addresses: &[SocketAddr]) -> io::Result<Socket> {
        dial::connect_tcp(addresses, &dial::host_socket, self.deadline())
    }

    /// A host that is not listed may be the sandbox's own loopback.
    fn has_secret(self, target: &Endpoint) -> bool {
        self.proxy.secrets.has_any_for(target) && self.proxy.allowed.lists(target)
    }

    fn serve_tunnel(
        self,
        mut client: Socket,
        server: Socket,
        target: &Endpoint,
        success_reply: &[u8],
    ) -> io::Result<()> {
        const TLS_HANDSHAKE: u8 = 22;
        client.write_all(success_reply, self.deadline())?;
        if self.has_secret(target) {
            if client.read_ahead.is_empty() {
                client.read_more(Deadline::new(self.permit.stop(), IDLE_LIMIT))?;
            }
            let is_tls = client.read_ahead.starts_with(&[TLS_HANDSHAKE]);
            if is_tls || target.host.is_loopback() {
                return self.proxy.secrets.intercept(
                    client,
                    server,
                    target,
                    is_tls,
                    self.permit.stop(),
                );
            }
        }
        let (client, server) = (&client, &server);
        pump(
            Copier::new(client, server, None),
            Copier::new(server, client, None),
            IDLE_LIMIT,
            self.permit.stop(),
        )
    }

    fn reject(self, client: Socket, message: &[u8]) -> io::Result<()> {
        client.send_and_close(message, Deadline::new(self.permit.stop(), LINGER_TIMEOUT))
    }

    fn deadline(self) -> Deadline<'a> {
        Deadline::new(self.permit.stop(), CONNECT_TIMEOUT)
    }
}
