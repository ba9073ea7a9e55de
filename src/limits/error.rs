//! Why the limits on a process tree cannot be enforced.

use std::io;

use nix::errno::Errno;

#[derive(Debug, thiserror::Error)]
pub(crate) enum LimitError {
    #[error(
        "cannot start the thread that holds the tree's limits: {0}; raise the caller's own limit on processes"
    )]
    Thread(#[source] io::Error),
    #[error(
        "cannot list the sandbox's processes to hold its limits: {0}; mount /proc, or run in a delegated cgroup \
         (`systemd-run --user --scope`), or set `total_memory_mb` to 0 (as root, `max_procs` too)"
    )]
    ProcUnreadable(#[source] io::Error),
    #[error(
        "cannot set `max_procs` in the sandbox's cgroup: {0}; check the caller's limits (`ulimit -a`)"
    )]
    Cgroup(#[source] io::Error),
    #[error(
        "cannot hold `max_procs`, since the sandbox's watchdog could not be started; start a new session"
    )]
    NoWatchdog,
    #[error("cannot confine the sandbox to {count} CPUs: {cause}; set `cpus` to 0")]
    Affinity {
        count: usize,
        #[source]
        cause: Errno,
    },
}
