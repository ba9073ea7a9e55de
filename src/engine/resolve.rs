//! The launch of a sandbox without namespaces, and the fall back to it.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;

use nix::fcntl::{OFlag, open};
use nix::sys::stat::Mode;

use super::instance::{Instance, Parts, Purpose};
use super::launch_error::{LaunchError, Obstacle};
use crate::error::{Error, ErrorKind, Result};
use crate::host::{Host, kernel};
use crate::landlock_only::plan::Own;
use crate::landlock_only::temp_dirs::Temporary;
use crate::launch::launch;
use crate::limits;
use crate::plan::Plan;
use crate::policy::Policy;
use crate::settings::{Isolation, Settings};
use crate::sys::terminal::open_pty;
use crate::threads::lock;

/// Landlock has to know a terminal before the launch for `/dev/stdout` to open it, so a session gets this many.
const SESSION_TERMINALS: usize = 4;
/// Room for the user's other processes to multiply while the sandbox runs.
const HOST_GROWTH: u64 = 2048;

/// What such a sandbox has in place of mounts of its own.
pub(crate) struct StandIns {
    _temporary: Temporary,
    terminals: Vec<(OwnedFd, OwnedFd)>,
}

impl StandIns {
    pub(crate) fn new_terminal(&mut self) -> nix::Result<(OwnedFd, OwnedFd)> {
        self.terminals.pop().map_or_else(host_terminal, Ok)
    }
}

fn host_terminal() -> nix::Result<(OwnedFd, OwnedFd)> {
    open_pty(open(c"/dev", OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?.as_fd())
}

#[derive(Debug, thiserror::Error)]
#[error("{}, so `isolation` \"auto\" fell back to \"landlock\": {error}", .obstacle.cause())]
struct NoFallback {
    obstacle: Obstacle,
    error: Error,
}

#[derive(Debug, thiserror::Error)]
enum Outdated {
    #[error(
        "the hidden path {0:?} is new since this session began, and `isolation` \"landlock\" cannot close it now; start a new session"
    )]
    Exposed(PathBuf),
    #[error(
        "the session's working directory {0:?} has been replaced on the host; start a new session"
    )]
    Workdir(PathBuf),
}

fn by_landlock(settings: &Settings) -> Settings {
    settings.clone().isolation(Isolation::Landlock)
}

/// The policy for settings that say "landlock", which `obstacle` may have made them say.
fn resolve(settings: &Settings, host: &Host, obstacle: Option<Obstacle>) -> Result<Policy> {
    let Some(obstacle) = obstacle else {
        return Policy::resolve(settings, host);
    };
    let mut policy = Policy::resolve(settings, host)
        .map_err(|error| Error::new(error.kind(), NoFallback { obstacle, error }))?;
    policy.warnings.push(format!(
        "{}, so `isolation` fell back to \"landlock\", which is weaker; `bellglass doctor` says where, and how to get namespaces",
        obstacle.cause()
    ));
    Ok(policy)
}

/// Why this host would refuse a sandbox its namespaces.
pub(crate) fn refusal_of_namespaces(settings: &Settings, host: &Host) -> Option<Obstacle> {
    let plan = Plan::trial(&host.caller, !settings.shares_host_network());
    LaunchError::in_plan(launch(&plan).err()?, &plan.mounts).obstacle
}

impl Instance {
    /// The policy that a launch would get now, and the settings with their isolation as it would turn out.
    pub(crate) fn foresee<'a>(
        settings: &'a Settings,
        host: &Host,
    ) -> Result<(Cow<'a, Settings>, Policy)> {
        let refusal =
            (settings.isolation == Isolation::Auto).then(|| refusal_of_namespaces(settings, host));
        let obstacle = refusal
            .flatten()
            .filter(|obstacle| obstacle.spares_landlock());
        let settings = obstacle.map_or(Cow::Borrowed(settings), |_| {
            Cow::Owned(by_landlock(settings))
        });
        resolve(&settings, host, obstacle).map(|policy| (settings, policy))
    }

    /// Launches without namespaces if `error` is the host's refusal of them.
    pub(crate) fn fall_back(
        settings: &Settings,
        purpose: &Purpose<'_>,
        error: Error,
    ) -> Result<(Arc<Self>, Host)> {
        let obstacle = error
            .cause::<LaunchError>()
            .and_then(|launch| launch.obstacle);
        let obstacle = obstacle
            .filter(|obstacle| obstacle.spares_landlock())
            .ok_or(error)?;
        Self::launch_on_shared_host(&by_landlock(settings), purpose, Some(obstacle))
    }

    pub(crate) fn launch_on_shared_host(
        settings: &Settings,
        purpose: &Purpose<'_>,
        obstacle: Option<Obstacle>,
    ) -> Result<(Arc<Self>, Host)> {
        let host = Host::now();
        let mut policy = resolve(settings, &host, obstacle)?;
        let temporary =
            Temporary::create().map_err(|cause| Error::new(ErrorKind::Unavailable, cause))?;
        policy
            .environment
            .entry("TMPDIR".into())
            .or_insert(temporary.tmp().into());
        if let Some(dir) = policy.environment.get_mut(OsStr::new("XDG_RUNTIME_DIR")) {
            *dir = temporary.runtime().into();
        }
        let wanted = if purpose.outputs.is_some() {
            1
        } else {
            SESSION_TERMINALS
        };
        // A host without terminals is reported to the command that asks for one.
        let terminals: Vec<_> = (0..wanted * usize::from(purpose.may_need_terminal))
            .map_while(|_| host_terminal().ok())
            .collect();
        let slaves = terminals.iter().map(|(_, slave)| slave.as_fd()).collect();
        let own = Own {
            directories: [temporary.tmp(), temporary.runtime()],
            terminals: slaves,
        };
        let plan = Plan::on_shared_host(&mut policy.protection, &own)?;
        // For commands that are not yet known, that would open all of the host's terminals.
        if purpose.outputs.is_some() {
            super::instance::allow_outputs(&plan, purpose)
                .map_err(Error::during("let the command reopen its output"))?;
        }
        let launched = launch(&plan).map_err(|failure| LaunchError::in_plan(failure, &[]))?;
        let tree_limits = limits::TreeLimits {
            memory_bytes: settings
                .tree_memory_mb(kernel::memory_mb())
                .saturating_mul(1 << 20),
            cpus: settings.cpus,
            // The warden is one more.
            max_tasks: purpose
                .max_tasks
                .saturating_add(u64::from(purpose.max_tasks > 0)),
            tasks_need_guard: true,
        };
        let parts = Parts {
            policy,
            tree_limits,
            network: None,
            exports: &[],
        };
        let instance = Self::assemble(settings, purpose, launched, parts)?;
        lock(&instance.resources).stand_ins = Some(StandIns {
            _temporary: temporary,
            terminals,
        });
        Ok((instance, host))
    }

    /// The RLIMIT_NPROC for a sandbox that may have `tasks`. Outside a user namespace it counts all of the user's, so
    /// there it only bounds what a fork loop can make between two looks of the watchdog.
    pub(crate) fn task_rlimit(&self, tasks: u64) -> u64 {
        if self.layers.isolation != Isolation::Landlock {
            return tasks;
        }
        let on_host =
            nix::sys::sysinfo::sysinfo().map_or(u16::MAX, |machine| machine.process_count());
        tasks.saturating_add(2 * u64::from(on_host) + HOST_GROWTH)
    }

    /// Fails if the host has changed in a way that this sandbox's Landlock rules cannot follow.
    pub(crate) fn check_grants(&self, settings: &Settings, host: &Host) -> Result<()> {
        let wanted = Policy::resolve(&by_landlock(settings), host)?;
        let outdated = if wanted.workdir_identity() != self.policy.workdir_identity() {
            Some(Outdated::Workdir(self.policy.workdir.clone()))
        } else {
            self.policy
                .first_exposed(&host.files, &wanted)
                .map(Outdated::Exposed)
        };
        outdated.map_or(Ok(()), |outdated| {
            Err(Error::new(ErrorKind::Ended, outdated))
        })
    }
}
