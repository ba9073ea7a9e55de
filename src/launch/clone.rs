//! Runs a function in a new process, on a stack of its own, while the calling thread sleeps.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nix::errno::Errno;
use nix::sched::{CloneFlags, setns};
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::unistd::Pid;

use super::process::Process;
use super::stack::ChildStack;
use crate::sys::process::exit_at_once;

/// Returns when `work`, which starts with every signal blocked, has executed a program or returned.
///
/// # Safety
/// `namespaces` must hold only `CLONE_NEW*` flags. `work` must not allocate, lock or panic: the C library does not know
/// of the child, and the caller's other threads may hold any lock. If it `shares_memory`, `work` must also not change its
/// ids or dumpability, which belong to the memory, or leave a descriptor there, since the tables are separate.
pub(super) unsafe fn run(
    namespaces: CloneFlags,
    shares_memory: bool,
    work: &dyn Fn(),
) -> nix::Result<Process> {
    let sharing = if shares_memory { libc::CLONE_VM } else { 0 };
    let (stack, pidfd) = (ChildStack::new()?, Cell::new(-1));
    // SAFETY: the caller keeps the same contract.
    let pid =
        without_signals(|| unsafe { vfork(&stack, namespaces.bits() | sharing, work, &pidfd) })?;
    // SAFETY: the kernel has just made this descriptor, so nothing else owns it.
    Ok(Process::new(pid, unsafe {
        OwnedFd::from_raw_fd(pidfd.get())
    }))
}

/// Like `run` with shared memory, but the new namespaces are made from the user and mount namespaces `joined`.
///
/// A process with threads cannot join a user namespace. So a first child does, and clones the second as its sibling. That one
/// inherits the calling thread's ids, limits, cgroup and filters as they are now.
///
/// # Safety
/// As for `run`.
pub(super) unsafe fn run_from(
    joined: [BorrowedFd<'_>; 2],
    namespaces: CloneFlags,
    work: &dyn Fn(),
) -> nix::Result<Process> {
    let stacks = [ChildStack::new()?, ChildStack::new()?];
    let [first_pidfd, second_pidfd] = [const { Cell::new(-1) }; 2];
    let (second, has_started) = (Cell::new(Err(Errno::ESRCH)), AtomicBool::new(false));
    let work = &|| {
        has_started.store(true, Ordering::SeqCst);
        work()
    };
    // The kernel writes a pidfd's number before it is sure to make the child, so only the child can tell that it exists.
    let starts_soon = || {
        (0..10_000).any(|_| {
            has_started.load(Ordering::SeqCst) || {
                std::thread::sleep(Duration::from_millis(1));
                false
            }
        })
    };
    let join_and_clone = || {
        let has_joined = setns(joined[0], CloneFlags::CLONE_NEWUSER)
            .and_then(|()| setns(joined[1], CloneFlags::CLONE_NEWNS));
        let flags = namespaces.bits() | libc::CLONE_VM | libc::CLONE_PARENT;
        // SAFETY: the caller vouches for `work`, and signals are still blocked.
        second.set(
            has_joined.and_then(|()| unsafe { vfork(&stacks[1], flags, work, &second_pidfd) }),
        );
    };
    let flags = libc::CLONE_VM | libc::CLONE_FILES;
    // SAFETY: the closure only makes system calls.
    let first =
        without_signals(|| unsafe { vfork(&stacks[0], flags, &join_and_clone, &first_pidfd) })?;
    // SAFETY: each pidfd is new, and the first child shared the table of descriptors.
    let own =
        |pid, pidfd: Cell<c_int>| Process::new(pid, unsafe { OwnedFd::from_raw_fd(pidfd.get()) });
    let first = own(first, first_pidfd);
    match second.get() {
        Ok(pid) => Ok(own(pid, second_pidfd).with_sibling(first)),
        // The first child was killed while the second ran on this thread's memory, so that one has to end before this returns.
        Err(Errno::ESRCH) if second_pidfd.get() >= 0 && starts_soon() => {
            own(first.pid, second_pidfd).end();
            Err(Errno::ESRCH)
        }
        Err(cause) => Err(cause),
    }
}

/// A handler of the caller's must never run in a child.
fn without_signals<T>(work: impl FnOnce() -> nix::Result<T>) -> nix::Result<T> {
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let result = work();
    let _ = mask.thread_set_mask();
    result
}

/// Sets `pidfd` before the child runs.
///
/// # Safety
/// `work` must keep the contract of `run`, and nothing else may be using `stack`.
unsafe fn vfork(
    stack: &ChildStack,
    flags: c_int,
    mut work: &dyn Fn(),
    pidfd: &Cell<c_int>,
) -> nix::Result<Pid> {
    extern "C" fn enter(work: *mut c_void) -> c_int {
        // SAFETY: `vfork` passes a pointer to its own `work`, and sleeps until this process executes or exits.
        unsafe { (*work.cast::<&dyn Fn()>())() };
        exit_at_once(1)
    }
    // With no exit signal until it executes, the caller's own `wait` never meets a child that only helps a launch.
    let flags = flags | libc::CLONE_VFORK | libc::CLONE_PIDFD;
    // SAFETY: the stack is aligned and nothing else uses it, and CLONE_VFORK keeps it, `work` and this thread's
    // thread-locals untouched for as long as the child uses them. CLONE_PIDFD writes one int.
    Errno::result(unsafe {
        libc::clone(
            enter,
            stack.top(),
            flags,
            (&raw mut work).cast(),
            pidfd.as_ptr(),
        )
    })
    .map(Pid::from_raw)
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;
    use std::os::fd::AsFd;

    use nix::sys::signal::Signal;
    use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};

    use super::*;

    /// Each line of `/proc/self/maps` as its start, its end and its permissions.
    fn mappings() -> Vec<(usize, usize, String)> {
        let parse = |line: &str| {
            let fields: Vec<_> = line.splitn(3, ' ').collect();
            let (start, end) = fields[0].split_once('-').unwrap();
            let [start, end] = [start, end].map(|hex| usize::from_str_radix(hex, 16).unwrap());
            (start, end, fields[1].to_owned())
        };
        std::fs::read_to_string("/proc/self/maps")
            .unwrap()
            .lines()
            .map(parse)
            .collect()
    }

    #[test]
    fn memory_below_the_stack_is_inaccessible() {
        let stack = ChildStack::new().unwrap();
        let (last_byte, mappings) = (stack.top().addr() - 1, mappings());
        let holding = |address| {
            mappings
                .iter()
                .find(|(start, end, _)| (*start..*end).contains(&address))
                .unwrap()
        };
        let (bottom, _, access) = holding(last_byte);
        assert_eq!(access, "rw-p");
        assert!(
            last_byte - bottom < 96 << 10,
            "the stack runs on into other memory"
        );
        assert_eq!(holding(bottom - 1).2, "---p");
    }

    #[test]
    fn child_that_overflows_its_stack_is_killed() {
        fn use_stack(kilobytes: usize) {
            let frame = [0u8; 1024];
            if kilobytes > 0 {
                use_stack(kilobytes - 1);
            }
            black_box(&frame);
        }
        let status_after = |kilobytes| {
            let work = || {
                // Leaves no core file.
                let _ = nix::sys::prctl::set_dumpable(false);
                use_stack(kilobytes);
            };
            // SAFETY: `work` neither allocates nor locks, and runs in a copy of the memory.
            let child = unsafe { run(CloneFlags::empty(), false, &work) }.unwrap();
            waitid(
                Id::PIDFd(child.as_fd()),
                WaitPidFlag::WEXITED | WaitPidFlag::__WALL,
            )
            .unwrap()
        };
        assert!(matches!(status_after(8), WaitStatus::Exited(_, 1)));
        assert!(matches!(
            status_after(100),
            WaitStatus::Signaled(_, Signal::SIGSEGV, _)
        ));
    }
}
