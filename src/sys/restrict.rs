//! Seccomp and Landlock. The crates that prepare their inputs allocate, so the cloned child makes the final calls
//! itself.

use std::ffi::c_ulong;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::ptr;

use nix::errno::Errno;

pub(crate) fn install_seccomp(filter: &[libc::sock_filter]) -> nix::Result<()> {
    set_filter(filter, 0).map(drop)
}

/// Like `install_seccomp`, but fails with EBUSY if a later filter could have no listener, since an outer one has.
pub(crate) fn install_seccomp_before_listener(filter: &[libc::sock_filter]) -> nix::Result<()> {
    install_seccomp_with_listener(filter).map(drop)
}

pub(crate) fn install_seccomp_with_listener(filter: &[libc::sock_filter]) -> nix::Result<OwnedFd> {
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    // From Linux 5.19, a signal need not interrupt a call that is being served.
    let listener = match set_filter(filter, flags | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV) {
        Err(Errno::EINVAL) => set_filter(filter, flags),
        listener => listener,
    }?;
    // SAFETY: with this flag the result is a new descriptor.
    unsafe { super::fd::new_fd(listener) }
}

/// Loads a compiled filter with `prctl`, which is the call that callers' earlier filters are told to allow.
#[cfg(feature = "cli")]
pub(crate) fn load_filter(filter: &[[u8; 8]]) -> nix::Result<()> {
    let len = filter.len().try_into().map_err(|_| Errno::EINVAL)?;
    let program = libc::sock_fprog {
        len,
        filter: filter.as_ptr().cast_mut().cast(),
    };
    let mode = c_ulong::from(libc::SECCOMP_MODE_FILTER);
    // SAFETY: an instruction is eight bytes, and the kernel copies `len` of them whatever their alignment.
    Errno::result(unsafe {
        libc::prctl(
            libc::PR_SET_SECCOMP,
            mode,
            &raw const program,
            0 as c_ulong,
            0 as c_ulong,
        )
    })
    .map(drop)
}

fn set_filter(filter: &[libc::sock_filter], flags: c_ulong) -> nix::Result<libc::c_long> {
    let len = filter.len().try_into().map_err(|_| Errno::E2BIG)?;
    let program = libc::sock_fprog {
        len,
        filter: filter.as_ptr().cast_mut(),
    };
    // SAFETY: `program` describes `filter`, and the kernel only copies both.
    Errno::result(unsafe {
        libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_SET_MODE_FILTER,
            flags,
            &raw const program,
        )
    })
}

/// The kernel's Landlock ABI.
pub(crate) fn landlock_abi() -> nix::Result<u32> {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the kernel wants a null pointer and makes no descriptor.
    let version = unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            ptr::null::<u8>(),
            0usize,
            ASK_VERSION,
        )
    };
    Errno::result(version).map(|version| version as u32)
}

/// Grants `rights` on the file or beneath the directory `place`.
pub(crate) fn landlock_grant(
    ruleset: BorrowedFd<'_>,
    place: BorrowedFd<'_>,
    rights: u64,
) -> nix::Result<()> {
    const PATH_BENEATH: u32 = 1;
    #[repr(C, packed)]
    struct Rule(u64, i32);
    let rule = Rule(rights, place.as_raw_fd());
    // SAFETY: `Rule` is laid out as `landlock_path_beneath_attr`, which the kernel only reads.
    let result = unsafe {
        libc::syscall(
            libc::SYS_landlock_add_rule,
            ruleset.as_raw_fd(),
            PATH_BENEATH,
            &raw const rule,
            0,
        )
    };
    Errno::result(result).map(drop)
}

pub(crate) fn landlock_enforce(ruleset: BorrowedFd<'_>) -> nix::Result<()> {
    // SAFETY: no argument is a pointer.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0)
    })
    .map(drop)
}
