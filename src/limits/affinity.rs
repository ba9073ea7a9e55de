//! `cpus` where no cgroup can hold it.

use std::hash::{BuildHasher, RandomState};

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use super::Error;

/// Leaves init, and so all that it starts, `cpus` of the CPUs it may use now, rounded up.
pub(super) fn confine(init: Pid, cpus: f64) -> Result<(), Error> {
    let count = cpus.ceil() as usize;
    narrow(init, count).map_err(|cause| Error::Affinity { count, cause })
}

fn narrow(init: Pid, count: usize) -> nix::Result<()> {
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
