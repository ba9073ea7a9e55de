//! One sandbox that stands: its init, the policy that it was built to, and what the caller runs on its behalf.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use nix::errno::Errno;
use nix::sys::socket::AddressFamily;
use rlimit::Resource;

use super::init_conn::{ControlConn, InitConn};
use crate::api::outcome::{Layers, TreeLimits};
use crate::error::{Error, ErrorKind, Result};
use crate::host::{Environment, Host};
use crate::launch::{Launched, Process};
use crate::limits;
use crate::limits::{Breach, Guard, Mark, Mechanism, Tree};
use crate::net::{NetworkServer, NetworkSetup};
use crate::plan::{Export, Plan};
use crate::policy::Policy;
use crate::report::git_audit::GitAudit;
use crate::settings::{CommandLimits, Isolation, Settings};
use crate::storage::state_dir::StateDir;
use crate::sys::protocol;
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
    pub(crate) conn: Arc<InitConn>,
    control: Arc<ControlConn>,
    pub(crate) policy: Policy,
    pub(crate) environment: Environment,
    pub(crate) layers: Layers,
    /// The hard limits that init inherited, in the order of the protocol.
    pub(crate) hard_limits: [u64; 3],
    pub(crate) tree_limits: limits::TreeLimits,
    /// Landlock's file rules were made without knowing the commands' streams.
    pub(crate) rules_are_fixed: bool,
    pub(crate) git_audit: GitAudit,
    was_ended: AtomicBool,
    pub(super) resources: Mutex<Resources>,
}

/// What lasts exactly as long as the sandbox.
#[derive(Default)]
pub(super) struct Resources {
    services: Option<NetworkServer>,
    guard: Guard,
    pub(super) store: StateDir,
    terminals: Option<Arc<OwnedFd>>,
    pub(super) stand_ins: Option<super::resolve::StandIns>,
}

/// The state of the counters when a command started.
#[derive(Default)]
pub(crate) struct Baseline {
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

    pub(super) fn assemble(
        settings: &Settings,
        purpose: &Purpose<'_>,
        launched: Launched,
        parts: Parts<'_>,
    ) -> Result<Arc<Self>> {
        let Launched {
            init,
            socket,
            control_socket,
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
        let control = Arc::new(ControlConn {
            conn: Mutex::new(control_socket.into()),
            init: init.pidfd(),
        });
        let dialer = Arc::clone(&control);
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
            conn: Arc::new(socket.into()),
            control,
            layers: layers(&policy, &guard),
            hard_limits: [Resource::AS, Resource::CPU, Resource::NPROC]
                .map(|limit| limit.get_hard().unwrap_or(rlimit::INFINITY)),
            rules_are_fixed: policy.protection.file_rules && purpose.outputs.is_none(),
            policy,
            environment,
            tree_limits,
            git_audit: GitAudit::new(),
            was_ended: AtomicBool::new(false),
            resources: Mutex::new(Resources {
                services,
                guard,
                terminals,
                ..Resources::default()
            }),
        }))
    }

    /// Whether init still answers. Unlike `is_alive`, this sees a death that is still under way.
    pub(crate) fn answers(&self) -> bool {
        self.control.socket_inside(AddressFamily::Unspec).err() == Some(Errno::EAFNOSUPPORT)
    }

    /// For a sandbox in which init itself runs no command.
    pub(crate) fn is_alive(&self) -> bool {
        self.init.is_ours() && !self.conn.wait(self.init.as_fd(), Some(Instant::now()))
    }

    pub(crate) fn was_ended(&self) -> bool {
        self.was_ended.load(Ordering::SeqCst)
    }

    /// Has init fork a keeper, and returns the line to it.
    pub(crate) fn new_subreaper(&self) -> Result<InitConn> {
        let (ours, theirs) = UnixStream::pair().map_err(Error::during("make a socket"))?;
        match self.conn.ask(protocol::SUBREAPER, 0, &[theirs.as_fd()]) {
            Err(Errno::EPIPE | Errno::ECONNRESET) => Err(Gone::Session.into()),
            asked => asked
                .map(|()| ours.into())
                .map_err(Error::during("reach the session's init")),
        }
    }

    /// A terminal's master and slave.
    pub(crate) fn new_terminal(&self) -> nix::Result<(OwnedFd, OwnedFd)> {
        match &mut *lock(&self.resources) {
            Resources {
                stand_ins: Some(stand_ins),
                ..
            } => stand_ins.new_terminal(),
            Resources { terminals, .. } => {
                crate::sys::terminal::open_pty(terminals.as_ref().ok_or(Errno::ENODEV)?.as_fd())
            }
        }
    }

    /// For the command that `request` is about to start.
    pub(crate) fn baseline(&self, request: &protocol::Request) -> Baseline {
        let is_lowered = request
            .limits
            .iter()
            .zip(self.hard_limits)
            .any(|(limit, hard)| (1..hard).contains(limit));
        let resources = lock(&self.resources);
        Baseline {
            mark: resources.guard.command_started(is_lowered),
            denied: resources
                .services
                .as_ref()
                .map_or(0, NetworkServer::denied_count),
        }
    }

    /// The limit that the tree has run into, and the hosts that were refused.
    pub(crate) fn events_since(&self, baseline: &Baseline) -> (Option<Breach>, Vec<String>) {
        let resources = lock(&self.resources);
        let denied = resources
            .services
            .as_ref()
            .map(|services| services.denied_since(baseline.denied));
        (
            resources.guard.breach_since(&baseline.mark),
            denied.unwrap_or_default(),
        )
    }

    /// Returns when every process and mount of the sandbox is gone.
    pub(crate) fn end(&self) {
        if self.init.is_ours() {
            self.was_ended.store(true, Ordering::SeqCst);
            self.init.end();
            let resources = std::mem::take(&mut *lock(&self.resources));
            drop(resources);
        }
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if self.init.is_ours() {
            self.end();
        } else {
            // Their threads were not copied, and their cgroup and ports are still the parent's.
            std::mem::forget(std::mem::take(&mut self.resources));
        }
    }
}

/// What a launch has worked out, for the instance to keep.
pub(super) struct Parts<'a> {
    pub(super) policy: Policy,
    pub(super) tree_limits: limits::TreeLimits,
    pub(super) network: Option<NetworkSetup>,
    pub(super) exports: &'a [Export],
}

pub(super) fn allow_outputs(plan: &Plan, purpose: &Purpose<'_>) -> nix::Result<()> {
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
