//! Finds and kills this process's children. For a subreaper, repeating that reaches every descendant.

use crate::abi::{self, Fd, Pid, Pollfd};
use crate::{procfs, sys};

/// How long to wait for killed children before the next pass.
const RETRY_NANOS: i64 = 5_000_000;
/// Without `/proc`, the pids below this are probed first.
const FIRST_PROBE_END: Pid = 1 << 13;

/// The children that one pass found.
#[derive(Default)]
pub struct ChildCounts {
    pub alive: usize,
    pub zombies: usize,
}

/// Sends SIGKILL to every live child that is not in `keep`. It reaps none: zombies count against the process limit,
/// so a fork loop runs out of room while it is being killed.
pub fn kill_children(keep: &[Pid]) -> ChildCounts {
    let mut counts = ChildCounts::default();
    let visit = |counts: &mut ChildCounts, pid: Pid| match sys::has_exited(Some(pid)) {
        Ok(_) if keep.contains(&pid) => {}
        Ok(true) => counts.zombies += 1,
        Ok(false) => {
            sys::kill(pid, abi::SIGKILL);
            counts.alive += 1;
        }
        Err(_) => {}
    };
    if !procfs::each_pid(|pid| visit(&mut counts, pid)) {
        // With no /proc, probe each pid. They start low in a new namespace, so widen only while no child is found.
        let (mut first, mut end) = (2, FIRST_PROBE_END);
        while counts.alive + counts.zombies == 0 && end <= abi::PID_MAX_LIMIT && sys::has_children()
        {
            for pid in first..end {
                visit(&mut counts, pid);
            }
            (first, end) = (end, end * 2);
        }
    }
    counts
}

/// Waits briefly for SIGCHLD. A blocking wait could hang: a traced child stays until a later pass kills its tracer.
pub fn wait_briefly(signalfd: Fd) {
    sys::poll(&mut [Pollfd::readable(signalfd)], Some(RETRY_NANOS));
    sys::take_signal(signalfd);
}
