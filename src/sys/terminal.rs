//! Pseudo-terminals of a given devpts, and what waits in a pipe.

use std::ffi::c_int;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use nix::errno::Errno;
use nix::fcntl::{OFlag, openat};
use nix::pty::Winsize;
use nix::sys::stat::Mode;

use super::new_fd;

/// Opens a new terminal of the devpts mounted at `devpts`, and returns its master and its slave.
pub(crate) fn open_pty(devpts: BorrowedFd<'_>) -> nix::Result<(OwnedFd, OwnedFd)> {
    let flags = OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
    let master = openat(devpts, c"ptmx", flags, Mode::empty())?;
    let locked: c_int = 0;
    // SAFETY: TIOCSPTLCK reads one int.
    Errno::result(unsafe { libc::ioctl(master.as_raw_fd(), libc::TIOCSPTLCK, &raw const locked) })?;
    // SAFETY: TIOCGPTPEER takes open flags, and its result is a new descriptor.
    let slave =
        unsafe { new_fd(libc::ioctl(master.as_raw_fd(), libc::TIOCGPTPEER, flags.bits()).into()) }?;
    Ok((master, slave))
}

pub(crate) fn set_window_size(terminal: BorrowedFd<'_>, size: &Winsize) -> nix::Result<()> {
    // SAFETY: TIOCSWINSZ reads one `winsize`.
    Errno::result(unsafe {
        libc::ioctl(
            terminal.as_raw_fd(),
            libc::TIOCSWINSZ,
            std::ptr::from_ref(size),
        )
    })
    .map(drop)
}

pub(crate) fn unread_bytes(fd: BorrowedFd<'_>) -> nix::Result<usize> {
    let mut count: c_int = 0;
    // SAFETY: FIONREAD writes one int.
    Errno::result(unsafe { libc::ioctl(fd.as_raw_fd(), libc::FIONREAD, &raw mut count) })
        .map(|_| count as usize)
}
