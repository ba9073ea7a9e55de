//! Limits on a sandbox's whole tree of processes: by a delegated cgroup v2 where there is one, else by a watchdog.

mod affinity;
mod cgroup;
mod delegation;
mod memory;
mod proc_scanner;
#[cfg(test)]
mod tests;
mod watchdog;

use std::io;
use std::os::fd::OwnedFd;

use nix::errno::Errno;
use nix::unistd::Pid;

use cgroup::Cgroup;
use delegation::Parent;
use watchdog::Watchdog;

/// What the whole tree may use. A limit of 0 is off.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct TreeLimits {
    pub(crate) memory_bytes: u64,
    pub(crate) cpus: f64,
    /// Processes and threads, init included.
    pub(crate) max_tasks: u64,
    /// `RLIMIT_NPROC` does not bind this caller, so `max_tasks` has to be held here.
    pub(crate) tasks_need_guard: bool,
}

impl TreeLimits {
    /// Whether a [`Guard`] would have anything to do.
    pub(crate) fn need_guard(&self) -> bool {
        self.need_counting() || self.cpus > 0.0
    }

    fn need_counting(&self) -> bool {
        self.memory_bytes > 0 || self.guarded_tasks() > 0
    }

    fn guarded_tasks(&self) -> u64 {
        if self.tasks_need_guard {
            self.max_tasks
        } else {
            0
        }
    }
}

/// A sandbox whose init runs and has not forked yet.
pub(crate) struct Tree {
    pub(crate) init_pid: Pid,
    /// The sandbox's own `/proc`. Without one, init's descendants are looked up in the host's.
    pub(crate) proc_dir: Option<OwnedFd>,
    /// The private file systems whose files take memory.
    pub(crate) tmpfs_dirs: Vec<OwnedFd>,
    /// Ends the whole sandbox.
    pub(crate) kill: Box<dyn Fn() + Send + Sync>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mechanism {
    None,
    Cgroup,
    Watchdog,
}

/// The limit that the tree ran into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Breach {
    /// The sandbox was ended.
    Memory,
    /// The watchdog ended the sandbox, or a cgroup refused a fork, which the command may have survived.
    Processes,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(
        "cannot start the thread that holds the tree's limits: {0}; raise the caller's own limit on processes"
    )]
    Thread(#[source] io::Error),
    #[error(
        "cannot list the sandbox's processes to hold its limits: {0}; mount /proc, or run in a delegated cgroup \
         (`systemd-run --user --scope`), or set `total_memory_mb` to 0 (as root, `max_procs` too)"
    )]
    Unwatchable(#[source] io::Error),
    #[error("cannot confine the sandbox to {count} CPUs: {cause}; set `cpus` to 0")]
    Affinity { count: usize, cause: Errno },
}

/// The start of one command. The watchdog stays awake while a mark lives, so take it before asking init to spawn, and
/// drop it once the command's outcome is known.
#[derive(Debug, Default)]
pub(crate) struct Mark {
    events: cgroup::Events,
    _vigil: Option<watchdog::Vigil>,
}

/// Holds a tree to its limits until dropped. Drop it after init has been reaped.
#[derive(Default)]
pub(crate) struct Guard {
    cgroup: Option<Cgroup>,
    watchdog: Option<Watchdog>,
    cpus_by_affinity: bool,
}

impl Guard {
    pub(crate) fn start(limits: &TreeLimits, tree: Tree) -> Result<Self, Error> {
        if !limits.need_guard() {
            return Ok(Self::default());
        }
        // A cgroup that turns out to be unusable is no fault: the watchdog holds the same limits.
        let cgroup =
            Parent::find().and_then(|parent| Cgroup::enclose(&parent, limits, tree.init_pid).ok());
        Self::start_with(cgroup, limits, tree)
    }

    fn start_with(cgroup: Option<Cgroup>, limits: &TreeLimits, tree: Tree) -> Result<Self, Error> {
        let cpus_by_affinity =
            limits.cpus > 0.0 && !cgroup.as_ref().is_some_and(Cgroup::limits_cpu);
        if cpus_by_affinity {
            affinity::confine(tree.init_pid, limits.cpus)?;
        }
        let watchdog =
            (cgroup.is_none() && limits.need_counting()).then(|| Watchdog::start(limits, tree));
        Ok(Self {
            cgroup,
            watchdog: watchdog.transpose()?,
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
    pub(crate) fn not_enforced(&self) -> Vec<String> {
        let affinity = "cpus: without a delegated cpu controller it is an affinity for whole CPUs, which a command can widen";
        self.cpus_by_affinity
            .then(|| affinity.to_owned())
            .into_iter()
            .collect()
    }

    /// `is_lowered` says whether the command will have a hard limit below init's.
    pub(crate) fn command_started(&self, is_lowered: bool) -> Mark {
        Mark {
            events: self.cgroup.as_ref().map(Cgroup::events).unwrap_or_default(),
            _vigil: self
                .watchdog
                .as_ref()
                .map(|watchdog| watchdog.wake(is_lowered)),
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
    Parent::find().is_some()
}
