//! The threads: one that accepts on every listener, and one for each connection, up to a limit.

use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, AsRawFd};
use std::sync::{Arc, Condvar, Mutex, Weak};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use std::{fmt, io, mem, process};

use nix::poll::{PollFd, PollFlags};
use nix::sys::socket::{Backlog, Shutdown, listen, shutdown};

use super::denied::Denials;
use super::dial::{self, CONNECT_TIMEOUT, SocketSource};
use super::flow::Flow;
use super::host::Target;
use super::proxy::Proxy;
use super::pump::{DELIVERY_LIMIT, STALL_LIMIT, pump};
use super::socket::Socket;
use super::spec::RelayTarget;
use super::stop::{Deadline, Stop};
use super::workers::{Workers, spawn_thread};
use crate::threads::lock;

/// Further connections wait in their listener's backlog.
pub(super) const MAX_CONNECTIONS: u64 = 512;
/// Database connections and WebSockets are rightly silent for hours.
const RELAY_IDLE_LIMIT: Duration = Duration::from_secs(24 * 60 * 60);
/// The pause after the caller ran out of descriptors or threads.
const SHORTAGE_PAUSE: Duration = Duration::from_millis(50);

/// What a listener's connections are for.
pub(super) enum Service {
    Proxy(Box<Proxy>),
    Relay(RelayTarget),
    Publish { inside_port: u16 },
}

/// The running proxy, relays and published ports of one sandbox. Drop it after the sandbox has ended: that delivers the
/// sandbox's last bytes and closes everything.
pub(crate) struct Services {
    shared: Arc<Shared>,
    acceptor: Option<JoinHandle<()>>,
    owner_pid: u32,
    /// Owned here, so that a thread that is stuck in the resolver does not keep alive whatever this holds.
    _inside_socket: Arc<SocketSource>,
}

impl Services {
    pub(super) fn start(
        listeners: Vec<(TcpListener, Service)>,
        inside_socket: Arc<SocketSource>,
    ) -> io::Result<Self> {
        let shared = Arc::new(Shared {
            stop: Stop::new()?,
            load: Mutex::default(),
            load_changed: Condvar::new(),
            denials: Mutex::default(),
            inside_socket: Arc::downgrade(&inside_socket),
        });
        let acceptor = Acceptor::new(listeners, Arc::clone(&shared))?;
        let acceptor = if acceptor.listeners.is_empty() {
            None
        } else {
            Some(spawn_thread(move || acceptor.run())?)
        };
        Ok(Self {
            shared,
            acceptor,
            owner_pid: process::id(),
            _inside_socket: inside_socket,
        })
    }

    /// How many refusals the proxy has recorded so far.
    pub(crate) fn denied_count(&self) -> usize {
        if self.is_forked_copy() {
            0
        } else {
            lock(&self.shared.denials).count()
        }
    }

    /// The hosts refused since `denied_count` gave `count`, each once and spelt as `allow_hosts` would list it.
    pub(crate) fn denied_since(&self, count: usize) -> Vec<String> {
        if self.is_forked_copy() {
            Vec::new()
        } else {
            lock(&self.shared.denials).since(count)
        }
    }

    /// A forked copy has none of the threads, may find a lock held for good, and shares the stop event with its parent.
    fn is_forked_copy(&self) -> bool {
        process::id() != self.owner_pid
    }
}

impl fmt::Debug for Services {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Services").finish_non_exhaustive()
    }
}

impl Drop for Services {
    fn drop(&mut self) {
        let Some(acceptor) = self.acceptor.take() else {
            return;
        };
        if self.is_forked_copy() {
            return mem::forget(acceptor);
        }
        self.shared.stop.request();
        // Wakes an acceptor that is waiting for a free slot.
        self.shared.change_load(|_| {});
        let _ = acceptor.join();
        self.shared
            .wait_while(DELIVERY_LIMIT, |load| load.connections > load.unawaited);
    }
}

struct Shared {
    stop: Stop,
    load: Mutex<Load>,
    load_changed: Condvar,
    denials: Mutex<Denials>,
    inside_socket: Weak<SocketSource>,
}

#[derive(Default)]
struct Load {
    connections: u64,
    /// Those of the connections that a stop does not wait for.
    unawaited: u64,
}

impl Shared {
    fn change_load(&self, change: impl FnOnce(&mut Load)) {
        change(&mut lock(&self.load));
        self.load_changed.notify_all();
    }

    fn wait_while(&self, limit: Duration, mut condition: impl FnMut(&Load) -> bool) {
        drop(
            self.load_changed
                .wait_timeout_while(lock(&self.load), limit, |load| condition(load)),
        );
    }
}

/// A connection's place among those that may be open at once, and its access to what they share.
pub(super) struct Slot(Arc<Shared>);

impl Slot {
    fn take(shared: &Arc<Shared>) -> Self {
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

impl Service {
    fn serve(&self, client: Socket, slot: &Slot) -> io::Result<()> {
        let (inside, outside) = match self {
            Self::Proxy(proxy) => return proxy.serve(client, slot),
            Self::Publish { inside_port } => {
                (slot.connect_inside(&dial::loopback(*inside_port))?, client)
            }
            Self::Relay(target) => (client, connect_relay(target, slot.stop())?),
        };
        pump(
            Flow::new(&inside, &outside, None),
            Flow::new(&outside, &inside, None),
            RELAY_IDLE_LIMIT,
            slot.stop(),
        )
    }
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

struct Acceptor {
    listeners: Vec<(TcpListener, Arc<Service>)>,
    shared: Arc<Shared>,
    workers: Workers,
    max_connections: u64,
}

impl Acceptor {
    fn new(listeners: Vec<(TcpListener, Service)>, shared: Arc<Shared>) -> io::Result<Self> {
        for (listener, _) in &listeners {
            listener.set_nonblocking(true)?;
            listen(listener, Backlog::MAXCONN)?;
        }
        let listeners = listeners
            .into_iter()
            .map(|(listener, service)| (listener, Arc::new(service)))
            .collect();
        // A connection takes two descriptors, and half of all are left to the caller.
        let max_connections = (rlimit::Resource::NOFILE.get_soft()? / 4).clamp(1, MAX_CONNECTIONS);
        Ok(Self {
            listeners,
            shared,
            workers: Workers::default(),
            max_connections,
        })
    }

    fn run(self) {
        let stop = &self.shared.stop;
        while stop.requested_at().is_none() {
            let fds = self
                .listeners
                .iter()
                .map(|(listener, _)| PollFd::new(listener.as_fd(), PollFlags::POLLIN));
            let _ = stop.sleep(fds.collect(), Instant::now() + RELAY_IDLE_LIMIT, None);
            for (listener, service) in &self.listeners {
                let must_wait = |load: &Load| self.is_full(load) && stop.requested_at().is_none();
                self.shared.wait_while(Duration::MAX, must_wait);
                if stop.requested_at().is_none()
                    && self
                        .accept(listener, service)
                        .is_err_and(|error| error.kind() != io::ErrorKind::WouldBlock)
                {
                    let _ = stop.sleep(Vec::new(), Instant::now() + SHORTAGE_PAUSE, None);
                }
            }
        }
        self.accept_last_relayed();
    }

    /// A relay's backlog may hold connections on which the sandbox has sent all that it had to say.
    fn accept_last_relayed(&self) {
        let end = Instant::now() + STALL_LIMIT;
        for (listener, service) in self
            .listeners
            .iter()
            .filter(|(_, service)| matches!(**service, Service::Relay(_)))
        {
            loop {
                self.shared
                    .wait_while(end.saturating_duration_since(Instant::now()), |load| {
                        self.is_full(load)
                    });
                if Instant::now() >= end || self.accept(listener, service).is_err() {
                    break;
                }
            }
        }
    }

    fn is_full(&self, load: &Load) -> bool {
        load.connections >= self.max_connections
    }

    fn accept(&self, listener: &TcpListener, service: &Arc<Service>) -> io::Result<()> {
        let (client, _) = listener.accept()?;
        let (service, slot) = (Arc::clone(service), Slot::take(&self.shared));
        // A connection that fails is closed, which is how its client learns of it.
        let serve = move || {
            drop(Socket::new(client.into()).and_then(|client| service.serve(client, &slot)))
        };
        self.workers.run(Box::new(serve))
    }
}

impl Drop for Acceptor {
    /// Frees the ports even while a child that the caller forked still holds the descriptors.
    fn drop(&mut self) {
        for (listener, _) in &self.listeners {
            let _ = shutdown(listener.as_raw_fd(), Shutdown::Both);
        }
    }
}
