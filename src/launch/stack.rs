//! The cloned child's stack. Below it lies a guard, so an overflow faults and cannot write over the caller's memory.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use nix::errno::Errno;

/// Nothing that the child runs recurses or keeps a large buffer.
const STACK_BYTES: usize = if cfg!(debug_assertions) {
    96 << 10
} else {
    32 << 10
};
/// A whole number of pages for every page size. Rust touches each page of a large frame, so none can skip the guard.
const GUARD_BYTES: usize = 64 << 10;
const MAPPING_BYTES: usize = GUARD_BYTES + STACK_BYTES;

/// A mapping that is not in use, or null. Reusing it saves the system calls, and `munmap` interrupts other threads.
static UNUSED: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());

pub(super) struct ChildStack {
    mapping: *mut c_void,
}

impl ChildStack {
    pub(super) fn new() -> nix::Result<Self> {
        let unused = UNUSED.swap(ptr::null_mut(), Ordering::AcqRel);
        if !unused.is_null() {
            return Ok(Self { mapping: unused });
        }
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_STACK;
        // SAFETY: the kernel chooses the address, so the mapping replaces nothing.
        let mapping = unsafe {
            libc::mmap(
                ptr::null_mut(),
                MAPPING_BYTES,
                libc::PROT_NONE,
                flags,
                -1,
                0,
            )
        };
        if mapping == libc::MAP_FAILED {
            return Err(Errno::last());
        }
        // Populating the pages in this call is cheaper than a fault for each.
        let flags = flags | libc::MAP_FIXED | libc::MAP_POPULATE;
        let (bottom, access) = (
            mapping.wrapping_byte_add(GUARD_BYTES),
            libc::PROT_READ | libc::PROT_WRITE,
        );
        // SAFETY: this replaces only the upper part of the mapping that was just made.
        if unsafe { libc::mmap(bottom, STACK_BYTES, access, flags, -1, 0) } == libc::MAP_FAILED {
            let cause = Errno::last();
            // SAFETY: nothing else knows of the mapping.
            unsafe { libc::munmap(mapping, MAPPING_BYTES) };
            return Err(cause);
        }
        Ok(Self { mapping })
    }

    /// Where the stack starts, since it grows down.
    pub(super) fn top(&self) -> *mut c_void {
        self.mapping.wrapping_byte_add(MAPPING_BYTES)
    }
}

impl Drop for ChildStack {
    fn drop(&mut self) {
        let displaced = UNUSED.swap(self.mapping, Ordering::AcqRel);
        if !displaced.is_null() {
            // SAFETY: it was not in use, and the swap took the only pointer to it.
            unsafe { libc::munmap(displaced, MAPPING_BYTES) };
        }
    }
}
