//! A host file that a command is given to read, and must not be able to change.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::stat::FileStat;
use nix::sys::statvfs::{FsFlags, fstatvfs};
use nix::unistd::{Whence, geteuid, lseek};

use crate::launch::reopen;

/// Whether holding `file`, which was opened only for reading, would let a command change it.
pub(super) fn is_exposed(file: &OwnedFd, status: &FileStat) -> bool {
    status.st_mode & libc::S_IFMT == libc::S_IFREG
        && status.st_nlink > 0
        && (status.st_uid == geteuid().as_raw() || status.st_mode & 0o022 != 0)
        && fcntl(file, FcntlArg::F_GETFL).is_ok_and(|flags| flags & libc::O_ACCMODE == libc::O_RDONLY)
        && !fstatvfs(file).is_ok_and(|mount| mount.flags().contains(FsFlags::ST_RDONLY))
}

/// The caller's descriptor, and the one on a read-only mount that the command gets in its place.
pub(super) struct Shielded {
    original: Arc<OwnedFd>,
    pub(super) given: Arc<OwnedFd>,
}

impl Shielded {
    pub(super) fn new(original: Arc<OwnedFd>) -> Option<Self> {
        let given = Arc::new(reopen::read_only(original.as_fd())?);
        copy_position(&original, &given).ok().map(|_| Self { original, given })
    }

    /// Leaves the caller's descriptor where the command stopped reading, as sharing it would have.
    pub(super) fn hand_back(self) {
        let _ = copy_position(&self.given, &self.original);
    }
}

fn copy_position(from: &OwnedFd, to: &OwnedFd) -> nix::Result<i64> {
    lseek(to, lseek(from, 0, Whence::SeekCur)?, Whence::SeekSet)
}
