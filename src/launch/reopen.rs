//! Opens a file again through a read-only mount. Through the host's own mount, a descriptor that was opened for
//! reading would still let its holder chmod the file, or open it for writing by way of `/proc/self/fd`.

use std::ffi::CStr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use nix::errno::Errno;
use nix::fcntl::{OFlag, open, readlink};
use nix::sched::CloneFlags;
use nix::sys::stat::{Mode, fstat};

use super::failure::Step;
use super::{clone, notice};
use crate::host::is_answer;
use crate::plan::mount::{READ_ONLY, c_path};
use crate::sys::mount::{Depth, add_flags, clone_tree};

/// None if the file can no longer be reached by its name, or the host refuses namespaces.
pub(crate) fn read_only(file: BorrowedFd<'_>) -> nix::Result<Option<OwnedFd>> {
    match try_read_only(file) {
        // The ways in which `clone` and the mount calls say that namespaces are off or used up.
        Err(Errno::ENOSPC | Errno::EUSERS | Errno::EINVAL | Errno::ENOSYS) => Ok(None),
        Err(cause) if is_answer(cause) => Ok(None),
        result => result.map(Some),
    }
}

fn try_read_only(file: BorrowedFd<'_>) -> nix::Result<OwnedFd> {
    let path = readlink(format!("/proc/thread-self/fd/{}", file.as_raw_fd()).as_str())?;
    let path = c_path(path.as_ref());
    let (socket, inner) = notice::socket_pair().map_err(|failure| failure.cause)?;
    let work = || {
        let sent = open_through_own_mount(&path)
            .and_then(|reopened| notice::send_fds(inner.as_fd(), &[reopened.as_fd()]));
        if let Err(cause) = sent {
            notice::send_failure(inner.as_fd(), Step::Mount.failed(cause));
        }
    };
    let namespaces = CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS;
    // SAFETY: the flags name namespaces, and `work` only makes system calls, with buffers on its stack.
    unsafe { clone::run(namespaces, true, &work) }?;
    let mut received = notice::receive_all(socket.as_fd()).map_err(|failure| failure.cause)?;
    let reopened = received.pop().ok_or(Errno::ESRCH)?;
    let identity = |fd| fstat(fd).map(|status| (status.st_dev, status.st_ino));
    if identity(reopened.as_fd())? == identity(file)? {
        Ok(reopened)
    } else {
        Err(Errno::ENOENT)
    }
}

fn open_through_own_mount(path: &CStr) -> nix::Result<OwnedFd> {
    let mount = clone_tree(
        open(
            path,
            OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC,
            Mode::empty(),
        )?
        .as_fd(),
    )?;
    add_flags(mount.as_fd(), READ_ONLY, Depth::One)?;
    let mut name = [0u8; 32];
    std::io::Write::write_fmt(
        &mut &mut name[..],
        format_args!("/proc/self/fd/{}", mount.as_raw_fd()),
    )
    .ok();
    // The name may lead to a named pipe by now, and opening one must not wait.
    let flags = OFlag::O_RDONLY | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
    let file = open(
        CStr::from_bytes_until_nul(&name).unwrap_or_default(),
        flags,
        Mode::empty(),
    )?;
    nix::fcntl::fcntl(&file, nix::fcntl::FcntlArg::F_SETFL(OFlag::empty())).map(|_| file)
}
