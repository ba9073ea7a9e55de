//! The launch of a sandbox in namespaces of its own, which is tried again where the host gives cause.

use std::sync::Arc;

use nix::errno::Errno;

use super::instance::{Instance, Parts, Purpose, allow_outputs};
use super::launch_error::{LaunchError, has_changed};
use crate::error::{Error, ErrorKind, Result};
use crate::host::{Caller, Host, kernel};
use crate::launch::{EarlyClone, Step, launch};
use crate::limits;
use crate::net::NetworkSetup;
use crate::plan::mount::Action;
use crate::plan::{Export, NamespaceSpec, Needs, Plan, Proc, usual_file_systems};
use crate::policy::Policy;
use crate::settings::Settings;
use crate::settings::network::NetworkSettings;
use crate::storage::state_dir::StateDir;
use crate::threads::lock;

/// How often the host is judged again when it changes between the scan and the mounts.
const ATTEMPTS: usize = 16;

impl Instance {
    pub(crate) fn launch_in_namespaces(
        settings: &Settings,
        purpose: &Purpose<'_>,
    ) -> Result<(Arc<Self>, Host)> {
        let mut needs = Needs {
            tmp_mb: settings.tmpfs_mb(),
            ..Needs::default()
        };
        let (mut attempt, mut may_pool) = (1, true);
        loop {
            let caller = Caller::now();
            // A search of the working directory can take longer than a head start waits.
            let namespace_spec = settings
                .hide_patterns
                .is_empty()
                .then(|| NamespaceSpec::new(&caller, !settings.shares_host_network()));
            let early_clone = namespace_spec.and_then(|namespace_spec| {
                EarlyClone::begin(namespace_spec, usual_file_systems(needs.tmp_mb))
            });
            let host = Host::as_seen_by(caller);
            let mut policy = Policy::resolve(settings, &host)?;
            let Some((store, backing_dirs)) = StateDir::create(&policy, &host, may_pool)? else {
                continue;
            };
            policy.backing_dirs = backing_dirs;
            let tree_limits = limits::TreeLimits {
                memory_bytes: settings
                    .tree_memory_mb(kernel::memory_mb())
                    .saturating_mul(1 << 20),
                cpus: settings.cpus,
                max_tasks: purpose.max_tasks,
                tasks_need_guard: policy.protection.is_machine_root,
            };
            let network = prepare_network(&settings.network, &host)?;
            needs.listeners = network
                .as_ref()
                .map(NetworkSetup::inside_addresses)
                .unwrap_or_default();
            needs.exports = wanted_exports(purpose, &tree_limits);
            let plan = Arc::new(Plan::new(&policy, &host.caller, &needs)?);
            allow_outputs(&plan, purpose)
                .map_err(Error::during("let the command reopen its output"))?;

            let failure = match early_clone
                .map_or_else(|| launch(&plan), |early_clone| early_clone.finish(&plan))
            {
                Ok(launched) => {
                    note_reduced_proc(&mut policy, needs.proc);
                    let parts = Parts {
                        policy,
                        tree_limits,
                        network,
                        exports: &plan.exports,
                    };
                    let instance = Self::assemble(settings, purpose, launched, parts)?;
                    lock(&instance.resources).store = store;
                    return Ok((instance, host));
                }
                Err(failure) => failure,
            };
            let step = plan
                .mounts
                .get(failure.index)
                .filter(|_| failure.step == Step::Mount);
            match step.map(|step| &step.action) {
                // The kernel refuses a /proc that would show more than the caller's, which a container covers in part.
                Some(Action::Fresh { kind, .. })
                    if *kind == c"proc" && failure.cause == Errno::EPERM =>
                {
                    needs.proc = if needs.proc == Proc::Whole {
                        Proc::ProcessesOnly
                    } else {
                        Proc::Empty
                    };
                }
                // Something is mounted in HOME, for example, so each cache has to try for an overlay of its own.
                Some(Action::Pool { .. } | Action::Pooled { .. }) => may_pool = false,
                Some(_) if has_changed(failure.cause) && attempt < ATTEMPTS => attempt += 1,
                _ => return Err(LaunchError::in_plan(failure, &plan.mounts).into()),
            }
        }
    }
}

fn prepare_network(network: &NetworkSettings, host: &Host) -> Result<Option<NetworkSetup>> {
    if *network == NetworkSettings::default() {
        return Ok(None);
    }
    let environment: Vec<_> = host.caller.env.clone().into_iter().collect();
    NetworkSetup::new(network, &environment)
        .map(Some)
        .map_err(|cause| Error::new(ErrorKind::Settings, cause))
}

fn wanted_exports(purpose: &Purpose<'_>, limits: &limits::TreeLimits) -> Vec<Export> {
    let wanted = [
        (Export::Terminals, purpose.may_need_terminal),
        (Export::Proc, limits.need_guard()),
        (Export::Tmpfs, limits.memory_bytes > 0),
    ];
    wanted
        .into_iter()
        .filter_map(|(export, is_wanted)| is_wanted.then_some(export))
        .collect()
}

fn note_reduced_proc(policy: &mut Policy, proc: Proc) {
    let shows = match proc {
        Proc::Whole => return,
        Proc::ProcessesOnly => "shows only processes inside",
        Proc::Empty => "is empty inside, and /dev/stdout and /dev/fd lead nowhere",
    };
    policy.warnings.push(format!(
        "/proc {shows}, because this container covers parts of its own; for a whole one, start the container with \
         `--security-opt systempaths=unconfined`"
    ));
}
