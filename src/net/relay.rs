//! Unfiltered port forwarding: `relays` lead from the sandbox to the host, and `publish` leads the other way.

use std::io;
use std::time::Duration;

use super::state::ConnectionPermit;
use super::transport::copier::Copier;
use super::transport::dial::{self, CONNECT_TIMEOUT};
use super::transport::pump::{STALL_TIMEOUT, pump};
use super::transport::socket::Socket;
use super::transport::stop::{Deadline, StopSignal};
use crate::settings::network::RelayTarget;

/// Database connections and WebSockets can be idle for hours.
pub(super) const RELAY_IDLE_LIMIT: Duration = Duration::from_secs(24 * 60 * 60);

/// Serves one connection to an entry of `relays`.
pub(super) fn to_host(
    client: Socket,
    target: &RelayTarget,
    permit: &ConnectionPermit,
) -> io::Result<()> {
    let server = connect_relay(target, permit.stop())?;
    copy_both_ways(&client, &server, permit.stop())
}

/// Serves one connection to an entry of `publish`.
pub(super) fn to_sandbox(
    client: Socket,
    inside_port: u16,
    permit: &ConnectionPermit,
) -> io::Result<()> {
    let server = permit.connect_inside(&dial::loopback(inside_port))?;
    copy_both_ways(&server, &client, permit.stop())
}

fn copy_both_ways(inside: &Socket, outside: &Socket, stop: &StopSignal) -> io::Result<()> {
    pump(
        Copier::new(inside, outside, None),
        Copier::new(outside, inside, None),
        RELAY_IDLE_LIMIT,
        stop,
    )
}

/// Continues briefly after a stop: the sandbox's `connect` already succeeded, and it may have sent data and exited.
fn connect_relay(target: &RelayTarget, stop: &StopSignal) -> io::Result<Socket> {
    let deadline = Deadline::new(stop, CONNECT_TIMEOUT).with_grace(STALL_TIMEOUT);
    match target {
        RelayTarget::Tcp(target) => {
            dial::connect_tcp(&dial::resolve(target)?, &dial::host_socket, deadline)
        }
        RelayTarget::Unix(path) => dial::connect_unix(path, deadline),
    }
}
