//! Thin wrappers for the system calls that nix lacks. Outside `door` none allocates unless it says so, and the launch
//! child may call the rest.

#![allow(unsafe_code)]

#[cfg(feature = "cli")]
pub(crate) mod door;
#[cfg(feature = "cli")]
pub(crate) mod job;
pub(crate) mod mount;
pub(crate) mod poll;
pub(crate) mod process;
#[path = "../../init/protocol.rs"]
pub(crate) mod protocol;
pub(crate) mod restrict;
pub(crate) mod socket;
pub(crate) mod status;
pub(crate) mod terminal;
pub(crate) mod xattr;

use std::ffi::c_long;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};

use nix::errno::Errno;

/// Takes ownership of the descriptor that a system call returned.
///
/// # Safety
/// `result` must be -1 or a descriptor that the kernel has just made.
pub(crate) unsafe fn new_fd(result: c_long) -> nix::Result<OwnedFd> {
    let fd = Errno::result(result)? as RawFd;
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

/// A path for calls that take no descriptor. No byte of it can be read as a separator of options. This one allocates.
pub(crate) fn by_descriptor(fd: impl AsFd) -> String {
    format!("/proc/self/fd/{}", fd.as_fd().as_raw_fd())
}
