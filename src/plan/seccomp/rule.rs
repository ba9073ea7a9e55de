//! The vocabulary of a deny list.

use nix::errno::Errno;

/// A way into the kernel, with its own numbering of calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Abi {
    X86_64,
    I386,
    Aarch64,
    Arm,
}

impl Abi {
    /// The native ABI, then the 32-bit one that the same kernel also accepts.
    pub(crate) const OF_THIS_MACHINE: [Abi; 2] = if cfg!(target_arch = "aarch64") {
        [Abi::Aarch64, Abi::Arm]
    } else {
        [Abi::X86_64, Abi::I386]
    };

    /// The kernel's `AUDIT_ARCH_*` value, by which a filter tells the ABIs apart.
    pub(crate) fn audit_arch(self) -> u32 {
        match self {
            Abi::X86_64 => 0xc000_003e,
            Abi::I386 => 0x4000_0003,
            Abi::Aarch64 => 0xc000_00b7,
            Abi::Arm => 0x4000_0028,
        }
    }
}

/// A system call's numbers on x86-64, i386, aarch64 and 32-bit Arm, in that order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Syscall(pub(crate) [u32; 4]);

/// Stands for the number of a call that an ABI does not have.
pub(crate) const ABSENT: u32 = u32::MAX;

impl Syscall {
    /// A call added since Linux 5.1, from when on every ABI has shared its numbers.
    pub(crate) const fn everywhere(number: u32) -> Self {
        Syscall([number; 4])
    }

    pub(crate) fn number(self, abi: Abi) -> Option<u32> {
        Some(self.0[abi as usize]).filter(|&number| number != ABSENT)
    }
}

/// A test of one argument, counted from 0.
///
/// Only `NotNull` looks at the upper 32 bits. The kernel drops them from an `int`, so a test that compared them could
/// be passed by setting one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arg {
    Is(u8, u32),
    IsNot(u8, u32),
    HasBits(u8, u32),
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
