//! Unfiltered port forwarding: `relays` lead from the sandbox to the host, and `publish` leads the other way.

use std::io;
use std::time::Duration;

use super::state::Slot;
use super::transport::copier::Flow;
use super::transport::dial::{self, CONNECT_TIMEOUT};
use super::transport::pump::{STALL_LIMIT, pump};
use super::transport::socket::Socket;
use super::transport::stop::{Deadline, Stop};
use crate::settings::network::RelayTarget;

/// Database connections and WebSockets are rightly silent for hours.
pub(super) const RELAY_IDLE_LIMIT: Duration = Duration::from_secs(24 * 60 * 60);

/// Serves one connection to an entry of `relays`.
pub(super) fn to_host(client: Socket, target: &RelayTarget, slot: &Slot) -> io::Result<()> {
    let server = connect_relay(target, slot.stop())?;
    copy_both_ways(&client, &server, slot.stop())
}

/// Serves one connection to an entry of `publish`.
pub(super) fn to_sandbox(client: Socket, inside_port: u16, slot: &Slot) -> io::Result<()> {
    let server = slot.connect_inside(&dial::loopback(inside_port))?;
    copy_both_ways(&server, &client, slot.stop())
}

fn copy_both_ways(inside: &Socket, outside: &Socket, stop: &Stop) -> io::Result<()> {
    pump(
        Flow::new(inside, outside, None),
        Flow::new(outside, inside, None),
        RELAY_IDLE_LIMIT,
        stop,
    )
}

/// Goes on after a stop: the sandbox took the connection for made, and may have sent its bytes and ended.
fn connect_relay(target: &RelayTarget, stop: &Stop) -> io::Result<Socket> {
    let deadline = Deadline::new(stop, CONNECT_TIMEOUT).with_grace(STALL_LIMIT);
    match target {
        RelayTarget::Tcp(target) => {
            dial::connect_tcp(&dial::resolve(target)?, &dial::host_socket, deadline)
        }
        RelayTarget::Unix(path) => dial::connect_unix(path, deadline),
    }
}
