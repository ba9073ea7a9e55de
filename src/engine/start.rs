//! The pipeline that makes a sandbox: resolve, provision, plan, launch, attach.

use std::sync::{Arc, Mutex};

use super::attach::attach;
use super::instance::{DraftState, Instance};
use super::provision::{Provisions, provision};
use super::purpose::Purpose;
use super::resolve::resolve;
use super::retry::{Attempt, Interruption};
use crate::backend::Backend;
use crate::draft::mounted::MountedDraft;
use crate::error::{Error, Result};
use crate::host::{Caller, Host};
use crate::landlock_only;
use crate::launch::{EarlyClone, Launched};
use crate::net::NetworkSetup;
use crate::plan::template::PrivateMounts;
use crate::plan::{Export, Needs, Plan, usual_file_systems};
use crate::policy::Policy;
use crate::settings::Settings;

/// Starts a sandbox that waits for commands. Also returns the snapshot of the host that it was built from.
pub(crate) fn start(settings: &Settings, purpose: &Purpose<'_>) -> Result<(Arc<Instance>, Host)> {
    let (mut attempt, draft) = (Attempt::first(settings), MountedDraft::open(settings)?);
    loop {
        match run_pipeline(&attempt, purpose, draft.as_ref()) {
            Ok((mut instance, host)) => {
                instance.draft = draft
                    .inspect(MountedDraft::wait_for_clock)
                    .map(|draft| Mutex::new(DraftState::Mounted(draft.into())));
                return Ok((Arc::new(instance), host));
            }
            Err(Interruption::Retry(retry)) => attempt.adjust(retry),
            Err(Interruption::Error(error)) => {
                draft.into_iter().for_each(MountedDraft::abandon);
                return Err(error);
            }
        }
    }
}

fn run_pipeline(
    attempt: &Attempt<'_>,
    purpose: &Purpose<'_>,
    draft: Option<&MountedDraft>,
) -> std::result::Result<(Instance, Host), Interruption> {
    let caller = Caller::now();
    let early_clone = begin_early_clone(&attempt.settings, &caller);
    let host = Host::as_seen_by(caller);

    let (policy, mut backend) = resolve(attempt, &host)?;
    let mut provisions = provision(attempt, purpose, &host, &policy, &backend)?;
    provisions.backing_dirs.draft = draft
        .map(|draft| draft.dirs(&host.files, &policy))
        .transpose()?;
    let plan = plan(
        attempt,
        purpose,
        &host.caller,
        &policy,
        &mut backend,
        &provisions,
        None,
    );
    // Provisioning and planning read the host too.
    let plan = Arc::new(host.files.if_known(plan)?);
    let launched = launch(attempt, &plan, early_clone)?;
    let instance = attach(
        attempt,
        purpose,
        Arc::new(policy),
        backend,
        provisions,
        &plan,
        launched,
    )?;
    Ok((instance, host))
}

/// Has another CPU create the namespaces while this thread resolves the policy.
fn begin_early_clone(settings: &Settings, caller: &Caller) -> Option<EarlyClone> {
    // A search of the working directory can take longer than an early clone waits.
    if !settings.hide_patterns.is_empty() {
        return None;
    }
    let namespaces = Backend::namespaces(settings, caller)?;
    EarlyClone::begin(namespaces, usual_file_systems(settings.tmpfs_mb()))
}

pub(super) fn plan(
    attempt: &Attempt<'_>,
    purpose: &Purpose<'_>,
    caller: &Caller,
    policy: &Policy,
    backend: &mut Backend,
    provisions: &Provisions,
    in_template: Option<&PrivateMounts>,
) -> Result<Plan> {
    let plan = match backend {
        Backend::Namespaces => {
            let network = provisions.network.as_ref();
            let needs = Needs {
                tmp_mb: attempt.settings.tmpfs_mb(),
                proc: attempt.proc,
                files: network.map_or(Vec::new(), NetworkSetup::trust_files),
                trace: attempt.settings.trace,
                renames: attempt.serves_renames,
                exports: wanted_exports(purpose, provisions),
                listeners: network.map_or(Vec::new(), NetworkSetup::inside_addresses),
            };
            let plan = Plan::new(
                policy,
                &provisions.backing_dirs,
                caller,
                &needs,
                in_template,
            )?;
            if let (None, Some(ruleset)) = (purpose.outputs, plan.file_rules()) {
                ruleset
                    .allow_host_terminals()
                    .map_err(Error::during(REOPEN_OUTPUT))?;
            }
            plan
        }
        Backend::LandlockOnly(grants) => {
            landlock_only::plan(&policy.protection, grants, &provisions.private_files)?
        }
    };
    if let (Some(outputs), Some(ruleset)) = (purpose.outputs, plan.file_rules()) {
        for output in outputs {
            ruleset
                .allow_reopening(*output)
                .map_err(Error::during(REOPEN_OUTPUT))?;
        }
    }
    Ok(plan)
}

const REOPEN_OUTPUT: &str = "let the command reopen its output";

/// The mounts that the caller needs a descriptor of.
fn wanted_exports(purpose: &Purpose<'_>, provisions: &Provisions) -> Vec<Export> {
    let mut exports = Vec::new();
    if purpose.may_need_terminal {
        exports.push(Export::Terminals);
    }
    if provisions.tree_limits.need_enforcer() {
        exports.push(Export::Proc);
    }
    if provisions.tree_limits.memory_bytes > 0 {
        exports.push(Export::Tmpfs);
    }
    exports
}

fn launch(
    attempt: &Attempt<'_>,
    plan: &Arc<Plan>,
    early_clone: Option<EarlyClone>,
) -> std::result::Result<Launched, Interruption> {
    let launched = match early_clone {
        Some(early_clone) => early_clone.finish(plan),
        None => crate::launch::launch(plan),
    };
    launched.map_err(|failure| attempt.classify(failure, plan))
}
