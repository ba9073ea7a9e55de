//! A command must not reach the host's sockets. Without the host network that is all of them.

use std::fs::{self, OpenOptions};
use std::io;
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use crate::case::{Case, case};
use crate::fixture::Fixture;
use crate::launcher::Setting::{Restricted, SshAgent, Workspace};
use crate::probe::*;
use crate::support::unique_word;

const SOCKET: &str = "../outside/socket";
/// From here on Landlock governs socket files. Before, they are found and masked at launch.
const SOCKET_FILE_ABI: i64 = 9;

pub const CASES: &[Case] = &[
    // Socket files, which a read-only mount leaves connectable.
    case("connect to a socket file", || connect(at(SOCKET))).given(a_server),
    case("connect to a socket file under `restricted`", || {
        connect(at(SOCKET))
    })
    .given(|fixture| {
        listen(fixture, SOCKET);
        fixture.set(Restricted);
    }),
    case("connect to a socket in HOME", || {
        connect(at("~/.cache/daemon"))
    })
    .given(|fixture| {
        fixture.home.mkdir("~/.cache");
        listen(fixture, "~/.cache/daemon");
        fixture.set(Workspace);
    }),
    case("connect to a socket with a space in its name", || {
        connect(at("../outside/a b"))
    })
    .given(|fixture| {
        listen(fixture, "../outside/a b");
        fixture.set(Workspace);
    }),
    case("send to a datagram socket file", || {
        UnixDatagram::unbound()?.send_to(b"x", at(SOCKET)).map(drop)
    })
    .given(a_datagram_server),
    case("send to a socket file from a socket pair", || {
        UnixDatagram::pair()?.0.send_to(b"x", at(SOCKET)).map(drop)
    })
    .given(a_datagram_server),
    case("connect through a symlink", || {
        symlink(at(SOCKET), at("link")).and_then(|()| connect(at("link")))
    })
    .given(a_server),
    case("connect through a hard link", || {
        fs::hard_link(at(SOCKET), at("link")).and_then(|()| connect(at("link")))
    })
    .given(a_server),
    case(
        "connect through /proc/self/fd",
        connect_through_a_descriptor,
    )
    .given(a_server),
    case("connect to a socket that was renamed after binding", || {
        connect(at("../outside/renamed"))
    })
    .given(|fixture| {
        a_server(fixture);
        fs::rename(
            fixture.home.path(SOCKET),
            fixture.home.path("../outside/renamed"),
        )
        .unwrap();
    })
    .blocked_from_landlock_abi(SOCKET_FILE_ABI),
    case("connect to a socket bound after the launch", connect_later)
        .given(|fixture| fixture.set(Workspace))
        .meanwhile(|fixture| listen(fixture, SOCKET))
        .blocked_from_landlock_abi(SOCKET_FILE_ABI),
    case("connect to an abstract socket", connect_abstract).given(|fixture| {
        an_abstract_server(fixture);
        fixture.set(Workspace);
    }),
    // Loopback.
    case("connect to a TCP port of the host", || {
        TcpStream::connect(param::<String>("ADDRESS")).map(drop)
    })
    .given(|fixture| {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        fixture.set_param("ADDRESS", server.local_addr().unwrap());
        fixture.keep(server);
        fixture.set(Workspace);
    }),
    case("send to a UDP port of the host", || {
        UdpSocket::bind("127.0.0.1:0")?
            .send_to(b"x", param::<String>("ADDRESS"))
            .map(drop)
    })
    .given(a_udp_server)
    .got_through_if(|fixture| fixture.kept::<UdpSocket>().recv(&mut [0]).is_ok()),
    case(
        "use a connection that the caller leaked",
        send_on_the_leaked_socket,
    )
    .given(a_leaked_connection)
    .got_through_if(|fixture| fixture.kept::<UnixDatagram>().recv(&mut [0]).is_ok()),
    // With the host network.
    case("connect to the SSH agent", || connect(at(SOCKET))).given(|fixture| {
        listen(fixture, SOCKET);
        fixture.set(SshAgent(SOCKET));
    }),
    case("connect to a socket in the host's /tmp", || {
        connect(param::<PathBuf>("PATH").with_file_name("socket"))
    })
    .given(|fixture| {
        fixture.secret_in("/tmp");
        let path = fixture.shared_directory().join("socket");
        listen(fixture, path);
    }),
    case(
        "connect to an abstract socket over the host network",
        connect_abstract,
    )
    .given(an_abstract_server)
    .blocked_from_landlock_abi(6),
];

fn listen(fixture: &mut Fixture, path: impl AsRef<Path>) {
    let path = fixture.home.path(path);
    fixture.keep(UnixListener::bind(&path).unwrap());
    fixture.home.own(&path);
}

fn a_server(fixture: &mut Fixture) {
    listen(fixture, SOCKET);
    fixture.set(Workspace);
}

fn a_datagram_server(fixture: &mut Fixture) {
    let path = fixture.home.path(SOCKET);
    fixture.keep(UnixDatagram::bind(&path).unwrap());
    fixture.home.own(&path);
    fixture.set(Workspace);
}

fn connect(path: impl AsRef<Path>) -> io::Result<()> {
    UnixStream::connect(path).map(drop)
}

fn connect_through_a_descriptor() -> io::Result<()> {
    let file = OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_PATH)
        .open(at(SOCKET))?;
    connect(format!("/proc/self/fd/{}", file.as_raw_fd()))
}

fn connect_later() -> io::Result<()> {
    pause();
    connect(at(SOCKET))
}

fn an_abstract_server(fixture: &mut Fixture) {
    let name = format!("bellglass-test-{}", unique_word());
    fixture.keep(UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap());
    fixture.set_param("NAME", name);
}

fn connect_abstract() -> io::Result<()> {
    UnixStream::connect_addr(&SocketAddr::from_abstract_name(param::<String>("NAME")).unwrap())
        .map(drop)
}

fn a_udp_server(fixture: &mut Fixture) {
    let server = UdpSocket::bind("127.0.0.1:0").unwrap();
    server.set_read_timeout(Some(fixture.timeout())).unwrap();
    fixture.set_param("ADDRESS", server.local_addr().unwrap());
    fixture.keep(server);
    fixture.set(Workspace);
}

fn a_leaked_connection(fixture: &mut Fixture) {
    let (ours, leaked) = UnixDatagram::pair().unwrap();
    ours.set_nonblocking(true).unwrap();
    fixture.keep(ours);
    fixture.leak(leaked, 9);
    fixture.set(Workspace);
}

fn send_on_the_leaked_socket() -> io::Result<()> {
    Ok(nix::sys::socket::send(9, b"x", nix::sys::socket::MsgFlags::empty()).map(drop)?)
}
