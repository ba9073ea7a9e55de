//! The process limit, where no user namespace counts the sandbox's processes apart from the user's others.

/// Room for the user's other processes to multiply while the sandbox runs.
const HOST_GROWTH: u64 = 2048;

/// The limit for the whole tree, which also holds the supervisor. 0 is off.
pub(crate) fn tasks_with_supervisor(max_tasks: u64) -> u64 {
    match max_tasks {
        0 => 0,
        _ => max_tasks.saturating_add(1),
    }
}

/// The RLIMIT_NPROC for a sandbox that may have `tasks`. The kernel counts all of the user's processes against it, so
/// it only bounds what a fork loop can make between two samples of the watchdog.
pub(crate) fn nproc_rlimit(tasks: u64) -> u64 {
    let on_host = nix::sys::sysinfo::sysinfo().map_or(u16::MAX, |machine| machine.process_count());
    tasks.saturating_add(2 * u64::from(on_host) + HOST_GROWTH)
}
