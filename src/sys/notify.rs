//! The listener of a seccomp filter.

use std::os::fd::{AsRawFd, BorrowedFd};

use nix::errno::Errno;

/// Has the kernel switch straight between a caller and its server. Before Linux 6.6 it cannot, which only costs time.
pub(crate) fn wake_on_same_cpu(listener: BorrowedFd<'_>) {
    const SYNC_WAKE_UP: u64 = 1;
    // SAFETY: this request takes its flags by value.
    unsafe {
        libc::ioctl(
            listener.as_raw_fd(),
            libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS,
            SYNC_WAKE_UP,
        )
    };
}

pub(crate) fn receive(listener: BorrowedFd<'_>) -> nix::Result<libc::seccomp_notif> {
    // SAFETY: it is a C struct of integers, which the kernel wants zeroed and then fills.
    unsafe {
        let mut notification: libc::seccomp_notif = std::mem::zeroed();
        Errno::result(libc::ioctl(
            listener.as_raw_fd(),
            libc::SECCOMP_IOCTL_NOTIF_RECV,
            &raw mut notification,
        ))?;
        Ok(notification)
    }
}

/// Lets the call go on as if there were no filter. It fails if the caller has been killed or interrupted.
pub(crate) fn let_continue(listener: BorrowedFd<'_>, id: u64) -> nix::Result<()> {
    let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
    let response = libc::seccomp_notif_resp {
        id,
        val: 0,
        error: 0,
        flags,
    };
    // SAFETY: the kernel reads one response.
    Errno::result(unsafe {
        libc::ioctl(
            listener.as_raw_fd(),
            libc::SECCOMP_IOCTL_NOTIF_SEND,
            &raw const response,
        )
    })
    .map(drop)
}

/// Whether the process of a notification still waits in its call.
pub(crate) fn is_waiting(listener: BorrowedFd<'_>, id: u64) -> bool {
    // SAFETY: the kernel reads one id.
    unsafe {
        libc::ioctl(
            listener.as_raw_fd(),
            libc::SECCOMP_IOCTL_NOTIF_ID_VALID,
            &raw const id,
        ) == 0
    }
}
