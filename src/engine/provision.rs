//! The second step of the pipeline: creates on the host what the sandbox needs, and completes its environment.

use super::purpose::Purpose;
use super::retry::{Attempt, Interruption, Retry};
use crate::backend::Backend;
use crate::error::{Error, ErrorKind};
use crate::host::{Caller, Environment, Host, kernel};
use crate::landlock_only::{self, PrivateFiles};
use crate::limits::TreeLimits;
use crate::net::NetworkSetup;
use crate::plan::backing_dirs::BackingDirs;
use crate::policy::Policy;
use crate::settings::Settings;
use crate::storage::state_dir::StateDir;

/// How many of a Landlock-only session's commands get a terminal that `/dev/stdout` can reopen.
const SESSION_TERMINALS: usize = 4;

/// Dropping it, before a launch has succeeded, removes what was created.
#[derive(Default)]
pub(super) struct Provisions {
    pub(super) state_dir: StateDir,
    /// The directories in `state_dir` that the plan mounts.
    pub(super) backing_dirs: BackingDirs,
    pub(super) private_files: PrivateFiles,
    /// The listeners on the host, and what the proxy needs to know.
    pub(super) network: Option<NetworkSetup>,
    pub(super) environment: Environment,
    pub(super) tree_limits: TreeLimits,
}

pub(super) fn provision(
    attempt: &Attempt<'_>,
    purpose: &Purpose<'_>,
    host: &Host,
    policy: &Policy,
    backend: &Backend,
) -> Result<Provisions, Interruption> {
    let (state_dir, backing_dirs) = match backend {
        Backend::Namespaces => StateDir::create(policy, host, attempt.may_share_overlay)?
            .ok_or(Interruption::Retry(Retry::StateDirCreated))?,
        Backend::LandlockOnly(_) => Default::default(),
    };
    Ok(Provisions {
        state_dir,
        backing_dirs,
        ..provision_without_storage(attempt, purpose, &host.caller, policy, backend)?
    })
}

pub(super) fn provision_without_storage(
    attempt: &Attempt<'_>,
    purpose: &Purpose<'_>,
    caller: &Caller,
    policy: &Policy,
    backend: &Backend,
) -> Result<Provisions, Error> {
    let settings = &attempt.settings;
    let mut made = Provisions {
        environment: policy.environment.clone(),
        tree_limits: TreeLimits {
            memory_bytes: settings
                .tree_memory_mb(kernel::memory_mb().map_err(Error::from)?)
                .saturating_mul(1 << 20),
            cpus: settings.cpus,
            max_tasks: purpose.max_tasks(),
            helper_tasks: purpose.helper_tasks,
            tasks_need_enforcer: policy.protection.is_machine_root,
        },
        ..Provisions::default()
    };
    match backend {
        Backend::Namespaces => {
            made.network = prepare_network(settings, caller)?;
            if let Some(network) = &made.network {
                network.adjust_environment(&mut made.environment);
            }
        }
        Backend::LandlockOnly(_) => {
            made.private_files = PrivateFiles::create(terminals_needed(purpose))?;
            made.private_files.adjust_environment(&mut made.environment);
            made.private_files
                .add_generated(&policy.generated, &mut made.environment)?;
            made.tree_limits.max_tasks = landlock_only::tasks_with_supervisor(purpose.max_tasks());
            made.tree_limits.helper_tasks += 1;
            made.tree_limits.tasks_need_enforcer = true;
        }
    }
    made.environment.extend(settings.env.iter().cloned());
    Ok(made)
}

fn terminals_needed(purpose: &Purpose<'_>) -> usize {
    match (purpose.may_need_terminal, purpose.outputs) {
        (false, _) => 0,
        (true, Some(_)) => 1,
        (true, None) => SESSION_TERMINALS,
    }
}

fn prepare_network(settings: &Settings, caller: &Caller) -> Result<Option<NetworkSetup>, Error> {
    if settings.network == Default::default() {
        return Ok(None);
    }
    let environment: Vec<_> = caller.env.clone().into_iter().collect();
    match NetworkSetup::new(&settings.network, &environment) {
        Ok(network) => Ok(Some(network)),
        Err(cause) => Err(Error::new(ErrorKind::Settings, cause)),
    }
}
