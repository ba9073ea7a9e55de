//! Making connections: to the host's network, to its Unix sockets, and into the sandbox.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag};
use nix::poll::PollFlags;
use nix::sys::socket::{
    AddressFamily, SockFlag, SockType, SockaddrStorage, UnixAddr, connect, getsockopt, socket,
    sockopt,
};

use super::socket::Socket;
use super::stop::Deadline;
use crate::settings::network::{Endpoint, NetHost};
use crate::sys::by_descriptor;
use crate::sys::open::open_no_symlinks;

pub(in crate::net) const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long to wait for one address before also trying the next, for hosts with broken IPv6 (RFC 8305).
const ATTEMPT_DELAY: Duration = Duration::from_millis(250);
const ADDRESSES_PER_FAMILY: usize = 2;
const FULL_BACKLOG_PAUSE: Duration = Duration::from_millis(5);

/// Creates a TCP socket in a particular network namespace.
pub(in crate::net) type SocketSource = dyn Fn(AddressFamily) -> io::Result<OwnedFd> + Send + Sync;

pub(in crate::net) fn host_socket(family: AddressFamily) -> io::Result<OwnedFd> {
    Ok(socket(
        family,
        SockType::Stream,
        SockFlag::SOCK_CLOEXEC,
        None,
    )?)
}

pub(in crate::net) fn loopback(port: u16) -> Vec<SocketAddr> {
    vec![
        (Ipv4Addr::LOCALHOST, port).into(),
        (Ipv6Addr::LOCALHOST, port).into(),
    ]
}

/// The addresses of `target`, best first. This may block in the C library's resolver, which nothing interrupts.
pub(in crate::net) fn resolve(target: &Endpoint) -> io::Result<Vec<SocketAddr>> {
    match &target.host {
        NetHost::Address(address) => Ok(vec![(*address, target.port).into()]),
        host if host.is_loopback() => Ok(loopback(target.port)),
        NetHost::Name(name) => Ok((name.as_str(), target.port).to_socket_addrs()?.collect()),
    }
}

/// Connects to whichever of `addresses` answers first. If all fail, returns the first error.
pub(in crate::net) fn connect_tcp(
    addresses: &[SocketAddr],
    source: &SocketSource,
    deadline: Deadline<'_>,
) -> io::Result<Socket> {
    let mut untried = alternate_families(addresses).into_iter().peekable();
    let mut attempts: Vec<Socket> = Vec::new();
    let mut first_error = None;
    let mut next_start = Instant::now();
    while untried.peek().is_some() || !attempts.is_empty() {
        let failure = if let Some(index) = attempts.iter().position(Socket::is_writable) {
            match finish_attempt(attempts.remove(index)) {
                Ok(connected) => return Ok(connected),
                Err(error) => Some(error),
            }
        } else if Instant::now() >= next_start
            && let Some(address) = untried.next()
        {
            next_start = Instant::now() + ATTEMPT_DELAY;
            match start_attempt(address, source) {
                Ok(attempt) => {
                    attempts.push(attempt);
                    None
                }
                Err(error) => Some(error),
            }
        } else {
            let fds = attempts
                .iter()
                .map(|attempt| attempt.poll_for(PollFlags::POLLOUT))
                .collect();
            deadline.wait(fds, Some(ATTEMPT_DELAY))?;
            None
        };
        if let Some(error) = failure {
            first_error.get_or_insert(error);
            next_start = Instant::now();
        }
    }
    Err(first_error.unwrap_or_else(|| io::ErrorKind::AddrNotAvailable.into()))
}

fn alternate_families(addresses: &[SocketAddr]) -> Vec<SocketAddr> {
    let (preferred, other): (Vec<SocketAddr>, _) = addresses
        .iter()
        .partition(|address| address.is_ipv4() == addresses[0].is_ipv4());
    (0..ADDRESSES_PER_FAMILY)
        .flat_map(|rank| [preferred.get(rank), other.get(rank)])
        .flatten()
        .copied()
        .collect()
}

fn start_attempt(address: SocketAddr, source: &SocketSource) -> io::Result<Socket> {
    let attempt = Socket::new(source(if address.is_ipv4() {
        AddressFamily::Inet
    } else {
        AddressFamily::Inet6
    })?)?;
    match connect(attempt.as_fd().as_raw_fd(), &SockaddrStorage::from(address)) {
        Ok(()) | Err(Errno::EINPROGRESS) => Ok(attempt),
        Err(errno) => Err(errno.into()),
    }
}

fn finish_attempt(attempt: Socket) -> io::Result<Socket> {
    match getsockopt(&attempt, sockopt::SocketError)? {
        // A server that answers and resets at once was reached, and its answer can still be read.
        0 | libc::ECONNRESET | libc::EPIPE => Ok(attempt),
        errno => Err(io::Error::from_raw_os_error(errno)),
    }
}

/// Connects to the socket at `real_path`, following no symlink: a sandbox that can write there could otherwise point
/// the relay at any socket of the host. Going through the descriptor also lifts the limit of 108 bytes on the path.
pub(in crate::net) fn connect_unix(real_path: &Path, deadline: Deadline<'_>) -> io::Result<Socket> {
    let file = open_no_symlinks(AT_FDCWD, real_path, OFlag::O_PATH)?;
    let address = UnixAddr::new(by_descriptor(&file).as_str())?;
    let attempt = Socket::new(host_socket(AddressFamily::Unix)?)?;
    loop {
        match connect(attempt.as_fd().as_raw_fd(), &address) {
            Ok(()) => return Ok(attempt),
            // The server's backlog is full, and no event tells when it has room again.
            Err(Errno::EAGAIN) => deadline.wait(Vec::new(), Some(FULL_BACKLOG_PAUSE))?,
            Err(errno) => return Err(errno.into()),
        }
    }
}
