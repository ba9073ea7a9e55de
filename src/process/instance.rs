//! One sandbox that stands: its init, the policy that it was built to, and what the caller runs on its behalf.

mod namespaces;
pub(crate) mod shared_host;

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use nix::errno::Errno;
use nix::sys::socket::AddressFamily;
use rlimit::Resource;

use super::limits::{self, Breach, Guard, Mark, Mechanism, Tree};
use super::line::{Line, SideLine};
use super::planted::Lookout;
use super::store::Store;
use super::{Layers, TreeLimits, protocol};
use crate::error::{Error, ErrorKind, Result};
use crate::host::{Environment, Host};
use crate::launch::{Launched, Process};
use crate::net::{Prepared, Services};
use crate::plan::{Export, Plan};
use crate::policy::Policy;
use crate::settings::{CommandLimits, Isolation, Settings};
use crate::threads::lock;

/// What a sandbox is launched for.
pub(crate) struct Purpose<'a> {
    /// The files that its one command will write to, or none if its commands are not yet known.
    pub(crate) outputs: Option<&'a [BorrowedFd<'a>]>,
    pub(crate) may_need_terminal: bool,
    /// The most processes that there may be, those of bellglass included; 0 is off.
    pub(crate) max_tasks: u64,
}

impl<'a> Purpose<'a> {
    pub(crate) fn one_command(
        outputs: Option<&'a [BorrowedFd<'a>]>,
        may_need_terminal: bool,
        limits: &CommandLimits,
    ) -> Self {
        let max_tasks = if limits.max_procs == 0 {
            0
        } else {
            limits.max_procs.saturating_add(2)
        };
        Self {
            outputs,
            may_need_terminal,
            max_tasks,
        }
    }
}

pub(crate) struct Instance {
    pub(crate) init: Process,
    pub(crate) line: Arc<Line>,
    side_line: Arc<SideLine>,
    pub(crate) policy: Policy,
    pub(crate) environment: Environment,
    pub(crate) layers: Layers,
    /// The hard limits that init inherited, in the order of the protocol.
    pub(super) hard_limits: [u64; 3],
    pub(super) tree_limits: limits::TreeLimits,
    /// Landlock's file rules were made without knowing the commands' streams.
    pub(super) rules_are_fixed: bool,
    pub(super) lookout: Lookout,
    was_ended: AtomicBool,
    attendants: Mutex<Attendants>,
}

/// What lasts exactly as long as the sandbox.
#[derive(Default)]
struct Attendants {
    services: Option<Services>,
    guard: Guard,
    store: Store,
    terminals: Option<Arc<OwnedFd>>,
    stand_ins: Option<shared_host::StandIns>,
}

/// The state of the counters when a command started.
#[derive(Default)]
pub(super) struct Baseline {
    mark: Mark,
    denied: usize,
}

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
    /// Judges the host afresh and launches. Also returns the picture of the host that the sandbox was built to.
    pub(crate) fn launch(settings: &Settings, purpose: &Purpose<'_>) -> Result<(Arc<Self>, Host)> {
        match settings.isolation {
            Isolation::Namespaces => Self::launch_in_namespaces(settings, purpose),
            Isolation::Landlock => Self::launch_on_shared_host(settings, purpose, None),
            Isolation::Auto => Self::launch_in_namespaces(settings, purpose)
                .or_else(|error| Self::fall_back(settings, purpose, error)),
        }
    }

    fn assemble(
        settings: &Settings,
        purpose: &Purpose<'_>,
        launched: Launched,
        parts: Parts<'_>,
    ) -> Result<Arc<Self>> {
        let Launched {
            init,
            socket,
            side_socket,
            mut handed_out,
        } = launched;
        let Parts {
            mut policy,
            tree_limits,
            network,
            exports,
        } = parts;
        let listeners = handed_out.split_off(exports.len());
        let mut tree = Tree {
            init_pid: init.pid,
            proc_dir: None,
            tmpfs_dirs: Vec::new(),
            kill: Box::new(init.killer()),
        };
        let mut terminals = None;
        for (export, fd) in exports.iter().zip(handed_out) {
            match export {
                Export::Proc => tree.proc_dir = Some(fd),
                Export::Tmpfs => tree.tmpfs_dirs.push(fd),
                Export::Terminals => terminals = Some(Arc::new(fd)),
            }
        }
        let guard = Guard::start(&tree_limits, tree)
            .map_err(|cause| Error::new(ErrorKind::Unavailable, cause))?;

        let mut environment = std::mem::take(&mut policy.environment);
        network
            .iter()
            .for_each(|network| network.adjust_environment(&mut environment));
        environment.extend(settings.env.iter().cloned());
        let side_line = Arc::new(SideLine {
            line: Mutex::new(side_socket.into()),
            init: init.pidfd(),
        });
        let dialer = Arc::clone(&side_line);
        let services = network.map(|network| {
            network.serve(
                listeners,
                Box::new(move |family| Ok(dialer.socket_inside(family)?)),
            )
        });
        let services = services
            .transpose()
            .map_err(Error::during("serve the sandbox's network"))?;
        Ok(Arc::new(Self {
            init,
            line: Arc::new(socket.into()),
            side_line,
            layers: layers(&policy, &guard),
            hard_limits: [Resource::AS, Resource::CPU, Resource::NPROC]
                .map(|limit| limit.get_hard().unwrap_or(rlimit::INFINITY)),
            rules_are_fixed: policy.protection.file_rules && purpose.outputs.is_none(),
            policy,
            environment,
            tree_limits,
            lookout: Lookout::new(),
            was_ended: AtomicBool::new(false),
            attendants: Mutex::new(Attendants {
                services,
                guard,
                terminals,
                ..Attendants::default()
            }),
        }))
    }

    /// Whether init still answers. Unlike `is_alive`, this sees a death that is still under way.
    pub(super) fn answers(&self) -> bool {
        self.side_line.socket_inside(AddressFamily::Unspec).err() == Some(Errno::EAFNOSUPPORT)
    }

    /// For a sandbox in which init itself runs no command.
    pub(crate) fn is_alive(&self) -> bool {
        self.init.is_ours() && !self.line.wait(self.init.as_fd(), Some(Instant::now()))
    }

    pub(crate) fn was_ended(&self) -> bool {
        self.was_ended.load(Ordering::SeqCst)
    }

    /// Has init fork a keeper, and returns the line to it.
    pub(super) fn new_keeper(&self) -> Result<Line> {
        let (ours, theirs) = UnixStream::pair().map_err(Error::during("make a socket"))?;
        match self.line.ask(protocol::SUBREAPER, 0, &[theirs.as_fd()]) {
            Err(Errno::EPIPE | Errno::ECONNRESET) => Err(Gone::Session.into()),
            asked => asked
                .map(|()| ours.into())
                .map_err(Error::during("reach the session's init")),
        }
    }

    /// A terminal's master and slave.
    pub(super) fn new_terminal(&self) -> nix::Result<(OwnedFd, OwnedFd)> {
        match &mut *lock(&self.attendants) {
            Attendants {
                stand_ins: Some(stand_ins),
                ..
            } => stand_ins.new_terminal(),
            Attendants { terminals, .. } => {
                crate::sys::terminal::open_pty(terminals.as_ref().ok_or(Errno::ENODEV)?.as_fd())
            }
        }
    }

    /// For the command that `request` is about to start.
    pub(super) fn baseline(&self, request: &protocol::Request) -> Baseline {
        let is_lowered = request
            .limits
            .iter()
            .zip(self.hard_limits)
            .any(|(limit, hard)| (1..hard).contains(limit));
        let attendants = lock(&self.attendants);
        Baseline {
            mark: attendants.guard.command_started(is_lowered),
            denied: attendants
                .services
                .as_ref()
                .map_or(0, Services::denied_count),
        }
    }

    /// The limit that the tree has run into, and the hosts that were refused.
    pub(super) fn events_since(&self, baseline: &Baseline) -> (Option<Breach>, Vec<String>) {
        let attendants = lock(&self.attendants);
        let denied = attendants
            .services
            .as_ref()
            .map(|services| services.denied_since(baseline.denied));
        (
            attendants.guard.breach_since(&baseline.mark),
            denied.unwrap_or_default(),
        )
    }

    /// Returns when every process and mount of the sandbox is gone.
    pub(crate) fn end(&self) {
        if self.init.is_ours() {
            self.was_ended.store(true, Ordering::SeqCst);
            self.init.end();
            let attendants = std::mem::take(&mut *lock(&self.attendants));
            drop(attendants);
        }
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if self.init.is_ours() {
            self.end();
        } else {
            // Their threads were not copied, and their cgroup and ports are still the parent's.
            std::mem::forget(std::mem::take(&mut self.attendants));
        }
    }
}

/// What a launch has worked out, for the instance to keep.
struct Parts<'a> {
    policy: Policy,
    tree_limits: limits::TreeLimits,
    network: Option<Prepared>,
    exports: &'a [Export],
}

fn allow_outputs(plan: &Plan, purpose: &Purpose<'_>) -> nix::Result<()> {
    let Some(ruleset) = plan
        .landlock
        .as_ref()
        .filter(|ruleset| ruleset.has_file_rules())
    else {
        return Ok(());
    };
    match purpose.outputs {
        Some(outputs) => outputs
            .iter()
            .try_for_each(|output| ruleset.allow_reopening(*output)),
        None => ruleset.allow_host_terminals(),
    }
}

fn layers(policy: &Policy, guard: &Guard) -> Layers {
    Layers {
        isolation: if policy.protection.grants.is_some() {
            Isolation::Landlock
        } else {
            Isolation::Namespaces
        },
        seccomp: policy.protection.seccomp,
        landlock_abi: policy.protection.landlock_abi,
        tree_limits: match guard.mechanism() {
            Mechanism::None => TreeLimits::None,
            Mechanism::Cgroup => TreeLimits::Cgroup,
            Mechanism::Watchdog => TreeLimits::Watchdog,
        },
        not_enforced: [policy.protection.not_enforced.clone(), guard.not_enforced()].concat(),
    }
}
