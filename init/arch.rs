//! What differs between processors: the entry point and the instructions that make a call.

use crate::abi::{CLONE_VFORK, CLONE_VM, SIGCHLD};

pub use current::{syscall, vfork_onto};

/// What a vforked child runs, with the pointer that it was given.
pub type ChildFn = extern "C" fn(*mut u8) -> !;

const VFORK_FLAGS: usize = CLONE_VM | CLONE_VFORK | SIGCHLD;

/// Defines `_start`, which clears the frame pointer and calls `$main` on an aligned stack.
macro_rules! entry_point {
    ($main:path) => {
        #[cfg(target_arch = "x86_64")]
        core::arch::global_asm!(".globl _start", "_start:", "xor ebp, ebp", "and rsp, -16", "call {}", sym $main);
        #[cfg(target_arch = "aarch64")]
        core::arch::global_asm!(".globl _start", "_start:", "mov x29, #0", "bl {}", sym $main);
    };
}
pub(crate) use entry_point;

#[cfg(target_arch = "x86_64")]
mod current {
    use core::arch::asm;

    use crate::syscalls::nr;

    /// # Safety
    /// Every pointer among `args` must be valid for what the call does with it.
    pub unsafe fn syscall(number: usize, args: [usize; 6]) -> isize {
        let result;
        // SAFETY: the kernel changes only rax, rcx, r11 and the memory that the caller vouches for.
        unsafe {
            asm!("syscall", inlateout("rax") number => result, in("rdi") args[0], in("rsi") args[1],
                in("rdx") args[2], in("r10") args[3], in("r8") args[4], in("r9") args[5],
                lateout("rcx") _, lateout("r11") _, options(nostack));
        }
        result
    }

    /// # Safety
    /// `stack_top` must end an unused, 16-byte aligned stack that is large enough for `entry`.
    pub unsafe fn vfork_onto(stack_top: *mut u8, entry: super::ChildFn, data: *mut u8) -> isize {
        let result;
        // SAFETY: the child runs on its own stack and never comes back to this frame; the parent sleeps meanwhile.
        unsafe {
            asm!("syscall", "test rax, rax", "jnz 2f", "mov rdi, r13", "call r12", "2:",
                inlateout("rax") nr::CLONE.native() => result, in("rdi") super::VFORK_FLAGS, in("rsi") stack_top,
                in("r12") entry, in("r13") data, lateout("rcx") _, lateout("r11") _, options(nostack));
        }
        result
    }
}

#[cfg(target_arch = "aarch64")]
mod current {
    use core::arch::asm;

    use crate::syscalls::nr;

    /// # Safety
    /// Every pointer among `args` must be valid for what the call does with it.
    pub unsafe fn syscall(number: usize, args: [usize; 6]) -> isize {
        let result;
        // SAFETY: the kernel changes only x0 and the memory that the caller vouches for.
        unsafe {
            asm!("svc 0", in("x8") number, inlateout("x0") args[0] => result, in("x1") args[1], in("x2") args[2],
                in("x3") args[3], in("x4") args[4], in("x5") args[5], options(nostack));
        }
        result
    }

    /// # Safety
    /// `stack_top` must end an unused, 16-byte aligned stack that is large enough for `entry`.
    pub unsafe fn vfork_onto(stack_top: *mut u8, entry: super::ChildFn, data: *mut u8) -> isize {
        let result;
        // SAFETY: the child runs on its own stack and never comes back to this frame; the parent sleeps meanwhile.
        unsafe {
            asm!("svc 0", "cbnz x0, 2f", "mov x0, x10", "blr x9", "2:",
                in("x8") nr::CLONE.native(), inlateout("x0") super::VFORK_FLAGS => result, in("x1") stack_top,
                in("x9") entry, in("x10") data, options(nostack));
        }
        result
    }
}
