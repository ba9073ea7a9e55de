//! Forking without exec, which is sound only in a process that has one thread.

use std::ffi::{c_uint, c_ulong};
use std::io;
use std::marker::PhantomData;
use std::os::fd::{AsFd, OwnedFd};
use std::panic::{AssertUnwindSafe, catch_unwind};

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sched::{CloneFlags, unshare};
use nix::sys::stat::{Mode, stat};
use nix::unistd::{ForkResult, Pid, dup2_stderr, dup2_stdin, dup2_stdout, fork, setsid};

use super::fd::duplicate_from;
use super::inherited::close_all_but;
use super::process::{exit_at_once, has_seccomp_filter};

/// The flags of `clone` that share nothing between parent and child.
const UNSHARED: CloneFlags = CloneFlags::CLONE_NEWCGROUP
    .union(CloneFlags::CLONE_NEWIPC)
    .union(CloneFlags::CLONE_NEWNET)
    .union(CloneFlags::CLONE_NEWNS)
    .union(CloneFlags::CLONE_NEWPID)
    .union(CloneFlags::CLONE_NEWUSER)
    .union(CloneFlags::CLONE_NEWUTS)
    .union(CloneFlags::CLONE_PARENT);

/// The status that Rust gives a program that panics.
const PANICKED: u8 = 101;

/// Proof that the kernel counted one thread in this process. It cannot be sent to another thread.
#[derive(Clone, Copy)]
pub(crate) struct SingleThreaded(PhantomData<*const ()>);

impl SingleThreaded {
    pub(crate) fn check() -> io::Result<Self> {
        match has_other_threads().or_else(|_| ask_by_unshare()) {
            Ok(false) => Ok(Self(PhantomData)),
            Ok(true) => Err(io::Error::other(
                "this process has other threads, so it cannot fork; run bellglass as a program of its own",
            )),
            Err(cause) => Err(io::Error::other(format!(
                "cannot count this process's threads: {cause}; mount /proc"
            ))),
        }
    }

    /// Forks into new namespaces. Gives the child's pid to the parent and `None` to the child.
    ///
    /// Fails with EINVAL if `flags` would share anything, or a thread has started since the check. Where the kernel can
    /// no longer be asked, as under a filter in a root without `/proc`, the check stands.
    pub(crate) fn fork_into(self, flags: CloneFlags) -> nix::Result<Option<Pid>> {
        if !UNSHARED.contains(flags) || has_other_threads() == Ok(true) {
            return Err(Errno::EINVAL);
        }
        let flags = (flags.bits() | libc::SIGCHLD) as c_uint as c_ulong;
        // SAFETY: the flags share nothing, so the child goes on in a copy of this stack. No other thread exists to hold
        // a lock.
        let pid = Errno::result(unsafe {
            libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize)
        })?;
        Ok((pid != 0).then(|| Pid::from_raw(pid as libc::pid_t)))
    }

    /// Closes every descriptor above stderr except `kept`, runs `rest`, and exits with the status that it gives.
    ///
    /// It neither returns nor unwinds, so the frames that own the closed descriptors never use or drop them. `rest` gets
    /// the ones that are left, and must capture no other.
    pub(crate) fn continue_with_only<const N: usize>(
        self,
        mut kept: [Option<OwnedFd>; N],
        rest: impl FnOnce(&mut [Option<OwnedFd>; N]) -> u8,
    ) -> ! {
        // An outer filter may refuse `close_range`. The descriptors then stay open until the process exits.
        // SAFETY: their owners are frames above this one, on the only thread, and it never returns to them.
        let _ = unsafe { close_all_but(&kept) };
        let status = catch_unwind(AssertUnwindSafe(|| rest(&mut kept)));
        exit_at_once(status.unwrap_or(PANICKED).into())
    }
}

fn has_other_threads() -> nix::Result<bool> {
    // A filter may kill a process that calls `unshare`, so under one the slower way is used.
    if has_seccomp_filter() {
        // A directory has two links, and one for each directory in it.
        Ok(stat(c"/proc/self/task")?.st_nlink > 3)
    } else {
        ask_by_unshare()
    }
}

/// With one thread this `unshare` does nothing, and with more it fails.
fn ask_by_unshare() -> nix::Result<bool> {
    match unshare(CloneFlags::CLONE_THREAD) {
        Ok(()) => Ok(false),
        Err(Errno::EINVAL) => Ok(true),
        Err(cause) => Err(cause),
    }
}

/// Runs `work` in a daemon: a copy of this process with no terminal, null standard streams, and no descriptor but the
/// copy of `kept` that it is given, so `work` must capture no other. Fails if this process has other threads.
pub(crate) fn detach(kept: OwnedFd, work: impl FnOnce(OwnedFd)) -> io::Result<()> {
    SingleThreaded::check()?;
    // SAFETY: the kernel has just counted one thread.
    Ok(unsafe { detach_unchecked(kept, work) }?)
}

/// Uses the C library's `fork`, unlike `fork_into`, since the daemon goes on to start threads.
///
/// # Safety
/// The process must have one thread.
unsafe fn detach_unchecked(kept: OwnedFd, work: impl FnOnce(OwnedFd)) -> nix::Result<()> {
    // SAFETY: there is one thread, so the copy finds no lock held.
    if let ForkResult::Parent { child } = unsafe { fork() }? {
        // ECHILD means that it has ended and that SIGCHLD is ignored.
        let _ = wait_for(child);
        return Ok(());
    }
    // SAFETY: as above. The second copy leads no session, so it can never gain a terminal.
    if let Ok(ForkResult::Child) = setsid().and_then(|_| unsafe { fork() })
        && let Ok(kept) = null_streams(kept).map(|kept| [Some(kept)])
        // SAFETY: the other descriptors' owners are frames above this one, to which this process never returns.
        && unsafe { close_all_but(&kept) }.is_ok()
        && let [Some(kept)] = kept
    {
        let _ = catch_unwind(AssertUnwindSafe(|| work(kept)));
    }
    exit_at_once(0)
}

/// Points the standard streams at `/dev/null`, after moving `original` above them.
fn null_streams(original: OwnedFd) -> nix::Result<OwnedFd> {
    let kept = duplicate_from(original.as_fd(), 3)?;
    drop(original);
    let null = duplicate_from(open(c"/dev/null", OFlag::O_RDWR, Mode::empty())?.as_fd(), 3)?;
    dup2_stdin(&null)?;
    dup2_stdout(&null)?;
    dup2_stderr(&null)?;
    Ok(kept)
}

/// Waits for the child `pid`, or any child for -1, and gives its pid and its status as a shell would.
/// nix's `waitpid` loses a child that a real-time signal ended.
pub(crate) fn wait_for(pid: Pid) -> nix::Result<(Pid, u8)> {
    let mut status = 0;
    loop {
        // SAFETY: the kernel writes one int.
        match Errno::result(unsafe { libc::waitpid(pid.as_raw(), &raw mut status, 0) }) {
            Err(Errno::EINTR) => {}
            result => {
                let code = if libc::WIFEXITED(status) {
                    libc::WEXITSTATUS(status)
                } else {
                    128 + libc::WTERMSIG(status)
                };
                return result.map(|ended| (Pid::from_raw(ended), code as u8));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn process_with_another_thread_does_not_fork() {
        let from_second_thread = || {
            assert!(SingleThreaded::check().is_err());
            let stale = SingleThreaded(PhantomData);
            assert_eq!(stale.fork_into(CloneFlags::empty()), Err(Errno::EINVAL));
            let refused = detach(tempfile::tempfile().unwrap().into(), drop).unwrap_err();
            assert!(refused.to_string().contains("other threads"), "{refused}");
        };
        std::thread::spawn(from_second_thread).join().unwrap();
    }
}
