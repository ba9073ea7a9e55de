//! A running sandbox: its init, the policy that it was built to, and what the caller holds for it.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use nix::errno::Errno;
use nix::sys::socket::AddressFamily;

use super::cache_warning::CacheWarning;
use super::guard_watcher::GuardWatcher;
use super::guards::{Guards, LostGuard};
use super::init_conn::{ControlConn, InitConn};
use super::resources::Resources;
use super::warning::{self, LaunchWarning};
use crate::backend::Backend;
use crate::draft::mounted::{DraftEnd, MountedDraft};
use crate::error::{Error, ErrorKind, Result};
use crate::host::Environment;
use crate::landlock_only;
use crate::launch::Process;
use crate::limits::{Breach, Mark, Mechanism, RunningToken, TreeLimits};
use crate::net::{NetworkServer, Secrets};
use crate::policy::Policy;
use crate::policy::gap::Gap;
use crate::report::git_audit::GitAudit;
use crate::report::trace::{Trace, Tracer};
use crate::sys::namespace::MountNamespace;
use crate::sys::protocol;
use crate::sys::terminal::open_pty;
use crate::threads::lock;

pub(crate) struct Instance {
    pub(crate) init: Process,
    pub(super) conn: Arc<InitConn>,
    pub(super) control: Arc<ControlConn>,
    pub(crate) policy: Arc<Policy>,
    pub(super) guards: Arc<Guards>,
    pub(crate) backend: Backend,
    pub(super) environment: Environment,
    pub(super) secrets: Secrets,
    pub(crate) launch_warning: Option<LaunchWarning>,
    pub(super) cache_warnings: Vec<CacheWarning>,
    /// The policy's gaps, and those that showed at the launch.
    pub(crate) gaps: Vec<Gap>,
    /// The hard rlimits that init inherited, in the order of the protocol.
    pub(super) hard_limits: [u64; 3],
    pub(super) tree_limits: TreeLimits,
    pub(crate) limits_held_by: Mechanism,
    /// Landlock's file rules were made before the commands' streams were known.
    pub(super) rules_are_fixed: bool,
    pub(super) git_audit: GitAudit,
    pub(super) was_ended: AtomicBool,
    pub(super) resources: Mutex<Resources>,
    pub(super) draft: Option<Mutex<DraftState>>,
}

pub(super) enum DraftState {
    Mounted(Box<MountedDraft>),
    Finished(DraftEnd),
}

/// The sandbox's counters when a command started.
#[derive(Default)]
pub(super) struct Baseline {
    mark: Mark,
    token: RunningToken,
    hosts: [usize; 2],
    denied_paths: u64,
}

/// What the sandbox's limits, proxy and tracer have seen while a command ran.
#[derive(Default)]
pub(super) struct Events {
    pub(super) breach: Option<Breach>,
    pub(super) denied_hosts: Vec<String>,
    pub(super) contacted_hosts: Vec<String>,
    pub(super) trace: Trace,
}

/// Why a handle can no longer be used.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Gone {
    #[error(
        "the session has ended: it was closed, went over a limit or was killed; start a new one"
    )]
    Session,
    #[error(
        "this handle belongs to the process that made it, and is void after `fork`; make a new sandbox here"
    )]
    Forked,
}

impl From<Gone> for Error {
    fn from(gone: Gone) -> Self {
        Self::new(ErrorKind::Ended, gone)
    }
}

impl Instance {
    /// The warnings that were known when the sandbox started.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut warnings = warning::render(&self.policy, self.launch_warning);
        warnings.extend(self.cache_warnings.iter().map(ToString::to_string));
        warnings
    }

    /// Fails in a forked copy of the caller, which must leave the sandbox alone.
    pub(crate) fn check_owner(&self) -> Result<()> {
        match self.init.is_ours() {
            true => Ok(()),
            false => Err(Gone::Forked.into()),
        }
    }

    /// Makes a round trip to init. Unlike `is_alive`, this notices an init that is still dying.
    pub(super) fn responds(&self) -> bool {
        self.control.socket_inside(AddressFamily::Unspec).err() == Some(Errno::EAFNOSUPPORT)
    }

    /// Only for a sandbox whose init runs no command itself, and so sends nothing while it lives.
    pub(crate) fn is_alive(&self) -> bool {
        self.init.is_ours() && !self.conn.wait(self.init.as_fd(), Some(Instant::now()))
    }

    /// Whether `end` has been called.
    pub(crate) fn was_ended(&self) -> bool {
        self.was_ended.load(Ordering::SeqCst)
    }

    /// Has init fork a subreaper, and returns the connection to it.
    pub(super) fn new_subreaper(&self) -> Result<InitConn> {
        let (ours, theirs) = UnixStream::pair().map_err(Error::during("make a socket"))?;
        match self.conn.ask(protocol::SUBREAPER, 0, &[theirs.as_fd()]) {
            Ok(()) => Ok(ours.into()),
            Err(Errno::EPIPE | Errno::ECONNRESET) => Err(Gone::Session.into()),
            Err(cause) => Err(Error::during("reach the session's init")(cause)),
        }
    }

    /// A terminal's master and slave.
    pub(super) fn new_terminal(&self) -> nix::Result<(OwnedFd, OwnedFd)> {
        let mut resources = lock(&self.resources);
        match self.backend {
            Backend::Namespaces => {
                open_pty(resources.devpts.as_ref().ok_or(Errno::ENODEV)?.as_fd())
            }
            Backend::LandlockOnly(_) if self.was_ended() => Err(Errno::ENODEV),
            Backend::LandlockOnly(_) => resources.private_files.new_terminal(),
        }
    }

    /// The RLIMIT_NPROC that lets the sandbox have `tasks` processes and threads.
    pub(super) fn nproc_rlimit(&self, tasks: u64) -> u64 {
        match self.backend {
            Backend::Namespaces => tasks,
            Backend::LandlockOnly(_) => landlock_only::nproc_rlimit(tasks),
        }
    }

    /// Puts a command's `max_procs` in force for the whole tree. Also returns how many other commands run.
    pub(super) fn admit(&self, max_procs: u64) -> Result<(RunningToken, u64)> {
        let admitted = lock(&self.resources).enforcer.admit(max_procs);
        admitted.map_err(|cause| Error::new(ErrorKind::Unavailable, cause))
    }

    /// For the command that `request` is about to start.
    pub(super) fn baseline(&self, request: &protocol::Request, token: RunningToken) -> Baseline {
        let mut limits = request.limits.iter().zip(self.hard_limits);
        let is_lowered = limits.any(|(limit, hard)| (1..hard).contains(limit));
        let resources = lock(&self.resources);
        Baseline {
            token,
            mark: resources.enforcer.command_started(is_lowered),
            hosts: resources
                .network
                .as_ref()
                .map_or([0; 2], NetworkServer::counts),
            denied_paths: resources.tracer.as_ref().map_or(0, Tracer::mark),
        }
    }

    pub(super) fn events_since(&self, baseline: Baseline) -> Events {
        let mut resources = lock(&self.resources);
        resources.enforcer.dismiss(baseline.token);
        let hosts = resources
            .network
            .as_ref()
            .map(|network| network.hosts_since(baseline.hosts));
        let [denied_hosts, contacted_hosts] = hosts.unwrap_or_default();
        Events {
            breach: resources.enforcer.breach_since(&baseline.mark),
            denied_hosts,
            contacted_hosts,
            trace: resources
                .tracer
                .as_ref()
                .map(|tracer| tracer.since(baseline.denied_paths))
                .unwrap_or_default(),
        }
    }

    /// Starts the guard watcher, or else ends the sandbox. Landlock's rules are not mounts, so the host cannot knock
    /// them off.
    pub(super) fn watch_guards(&self, due: Option<Instant>) {
        let mut resources = lock(&self.resources);
        if matches!(self.backend, Backend::Namespaces) && !self.was_ended() {
            match GuardWatcher::start(Arc::clone(&self.guards), &self.init, due) {
                Ok(watcher) => resources.guard_watcher = Some(watcher),
                Err(cause) => {
                    self.guards
                        .note_lost(LostGuard::Unwatched(cause.to_string()));
                    self.init.killer()();
                }
            }
        }
    }

    /// Lets the teardown return before the mounts are freed, unless it has to remove directories that they use.
    pub(super) fn hold_mounts(&self) {
        let mut resources = lock(&self.resources);
        if matches!(self.backend, Backend::Namespaces)
            && !resources.state_dir.exists()
            && self.draft.is_none()
        {
            resources.mounts = MountNamespace::of(self.init.as_fd());
        }
    }

    pub(super) fn is_slow_to_end(&self) -> bool {
        self.draft.is_some() || lock(&self.resources).are_slow_to_release()
    }

    /// Returns when every process and mount of the sandbox is gone, and its resources are released.
    pub(crate) fn end(&self) {
        if self.init.is_ours() {
            self.stop();
            self.release();
        }
    }

    /// Kills every process. False if one of them is stuck in the kernel.
    pub(super) fn stop(&self) -> bool {
        self.was_ended.store(true, Ordering::SeqCst);
        if let Some(watcher) = &mut lock(&self.resources).guard_watcher {
            watcher.cancel_start();
        }
        self.init.end()
    }

    pub(super) fn release(&self) {
        let resources = std::mem::take(&mut *lock(&self.resources));
        resources.release();
        if let Some(mut state) = self.draft.as_ref().map(lock) {
            *state = match std::mem::replace(&mut *state, DraftState::Finished(DraftEnd::default()))
            {
                DraftState::Mounted(draft) => DraftState::Finished(draft.finish()),
                finished => finished,
            };
        }
    }

    /// What has become of its draft, or how that stands while the sandbox runs.
    pub(crate) fn draft_end(&self) -> Option<DraftEnd> {
        Some(match &mut *lock(self.draft.as_ref()?) {
            DraftState::Finished(end) => end.clone(),
            DraftState::Mounted(draft) => match draft.count() {
                Ok(counts) => DraftEnd {
                    counts,
                    ..DraftEnd::default()
                },
                Err(error) => DraftEnd {
                    warnings: vec![format!("the draft's changes were not counted: {error}")],
                    ..DraftEnd::default()
                },
            },
        })
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if self.init.is_ours() {
            self.end();
        } else {
            // After `fork` their threads do not exist here, and the cgroup, ports and directories are the parent's.
            std::mem::forget(std::mem::take(&mut self.resources));
        }
    }
}
