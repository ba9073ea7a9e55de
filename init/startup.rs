//! The descriptors that init starts with, and the first step of init, the supervisor and every subreaper.

use core::ffi::CStr;

use crate::abi::{self, Fd};
use crate::sys;

/// Carries a command's requests and replies.
pub const SOCKET: Fd = 0;
/// A pidfd of the process that launched the sandbox.
pub const CALLER: Fd = 1;
/// Carries the requests that must not mix with a command's replies.
pub const CONTROL_SOCKET: Fd = 2;

/// Names this process, leaves the caller's terminal and process group, and adopts every orphan below.
///
/// A stopped process cannot see that its parent has died, so that death continues it. The kernel also sends the signal
/// when only the launching thread exits, which would make SIGKILL wrong here.
pub fn become_subreaper(name: &CStr) {
    sys::set_name(name);
    if sys::setsid()
        .and(sys::prctl(abi::PR_SET_CHILD_SUBREAPER, 1))
        .and(sys::prctl(abi::PR_SET_PDEATHSIG, abi::SIGCONT))
        .is_err()
    {
        sys::exit(1);
    }
}
