//! The session daemon: the process that owns a named session, and exits when the session ends.

use std::fs::File;
use std::io::Read;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use nix::poll::{PollFd, PollFlags};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use super::accept_pool::AcceptPool;
use super::error::SessionError;
use super::name::SessionName;
use super::registry::{NameLock, Registry, SessionRecord};
use super::wire;
use super::wire::{DaemonMessage, Secret};
use crate::api::session::Session;
use crate::error::{Error, Result};
use crate::policy::view::Kind;
use crate::settings::Settings;
use crate::sys::fd::signal_on_removal;
use crate::sys::fork::detach;
use crate::sys::poll::poll_until;

/// How long clients have to receive their outcomes after the session ends.
const CLIENT_DRAIN_TIMEOUT: Duration = Duration::from_secs(3);

/// Starts the daemon, and returns the session's warnings once it accepts commands.
pub(crate) fn start(name: &SessionName, settings: Settings) -> Result<Vec<String>> {
    let settings = Arc::new(crate::engine::resolve::prepare(settings)?);
    let (ours, theirs) = UnixStream::pair().map_err(Error::during("make a socket"))?;
    detach(theirs.into(), |starter| {
        run_daemon(name, settings, starter.into())
    })
    .map_err(Error::during("start a process"))?;
    match wire::receive(&ours, &mut Vec::new()) {
        Ok(DaemonMessage::Ready { warnings }) => Ok(warnings),
        Ok(DaemonMessage::Refused { message }) => Err(SessionError::Refused { message }.into()),
        _ => Err(SessionError::Lost(name.clone()).into()),
    }
}

fn run_daemon(name: &SessionName, settings: Arc<Settings>, starter: UnixStream) {
    let daemon = Daemon::new(name, settings);
    let reply = match &daemon {
        Ok(daemon) => DaemonMessage::Ready {
            warnings: daemon.accept_pool.session.0.instance.warnings(),
        },
        Err(error) => DaemonMessage::refused(error),
    };
    // If `session start` was interrupted, nobody knows of this session, so end it at once.
    let is_known = wire::send(&starter, &reply, &[]).is_ok();
    drop(starter);
    let Ok(daemon) = daemon else { return };
    if is_known {
        daemon.wait_for_end();
    }
    daemon.end();
}

struct Daemon {
    accept_pool: Arc<AcceptPool>,
    name_lock: NameLock,
    signals: SignalFd,
}

impl Daemon {
    fn new(name: &SessionName, settings: Arc<Settings>) -> Result<Self> {
        let _ = nix::sys::prctl::set_name(c"bellglass-hold");
        let caught = SigSet::from_iter([
            Signal::SIGTERM,
            Signal::SIGINT,
            Signal::SIGHUP,
            Signal::SIGIO,
        ]);
        let signals = caught
            .thread_set_mask()
            .and_then(|()| {
                SignalFd::with_flags(&caught, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)
            })
            .map_err(Error::during("watch for signals"))?;
        let mut secret = Secret::default();
        File::open("/dev/urandom")
            .and_then(|mut source| source.read_exact(&mut secret))
            .map_err(Error::during("make a secret"))?;
        // Create the directory before the launch, since a sandbox hides only what exists.
        let name_lock = Registry::find_or_make()?.lock_name(name)?;
        let _ = signal_on_removal(name_lock.directory());
        let session = Session::start(settings)?;
        let listener = name_lock.publish(&record(&session, secret))?;
        let accept_pool =
            AcceptPool::open(session, listener, secret).map_err(Error::during("start a thread"))?;
        Ok(Self {
            accept_pool,
            name_lock,
            signals,
        })
    }

    fn wait_for_end(&self) {
        let init = &self.accept_pool.session.0.instance.init;
        let mut ready =
            [init.as_fd(), self.signals.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        while poll_until(&mut ready, None).is_ok()
            && ready[0].any() == Some(false)
            && !self.should_exit()
        {}
    }

    fn end(self) {
        let session = &self.accept_pool.session;
        // If the session died by itself, close it only after its clients have been told the cause.
        if session.is_alive() {
            session.close();
        }
        drop(self.name_lock);
        self.accept_pool.close(CLIENT_DRAIN_TIMEOUT);
        session.close();
    }

    fn should_exit(&self) -> bool {
        let signal = self.signals.read_signal().ok().flatten();
        signal.is_some_and(|signal| {
            signal.ssi_signo != libc::SIGIO as u32 || !self.name_lock.is_reachable()
        })
    }
}

fn record(session: &Session, secret: Secret) -> SessionRecord {
    let policy = &session.0.instance.policy;
    let writable = policy
        .view
        .nodes
        .iter()
        .filter_map(|(_, node)| match &node.kind {
            Kind::Host { source, .. } if node.changes_host() => Some(source.into()),
            _ => None,
        });
    SessionRecord {
        version: wire::VERSION.into(),
        secret,
        pid: std::process::id(),
        started: SystemTime::UNIX_EPOCH
            .elapsed()
            .map_or(0, |since| since.as_secs()),
        workdir: policy.workdir.clone().into(),
        writable_roots: writable.collect(),
        memory_mb: session.0.settings.command_limits().memory_mb,
        passes_fds: true,
        timeout: session.0.settings.timeout,
        warnings_printed: session.0.instance.warnings().len(),
    }
}
