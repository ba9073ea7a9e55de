//! File descriptors.

use std::ffi::{c_long, c_uint};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use nix::errno::Errno;

/// Takes ownership of the descriptor that a system call returned.
///
/// # Safety
/// `result` must be -1 or a descriptor that the kernel has just made.
pub(super) unsafe fn new_fd(result: c_long) -> nix::Result<OwnedFd> {
    let fd = Errno::result(result)? as RawFd;
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

/// A path for calls that take no descriptor. No byte of it can be read as a separator of options. This one allocates.
pub(crate) fn by_descriptor(fd: impl AsFd) -> String {
    format!("/proc/self/fd/{}", fd.as_fd().as_raw_fd())
}

/// Marks every descriptor from `first` up to be closed by the next exec.
pub(crate) fn close_on_exec_from(first: c_uint) -> nix::Result<()> {
    // SAFETY: only a flag is set, so no descriptor that something owns is closed.
    Errno::result(unsafe {
        libc::syscall(
            libc::SYS_close_range,
            first,
            c_uint::MAX,
            libc::CLOSE_RANGE_CLOEXEC,
        )
    })
    .map(drop)
}

/// Copies `fd` to the lowest free number from `lowest` up.
pub(crate) fn duplicate_from(fd: BorrowedFd<'_>, lowest: RawFd) -> nix::Result<OwnedFd> {
    // SAFETY: F_DUPFD_CLOEXEC takes an integer, and its result is a new descriptor.
    unsafe { new_fd(libc::fcntl(fd.as_raw_fd(), libc::F_DUPFD_CLOEXEC, lowest).into()) }
}

/// A copy of the descriptor `number`, if this process inherited one. Its own are all close-on-exec.
#[cfg(feature = "cli")]
pub(crate) fn copy_inherited(number: RawFd) -> nix::Result<Option<OwnedFd>> {
    // SAFETY: both calls take only integers, and the result of the second is a new descriptor.
    unsafe {
        match libc::fcntl(number, libc::F_GETFD) {
            0 => new_fd(libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 3).into()).map(Some),
            _ => Ok(None),
        }
    }
}

pub(crate) fn is_open(fd: RawFd) -> bool {
    // SAFETY: F_GETFD only asks about the number, whoever owns it.
    unsafe { libc::fcntl(fd, libc::F_GETFD) >= 0 }
}

/// Asks for a SIGIO whenever an entry of `dir` is removed. Unlike inotify, this has no limit per user.
#[cfg(feature = "cli")]
pub(crate) fn signal_on_removal(dir: BorrowedFd<'_>) -> nix::Result<()> {
    const DN_DELETE_MULTISHOT: c_uint = 0x8 | 0x8000_0000;
    // SAFETY: F_NOTIFY takes flags, not a pointer.
    Errno::result(unsafe { libc::fcntl(dir.as_raw_fd(), libc::F_NOTIFY, DN_DELETE_MULTISHOT) })
        .map(drop)
}

/// A request for a write lock on all of a file.
#[cfg(feature = "cli")]
pub(crate) fn whole_file_lock() -> libc::flock {
    // SAFETY: `flock` is a C struct of integers, in which zero means from the start to the end.
    libc::flock {
        l_type: libc::F_WRLCK as _,
        ..unsafe { std::mem::zeroed() }
    }
}
