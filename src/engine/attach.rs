//! The last step of the pipeline: connects the caller to a launched sandbox, and starts its limits and its network.

use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use rlimit::Resource;

use super::cache_warning::cache_warnings;
use super::guards::Guards;
use super::init_conn::ControlConn;
use super::instance::Instance;
use super::provision::Provisions;
use super::purpose::Purpose;
use super::resources::Resources;
use super::retry::Attempt;
use super::warning::LaunchWarning;
use crate::backend::Backend;
use crate::draft::rename;
use crate::error::{Error, ErrorKind, Result};
use crate::launch::Launched;
use crate::limits::{Enforcer, Mechanism, Tree};
use crate::net::NetworkSetup;
use crate::plan::{Export, Plan};
use crate::policy::Policy;
use crate::report::git_audit::GitAudit;
use crate::report::trace::{BeforeRename, Tracer};
use crate::threads::lock;

pub(super) fn attach(
    attempt: &Attempt<'_>,
    purpose: &Purpose<'_>,
    policy: Arc<Policy>,
    backend: Backend,
    provisions: Provisions,
    plan: &Plan,
    launched: Launched,
) -> Result<Instance> {
    let hard = |limit: Resource| {
        limit
            .get_hard()
            .map_err(Error::during("read a resource limit"))
    };
    let lacks_persistent_caches =
        attempt.settings.has_persistent_caches() && !provisions.state_dir.has_persistent_caches();
    let mut instance = Instance {
        conn: Arc::new(launched.socket.into()),
        control: Arc::new(ControlConn::new(
            launched.control_socket,
            launched.init.pidfd(),
        )),
        init: launched.init,
        environment: provisions.environment,
        launch_warning: attempt
            .warning()
            .or(lacks_persistent_caches.then_some(LaunchWarning::CachesInUse)),
        secrets: provisions
            .network
            .as_ref()
            .map(NetworkSetup::secrets)
            .unwrap_or_default(),
        cache_warnings: cache_warnings(
            &policy,
            &provisions.backing_dirs,
            plan,
            &launched.overlay_faults,
        ),
        gaps: policy.protection.gaps.clone(),
        hard_limits: [
            hard(Resource::AS)?,
            hard(Resource::CPU)?,
            hard(Resource::NPROC)?,
        ],
        tree_limits: provisions.tree_limits,
        limits_held_by: Mechanism::None,
        rules_are_fixed: policy.protection.file_rules && purpose.outputs.is_none(),
        git_audit: GitAudit::new(),
        was_ended: AtomicBool::new(false),
        resources: Mutex::new(Resources {
            state_dir: provisions.state_dir,
            private_files: provisions.private_files,
            ..Resources::default()
        }),
        draft: None,
        guards: Arc::new(Guards::new(Arc::clone(&policy))),
        policy,
        backend,
    };
    // From here on a failure drops `instance`, which ends the sandbox and then releases its resources.
    let mut mounts = launched.handed_out;
    if plan.notify_filter.is_some()
        && let Some(listener) = mounts.pop()
    {
        let tracer = {
            let before_rename: BeforeRename = |pid, path| rename::prepare(pid, path).unwrap_or(());
            let policy = attempt.settings.trace.then(|| Arc::clone(&instance.policy));
            Tracer::start(
                listener,
                policy,
                attempt.serves_renames.then_some(before_rename),
            )
        };
        lock(&instance.resources).tracer = Some(tracer.map_err(Error::during("start a thread"))?);
    }
    let listeners = mounts.split_off(plan.exports.len());
    start_limits(&mut instance, plan.exports.iter().copied().zip(mounts))?;
    if let Some(network) = provisions.network {
        serve_network(&instance, network, listeners)?;
    }
    Ok(instance)
}

fn start_limits(
    instance: &mut Instance,
    mounts: impl Iterator<Item = (Export, OwnedFd)>,
) -> Result<()> {
    let mut resources = lock(&instance.resources);
    let mut tree = Tree {
        init_pid: instance.init.pid,
        proc_dir: None,
        tmpfs_dirs: Vec::new(),
        kill: Box::new(instance.init.killer()),
    };
    for (export, mount) in mounts {
        match export {
            Export::Proc => tree.proc_dir = Some(mount),
            Export::Tmpfs => tree.tmpfs_dirs.push(mount),
            Export::Terminals => resources.devpts = Some(mount),
        }
    }
    resources.enforcer = Enforcer::start(&instance.tree_limits, tree)
        .map_err(|cause| Error::new(ErrorKind::Unavailable, cause))?;
    instance.limits_held_by = resources.enforcer.mechanism();
    instance.gaps.extend(resources.enforcer.gap());
    Ok(())
}

fn serve_network(
    instance: &Instance,
    network: NetworkSetup,
    listeners: Vec<OwnedFd>,
) -> Result<()> {
    let control = Arc::clone(&instance.control);
    let socket_inside = Box::new(move |family| Ok(control.socket_inside(family)?));
    let network = network
        .serve(listeners, socket_inside)
        .map_err(Error::during("serve the sandbox's network"))?;
    lock(&instance.resources).network = Some(network);
    Ok(())
}
