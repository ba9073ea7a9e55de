//! Opening a path with `openat2`, so that a symlink cannot lead somewhere else.

use std::ffi::{CStr, OsStr};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use nix::NixPath;
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2};

/// Opens `path`, relative to `dir`, and fails with ELOOP if any component is a symlink. Adds `O_CLOEXEC`.
/// It does not allocate if `path` is a `CStr`.
pub(crate) fn open_no_symlinks<P: NixPath + ?Sized>(
    dir: impl AsFd,
    path: &P,
    flags: OFlag,
) -> nix::Result<OwnedFd> {
    refusing_symlinks(dir.as_fd(), path, flags, ResolveFlag::empty())
}

/// The same with `O_PATH`, and with `root` in the place of `/`.
pub(crate) fn open_in_root(root: BorrowedFd<'_>, path: &CStr) -> nix::Result<OwnedFd> {
    refusing_symlinks(root, path, OFlag::O_PATH, ResolveFlag::RESOLVE_IN_ROOT)
}

fn refusing_symlinks<P: NixPath + ?Sized>(
    dir: BorrowedFd<'_>,
    path: &P,
    flags: OFlag,
    resolve: ResolveFlag,
) -> nix::Result<OwnedFd> {
    let how = OpenHow::new()
        .flags(flags | OFlag::O_CLOEXEC)
        .resolve(resolve | ResolveFlag::RESOLVE_NO_SYMLINKS);
    openat2(dir, path, how)
}

/// Whether the kernel's cache alone shows that `path` does not exist. It waits for no disk or server.
#[cfg(feature = "cli")]
pub(crate) fn is_cached_as_absent(path: &std::path::Path) -> bool {
    let how = OpenHow::new()
        .flags(OFlag::O_PATH | OFlag::O_CLOEXEC)
        .resolve(ResolveFlag::from_bits_retain(libc::RESOLVE_CACHED));
    openat2(nix::fcntl::AT_FDCWD, path, how).err() == Some(nix::errno::Errno::ENOENT)
}

/// `renameat2`, which musl lacks. Each end is a directory and a name in it.
pub(crate) fn rename(
    from: &(OwnedFd, &OsStr),
    to: &(OwnedFd, &OsStr),
    flags: libc::c_uint,
) -> nix::Result<()> {
    let result = from.1.with_nix_path(|old| {
        // SAFETY: both names end in NUL and outlive the call.
        to.1.with_nix_path(|new| unsafe {
            libc::syscall(
                libc::SYS_renameat2,
                from.0.as_raw_fd(),
                old.as_ptr(),
                to.0.as_raw_fd(),
                new.as_ptr(),
                flags,
            )
        })
    })??;
    nix::errno::Errno::result(result).map(drop)
}
