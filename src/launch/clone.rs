//! Runs a function in a new process, on a stack of its own, while the calling thread sleeps.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::Arc;

use nix::errno::Errno;
use nix::sched::CloneFlags;
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;

use crate::sys::process::{exit_at_once, pidfd_signal};

/// Nothing that the child runs recurses or keeps a large buffer. More would make the allocator grow and shrink the heap
/// at every launch.
const STACK_BYTES: usize = if cfg!(debug_assertions) {
    96 << 10
} else {
    32 << 10
};

/// A child of the caller. Dropping it kills and reaps it.
#[derive(Debug)]
pub(crate) struct Process {
    pub(crate) pid: Pid,
    pidfd: Arc<OwnedFd>,
    parent: Pid,
    /// What ends it along with all its descendants.
    pub(super) fatal_signal: c_int,
}

impl Process {
    /// False in a forked copy of the caller, which must leave the process alone.
    pub(crate) fn is_ours(&self) -> bool {
        Pid::this() == self.parent
    }

    pub(crate) fn pidfd(&self) -> Arc<OwnedFd> {
        Arc::clone(&self.pidfd)
    }

    /// Something that kills the process from any thread, and never hits another that got its number.
    pub(crate) fn killer(&self) -> impl Fn() + Send + Sync + use<> {
        let (pidfd, signal) = (self.pidfd(), self.fatal_signal);
        move || {
            let _ = pidfd_signal(pidfd.as_fd(), signal);
            if signal != libc::SIGKILL {
                let _ = pidfd_signal(pidfd.as_fd(), libc::SIGCONT);
            }
        }
    }

    /// Kills it, and returns when it is gone. The first process of a pid namespace goes last, and so does a warden.
    pub(crate) fn end(&self) {
        if self.is_ours() {
            self.killer()();
            // ECHILD means that it has ended, and that the caller ignores SIGCHLD or has reaped it.
            while waitid(
                Id::PIDFd(self.as_fd()),
                WaitPidFlag::WEXITED | WaitPidFlag::__WALL,
            ) == Err(Errno::EINTR)
            {}
        }
    }
}

impl AsFd for Process {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pidfd.as_fd()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end();
    }
}

/// Returns when `work`, which starts with every signal blocked, has executed a program or returned.
pub(super) fn run(
    namespaces: CloneFlags,
    shares_memory: bool,
    mut work: &dyn Fn(),
) -> nix::Result<Process> {
    extern "C" fn enter(work: *mut c_void) -> c_int {
        // SAFETY: `run` passes a pointer to its own `work`, and sleeps until this process executes or exits.
        unsafe { (*work.cast::<&dyn Fn()>())() };
        exit_at_once(1)
    }
    let mut stack = Box::<[u128]>::new_uninit_slice(STACK_BYTES / size_of::<u128>());
    let top: *mut MaybeUninit<u128> = stack.as_mut_ptr_range().end;
    let sharing = if shares_memory { libc::CLONE_VM } else { 0 };
    let flags = namespaces.bits() | sharing | libc::CLONE_VFORK | libc::CLONE_PIDFD | libc::SIGCHLD;
    let mut pidfd: c_int = -1;

    // A handler of the caller's must never run in the child.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    // SAFETY: `top` ends an aligned stack that nothing else uses, and CLONE_VFORK keeps it, `work` and this thread's
    // thread-locals untouched for as long as the child uses them. CLONE_PIDFD writes one int.
    let pid = Errno::result(unsafe {
        libc::clone(
            enter,
            top.cast(),
            flags,
            (&raw mut work).cast(),
            &raw mut pidfd,
        )
    });
    let _ = mask.thread_set_mask();

    let pid = Pid::from_raw(pid?);
    // SAFETY: the kernel has just made this descriptor, so nothing else owns it.
    let pidfd = Arc::new(unsafe { OwnedFd::from_raw_fd(pidfd) });
    Ok(Process {
        pid,
        pidfd,
        parent: Pid::this(),
        fatal_signal: libc::SIGKILL,
    })
}
