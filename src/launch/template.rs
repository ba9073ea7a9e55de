//! A template: a finished mount tree, in namespaces that no process is in.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sched::CloneFlags;
use nix::sys::socket::MsgFlags;
use nix::sys::stat::{Mode, umask};
use nix::unistd::Pid;

use super::child::{ChildPlan, map_ids};
use super::clone;
use super::failure::{Failure, Step};
use super::notice::{self, socket_pair};
use super::start::{Launched, Origin, clone_init};
use super::tree::Tree;
use crate::plan::{LaunchMode, NamespaceSpec, Plan};
use crate::sys::socket::receive_with_fds;

/// Its descriptors wait in a socket's queue, where each launch peeks at them. Emptying the queue then frees the mounts, even
/// while a fork of the caller holds the socket.
pub(crate) struct Template {
    socket: UnixStream,
    owner: Pid,
}

/// Copies of a template's descriptors: its user namespace, its mount namespace and its mount table.
pub(crate) struct TemplateFds([OwnedFd; 3]);

fn spec_of(plan: &Plan) -> Result<&NamespaceSpec, Failure> {
    match &plan.mode {
        LaunchMode::Namespaces(spec) => Ok(spec),
        LaunchMode::LandlockOnly { .. } => Err(Step::Prepare.failed(Errno::EINVAL)),
    }
}

/// Runs in the child.
fn build_tree(plan: &Plan, socket: BorrowedFd<'_>) -> Result<(), Failure> {
    map_ids(spec_of(plan)?, true).map_err(Step::MapIds.failure())?;
    umask(Mode::empty());
    let mut tree = Tree::new().map_err(Step::Stage.failure())?;
    ChildPlan::new(plan, None).mount_all(&mut tree, socket)?;
    tree.enter().map_err(Step::EnterRoot.failure())?;
    let [user, mounts, table] = [
        c"/proc/self/ns/user",
        c"/proc/self/ns/mnt",
        c"/proc/self/mountinfo",
    ]
    .map(|path| {
        open(path, OFlag::O_RDONLY | OFlag::O_CLOEXEC, Mode::empty())
            .map_err(Step::HandOut.failure())
    });
    notice::send_fds(socket, &[user?.as_fd(), mounts?.as_fd(), table?.as_fd()])
        .map_err(Step::HandOut.failure())
}

impl Template {
    /// Carries out only the mounts of `plan`. The caller must be dumpable.
    pub(crate) fn build(plan: &Plan) -> Result<Self, Failure> {
        let (socket, inner) = socket_pair()?;
        let work = || {
            if let Err(failure) = build_tree(plan, inner.as_fd()) {
                notice::send_failure(inner.as_fd(), failure);
            }
        };
        let namespaces = CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS;
        // SAFETY: those are namespace flags, and `build_tree` uses only what a launch's child does.
        drop(unsafe { clone::run(namespaces, true, &work) }.map_err(Step::Clone.failure())?);
        let template = Self {
            socket,
            owner: Pid::this(),
        };
        template.fds().map(|_| template)
    }

    pub(crate) fn fds(&self) -> Result<TemplateFds, Failure> {
        let fds = self
            .receive(MsgFlags::MSG_PEEK)
            .map_err(Step::Prepare.failure())?;
        fds.try_into()
            .map(TemplateFds)
            .map_err(|_| Step::HandOut.failed(Errno::ESRCH))
    }

    fn receive(&self, flags: MsgFlags) -> nix::Result<Vec<OwnedFd>> {
        let mut fds = Vec::new();
        receive_with_fds(
            self.socket.as_fd(),
            &mut [0; 8],
            &mut fds,
            flags | MsgFlags::MSG_DONTWAIT,
        )
        .map(|_| fds)
    }
}

impl Drop for Template {
    fn drop(&mut self) {
        if Pid::this() == self.owner {
            // Closing the socket frees them too, unless a fork holds it.
            let _ = self.receive(MsgFlags::empty());
        }
    }
}

impl TemplateFds {
    /// Starts a sandbox from a copy of the template. `plan` has only the private mounts. The caller must be dumpable.
    pub(crate) fn launch(&self, plan: &Plan) -> Result<Launched, Failure> {
        let (socket, inner) = socket_pair()?;
        let origin = Origin::Template([self.0[0].as_fd(), self.0[1].as_fd()]);
        // SAFETY: the closure only wraps a reference.
        let cloned = unsafe {
            clone_init(spec_of(plan)?, &[], inner.as_fd(), origin, &|_, _| {
                Ok(ChildPlan::new(plan, None))
            })
        };
        cloned?.collect(plan, socket)
    }

    /// Whether the host may have knocked one of its mounts off since the last call, through any copy.
    pub(crate) fn take_mount_event(&self) -> bool {
        poll(
            &mut [PollFd::new(self.0[2].as_fd(), PollFlags::POLLPRI)],
            PollTimeout::ZERO,
        ) != Ok(0)
    }
}
