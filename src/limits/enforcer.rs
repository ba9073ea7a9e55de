//! Chooses how a sandbox's limits are enforced, and tells which one a command exceeded.

use super::affinity;
use super::cgroup::{Cgroup, EventCounts};
use super::error::LimitError;
use super::tree::{Breach, Tree, TreeLimits};
use super::watchdog::{WakeLock, Watchdog};
use crate::host::cgroups::DelegatedCgroup;
use crate::policy::gap::Gap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mechanism {
    None,
    Cgroup,
    Watchdog,
}

/// The counters at the start of one command. It also keeps the watchdog awake, so take it before asking init to spawn,
/// and drop it once the command's outcome is known.
#[derive(Debug, Default)]
pub(crate) struct Mark {
    events: EventCounts,
    _wake_lock: Option<WakeLock>,
}

/// Enforces the limits until dropped. Drop it after init has been reaped.
#[derive(Default)]
pub(crate) struct Enforcer {
    cgroup: Option<Cgroup>,
    pub(super) watchdog: Option<Watchdog>,
    cpus_by_affinity: bool,
}

impl Enforcer {
    pub(crate) fn start(limits: &TreeLimits, tree: Tree) -> Result<Self, LimitError> {
        if !limits.need_enforcer() {
            return Ok(Self::default());
        }
        // A cgroup that turns out to be unusable is not an error: the watchdog enforces the same limits.
        let cgroup = DelegatedCgroup::find()
            .and_then(|parent| Cgroup::create(&parent, limits, tree.init_pid).ok());
        Self::start_with(cgroup, limits, tree)
    }

    pub(super) fn start_with(
        cgroup: Option<Cgroup>,
        limits: &TreeLimits,
        tree: Tree,
    ) -> Result<Self, LimitError> {
        let cpus_by_affinity =
            limits.cpus > 0.0 && !cgroup.as_ref().is_some_and(Cgroup::limits_cpu);
        if cpus_by_affinity {
            affinity::restrict(tree.init_pid, limits.cpus)?;
        }
        let watchdog = if cgroup.is_none() && limits.limits_memory_or_tasks() {
            Some(Watchdog::start(limits, tree)?)
        } else {
            None
        };
        Ok(Self {
            cgroup,
            watchdog,
            cpus_by_affinity,
        })
    }

    pub(crate) fn mechanism(&self) -> Mechanism {
        if self.cgroup.is_some() {
            Mechanism::Cgroup
        } else if self.watchdog.is_some() || self.cpus_by_affinity {
            Mechanism::Watchdog
        } else {
            Mechanism::None
        }
    }

    /// Where the limits are weaker than their settings say.
    pub(crate) fn gap(&self) -> Option<Gap> {
        self.cpus_by_affinity.then_some(Gap::CpuQuota)
    }

    /// `has_lower_rlimit` says whether the command will have a hard limit below init's.
    pub(crate) fn command_started(&self, has_lower_rlimit: bool) -> Mark {
        Mark {
            events: self.cgroup.as_ref().map(Cgroup::events).unwrap_or_default(),
            _wake_lock: self
                .watchdog
                .as_ref()
                .map(|watchdog| watchdog.wake(has_lower_rlimit)),
        }
    }

    pub(crate) fn breach_since(&self, mark: &Mark) -> Option<Breach> {
        match &self.cgroup {
            Some(cgroup) => cgroup.events().breach_since(&mark.events),
            None => self.watchdog.as_ref()?.breach(),
        }
    }
}

/// Whether a launch from this process would find a delegated cgroup for its limits.
pub(crate) fn cgroup_available() -> bool {
    DelegatedCgroup::find().is_some()
}
