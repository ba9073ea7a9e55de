//! The attributes that commands inherit from their subreaper: limits, scheduling and CPU affinity.
//!
//! A command can change them in its subreaper, which must then not be reused for another command.

use core::{mem, ptr};

use crate::abi::{self, CpuSet, Rlimit, SchedAttr};
use crate::sys::{self, output};
use crate::syscalls::nr;

#[repr(C)]
pub struct InheritedAttrs {
    limits: [Rlimit; abi::RLIM_NLIMITS],
    scheduling: SchedAttr,
    cpus: CpuSet,
    io_priority: usize,
    /// The text of `/proc/self/autogroup`: the nice value of the session that a command shares with its subreaper.
    autogroup: [u8; 48],
}

impl InheritedAttrs {
    /// Reads this process's. An attribute that the kernel does not report stays zero.
    pub fn now() -> Self {
        // SAFETY: every field consists of integers.
        let mut attrs: Self = unsafe { mem::zeroed() };
        for (resource, limit) in attrs.limits.iter_mut().enumerate() {
            // SAFETY: the kernel writes one rlimit64.
            let _ = unsafe { sys::call(nr::PRLIMIT64, [0, resource, 0, output(limit)]) };
        }
        let args = [0, output(&mut attrs.scheduling), size_of::<SchedAttr>()];
        // SAFETY: the kernel writes no more than the size given.
        let _ = unsafe { sys::call(nr::SCHED_GETATTR, args) };
        let args = [0, size_of::<CpuSet>(), output(&mut attrs.cpus)];
        // SAFETY: the kernel writes no more than the size given.
        let _ = unsafe { sys::call(nr::SCHED_GETAFFINITY, args) };
        // SAFETY: no argument is a pointer.
        if let Ok(priority) = unsafe { sys::call(nr::IOPRIO_GET, [abi::IOPRIO_WHO_PROCESS, 0]) } {
            attrs.io_priority = priority;
        }
        if let Ok(file) = sys::open(c"/proc/self/autogroup", abi::O_RDONLY) {
            let _ = sys::read(file, &mut attrs.autogroup);
            sys::close(file);
        }
        attrs
    }

    fn as_bytes(&self) -> &[u8; size_of::<Self>()] {
        // SAFETY: every field is a multiple of eight bytes long and has no padding, so all bytes are initialized.
        unsafe { &*ptr::from_ref(self).cast() }
    }
}

/// One `memcmp` is less code than a comparison of each field.
impl PartialEq for InheritedAttrs {
    fn eq(&self, other: &Self) -> bool {
        self.as_bytes() == other.as_bytes()
    }
}
