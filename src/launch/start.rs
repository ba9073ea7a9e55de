//! The caller's side of a launch: clones the child, and takes what it hands out.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use nix::errno::Errno;
use nix::sched::CloneFlags;
use nix::unistd::Pid;

use super::child::{self, ChildPlan, InitFds, NamespaceChild, WaitForPlan};
use super::failure::{Failure, Step};
use super::notice::{self, socket_pair};
use super::process::Process;
use super::{clone, init_program};
use crate::plan::mount::Action;
use crate::plan::{LaunchMode, NamespaceSpec, Plan};
use crate::sys::process::{is_dumpable, pidfd_open};

/// A sandbox whose init runs and waits for requests.
pub(crate) struct Launched {
    pub(crate) init: Process,
    pub(crate) socket: UnixStream,
    pub(crate) control_socket: UnixStream,
    /// The plan's exported mounts, then its TCP listeners, then its seccomp listener.
    pub(crate) handed_out: Vec<OwnedFd>,
    /// The overlays that failed, or with EROFS came up read-only.
    pub(crate) overlay_faults: Vec<Failure>,
}

pub(crate) fn launch(plan: &Plan) -> Result<Launched, Failure> {
    let (socket, inner) = socket_pair()?;
    let cloned = match &plan.mode {
        LaunchMode::Namespaces(spec) => {
            // Only a dumpable process may write its id maps, and a child that shares memory shares that flag.
            let shares_memory = is_dumpable();
            // SAFETY: the closure only wraps a reference.
            unsafe {
                clone_init(
                    spec,
                    &[],
                    inner.as_fd(),
                    Origin::Host { shares_memory },
                    &|_, _| Ok(ChildPlan::new(plan, None)),
                )
            }
        }
        LaunchMode::LandlockOnly { supervisor_fds } => {
            clone_supervisor(plan, supervisor_fds, inner.as_fd())
        }
    };
    cloned?.collect(plan, socket)
}

/// A child that has executed init or failed.
pub(super) struct Cloned {
    init: Process,
    control_socket: UnixStream,
}

impl Cloned {
    pub(super) fn collect(self, plan: &Plan, socket: UnixStream) -> Result<Launched, Failure> {
        let mut overlay_faults = Vec::new();
        let handed_out = notice::receive_with_warnings(socket.as_fd(), &mut overlay_faults)?;
        if handed_out.len()
            != plan.exports.len() + plan.listeners.len() + usize::from(plan.notify_filter.is_some())
        {
            return Err(Step::Execute.failed(Errno::ESRCH));
        }
        Ok(Launched {
            init: self.init,
            socket,
            control_socket: self.control_socket,
            handed_out,
            overlay_faults,
        })
    }
}

/// Whose mounts a child starts with a copy of.
#[derive(Clone, Copy)]
pub(super) enum Origin<'fd> {
    Host {
        shares_memory: bool,
    },
    /// A template's user and mount namespaces.
    Template([BorrowedFd<'fd>; 2]),
}

/// Starts init in new namespaces.
///
/// # Safety
/// `wait_for_plan` runs in the child, so it must keep the contract of [`clone::run`].
pub(super) unsafe fn clone_init<'plan>(
    spec: &NamespaceSpec,
    expected: &'plan [Action],
    socket: BorrowedFd<'_>,
    origin: Origin<'_>,
    wait_for_plan: WaitForPlan<'plan>,
) -> Result<Cloned, Failure> {
    let (control_socket, control) = socket_pair()?;
    let caller = pidfd_open(Pid::this()).map_err(Step::Prepare.failure())?;
    let program = init_program::in_memory(init_program::IMAGE).map_err(Step::Prepare.failure())?;
    let fds = InitFds {
        socket,
        caller: caller.as_fd(),
        control: control.as_fd(),
    };
    let child = NamespaceChild {
        spec,
        expected,
        wait_for_plan,
        program: program.as_ref().map(AsFd::as_fd),
        shares_memory: !matches!(
            origin,
            Origin::Host {
                shares_memory: false
            }
        ),
        is_in_template: matches!(origin, Origin::Template(_)),
    };
    let work = || child::run(fds, |fds| child.become_init(fds));
    // SAFETY: a `NamespaceSpec` holds only namespace flags, `child` keeps the contract, and the caller vouches for
    // `wait_for_plan`.
    let init = unsafe {
        match origin {
            Origin::Host { shares_memory } => clone::run(spec.namespaces(), shares_memory, &work),
            Origin::Template(namespaces) => clone::run_from(namespaces, spec.namespaces(), &work),
        }
    };
    let init = init.map_err(Step::Clone.failure())?;
    Ok(Cloned {
        init,
        control_socket,
    })
}

/// Starts init as a supervisor, in the caller's namespaces.
fn clone_supervisor(
    plan: &Plan,
    supervisor_fds: &[OwnedFd; 2],
    socket: BorrowedFd<'_>,
) -> Result<Cloned, Failure> {
    let (control_socket, control) = socket_pair()?;
    let caller = pidfd_open(Pid::this()).map_err(Step::Prepare.failure())?;
    let program = init_program::in_memory(init_program::IMAGE_WITH_SUPERVISOR)
        .map_err(Step::Prepare.failure())?
        .ok_or(Step::Load.failed(Errno::EACCES))?;
    let fds = InitFds {
        socket,
        caller: caller.as_fd(),
        control: control.as_fd(),
    };
    let work = || {
        child::run(fds, |fds| {
            child::become_supervisor(plan, program.as_fd(), fds, supervisor_fds)
        })
    };
    // SAFETY: there are no flags, and `child` keeps the contract.
    let mut init =
        unsafe { clone::run(CloneFlags::empty(), true, &work) }.map_err(Step::Fork.failure())?;
    // Without a pid namespace the kernel does not kill the descendants, so the supervisor has to be asked to.
    init.fatal_signal = libc::SIGTERM;
    Ok(Cloned {
        init,
        control_socket,
    })
}
