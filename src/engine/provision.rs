//! The second step of the pipeline: creates on the host what the sandbox needs, and completes its environment.

use super::purpose::Purpose;
use super::retry::{Attempt, Interruption, Retry};
use super::secret_command;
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

/// The variable that names `state`. A value of `env` may start with it.
const STATE: &str = "BELLGLASS_STATE";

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
        Backend::Namespaces => StateDir::create(
            policy,
            host,
            attempt.may_share_overlay,
            attempt.settings.cache_dir.as_deref(),
        )?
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
            made.network = prepare_network(settings, caller, policy)?;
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
    let state = settings.state_dir.as_ref().map(|dir| dir.as_os_str());
    made.environment
        .extend(state.map(|dir| (STATE.into(), dir.into())));
    for (name, value) in &settings.env {
        let in_state = value
            .to_str()
            .and_then(|value| value.strip_prefix('$')?.strip_prefix(STATE))
            .filter(|rest| rest.is_empty() || rest.starts_with('/'))
            .zip(state);
        made.environment.insert(
            name.clone(),
            in_state.map_or(value.clone(), |(rest, dir)| {
                [dir, rest.as_ref()].join("".as_ref())
            }),
        );
    }
    if let Some(network) = &made.network {
        network.secrets().conceal_in(&mut made.environment);
    }
    Ok(made)
}

fn terminals_needed(purpose: &Purpose<'_>) -> usize {
    match (purpose.may_need_terminal, purpose.outputs) {
        (false, _) => 0,
        (true, Some(_)) => 1,
        (true, None) => SESSION_TERMINALS,
    }
}

fn prepare_network(
    settings: &Settings,
    caller: &Caller,
    policy: &Policy,
) -> Result<Option<NetworkSetup>, Error> {
    if settings.network == Default::default() {
        return Ok(None);
    }
    let environment = Vec::from_iter(secret_command::with_outputs(settings, caller, policy)?);
    match NetworkSetup::new(&settings.network, &environment) {
        Ok(network) => Ok(Some(network)),
        Err(cause) => Err(Error::new(ErrorKind::Settings, cause)),
    }
}
