//! Makes the namespaces on another core while the caller resolves the policy.
//!
//! The child uses the thread-locals of the thread that cloned it, which has to sleep meanwhile. So that is a thread of
//! its own.

use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, Builder, JoinHandle};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::socket::MsgFlags;
use rlimit::Resource;

use super::child::ChildPlan;
use super::cpus::Cpus;
use super::failure::{Failure, Step};
use super::notice::socket_pair;
use super::start::{Cloned, Launched, Origin, clone_init, launch};
use crate::host::MountWatch;
use crate::plan::mount::Action;
use crate::plan::{LaunchMode, NamespaceSpec, Plan};
use crate::sys::process::{has_seccomp_filter, is_dumpable};
use crate::sys::socket::{receive_each, send_with_fds};
use crate::threads::{lock, spawn_builder_without_signals};

/// While the child waits, it holds copies of the caller's descriptors, and keeps the caller from being stopped.
const MAX_WAIT_MS: u8 = 50;
const STACK_BYTES: usize = 64 << 10;

/// A child that has its namespaces and waits for a plan. Dropping it ends the child.
pub(crate) struct EarlyClone {
    handover: Arc<Handover>,
    mounts: Option<MountWatch>,
    waiting: Option<(UnixStream, JoinHandle<Result<Cloned, Failure>>)>,
}

/// What the caller and the child share.
struct Handover {
    spec: NamespaceSpec,
    /// Holds the thread back until it has been sent to its CPU.
    start_lock: Mutex<()>,
    plan: OnceLock<Arc<Plan>>,
    was_taken: AtomicBool,
}

impl EarlyClone {
    /// To be called before the host is read. None where it cannot be had, or would gain nothing. `expected` are the file
    /// systems that the plan is likely to ask for.
    pub(crate) fn begin(spec: NamespaceSpec, expected: Vec<Action>) -> Option<Self> {
        let cpus = Cpus::of_this_thread()?;
        // A child of a caller that is not dumpable gets a copy of the memory, and would never see the plan.
        if !is_dumpable() || is_confined() {
            return None;
        }
        let (mounts, (socket, inner)) = (MountWatch::start()?, socket_pair().ok()?);
        let handover = Arc::new(Handover {
            spec,
            start_lock: Mutex::new(()),
            plan: OnceLock::new(),
            was_taken: AtomicBool::new(false),
        });
        let shared = Arc::clone(&handover);
        let work = move || {
            drop(lock(&shared.start_lock));
            // SAFETY: `take` only makes system calls and uses atomics, and keeps its descriptor on the child's stack.
            unsafe {
                clone_init(
                    &shared.spec,
                    &expected,
                    inner.as_fd(),
                    Origin::Host {
                        shares_memory: true,
                    },
                    &|socket, caller| shared.take(socket, caller),
                )
            }
        };
        let start_lock = lock(&handover.start_lock);
        let builder = Builder::new()
            .name("bellglass-clone".into())
            .stack_size(STACK_BYTES);
        let thread = spawn_builder_without_signals(builder, work).ok()?;
        let has_all_cpus = cpus.move_to_another(&thread);
        drop(start_lock);
        let early_clone = Self {
            handover,
            mounts: Some(mounts),
            waiting: Some((socket, thread)),
        };
        // Init would inherit the narrower affinity.
        if has_all_cpus {
            Some(early_clone)
        } else {
            None
        }
    }

    /// Does what `launch` does. If the child cannot take the plan, a new one does, and meets any failure again.
    pub(crate) fn finish(mut self, plan: &Arc<Plan>) -> Result<Launched, Failure> {
        // The child has a copy of the mounts from before the host was read, and reading it may set off an automount.
        let is_current = self.mounts.take().is_some_and(MountWatch::saw_no_change);
        let is_same =
            matches!(&plan.mode, LaunchMode::Namespaces(spec) if *spec == self.handover.spec);
        if !(is_current && is_same && self.send(plan)) {
            self.cancel();
        }
        let Some((socket, Ok(cloned))) = self
            .waiting
            .take()
            .map(|(socket, thread)| (socket, thread.join()))
        else {
            return Err(Step::Execute.failed(Errno::ESRCH));
        };
        if self.handover.was_taken.load(Ordering::Acquire) {
            return cloned?.collect(plan, socket);
        }
        let had_child = cloned.is_ok();
        drop((socket, cloned));
        if had_child {
            launch_after_discard(plan)
        } else {
            launch(plan)
        }
    }

    /// The Landlock descriptor is opened after `clone`, so it is sent by SCM_RIGHTS with the byte that wakes the child.
    fn send(&self, plan: &Arc<Plan>) -> bool {
        let Some((socket, _)) = &self.waiting else {
            return false;
        };
        let ruleset = plan.landlock.as_ref().map(AsFd::as_fd);
        self.handover.plan.set(Arc::clone(plan)).is_ok()
            && send_with_fds(socket.as_fd(), &[0], ruleset.as_slice()).is_ok()
    }

    /// Closing would not do, since the child has a copy of this end too.
    fn cancel(&self) {
        if let Some((socket, _)) = &self.waiting {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }
}

impl Drop for EarlyClone {
    fn drop(&mut self) {
        self.cancel();
        drop(self.waiting.take().map(|(_, thread)| thread.join()));
    }
}

impl Handover {
    /// Runs in the child.
    fn take(&self, socket: BorrowedFd<'_>, caller: BorrowedFd<'_>) -> nix::Result<ChildPlan<'_>> {
        poll(
            &mut [socket, caller].map(|fd| PollFd::new(fd, PollFlags::POLLIN)),
            MAX_WAIT_MS,
        )?;
        let mut ruleset = None;
        let count = receive_each(socket, &mut [0], MsgFlags::MSG_DONTWAIT, |fd| {
            ruleset = Some(fd)
        })?;
        let plan = self.plan.get().ok_or(Errno::ECANCELED)?;
        if count != 1 || plan.landlock.is_some() != ruleset.is_some() {
            return Err(Errno::ECANCELED);
        }
        self.was_taken.store(true, Ordering::Release);
        Ok(ChildPlan::new(plan, ruleset))
    }
}

/// An outer filter may kill whoever moves a thread, and glibc reserves 64 MiB of address space for a thread's heap.
fn is_confined() -> bool {
    has_seccomp_filter()
        || Resource::AS
            .get_soft()
            .map_or(true, |limit| limit != rlimit::INFINITY)
}

/// The kernel takes a moment to free the namespaces of a child that has gone, and the caller may be allowed no more.
fn launch_after_discard(plan: &Plan) -> Result<Launched, Failure> {
    for _ in 0..25 {
        match launch(plan) {
            Err(failure) if failure == Step::Clone.failed(Errno::ENOSPC) => {
                thread::sleep(Duration::from_millis(20))
            }
            result => return result,
        }
    }
    launch(plan)
}

#[cfg(test)]
mod tests;
