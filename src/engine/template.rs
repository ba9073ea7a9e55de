//! The pipeline for a sandbox that starts from a template: it resolves nothing, and mounts only what is private.
//!
//! Whatever goes wrong here gives None. The plain pipeline then runs, and reports the cause if there is one.

use std::sync::{Arc, Mutex};

use super::attach::attach;
use super::instance::Instance;
use super::provision::provision_without_storage;
use super::purpose::Purpose;
use super::retry::Attempt;
use super::start::plan;
use crate::backend::Backend;
use crate::host::{Caller, CallerState, Host, MountWatch, StalenessCheck};
use crate::launch::template::{Template, TemplateFds};
use crate::plan::template::{PrivateMounts, shared_mounts};
use crate::plan::{Export, Needs, Plan};
use crate::policy::Policy;
use crate::settings::{Isolation, Settings};
use crate::sys::process::is_dumpable;
use crate::threads::lock;

/// The caller and the host that a policy was resolved for.
pub(super) struct Basis {
    caller: Caller,
    /// None if it could not be read, which no later state equals.
    caller_state: Option<CallerState>,
    staleness: Mutex<StalenessCheck>,
}

impl Basis {
    /// `caller_state` is from before `host` was read.
    pub(super) fn new(host: Host, caller_state: Option<CallerState>) -> Self {
        Self {
            caller_state,
            caller: host.caller.clone(),
            staleness: Mutex::new(StalenessCheck::new(host)),
        }
    }

    pub(super) fn holds_for(&self, caller: &Caller) -> bool {
        self.has_same_caller(caller) && self.has_same_host()
    }

    fn has_same_caller(&self, caller: &Caller) -> bool {
        self.caller == *caller
            && self.caller_state.is_some()
            && self.caller_state == CallerState::now().ok()
    }

    fn has_same_host(&self) -> bool {
        lock(&self.staleness).is_current()
    }
}

pub(super) struct ResolvedTemplate {
    template: Template,
    private_mounts: PrivateMounts,
    policy: Arc<Policy>,
    pub(super) basis: Arc<Basis>,
    /// The host's mount table. None once that, or the template's, has changed.
    mounts: Mutex<Option<MountWatch>>,
}

/// Each of the others needs directories of its own on disk, or would let a command mount. The host's writable `/proc`, which
/// lies covered in a template, would then entitle it to a writable one.
pub(super) fn can_serve(settings: &Settings) -> bool {
    settings.isolation != Isolation::Landlock
        && !settings.has_private_caches()
        && !settings.protects_git()
        && !settings.guards_tool_files()
        && !settings.has_draft()
        && settings.network.secrets.is_empty()
        && !settings.nested_userns
        && !settings.no_seccomp
}

impl ResolvedTemplate {
    pub(super) fn build(settings: &Settings) -> Option<Self> {
        let caller_state = CallerState::now().ok().filter(|_| is_dumpable())?;
        let (mounts, host) = (MountWatch::start()?, Host::now());
        let Ok((policy, Backend::Namespaces)) = Backend::resolve(settings, &host) else {
            return None;
        };
        if policy.stand_ins.iter().next().is_some() {
            return None;
        }
        let needs = Needs {
            tmp_mb: settings.tmpfs_mb(),
            exports: vec![Export::Proc, Export::Terminals, Export::Tmpfs],
            ..Needs::default()
        };
        let host_proc = host.files.lookup("/proc".as_ref()).meta()?;
        let whole = host
            .files
            .if_known(Plan::new(
                &policy,
                &Default::default(),
                &host.caller,
                &needs,
                None,
            ))
            .ok()?;
        let plan = Plan {
            mounts: shared_mounts(&whole.mounts, &host_proc)?,
            ..Plan::empty(whole.mode)
        };
        Some(Self {
            template: Template::build(&plan).ok()?,
            private_mounts: PrivateMounts::new(&whole.mounts, whole.exports),
            policy: Arc::new(policy),
            basis: Arc::new(Basis::new(host, Some(caller_state))),
            mounts: Mutex::new(Some(mounts)),
        })
    }

    pub(super) fn start(
        &self,
        settings: &Settings,
        purpose: &Purpose<'_>,
    ) -> Option<Arc<Instance>> {
        let (attempt, caller, mut backend) =
            (Attempt::first(settings), Caller::now(), Backend::Namespaces);
        if !self.basis.has_same_caller(&caller) || !is_dumpable() {
            return None;
        }
        let provisions =
            provision_without_storage(&attempt, purpose, &caller, &self.policy, &backend).ok()?;
        let plan = plan(
            &attempt,
            purpose,
            &caller,
            &self.policy,
            &mut backend,
            &provisions,
            Some(&self.private_mounts),
        )
        .ok()?;
        let fds = self.template.fds().ok()?;
        let mut launched = fds.launch(&plan).ok()?;
        // After the copy, so that it also covers a change during the launch. Init starts meanwhile, and has no command yet.
        if !self.has_same_mounts(&fds) || !self.basis.has_same_host() {
            return None;
        }
        launched.init.reap_sibling();
        attach(
            &attempt,
            purpose,
            Arc::clone(&self.policy),
            backend,
            provisions,
            &plan,
            launched,
        )
        .ok()
        .map(Arc::new)
    }

    /// A file that the host removes takes its mask along, and a new one there may get the same inode number.
    fn has_same_mounts(&self, fds: &TemplateFds) -> bool {
        let mut mounts = lock(&self.mounts);
        mounts.take_if(|host| host.take_event() || fds.take_mount_event());
        mounts.is_some()
    }
}
