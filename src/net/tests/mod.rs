//! Sockets in the test's own network namespace stand in for the sandbox, and every peer is a loopback server.

mod parsers;
mod proxy;
mod relays;
mod rules;

use std::ffi::OsString;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::transport::dial;
use super::{NetworkServer, NetworkSetup};
use crate::settings::network::{HostPattern, NetworkSettings, Relay};

const READ_TIMEOUT: Duration = Duration::from_secs(60);

fn patterns(entries: &[&str]) -> Vec<HostPattern> {
    entries
        .iter()
        .map(|entry| HostPattern::parse(entry.as_ref()).unwrap())
        .collect()
}

fn allowing(entries: &[&str]) -> NetworkSettings {
    NetworkSettings {
        allow_hosts: Some(patterns(entries)),
        ..NetworkSettings::default()
    }
}

fn relaying(entries: &[&str]) -> NetworkSettings {
    NetworkSettings {
        relays: entries
            .iter()
            .map(|entry| Relay::parse(entry.as_ref()).unwrap())
            .collect(),
        ..NetworkSettings::default()
    }
}

fn variables(pairs: &[(&str, &str)]) -> Vec<(OsString, OsString)> {
    pairs
        .iter()
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

/// Serves a network with one inside listener and no inside servers, and gives that listener's port.
fn serve(network: &NetworkSettings, caller_env: &[(&str, &str)]) -> (NetworkServer, u16) {
    let (listener, port) = listen();
    let setup = NetworkSetup::new(network, &variables(caller_env)).unwrap();
    let nothing_inside = Box::new(|_| Err(std::io::ErrorKind::ConnectionRefused.into()));
    (
        setup.serve(vec![listener.into()], nothing_inside).unwrap(),
        port,
    )
}

fn connect(port: u16) -> TcpStream {
    let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.set_read_timeout(Some(READ_TIMEOUT)).unwrap();
    stream
}

/// A server for one connection.
fn server<T: Send + 'static>(
    handle: impl FnOnce(TcpStream) -> T + Send + 'static,
) -> (JoinHandle<T>, u16) {
    let (listener, port) = listen();
    let accept = move || {
        let (stream, _) = listener.accept().unwrap();
        stream.set_read_timeout(Some(READ_TIMEOUT)).unwrap();
        handle(stream)
    };
    (thread::spawn(accept), port)
}

/// A server that answers a request's head with `response`, and gives all that it was sent.
fn web_server(response: &'static str) -> (JoinHandle<String>, u16) {
    server(move |mut stream| {
        let head = read_head(&mut stream);
        stream.write_all(response.as_bytes()).unwrap();
        head + &read_text(stream)
    })
}

fn read_head(stream: &mut TcpStream) -> String {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.extend(read_bytes(stream, 1));
    }
    String::from_utf8(head).unwrap()
}

fn read_bytes(stream: &mut TcpStream, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    stream.read_exact(&mut bytes).unwrap();
    bytes
}

fn read_text(stream: impl Read) -> String {
    std::io::read_to_string(stream).unwrap()
}

/// Sends `request`, closes the sending side, and gives the whole answer.
fn exchange(port: u16, request: &str) -> String {
    let mut stream = connect(port);
    stream.write_all(request.as_bytes()).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    read_text(stream)
}

#[test]
fn a_network_without_settings_changes_nothing() {
    let caller_env = variables(&[("https_proxy", "ftp://unusable")]);
    let setup = NetworkSetup::new(&NetworkSettings::default(), &caller_env).unwrap();
    let mut environment = caller_env.iter().cloned().collect();
    setup.adjust_environment(&mut environment);
    assert_eq!(Vec::from_iter(environment), caller_env);
    assert_eq!(setup.inside_addresses(), []);
    assert_eq!(
        setup
            .serve(Vec::new(), Box::new(dial::host_socket))
            .unwrap()
            .counts()[0],
        0
    );
}
