//! Reopens a host file that is given as a read-only stream on a read-only mount. Otherwise the command could reopen it
//! for writing through `/proc/self/fd`, or change its mode.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::stat::FileStat;
use nix::sys::statvfs::{FsFlags, fstatvfs};
use nix::unistd::{Whence, geteuid, lseek};

use crate::launch::reopen;

/// Whether holding `file`, which was opened only for reading, would let a command change it.
pub(crate) fn could_be_modified(file: &OwnedFd, status: &FileStat) -> nix::Result<bool> {
    Ok(status.st_mode & libc::S_IFMT == libc::S_IFREG
        && status.st_nlink > 0
        && (status.st_uid == geteuid().as_raw() || status.st_mode & 0o022 != 0)
        && fcntl(file, FcntlArg::F_GETFL)? & libc::O_ACCMODE == libc::O_RDONLY
        && !fstatvfs(file).is_ok_and(|mount| mount.flags().contains(FsFlags::ST_RDONLY)))
}

/// The caller's descriptor, and the one on a read-only mount that the command gets in its place.
pub(crate) struct ReadOnlyReopen {
    original: Arc<OwnedFd>,
    pub(super) reopened: Arc<OwnedFd>,
    start: i64,
}

impl ReadOnlyReopen {
    /// None if the file cannot be reopened on this host.
    pub(crate) fn new(original: Arc<OwnedFd>) -> nix::Result<Option<Self>> {
        let Some(reopened) = reopen::read_only(original.as_fd())? else {
            return Ok(None);
        };
        let start = match position(&original) {
            // A file that cannot seek, or an `O_PATH` descriptor.
            Err(Errno::ESPIPE | Errno::EBADF) => return Ok(None),
            start => lseek(&reopened, start?, Whence::SeekSet)?,
        };
        Ok(Some(Self {
            original,
            reopened: Arc::new(reopened),
            start,
        }))
    }

    /// Leaves the caller's descriptor where the command stopped reading, as sharing it would have.
    pub(crate) fn hand_back(self) {
        // If this copy has not moved, another stream may be the same descriptor and have been read instead.
        if let Ok(end) = position(&self.reopened)
            && end != self.start
        {
            let _ = lseek(&self.original, end, Whence::SeekSet);
        }
    }
}

fn position(file: &OwnedFd) -> nix::Result<i64> {
    lseek(file, 0, Whence::SeekCur)
}
