//! The entries of a deny list.

use nix::errno::Errno;

use super::syscalls::Syscall;

/// A test of one argument, counted from 0.
///
/// Only `NotNull` looks at the upper 32 bits. The kernel drops them from an `int`, so a test that compared them could
/// be passed by setting one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arg {
    Is(u8, u32),
    IsNot(u8, u32),
    HasBits(u8, u32),
    /// The bits of a mask have this value.
    Masked(u8, u32, u32),
    NotNull(u8),
}

/// One entry of a deny list. Of several entries for one call, the first that matches gives the error.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SyscallRule<'a> {
    pub(crate) call: Syscall,
    /// The call is refused if all of these hold, so always if there are none.
    pub(crate) when: &'a [Arg],
    pub(crate) errno: Errno,
    #[cfg_attr(
        not(test),
        expect(dead_code, reason = "it is there for the reader and for failing tests")
    )]
    pub(crate) reason: &'static str,
}

pub(crate) const fn deny(
    call: Syscall,
    errno: Errno,
    reason: &'static str,
) -> SyscallRule<'static> {
    deny_if(call, &[], errno, reason)
}

pub(crate) const fn deny_if<'a>(
    call: Syscall,
    when: &'a [Arg],
    errno: Errno,
    reason: &'static str,
) -> SyscallRule<'a> {
    SyscallRule {
        call,
        when,
        errno,
        reason,
    }
}
