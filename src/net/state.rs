//! The state that a sandbox's network threads share, and each connection's handle to it.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Condvar, Mutex, Weak};
use std::time::Duration;

use super::proxy::host_log::HostLog;
use super::transport::dial::{self, CONNECT_TIMEOUT, SocketSource};
use super::transport::socket::Socket;
use super::transport::stop::{Deadline, StopSignal};
use crate::settings::network::Endpoint;
use crate::threads::lock;

pub(super) struct ServerState {
    pub(super) stop: StopSignal,
    pub(super) counts: Mutex<ConnectionCounts>,
    pub(super) counts_changed: Condvar,
    pub(super) denials: Mutex<HostLog>,
    pub(super) contacts: Mutex<HostLog>,
    pub(super) inside_socket: Weak<SocketSource>,
}

#[derive(Default)]
pub(super) struct ConnectionCounts {
    pub(super) connections: u64,
    /// How many of them are in a call that cannot be interrupted. A stop does not wait for those.
    pub(super) uninterruptible: u64,
}

impl ServerState {
    pub(super) fn update_counts(&self, change: impl FnOnce(&mut ConnectionCounts)) {
        change(&mut lock(&self.counts));
        self.counts_changed.notify_all();
    }

    pub(super) fn wait_while(
        &self,
        limit: Duration,
        mut condition: impl FnMut(&ConnectionCounts) -> bool,
    ) {
        drop(
            self.counts_changed
                .wait_timeout_while(lock(&self.counts), limit, |counts| condition(counts)),
        );
    }
}

/// Counts one connection against the limit until dropped, and gives it access to the shared state.
pub(super) struct ConnectionPermit(Arc<ServerState>);

impl ConnectionPermit {
    pub(super) fn take(shared: &Arc<ServerState>) -> Self {
        lock(&shared.counts).connections += 1;
        Self(Arc::clone(shared))
    }

    pub(super) fn stop(&self) -> &StopSignal {
        &self.0.stop
    }

    pub(super) fn record_denial(&self, target: &Endpoint) {
        lock(&self.0.denials).record(target);
    }

    pub(super) fn record_contact(&self, target: &Endpoint) {
        lock(&self.0.contacts).record(target);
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
    pub(super) fn uninterruptible<T>(&self, work: impl FnOnce() -> T) -> T {
        self.0.update_counts(|counts| counts.uninterruptible += 1);
        let result = work();
        self.0.update_counts(|counts| counts.uninterruptible -= 1);
        result
    }
}

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        self.0.update_counts(|counts| counts.connections -= 1);
    }
}
