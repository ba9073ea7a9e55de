use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{fs, thread};

use super::{connect, exchange, listen, read_bytes, read_text, relaying, serve, server};
use crate::net::NetworkSetup;
use crate::net::server::{NetworkServer, Service};
use crate::net::transport::copier::Copier;
use crate::net::transport::dial;
use crate::net::transport::pump::pump;
use crate::net::transport::socket::Socket;
use crate::net::transport::stop::StopSignal;
use crate::settings::network::{NetworkSettings, Publish};

fn relay_to(port: u16) -> (NetworkServer, u16) {
    serve(&relaying(&[&format!("1=127.0.0.1:{port}")]), &[])
}

fn pattern(length: usize) -> Vec<u8> {
    Vec::from_iter(0..=250).repeat(length / 251)
}

fn read_all(mut stream: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    bytes
}

#[test]
fn bulk_data_passes_both_ways_at_once() {
    let (_echo, port) = server(|stream| io::copy(&mut &stream, &mut &stream).unwrap());
    let (_services, relay) = relay_to(port);
    let (client, data) = (connect(relay), pattern(32 << 20));
    thread::scope(|scope| {
        scope.spawn(|| {
            (&client)
                .write_all(&data)
                .and_then(|()| client.shutdown(Shutdown::Write))
                .unwrap()
        });
        assert!(read_all(&client) == data);
    });
}

#[test]
fn two_hundred_connections_are_open_at_once() {
    let (origin, port) = listen();
    let (_services, relay) = relay_to(port);
    // Each end is closed once it has spoken, so that the test fits into 1024 descriptors beside the others.
    let clients: Vec<_> = (0..200)
        .map(|_| (connect(relay), origin.accept().unwrap().0.write_all(b"hi")))
        .collect();
    for (client, _) in &clients {
        assert_eq!(read_text(client), "hi");
    }
}

#[test]
fn bytes_sent_just_before_the_end_are_delivered() {
    for length in [251, 1 << 20] {
        let (origin, port) = server(read_all);
        let (network_server, relay) = relay_to(port);
        connect(relay).write_all(&pattern(length)).unwrap();
        drop(network_server);
        assert!(origin.join().unwrap() == pattern(length));
    }
}

#[test]
fn a_peer_that_talks_after_the_end_still_gets_everything() {
    let (ended, wait_for_end) = mpsc::channel();
    let (origin, port) = server(move |mut stream| {
        wait_for_end.recv().unwrap();
        let (mut received, mut buffer) = (0, [0; 8192]);
        while let Ok(length @ 1..) = stream.read(&mut buffer) {
            received += length;
            let _ = stream.write_all(b"ack");
        }
        received
    });
    let (network_server, relay) = relay_to(port);
    let mut client = connect(relay);
    client
        .write_all(&[0; 1 << 20])
        .and_then(|()| client.shutdown(Shutdown::Write))
        .unwrap();
    ended.send(()).unwrap();
    drop(network_server);
    assert_eq!(origin.join().unwrap(), 1 << 20);
}

#[test]
fn dropping_the_server_closes_connections_and_listeners() {
    let (origin, port) = listen();
    let (listener, relay) = listen();
    let held_by_a_fork = listener.try_clone().unwrap();
    let setup = NetworkSetup::new(&relaying(&[&format!("1=127.0.0.1:{port}")]), &[]).unwrap();
    let network_server = setup
        .serve(vec![listener.into()], Box::new(dial::host_socket))
        .unwrap();
    let (client, (peer, _)) = (connect(relay), origin.accept().unwrap());
    drop(network_server);
    assert_eq!(
        (read_text(client), read_text(peer)),
        (String::new(), String::new())
    );
    assert_eq!(
        held_by_a_fork.accept().unwrap_err().kind(),
        io::ErrorKind::InvalidInput
    );
}

#[test]
fn an_idle_connection_is_closed() {
    let (listener, port) = listen();
    let open = || {
        (
            connect(port),
            Socket::new(listener.accept().unwrap().0.into()).unwrap(),
        )
    };
    let ((_client, inside), (_peer, outside)) = (open(), open());
    let (outward, inward) = (
        Copier::new(&inside, &outside, None),
        Copier::new(&outside, &inside, None),
    );
    let ended = pump(
        outward,
        inward,
        Duration::from_millis(20),
        &StopSignal::new().unwrap(),
    );
    assert_eq!(ended.unwrap_err().kind(), io::ErrorKind::TimedOut);
}

#[test]
fn the_threads_block_signals() {
    let (origin, port) = listen();
    let (listener, host_port) = listen();
    let (report, masks) = mpsc::channel();
    let inside_socket = Arc::new(move |family| {
        report
            .send(nix::sys::signal::SigSet::thread_get_mask().unwrap())
            .unwrap();
        dial::host_socket(family)
    });
    let _services = NetworkServer::start(
        vec![(listener, Service::Publish { inside_port: port })],
        inside_socket,
    )
    .unwrap();
    let _connection = (connect(host_port), origin.accept().unwrap());
    assert!(masks.recv().unwrap().contains(nix::sys::signal::SIGPIPE));
    assert!(
        !nix::sys::signal::SigSet::thread_get_mask()
            .unwrap()
            .contains(nix::sys::signal::SIGPIPE)
    );
}

#[test]
fn a_unix_socket_is_reached_until_a_symlink_takes_its_place() {
    let directory = tempfile::tempdir().unwrap();
    let (named, other) = (
        directory.path().join("named.sock"),
        directory.path().join("other.sock"),
    );
    let (_services, relay) = serve(&relaying(&[&format!("1={}", named.display())]), &[]);
    let origin = UnixListener::bind(&named).unwrap();
    let mut client = connect(relay);
    origin.accept().unwrap().0.write_all(b"hi").unwrap();
    assert_eq!(read_bytes(&mut client, 2), b"hi");

    fs::rename(&named, &other)
        .and_then(|()| symlink(&other, &named))
        .unwrap();
    assert_eq!(exchange(relay, ""), "");
    origin.set_nonblocking(true).unwrap();
    assert!(origin.accept().is_err());
}

#[test]
fn a_relay_to_what_cannot_be_a_socket_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    for (path, cause) in [
        (directory.path().to_owned(), "not a socket"),
        (directory.path().join("a/b"), "No such"),
    ] {
        let error =
            NetworkSetup::new(&relaying(&[&format!("1={}", path.display())]), &[]).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_published_port_finds_a_server_on_ipv6_loopback() {
    // Holds the IPv4 port without listening on it, so that nobody else does.
    let (spare, spare_port) = listen();
    let holder: TcpStream = connect(spare_port);
    let inside_port = holder.local_addr().unwrap().port();
    let origin = match TcpListener::bind(("::1", inside_port)) {
        Err(error) if std::env::var_os("BELLGLASS_TEST_ALL").is_none_or(|all| all != "1") => {
            return eprintln!("skipped: no ::1: {error}");
        }
        bound => bound.unwrap(),
    };
    let (listener, host_port) = listen();
    let _services = NetworkServer::start(
        vec![(listener, Service::Publish { inside_port })],
        Arc::new(dial::host_socket),
    );
    let client = connect(host_port);
    origin.accept().unwrap().0.write_all(b"six").unwrap();
    assert_eq!(read_text(client), "six");
    drop(spare);
}

#[test]
fn a_host_port_in_use_is_refused() {
    let (_taken, port) = listen();
    let publish = vec![Publish::parse(format!("{port}:80").as_ref()).unwrap()];
    let message = NetworkSetup::new(
        &NetworkSettings {
            publish,
            ..NetworkSettings::default()
        },
        &[],
    )
    .unwrap_err()
    .to_string();
    assert!(
        message.contains(&format!("127.0.0.1:{port}: Address ")) && message.contains("in use"),
        "{message}"
    );
}
