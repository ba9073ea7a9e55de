//! Holds a sandbox's mount namespace, so that init's exit does not wait while the kernel frees it.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use super::fd::new_fd;
use super::socket::send_with_fds;

/// Dropping it has a kernel thread free the namespace, within a few milliseconds.
pub(crate) struct MountNamespace(Option<OwnedFd>);

impl MountNamespace {
    /// None before Linux 6.11, or if the process has ended. Its exit then frees the namespace.
    pub(crate) fn of(pidfd: BorrowedFd<'_>) -> Option<Self> {
        const PIDFD_GET_MNT_NAMESPACE: libc::Ioctl = 0xff03;
        // SAFETY: the request takes no argument, and its result is a new descriptor.
        let fd =
            unsafe { new_fd(libc::ioctl(pidfd.as_raw_fd(), PIDFD_GET_MNT_NAMESPACE, 0).into()) };
        fd.ok().map(|fd| Self(Some(fd)))
    }
}

impl Drop for MountNamespace {
    /// A socket that has itself in its queue is left to the kernel's garbage collector, with all else that is there. If any
    /// of this fails, closing the descriptor frees the namespace here.
    fn drop(&mut self) {
        if let (Some(namespace), Ok((sender, receiver))) = (self.0.take(), UnixStream::pair()) {
            let _ = send_with_fds(sender.as_fd(), &[0], &[receiver.as_fd(), namespace.as_fd()]);
            drop((namespace, receiver));
            // Closing a socket starts the collector.
            drop(sender);
        }
    }
}
