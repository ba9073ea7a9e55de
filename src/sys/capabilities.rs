//! The calling thread's capabilities.

use std::ffi::{c_int, c_ulong};

use nix::errno::Errno;

/// Three capability sets, a bit for each capability. Applying empty ones empties the ambient set too.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Capabilities {
    pub(crate) effective: u64,
    pub(crate) permitted: u64,
    pub(crate) inheritable: u64,
}

const CAPABILITY_VERSION_3: u32 = 0x2008_0522;

impl Capabilities {
    pub(crate) fn current() -> nix::Result<Self> {
        let mut header = [CAPABILITY_VERSION_3, 0];
        let mut words = [0u32; 6];
        // SAFETY: version 3 takes a header of two ints and fills two triples of masks.
        Errno::result(unsafe {
            libc::syscall(libc::SYS_capget, header.as_mut_ptr(), words.as_mut_ptr())
        })?;
        let set = |index: usize| u64::from(words[index]) | u64::from(words[index + 3]) << 32;
        Ok(Self {
            effective: set(0),
            permitted: set(1),
            inheritable: set(2),
        })
    }

    #[cfg(feature = "cli")]
    pub(crate) fn exactly(set: u64) -> Self {
        Self {
            effective: set,
            permitted: set,
            inheritable: set,
        }
    }

    pub(crate) fn apply(self) -> nix::Result<()> {
        let mut header = [CAPABILITY_VERSION_3, 0];
        let words = [0, 32].map(|shift| {
            [self.effective, self.permitted, self.inheritable].map(|set| (set >> shift) as u32)
        });
        // SAFETY: version 3 takes a header of two ints and reads two triples of masks.
        Errno::result(unsafe {
            libc::syscall(libc::SYS_capset, header.as_mut_ptr(), words.as_ptr())
        })
        .map(drop)
    }
}

pub(crate) fn drop_from_bounding_set(capability: u8) -> nix::Result<()> {
    prctl(libc::PR_CAPBSET_DROP, capability.into(), 0)
}

#[cfg(feature = "cli")]
pub(crate) fn raise_ambient(capability: u8) -> nix::Result<()> {
    prctl(
        libc::PR_CAP_AMBIENT,
        libc::PR_CAP_AMBIENT_RAISE as c_ulong,
        capability.into(),
    )
}

/// Empties the bounding set, so that not even uid 0 regains a capability by executing a program. Needs CAP_SETPCAP.
pub(crate) fn clear_bounding_set() -> nix::Result<()> {
    for capability in 0..64 {
        match drop_from_bounding_set(capability) {
            // The kernel knows no more capabilities.
            Err(Errno::EINVAL) if capability > 0 => break,
            result => result?,
        }
    }
    Ok(())
}

fn prctl(option: c_int, first: c_ulong, second: c_ulong) -> nix::Result<()> {
    // SAFETY: both callers' options take only integers.
    Errno::result(unsafe { libc::prctl(option, first, second, 0 as c_ulong, 0 as c_ulong) })
        .map(drop)
}
