//! Chooses how a sandbox's limits are enforced, and tells which one a command exceeded.

use super::affinity;
use super::cgroup::{Cgroup, EventCounts};
use super::error::LimitError;
use super::running::{RunningLimits, RunningToken};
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
    /// `max_tasks` is the value that is in force now.
    limits: TreeLimits,
    commands: RunningLimits,
    /// Kept while nothing watches the tree, for a command that brings a `max_procs` of its own.
    unwatched: Option<Tree>,
}

impl Enforcer {
    pub(crate) fn start(limits: &TreeLimits, tree: Tree) -> Result<Self, LimitError> {
        if !limits.need_enforcer() {
            return Self::start_with(None, limits, tree);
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
        let (watchdog, unwatched) = match cgroup {
            Some(_) => (None, None),
            None if limits.limits_memory_or_tasks() => (Some(Watchdog::start(limits, tree)?), None),
            None => (None, limits.tasks_need_enforcer.then_some(tree)),
        };
        Ok(Self {
            cgroup,
            watchdog,
            cpus_by_affinity,
            limits: *limits,
            commands: RunningLimits::default(),
            unwatched,
        })
    }

    /// Puts a command's own `max_procs` in force. Also returns how many other commands run.
    pub(crate) fn admit(&mut self, max_procs: u64) -> Result<(RunningToken, u64), LimitError> {
        let others = self.commands.count();
        let token = self.commands.add(max_procs);
        self.update_max_tasks()?;
        Ok((token, others))
    }

    /// Takes an ended command's `max_procs` out of force.
    pub(crate) fn dismiss(&mut self, token: RunningToken) {
        drop(token);
        // After a failure the stricter limit stays, until the next command's start tries again and reports it.
        let _ = self.update_max_tasks();
    }

    fn update_max_tasks(&mut self) -> Result<(), LimitError> {
        if !self.limits.tasks_need_enforcer && self.cgroup.is_none() {
            return Ok(());
        }
        // A cgroup counts the other commands' subreapers, where the watchdog tells them apart.
        let subreapers = match self.cgroup {
            Some(_) => self.commands.count().saturating_sub(1),
            None => 0,
        };
        let besides = 1 + self.limits.helper_tasks + subreapers;
        let max_tasks = self
            .commands
            .in_force()
            .map_or(0, |limit| limit.saturating_add(besides));
        if max_tasks == self.limits.max_tasks {
            return Ok(());
        }
        let limits = TreeLimits {
            max_tasks,
            ..self.limits
        };
        match (&self.cgroup, &self.watchdog) {
            (Some(cgroup), _) => cgroup
                .set_max_tasks(max_tasks)
                .map_err(LimitError::Cgroup)?,
            (None, Some(watchdog)) => watchdog.set_max_tasks(max_tasks),
            (None, None) => {
                let tree = self.unwatched.take().ok_or(LimitError::NoWatchdog)?;
                let watchdog = Watchdog::start(&limits, tree)?;
                // Nothing is known of the rlimits of the commands that ran before.
                drop(watchdog.wake(false));
                self.watchdog = Some(watchdog);
            }
        }
        self.limits = limits;
        Ok(())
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
