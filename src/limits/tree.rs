//! A sandbox's process tree, and the limits on it as a whole.

use std::os::fd::OwnedFd;

use nix::errno::Errno;
use nix::unistd::Pid;

/// What the whole tree may use. A limit of 0 is off.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct TreeLimits {
    pub(crate) memory_bytes: u64,
    pub(crate) cpus: f64,
    /// Processes and threads, init included.
    pub(crate) max_tasks: u64,
    /// How many of `max_tasks` are there for bellglass's own processes.
    pub(crate) helper_tasks: u64,
    /// `RLIMIT_NPROC` does not apply to this caller, so `max_tasks` has to be enforced here.
    pub(crate) tasks_need_enforcer: bool,
}

impl TreeLimits {
    /// Whether a [`Enforcer`] would have anything to do.
    pub(crate) fn need_enforcer(&self) -> bool {
        self.limits_memory_or_tasks() || self.cpus > 0.0
    }

    pub(super) fn limits_memory_or_tasks(&self) -> bool {
        self.memory_bytes > 0 || self.enforced_tasks() > 0
    }

    pub(super) fn enforced_tasks(&self) -> u64 {
        if self.tasks_need_enforcer {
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

/// The limit that the tree ran into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Breach {
    /// The sandbox was ended.
    Memory,
    /// The watchdog ended the sandbox, or a cgroup refused a fork, which the command may have survived.
    Processes,
    /// The watchdog could not read `/proc`, and ended the sandbox.
    Unwatched(Errno),
}
