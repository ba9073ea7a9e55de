//! An inotify descriptor that only tells that the entries of some directory have changed.

use std::ffi::CStr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use nix::errno::Errno;

use super::fd::new_fd;

pub(crate) struct Inotify(OwnedFd);

impl Inotify {
    pub(crate) fn new() -> nix::Result<Self> {
        // SAFETY: there are no pointers, and the result is a new descriptor.
        unsafe { new_fd(libc::inotify_init1(libc::IN_CLOEXEC | libc::IN_NONBLOCK).into()) }
            .map(Self)
    }

    /// Asks for an event when an entry of `dir` is created or renamed. Asking twice changes nothing.
    pub(crate) fn watch(&self, dir: &CStr) -> nix::Result<()> {
        let events = libc::IN_CREATE | libc::IN_MOVE | libc::IN_ONLYDIR;
        // SAFETY: `dir` ends in NUL, and is only read.
        let watch = unsafe { libc::inotify_add_watch(self.0.as_raw_fd(), dir.as_ptr(), events) };
        Errno::result(watch).map(drop)
    }

    /// Discards one buffer of events. The descriptor stays readable if there are more.
    pub(crate) fn discard_events(&self) -> nix::Result<()> {
        match nix::unistd::read(&self.0, &mut [0; 16 << 10]) {
            Ok(_) | Err(Errno::EAGAIN) => Ok(()),
            Err(cause) => Err(cause),
        }
    }
}

impl AsFd for Inotify {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
