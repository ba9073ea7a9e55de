//! The threads: one that accepts on every listener, and one for each connection, up to a limit.

use std::net::TcpListener;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::{Arc, Condvar, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use std::{fmt, io, mem, process};

use nix::poll::{PollFd, PollFlags};
use nix::sys::socket::{Backlog, Shutdown, listen, shutdown};

use super::proxy::host_log::HostLog;
use super::proxy::serve::Proxy;
use super::relay::{self, RELAY_IDLE_LIMIT};
use super::state::{ConnectionCounts, ConnectionPermit, ServerState};
use super::thread_pool::{ThreadPool, spawn_thread};
use super::transport::dial::SocketSource;
use super::transport::pump::{DRAIN_TIMEOUT, STALL_TIMEOUT};
use super::transport::socket::Socket;
use super::transport::stop::StopSignal;
use crate::settings::network::RelayTarget;
use crate::threads::lock;

/// Further connections wait in their listener's backlog.
pub(super) const MAX_CONNECTIONS: u64 = 512;
/// The pause after the caller ran out of descriptors or threads.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(50);

/// What a listener's connections are for.
pub(super) enum Service {
    Proxy(Box<Proxy>),
    Relay(RelayTarget),
    Publish { inside_port: u16 },
}

/// The running proxy, relays and published ports of one sandbox. Drop it after the sandbox has ended: that delivers the
/// sandbox's last bytes and closes everything.
pub(crate) struct NetworkServer {
    shared: Arc<ServerState>,
    acceptor: Option<JoinHandle<()>>,
    owner_pid: u32,
    /// The only strong reference, so that a thread stuck in the resolver does not keep the closure's captures alive.
    _inside_socket: Arc<SocketSource>,
}

impl NetworkServer {
    pub(super) fn start(
        listeners: Vec<(TcpListener, Service)>,
        inside_socket: Arc<SocketSource>,
    ) -> io::Result<Self> {
        let shared = Arc::new(ServerState {
            stop: StopSignal::new()?,
            counts: Mutex::default(),
            counts_changed: Condvar::new(),
            denials: Mutex::default(),
            contacts: Mutex::default(),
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

    /// How many denials and contacts the proxy has recorded so far.
    pub(crate) fn counts(&self) -> [usize; 2] {
        self.logs()
            .map(|log| log.map_or(0, |log| lock(log).count()))
    }

    /// The hosts denied and those contacted since `counts`, without duplicates and written as `allow_hosts` entries.
    pub(crate) fn hosts_since(&self, counts: [usize; 2]) -> [Vec<String>; 2] {
        [0, 1].map(|which| {
            self.logs()[which].map_or(Vec::new(), |log| lock(log).since(counts[which]))
        })
    }

    fn logs(&self) -> [Option<&Mutex<HostLog>>; 2] {
        [&self.shared.denials, &self.shared.contacts]
            .map(|log| (!self.is_forked_copy()).then_some(log))
    }

    /// After `fork` the threads are gone, a lock may be held forever, and the stop eventfd is shared with the parent.
    fn is_forked_copy(&self) -> bool {
        process::id() != self.owner_pid
    }
}

impl fmt::Debug for NetworkServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NetworkServer").finish_non_exhaustive()
    }
}

impl Drop for NetworkServer {
    fn drop(&mut self) {
        let Some(acceptor) = self.acceptor.take() else {
            return;
        };
        if self.is_forked_copy() {
            return mem::forget(acceptor);
        }
        self.shared.stop.request();
        // Wakes the acceptor if it is waiting at the connection limit.
        self.shared.update_counts(|_| {});
        let _ = acceptor.join();
        self.shared.wait_while(DRAIN_TIMEOUT, |counts| {
            counts.connections > counts.uninterruptible
        });
    }
}

impl Service {
    fn serve(&self, client: Socket, permit: &ConnectionPermit) -> io::Result<()> {
        match self {
            Self::Proxy(proxy) => proxy.serve(client, permit),
            Self::Relay(target) => relay::to_host(client, target, permit),
            Self::Publish { inside_port } => relay::to_sandbox(client, *inside_port, permit),
        }
    }
}

struct Acceptor {
    listeners: Vec<(TcpListener, Arc<Service>)>,
    shared: Arc<ServerState>,
    threads: ThreadPool,
    max_connections: u64,
}

impl Acceptor {
    fn new(listeners: Vec<(TcpListener, Service)>, shared: Arc<ServerState>) -> io::Result<Self> {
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
            threads: ThreadPool::default(),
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
                let must_wait = |counts: &ConnectionCounts| {
                    self.is_full(counts) && stop.requested_at().is_none()
                };
                self.shared.wait_while(Duration::MAX, must_wait);
                if stop.requested_at().is_none()
                    && self
                        .accept(listener, service)
                        .is_err_and(|error| error.kind() != io::ErrorKind::WouldBlock)
                {
                    let _ = stop.sleep(Vec::new(), Instant::now() + ACCEPT_RETRY_DELAY, None);
                }
            }
        }
        self.drain_relay_backlogs();
    }

    /// Accepts what is left in the relays' backlogs: the sandbox may have connected, sent its data and exited.
    fn drain_relay_backlogs(&self) {
        let end = Instant::now() + STALL_TIMEOUT;
        for (listener, service) in self
            .listeners
            .iter()
            .filter(|(_, service)| matches!(**service, Service::Relay(_)))
        {
            loop {
                self.shared
                    .wait_while(end.saturating_duration_since(Instant::now()), |counts| {
                        self.is_full(counts)
                    });
                if Instant::now() >= end || self.accept(listener, service).is_err() {
                    break;
                }
            }
        }
    }

    fn is_full(&self, counts: &ConnectionCounts) -> bool {
        counts.connections >= self.max_connections
    }

    fn accept(&self, listener: &TcpListener, service: &Arc<Service>) -> io::Result<()> {
        let (client, _) = listener.accept()?;
        let (service, permit) = (Arc::clone(service), ConnectionPermit::take(&self.shared));
        // A connection that fails is closed, which is how its client learns of it.
        let serve = move || {
            drop(Socket::new(client.into()).and_then(|client| service.serve(client, &permit)))
        };
        self.threads.run(Box::new(serve))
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
