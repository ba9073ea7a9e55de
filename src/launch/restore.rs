//! Puts back the masks, read-only mounts and pins that a running sandbox lost when the host replaced their paths.

use std::ffi::{CString, OsStr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::stat::{Mode, umask};
use nix::sys::statfs::{TMPFS_MAGIC, fstatfs};
use nix::sys::statvfs::FsFlags;

use super::clone;
use super::failure::{Failure, Step};
use super::notice::{self, socket_pair};
use super::tree::Staging;
use crate::plan::mount::READ_ONLY;
use crate::policy::guards::Guard;
use crate::sys::mount::{attach, rebind};
use crate::sys::open::open_in_root;
use crate::sys::process::is_dumpable;
use crate::sys::status::Status;

pub(crate) struct Needed {
    pub(crate) path: CString,
    pub(crate) guard: Guard,
    /// A path that may not be entered needs no guard.
    pub(crate) optional: bool,
}

impl Needed {
    pub(crate) fn place(&self) -> &Path {
        Path::new(OsStr::from_bytes(self.path.as_bytes()))
    }
}

/// How often a path may be replaced between being opened and being guarded.
const MAX_ATTEMPTS: usize = 100;

/// Makes sure of each guard, in order, inside the namespaces of `init`. The caller owns them, so it may enter.
pub(crate) fn restore(init: BorrowedFd<'_>, guards: &[Needed]) -> Result<(), Failure> {
    let (socket, inner) = socket_pair()?;
    // Success is reported too, so that a helper that was killed is not taken for one that finished.
    const DONE: Failure = Failure {
        step: Step::Join,
        index: usize::MAX >> 32,
        cause: Errno::EALREADY,
    };
    let work = || {
        let result = restore_inside(init, guards);
        notice::send_failure(inner.as_fd(), result.err().unwrap_or(DONE));
    };
    // SAFETY: there are no flags, and `work` only makes system calls, with buffers on its stack. It keeps its ids, and
    // joining a user namespace that they own leaves it dumpable.
    unsafe { clone::run(CloneFlags::empty(), is_dumpable(), &work) }
        .map_err(Step::Join.failure())?;
    match notice::receive_all(socket.as_fd()) {
        Err(DONE) => Ok(()),
        Err(failure) => Err(failure),
        Ok(_) => Err(Step::Join.failed(Errno::ESRCH)),
    }
}

fn restore_inside(init: BorrowedFd<'_>, guards: &[Needed]) -> Result<(), Failure> {
    umask(Mode::empty());
    let root = setns(init, CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)
        .and_then(|()| open(c"/", OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty()))
        .map_err(|cause| Step::Join.failed(cause))?;
    for (index, needed) in guards.iter().enumerate() {
        ensure_at_path(init, root.as_fd(), needed).map_err(|cause| Failure {
            step: Step::Mount,
            index,
            cause,
        })?;
    }
    Ok(())
}

fn ensure_at_path(init: BorrowedFd<'_>, root: BorrowedFd<'_>, needed: &Needed) -> nix::Result<()> {
    let mut attempts = 0;
    loop {
        let result = match open_in_root(root, &needed.path) {
            Err(Errno::ENOENT | Errno::ENOTDIR) => return Ok(()),
            Err(Errno::EACCES) if needed.optional => return Ok(()),
            place => place.and_then(|place| ensure(init, place.as_fd(), needed.guard)),
        };
        attempts += 1;
        // The file has been unlinked, or the mount that held it has been detached.
        let has_gone = matches!(result, Err(Errno::ENOENT | Errno::EINVAL | Errno::EAGAIN));
        if !has_gone || attempts == MAX_ATTEMPTS {
            return result;
        }
    }
}

fn ensure(init: BorrowedFd<'_>, place: BorrowedFd<'_>, guard: Guard) -> nix::Result<()> {
    // `fstatfs` waits for a stalled mount, so one that is to be masked is never asked.
    let status = Status::cached(place, c"")?;
    let is_mounted = status.is_mount_root();
    let is_read_only = || fstatfs(place).map(|found| found.flags().contains(FsFlags::ST_RDONLY));
    match guard {
        Guard::Cover | Guard::Pin if is_mounted => Ok(()),
        Guard::Pin => rebind(place, 0).map(drop),
        Guard::ReadOnly if is_read_only()? => Ok(()),
        Guard::ReadOnly => rebind(place, READ_ONLY).map(drop),
        Guard::Mask | Guard::Cover => {
            let is_dir = status.kind() == libc::S_IFDIR;
            let looks_empty = if is_dir {
                status.mode & 0o777 == 0o555 && status.links == 2
            } else {
                status.size == 0 && libc::mode_t::from(status.mode) == libc::S_IFREG | 0o444
            };
            if is_mounted
                && looks_empty
                && is_read_only()?
                && fstatfs(place)?.filesystem_type() == TMPFS_MAGIC
            {
                return Ok(());
            }
            attach(empty_mount(init, is_dir)?.as_fd(), place, c"")
        }
    }
}

/// Made in a throwaway copy of the namespace, so that no command sees the staging tmpfs.
fn empty_mount(init: BorrowedFd<'_>, is_dir: bool) -> nix::Result<OwnedFd> {
    unshare(CloneFlags::CLONE_NEWNS)?;
    let empty_mount = Staging::new().and_then(|staging| staging.empty_mount(is_dir));
    setns(init, CloneFlags::CLONE_NEWNS)?;
    empty_mount
}
