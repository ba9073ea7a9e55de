//! Terminal ioctls, and FIONREAD.

use std::ffi::c_int;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use nix::errno::Errno;
use nix::fcntl::{OFlag, openat};
use nix::pty::Winsize;
use nix::sys::stat::Mode;

use super::fd::new_fd;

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

/// Whether the peer of a Unix socket has yet to read something that was sent to it.
#[cfg(feature = "cli")]
pub(crate) fn has_unread_output(socket: BorrowedFd<'_>) -> nix::Result<bool> {
    let mut count: c_int = 0;
    // SAFETY: TIOCOUTQ, which is also SIOCOUTQ, writes one int.
    Errno::result(unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut count) })
        .map(|_| count > 0)
}

#[cfg(feature = "cli")]
pub(crate) fn window_size(terminal: BorrowedFd<'_>) -> nix::Result<Winsize> {
    let mut size = Winsize {
        ws_row: 0,
        ws_col: 0,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    // SAFETY: TIOCGWINSZ writes one `winsize`.
    Errno::result(unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCGWINSZ, &raw mut size) })
        .map(|_| size)
}

pub(crate) fn blank_modes() -> libc::termios {
    // SAFETY: `termios` is a C struct of integers, for which zero is valid.
    unsafe { std::mem::zeroed() }
}

/// Opens the slave of `master` anew, so that its being non-blocking shows in no other descriptor.
#[cfg(feature = "cli")]
pub(crate) fn open_slave(master: BorrowedFd<'_>) -> nix::Result<OwnedFd> {
    let flags = OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
    // SAFETY: TIOCGPTPEER takes open flags, and its result is a new descriptor.
    unsafe { new_fd(libc::ioctl(master.as_raw_fd(), libc::TIOCGPTPEER, flags.bits()).into()) }
}

/// Signals the foreground group behind `master`, as the key for `signal` would.
#[cfg(feature = "cli")]
pub(crate) fn signal_foreground(master: BorrowedFd<'_>, signal: c_int) -> nix::Result<()> {
    // SAFETY: TIOCSIG takes the signal's number, not a pointer.
    Errno::result(unsafe { libc::ioctl(master.as_raw_fd(), libc::TIOCSIG, signal) }).map(drop)
}
