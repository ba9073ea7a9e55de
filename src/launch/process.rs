//! A cloned child, held by its pidfd.

use std::ffi::c_int;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;

use crate::sys::poll::poll_until;
use crate::sys::process::pidfd_signal;
use crate::threads::spawn_without_signals;

/// Far longer than the kernel needs to free a large process.
const EXIT_TIMEOUT: Duration = Duration::from_secs(10);

/// A child of the caller. Dropping it kills and reaps it.
#[derive(Debug)]
pub(crate) struct Process {
    pub(crate) pid: Pid,
    pidfd: Arc<OwnedFd>,
    parent: Pid,
    /// What ends it along with all its descendants.
    pub(super) fatal_signal: c_int,
    has_gone: OnceLock<bool>,
    /// The child that cloned this one, and has exited.
    sibling: Option<Box<Self>>,
}

impl Process {
    pub(super) fn new(pid: Pid, pidfd: OwnedFd) -> Self {
        Self {
            pid,
            pidfd: Arc::new(pidfd),
            parent: Pid::this(),
            fatal_signal: libc::SIGKILL,
            has_gone: OnceLock::new(),
            sibling: None,
        }
    }

    pub(super) fn with_sibling(mut self, sibling: Self) -> Self {
        self.sibling = Some(Box::new(sibling));
        self
    }

    /// Call it a little after the launch, when it will not have to wait.
    pub(crate) fn reap_sibling(&mut self) {
        self.sibling = None;
    }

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

    /// Kills it, and returns when it is gone. The first process of a pid namespace goes last, and so does a supervisor.
    ///
    /// False if that takes too long: the kernel cannot kill a process whose request a FUSE server has taken.
    pub(crate) fn end(&self) -> bool {
        if !self.is_ours() {
            return true;
        }
        *self.has_gone.get_or_init(|| {
            self.killer()();
            let mut ended = [PollFd::new(self.as_fd(), PollFlags::POLLIN)];
            let is_stuck = poll_until(&mut ended, Some(Instant::now() + EXIT_TIMEOUT)) == Ok(false);
            let pidfd = self.pidfd();
            if is_stuck {
                // Without a thread it only stays a zombie.
                let _ = spawn_without_signals("bellglass-reap", move || reap(pidfd.as_fd()));
            } else {
                reap(pidfd.as_fd());
            }
            !is_stuck
        })
    }
}

/// ECHILD means that it has ended, and that the caller ignores SIGCHLD or has reaped it.
fn reap(pidfd: BorrowedFd<'_>) {
    while waitid(Id::PIDFd(pidfd), WaitPidFlag::WEXITED | WaitPidFlag::__WALL) == Err(Errno::EINTR)
    {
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
