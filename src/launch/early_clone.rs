//! Makes the namespaces on another core while the caller judges the host.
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

use super::child::Orders;
use super::cpus::Cpus;
use super::{Failure, Launched, Started, Step, launch, socket_pair, start};
use crate::host::MountWatch;
use crate::plan::mount::Action;
use crate::plan::{NamespaceSpec, Plan};
use crate::sys::process::{has_seccomp_filter, is_dumpable};
use crate::sys::socket::{receive_each, send_with_fds};
use crate::threads::{lock, spawn_builder_without_signals};

/// While the child waits, it holds copies of the caller's descriptors, and keeps the caller from being stopped.
const PATIENCE_MS: u8 = 50;
const STACK_BYTES: usize = 64 << 10;

/// A child that has its namespaces and waits for a plan. Dropping it ends the child.
pub(crate) struct EarlyClone {
    handover: Arc<Handover>,
    mounts: Option<MountWatch>,
    waiting: Option<(UnixStream, JoinHandle<Result<Started, Failure>>)>,
}

/// What the caller and the child share.
struct Handover {
    namespace_spec: NamespaceSpec,
    /// Holds the thread back until it has been sent to its CPU.
    gate: Mutex<()>,
    plan: OnceLock<Arc<Plan>>,
    was_taken: AtomicBool,
}

impl EarlyClone {
    /// To be called before the host is looked at. None where it cannot be had, or would gain nothing.
    pub(crate) fn begin(namespace_spec: NamespaceSpec, foreseen: Vec<Action>) -> Option<Self> {
        // A child with a copy of the memory would never see the plan.
        let cpus = Cpus::of_this_thread().filter(|_| is_dumpable() && !is_confined())?;
        let (mounts, (socket, inner)) = (MountWatch::start()?, socket_pair().ok()?);
        let (gate, plan, was_taken) = Default::default();
        let handover = Arc::new(Handover {
            namespace_spec,
            gate,
            plan,
            was_taken,
        });
        let shared = Arc::clone(&handover);
        let work = move || {
            drop(lock(&shared.gate));
            start(
                &shared.namespace_spec,
                &foreseen,
                inner.as_fd(),
                true,
                &|socket, caller| shared.take(socket, caller),
            )
        };
        let gate = lock(&handover.gate);
        let thread = spawn_builder_without_signals(
            Builder::new()
                .name("bellglass-clone".into())
                .stack_size(STACK_BYTES),
            work,
        )
        .ok()?;
        let is_free = cpus.nudge(&thread);
        drop(gate);
        Some(Self {
            handover,
            mounts: Some(mounts),
            waiting: Some((socket, thread)),
        })
        .filter(|_| is_free)
    }

    /// Does what `launch` does. If the child cannot take the plan, a new one does, and meets any failure again.
    pub(crate) fn finish(mut self, plan: &Arc<Plan>) -> Result<Launched, Failure> {
        // The child has a copy of the mounts from before the host was judged, and judging may set off an automount.
        let is_current = self.mounts.take().is_some_and(MountWatch::saw_no_change);
        let is_sent =
            is_current && plan.namespace_spec == self.handover.namespace_spec && self.send(plan);
        if !is_sent {
            self.call_off();
        }
        let Some((socket, Ok(started))) = self
            .waiting
            .take()
            .map(|(socket, thread)| (socket, thread.join()))
        else {
            return Err(Step::Execute.failed(Errno::ESRCH));
        };
        if self.handover.was_taken.load(Ordering::Acquire) {
            return started?.collect(plan, socket);
        }
        let had_child = started.is_ok();
        drop((socket, started));
        if had_child {
            launch_after_discard(plan)
        } else {
            launch(plan)
        }
    }

    /// The ruleset is younger than the child's table of descriptors, so it goes along with the word.
    fn send(&self, plan: &Arc<Plan>) -> bool {
        let Some((socket, _)) = &self.waiting else {
            return false;
        };
        let ruleset = plan.landlock.as_ref().map(AsFd::as_fd);
        self.handover.plan.set(Arc::clone(plan)).is_ok()
            && send_with_fds(socket.as_fd(), &[0], ruleset.as_slice()).is_ok()
    }

    /// Closing would not do, since the child has a copy of this end too.
    fn call_off(&self) {
        self.waiting
            .iter()
            .for_each(|(socket, _)| _ = socket.shutdown(Shutdown::Both));
    }
}

impl Drop for EarlyClone {
    fn drop(&mut self) {
        self.call_off();
        drop(self.waiting.take().map(|(_, thread)| thread.join()));
    }
}

impl Handover {
    /// Runs in the child.
    fn take(&self, socket: BorrowedFd<'_>, caller: BorrowedFd<'_>) -> nix::Result<Orders<'_>> {
        poll(
            &mut [socket, caller].map(|fd| PollFd::new(fd, PollFlags::POLLIN)),
            PATIENCE_MS,
        )?;
        let mut ruleset = None;
        let count = receive_each(socket, &mut [0], MsgFlags::MSG_DONTWAIT, |fd| {
            ruleset = Some(fd)
        })?;
        let is_whole =
            |plan: &&Arc<Plan>| count == 1 && plan.landlock.is_some() == ruleset.is_some();
        let plan = self.plan.get().filter(is_whole).ok_or(Errno::ECANCELED)?;
        self.was_taken.store(true, Ordering::Release);
        Ok(Orders {
            plan,
            sent_ruleset: ruleset,
        })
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
