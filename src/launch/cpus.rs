//! Starts a thread on another CPU. Left to the scheduler, a new thread often waits behind the one that started it.

use std::os::unix::thread::JoinHandleExt;
use std::thread::JoinHandle;
use std::{mem, ptr};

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

    /// Moves `thread`, and then gives it all the CPUs back, since the others may be busy. False if that failed.
    ///
    /// It must not have ended, or the C library would move the calling thread instead.
    pub(super) fn move_to_another<T>(&self, thread: &JoinHandle<T>) -> bool {
        // SAFETY: a `CpuSet` is a `cpu_set_t`, in which any bits are valid.
        let any = unsafe {
            mem::transmute::<[u8; size_of::<CpuSet>()], CpuSet>([!0; size_of::<CpuSet>()])
        };
        // The kernel remembers what was asked for, and only a request for any CPU follows a cpuset that grows.
        let is_free = || set_affinity(thread, &any) && affinity_of(thread) == Some(self.allowed);
        !set_affinity(thread, &self.others) || is_free() || set_affinity(thread, &self.allowed)
    }
}

fn set_affinity<T>(thread: &JoinHandle<T>, cpus: &CpuSet) -> bool {
    let set = ptr::from_ref(cpus).cast();
    // SAFETY: the handle keeps the thread's id valid, and a `CpuSet` is a `cpu_set_t`, which is only read.
    unsafe {
        libc::pthread_setaffinity_np(thread.as_pthread_t() as _, size_of::<CpuSet>(), set) == 0
    }
}

fn affinity_of<T>(thread: &JoinHandle<T>) -> Option<CpuSet> {
    let mut cpus = CpuSet::new();
    let set = (&raw mut cpus).cast();
    // SAFETY: the handle keeps the thread's id valid, and the call fills one `cpu_set_t`.
    (unsafe { libc::pthread_getaffinity_np(thread.as_pthread_t() as _, size_of::<CpuSet>(), set) }
        == 0)
        .then_some(cpus)
}
