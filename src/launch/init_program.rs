//! The embedded init, as a file that can be executed and that is nowhere on the host.

use std::ffi::CStr;
use std::os::fd::{AsFd, OwnedFd};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::unistd::write;

use super::tree::write_new_file;
use crate::plan::mount::{NO_DEVICES, NO_SUID, READ_ONLY};
use crate::sys::mount::{Depth, FileSystem, add_flags};
use crate::sys::open::open_in_root;

pub(super) const NAME: &CStr = c"bellglass-init";
pub(super) const IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/init"));
pub(super) const IMAGE_WITH_SUPERVISOR: &[u8] =
    include_bytes!(concat!(env!("OUT_DIR"), "/init-with-supervisor"));

/// A sealed memfd, or none where `vm.memfd_noexec` forbids executing one.
pub(super) fn in_memory(image: &[u8]) -> nix::Result<Option<OwnedFd>> {
    let flags = MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING;
    let created = match memfd_create(NAME, flags | MFdFlags::from_bits_retain(libc::MFD_EXEC)) {
        // Before Linux 6.3 there is no such flag, and every memfd may be executed.
        Err(Errno::EINVAL) => memfd_create(NAME, flags),
        result => result,
    };
    let file = match created {
        Err(Errno::EACCES | Errno::EPERM | Errno::ENOSYS) => return Ok(None),
        result => result?,
    };
    if write(&file, image)? != image.len() {
        return Err(Errno::EFBIG);
    }
    let seals = SealFlag::F_SEAL_SEAL
        | SealFlag::F_SEAL_SHRINK
        | SealFlag::F_SEAL_GROW
        | SealFlag::F_SEAL_WRITE;
    fcntl(&file, FcntlArg::F_ADD_SEALS(seals))?;
    Ok(Some(file))
}

/// A file on a tmpfs that is never attached anywhere, and that tmpfs. For the cloned child.
pub(super) fn on_tmpfs() -> nix::Result<[OwnedFd; 2]> {
    let tmpfs = FileSystem::open(c"tmpfs")?.mount(NO_SUID | NO_DEVICES)?;
    write_new_file(tmpfs.as_fd(), NAME, 0o555, IMAGE)?;
    add_flags(tmpfs.as_fd(), READ_ONLY, Depth::One)?;
    Ok([open_in_root(tmpfs.as_fd(), NAME)?, tmpfs])
}
