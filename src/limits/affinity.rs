//! Enforces `cpus` with a CPU affinity, where no cgroup has the cpu controller.

use std::hash::{BuildHasher, RandomState};

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use super::error::LimitError;

/// Restricts init and its future children to `cpus`, rounded up, of the CPUs that it may use now.
pub(super) fn restrict(init: Pid, cpus: f64) -> Result<(), LimitError> {
    let count = cpus.ceil() as usize;
    set_affinity(init, count).map_err(|cause| LimitError::Affinity { count, cause })
}

fn set_affinity(init: Pid, count: usize) -> nix::Result<()> {
    let current = sched_getaffinity(init)?;
    let allowed: Vec<usize> = (0..CpuSet::count())
        .filter(|&cpu| current.is_set(cpu) == Ok(true))
        .collect();
    // A random start keeps sandboxes that run side by side from crowding on the first CPUs.
    let start = RandomState::new().hash_one(init) as usize % allowed.len().max(1);
    let mut chosen = CpuSet::new();
    for &cpu in allowed
        .iter()
        .cycle()
        .skip(start)
        .take(count.min(allowed.len()))
    {
        chosen.set(cpu)?;
    }
    sched_setaffinity(init, &chosen)
}
