//! A helper process that asks a file system's server about one path, since a wait for a FUSE server may be unkillable.
//!
//! Starting one allocates. The helper shares the caller's memory, so its cost does not depend on the caller's heap.

use std::ffi::{CString, c_int, c_uint, c_void};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use nix::errno::Errno;
use nix::fcntl::AT_FDCWD;
use nix::poll::{PollFd, PollFlags};
use nix::sys::prctl::{set_name, set_pdeathsig};
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, UnixAddr, bind, socket};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::chdir;

use super::poll::poll_until;
use super::process::pidfd_signal;
use super::status::Status;

/// The helper makes a few calls, and none recurses.
const STACK_BYTES: usize = 64 << 10;
/// Exit statuses above every errno.
const ADDRESS_TAKEN: c_int = 254;
const NOT_DETACHED: c_int = 255;

pub(crate) struct Question {
    pub(crate) path: CString,
    /// The helper's process name.
    pub(crate) name: CString,
    /// The helper binds this for as long as it lives, and asks nothing if it is taken.
    pub(crate) address: Option<UnixAddr>,
}

pub(crate) enum Reply {
    Answered(nix::Result<()>),
    TimedOut,
    AddressTaken,
}

/// A helper that has not been reaped, with the memory that it uses.
struct Helper {
    pidfd: OwnedFd,
    _question: Box<Question>,
    _stack: Vec<u8>,
}

/// Helpers that were killed. Each ends when its server answers or goes away.
static ABANDONED: Mutex<Vec<Helper>> = Mutex::new(Vec::new());

pub(crate) fn ask(question: Question, deadline: Instant) -> nix::Result<Reply> {
    let abandoned = || ABANDONED.lock().unwrap_or_else(PoisonError::into_inner);
    abandoned().retain(|helper| {
        !matches!(
            helper.reap(WaitPidFlag::WNOHANG),
            Ok(WaitStatus::Exited(..) | WaitStatus::Signaled(..)) | Err(Errno::ECHILD)
        )
    });
    let helper = Helper::start(Box::new(question))?;
    let mut ended = [PollFd::new(helper.pidfd.as_fd(), PollFlags::POLLIN)];
    let has_ended = poll_until(&mut ended, Some(deadline));
    if has_ended != Ok(true) {
        let killed = pidfd_signal(helper.pidfd.as_fd(), libc::SIGKILL);
        abandoned().push(helper);
        return has_ended.and(killed).map(|()| Reply::TimedOut);
    }
    match helper.reap(WaitPidFlag::empty())? {
        WaitStatus::Exited(_, 0) => Ok(Reply::Answered(Ok(()))),
        WaitStatus::Exited(_, ADDRESS_TAKEN) => Ok(Reply::AddressTaken),
        WaitStatus::Exited(_, NOT_DETACHED) => Err(Errno::ENOSYS),
        WaitStatus::Exited(_, errno) => Ok(Reply::Answered(Err(Errno::from_raw(errno)))),
        _ => Err(Errno::EINTR),
    }
}

impl Helper {
    fn start(question: Box<Question>) -> nix::Result<Self> {
        let mut stack = Vec::<u8>::with_capacity(STACK_BYTES);
        let top = stack.as_mut_ptr().wrapping_add(STACK_BYTES);
        // With no exit signal, the caller's SIGCHLD handler and its `wait` calls never meet the helper.
        let flags = libc::CLONE_VM | libc::CLONE_FILES | libc::CLONE_PIDFD;
        let mut pidfd: c_int = -1;
        // The helper keeps them blocked, so it runs none of the caller's handlers.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
        // SAFETY: `Helper` keeps the stack and the question until the helper has ended. `run` neither allocates, locks
        // nor panics. Of this thread's state it writes only errno, while this thread waits for it or until it is killed.
        let cloned = Errno::result(unsafe {
            libc::clone(
                run,
                top.map_addr(|address| address & !15).cast(),
                flags,
                (&raw const *question).cast_mut().cast(),
                &raw mut pidfd,
            )
        });
        // It cannot fail with a mask that the kernel gave.
        let _ = mask.thread_set_mask();
        cloned.map(|_| Self {
            // SAFETY: the kernel has just made this descriptor.
            pidfd: unsafe { OwnedFd::from_raw_fd(pidfd) },
            _question: question,
            _stack: stack,
        })
    }

    fn reap(&self, flags: WaitPidFlag) -> nix::Result<WaitStatus> {
        let flags = flags | WaitPidFlag::WEXITED | WaitPidFlag::__WALL;
        waitid(Id::PIDFd(self.pidfd.as_fd()), flags)
    }
}

extern "C" fn run(question: *mut c_void) -> c_int {
    // SAFETY: `Helper::start` passes a question that outlives this process, and that nothing changes.
    let question = unsafe { &*question.cast::<Question>() };
    let (first, last, flags) = (0, c_uint::MAX, libc::CLOSE_RANGE_UNSHARE);
    // SAFETY: the table is unshared first, so none of the caller's descriptors is closed.
    let closed = unsafe { libc::syscall(libc::SYS_close_range, first, last, flags) };
    if closed != 0
        || set_pdeathsig(Signal::SIGKILL).is_err()
        || set_name(&question.name).is_err()
        || chdir(c"/").is_err()
    {
        return NOT_DETACHED;
    }
    // Without a socket the answer is as good, and only a second helper is not prevented.
    if let Some(address) = &question.address
        && let Ok(held) = socket(
            AddressFamily::Unix,
            SockType::Stream,
            SockFlag::empty(),
            None,
        )
    {
        let bound = bind(held.as_raw_fd(), address);
        std::mem::forget(held);
        if bound == Err(Errno::EADDRINUSE) {
            return ADDRESS_TAKEN;
        }
    }
    Status::fresh(AT_FDCWD, &question.path).map_or_else(|errno| errno as c_int, |_| 0)
}
