//! Sends a thread to another CPU. Left to the scheduler, a new thread often waits behind the one that started it.

use std::os::unix::thread::JoinHandleExt;
use std::ptr;
use std::thread::JoinHandle;

use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu};
use nix::unistd::Pid;

pub(super) struct Cpus {
    allowed: CpuSet,
    others: CpuSet,
}

impl Cpus {
    /// None if this thread may use only one.
    pub(super) fn of_this_thread() -> Option<Self> {
        let allowed = sched_getaffinity(Pid::from_raw(0)).ok()?;
        let mut others = allowed;
        others.unset(sched_getcpu().ok()?).ok()?;
        (others != CpuSet::new()).then_some(Self { allowed, others })
    }

    /// Moves `thread`, and then leaves it free to come back, in case the others are busy. False if it is not free.
    ///
    /// It must not have ended, or the C library would move the calling thread instead.
    pub(super) fn nudge<T>(&self, thread: &JoinHandle<T>) -> bool {
        // SAFETY: the handle keeps the thread's id valid, and a `CpuSet` is a `cpu_set_t`, which is only read.
        let confine = |cpus: &CpuSet| unsafe {
            libc::pthread_setaffinity_np(thread.as_pthread_t() as _, size_of::<CpuSet>(), ptr::from_ref(cpus).cast())
                == 0
        };
        !confine(&self.others) || confine(&self.allowed)
    }
}
