//! Signal actions. They belong to the whole process, so only the command line sets them.

use std::ffi::c_int;
use std::ptr;

use nix::sys::signal::Signal;

pub(crate) fn is_ignored(signal: Signal) -> bool {
    // SAFETY: `sigaction` is a C struct for which zero is valid, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal as c_int, ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Ignores `signal`, and tells whether it was ignored already.
pub(crate) fn ignore(signal: Signal) -> bool {
    // SAFETY: ignoring a signal runs no code.
    unsafe { libc::signal(signal as c_int, libc::SIG_IGN) == libc::SIG_IGN }
}

pub(crate) fn reset_to_default(signal: Signal) {
    // SAFETY: the default action runs no code.
    unsafe { libc::signal(signal as c_int, libc::SIG_DFL) };
}
