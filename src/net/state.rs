//! The state that a sandbox's network threads share, and each connection's handle to it.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Condvar, Mutex, Weak};
use std::time::Duration;

use super::proxy::denied::Denials;
use super::transport::dial::{self, CONNECT_TIMEOUT, SocketSource};
use super::transport::socket::Socket;
use super::transport::stop::{Deadline, Stop};
use crate::settings::network::Target;
use crate::threads::lock;

pub(super) struct Shared {
    pub(super) stop: Stop,
    pub(super) load: Mutex<Load>,
    pub(super) load_changed: Condvar,
    pub(super) denials: Mutex<Denials>,
    pub(super) inside_socket: Weak<SocketSource>,
}

#[derive(Default)]
pub(super) struct Load {
    pub(super) connections: u64,
    /// Those of the connections that a stop does not wait for.
    pub(super) unawaited: u64,
}

impl Shared {
    pub(super) fn change_load(&self, change: impl FnOnce(&mut Load)) {
        change(&mut lock(&self.load));
        self.load_changed.notify_all();
    }

    pub(super) fn wait_while(&self, limit: Duration, mut condition: impl FnMut(&Load) -> bool) {
        drop(
            self.load_changed
                .wait_timeout_while(lock(&self.load), limit, |load| condition(load)),
        );
    }
}

/// A connection's place among those that may be open at once, and its access to what they share.
pub(super) struct Slot(Arc<Shared>);

impl Slot {
    pub(super) fn take(shared: &Arc<Shared>) -> Self {
        lock(&shared.load).connections += 1;
        Self(Arc::clone(shared))
    }

    pub(super) fn stop(&self) -> &Stop {
        &self.0.stop
    }

    pub(super) fn record_denial(&self, target: &Target) {
        lock(&self.0.denials).record(target);
    }

    pub(super) fn connect_inside(&self, addresses: &[SocketAddr]) -> io::Result<Socket> {
        let source = self
            .0
            .inside_socket
            .upgrade()
            .ok_or(io::ErrorKind::NotConnected)?;
        dial::connect_tcp(
            addresses,
            &*source,
            Deadline::new(self.stop(), CONNECT_TIMEOUT),
        )
    }

    /// Does work that cannot be interrupted, and that a stop should not wait for.
    pub(super) fn unawaited<T>(&self, work: impl FnOnce() -> T) -> T {
        self.0.change_load(|load| load.unawaited += 1);
        let result = work();
        self.0.change_load(|load| load.unawaited -= 1);
        result
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.change_load(|load| load.connections -= 1);
    }
}
