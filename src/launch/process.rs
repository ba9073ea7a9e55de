//! A cloned child, held by its pidfd.

use std::ffi::c_int;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use nix::errno::Errno;
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;

use crate::sys::process::pidfd_signal;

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
    pub(super) fn new(pid: Pid, pidfd: OwnedFd) -> Self {
        Self {
            pid,
            pidfd: Arc::new(pidfd),
            parent: Pid::this(),
            fatal_signal: libc::SIGKILL,
        }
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
