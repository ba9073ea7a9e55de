//! What a subreaper passes on to its commands, and any of them can change for it: limits, scheduling and CPUs.

use crate::sys;
use crate::syscalls::nr;

const RESOURCES: usize = 16;
const IOPRIO_WHO_PROCESS: usize = 1;

#[derive(PartialEq)]
pub struct InheritedAttrs {
    limits: [[u64; 2]; RESOURCES],
    /// A `sched_attr`: the policy, the nice value and the real-time priority.
    scheduling: [u64; 6],
    cpus: [u64; 16],
    disk_priority: sys::Result<usize>,
    /// The text that gives the nice value of the whole terminal session, which a command shares with its subreaper.
    autogroup: [u8; 48],
}

impl InheritedAttrs {
    /// A part that the kernel does not tell stays zero.
    pub fn now() -> Self {
        let (mut limits, mut scheduling, mut cpus) = ([[0; 2]; RESOURCES], [0; 6], [0; 16]);
        // SAFETY: each call writes only into the array that it is given, and no more than its size.
        let disk_priority = unsafe {
            for (resource, limit) in limits.iter_mut().enumerate() {
                let _ = sys::call(nr::PRLIMIT64, [0, resource, 0, limit.as_mut_ptr() as usize]);
            }
            let _ = sys::call(
                nr::SCHED_GETATTR,
                [
                    0,
                    scheduling.as_mut_ptr() as usize,
                    size_of_val(&scheduling),
                ],
            );
            let _ = sys::call(
                nr::SCHED_GETAFFINITY,
                [0, size_of_val(&cpus), cpus.as_mut_ptr() as usize],
            );
            sys::call(nr::IOPRIO_GET, [IOPRIO_WHO_PROCESS, 0])
        };
        let mut autogroup = [0; 48];
        if let Ok(file) = sys::open(c"/proc/self/autogroup", sys::O_RDONLY) {
            let _ = sys::read(file, &mut autogroup);
            sys::close(file);
        }
        Self {
            limits,
            scheduling,
            cpus,
            disk_priority,
            autogroup,
        }
    }
}
