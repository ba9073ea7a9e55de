//! What the command line needs to stand in for a job at a terminal, and to leave one behind.

use std::ffi::{c_int, c_uint};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::pty::Winsize;
use nix::sys::stat::Mode;
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, dup2_stderr, dup2_stdin, dup2_stdout, fork, setsid};

use super::new_fd;
use super::process::{duplicate_from, exit_at_once};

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
pub(crate) fn open_slave(master: BorrowedFd<'_>) -> nix::Result<OwnedFd> {
    let flags = OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
    // SAFETY: TIOCGPTPEER takes open flags, and its result is a new descriptor.
    unsafe { new_fd(libc::ioctl(master.as_raw_fd(), libc::TIOCGPTPEER, flags.bits()).into()) }
}

/// Signals the foreground group behind `master`, as the key for `signal` would.
pub(crate) fn signal_foreground(master: BorrowedFd<'_>, signal: c_int) -> nix::Result<()> {
    // SAFETY: TIOCSIG takes the signal's number, not a pointer.
    Errno::result(unsafe { libc::ioctl(master.as_raw_fd(), libc::TIOCSIG, signal) }).map(drop)
}

/// Asks for a SIGIO whenever an entry of `dir` is removed. Unlike inotify, this has no limit per user.
pub(crate) fn signal_on_removal(dir: BorrowedFd<'_>) -> nix::Result<()> {
    const DN_DELETE_MULTISHOT: c_uint = 0x8 | 0x8000_0000;
    // SAFETY: F_NOTIFY takes flags, not a pointer.
    Errno::result(unsafe { libc::fcntl(dir.as_raw_fd(), libc::F_NOTIFY, DN_DELETE_MULTISHOT) })
        .map(drop)
}

/// A request for a write lock on all of a file.
pub(crate) fn whole_file_lock() -> libc::flock {
    // SAFETY: `flock` is a C struct of integers, in which zero means from the start to the end.
    libc::flock {
        l_type: libc::F_WRLCK as _,
        ..unsafe { std::mem::zeroed() }
    }
}

/// Runs `work` in a copy of this process that is nobody's job: it has no terminal, null standard streams, and no
/// descriptor but the copy of `kept` that it is given. Call it before any thread is started.
pub(crate) fn detach(kept: OwnedFd, work: impl FnOnce(OwnedFd)) -> nix::Result<()> {
    // SAFETY: the command line has one thread at this point, so the copy finds no lock held.
    if let ForkResult::Parent { child } = unsafe { fork() }? {
        while waitpid(child, None) == Err(Errno::EINTR) {}
        return Ok(());
    }
    // SAFETY: as above. The second copy leads no session, so it can never gain a terminal.
    if let Ok(ForkResult::Child) = setsid().and_then(|_| unsafe { fork() })
        && let Ok(kept) = keep_only(kept)
    {
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(kept)));
    }
    exit_at_once(0)
}

fn keep_only(original: OwnedFd) -> nix::Result<OwnedFd> {
    let kept = duplicate_from(original.as_fd(), 3)?;
    drop(original);
    let null = duplicate_from(open(c"/dev/null", OFlag::O_RDWR, Mode::empty())?.as_fd(), 3)?;
    dup2_stdin(&null)
        .and(dup2_stdout(&null))
        .and(dup2_stderr(&null))?;
    drop(null);
    let number = kept.as_raw_fd() as c_uint;
    for (first, last) in [(3, number - 1), (number + 1, c_uint::MAX)]
        .into_iter()
        .filter(|(first, last)| first <= last)
    {
        // SAFETY: their owners are frames above `detach`, to which this process never returns.
        Errno::result(unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) })?;
    }
    Ok(kept)
}
