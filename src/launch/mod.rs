//! Carries out a plan, and decides nothing.
//!
//! The child that does the work shares the caller's memory until it executes init, so that a launch costs the same
//! from any size of heap. Whatever it calls must not allocate, lock, panic, or change its ids or dumpability.

#![allow(unsafe_code)]

mod child;
mod clone;
mod cpus;
mod early_clone;
mod failure;
mod init_program;
pub(crate) mod reopen;
pub(crate) mod restore;
mod tree;

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use nix::errno::Errno;
use nix::sys::socket::MsgFlags;
use nix::unistd::Pid;

use child::{Job, Orders, Waiter};
pub(crate) use clone::Process;
pub(crate) use early_clone::EarlyClone;
pub(crate) use failure::{Failure, Step};

use crate::plan::mount::Action;
use crate::plan::{NamespaceSpec, Plan};
use crate::sys::process::{is_dumpable, pidfd_open};
use crate::sys::socket::receive_with_fds;

/// A sandbox whose init runs and waits for requests.
pub(crate) struct Launched {
    pub(crate) init: Process,
    pub(crate) socket: UnixStream,
    pub(crate) control_socket: UnixStream,
    /// The plan's exported mounts, then its listeners.
    pub(crate) handed_out: Vec<OwnedFd>,
}

pub(crate) fn launch(plan: &Plan) -> Result<Launched, Failure> {
    let (socket, inner) = socket_pair()?;
    // Only a dumpable process may write its id maps, and a child that shares memory shares that flag.
    let shares_memory = plan.namespace_spec.shares_host() || is_dumpable();
    start(
        &plan.namespace_spec,
        &[],
        inner.as_fd(),
        shares_memory,
        &|_, _| {
            Ok(Orders {
                plan,
                sent_ruleset: None,
            })
        },
    )?
    .collect(plan, socket)
}

fn socket_pair() -> Result<(UnixStream, UnixStream), Failure> {
    UnixStream::pair()
        .map_err(|error| Step::Prepare.failed(Errno::try_from(error).unwrap_or(Errno::EIO)))
}

/// A child that has executed init or given up.
struct Started {
    init: Process,
    control_socket: UnixStream,
}

fn start<'plan>(
    namespace_spec: &NamespaceSpec,
    foreseen: &'plan [Action],
    socket: BorrowedFd<'_>,
    shares_memory: bool,
    wait: Waiter<'plan>,
) -> Result<Started, Failure> {
    let (control_socket, inner_control) = socket_pair()?;
    let caller = pidfd_open(Pid::this()).map_err(|cause| Step::Prepare.failed(cause))?;
    let has_warden = namespace_spec.shares_host();
    let program =
        init_program::in_memory(has_warden).map_err(|cause| Step::Prepare.failed(cause))?;
    if has_warden && program.is_none() {
        return Err(Step::Load.failed(Errno::EACCES));
    }
    let job = Job {
        namespace_spec,
        foreseen,
        wait,
        descriptors: [socket, caller.as_fd(), inner_control.as_fd()],
        program: program.as_ref().map(AsFd::as_fd),
        shares_memory,
    };
    let cloning = if has_warden { Step::Fork } else { Step::Clone };
    let mut init = clone::run(namespace_spec.namespaces, shares_memory, &|| job.run())
        .map_err(|cause| cloning.failed(cause))?;
    if has_warden {
        // No kernel sweeps up after a warden, so it has to be asked to.
        init.fatal_signal = libc::SIGTERM;
    }
    Ok(Started {
        init,
        control_socket,
    })
}

impl Started {
    fn collect(self, plan: &Plan, socket: UnixStream) -> Result<Launched, Failure> {
        let handed_out = collect_notices(socket.as_fd())?;
        if handed_out.len() != plan.exports.len() + plan.listeners.len() {
            return Err(Step::Execute.failed(Errno::ESRCH));
        }
        Ok(Launched {
            init: self.init,
            socket,
            control_socket: self.control_socket,
            handed_out,
        })
    }
}

/// Reads what the child sent before it executed init or gave up.
fn collect_notices(socket: BorrowedFd<'_>) -> Result<Vec<OwnedFd>, Failure> {
    let mut fds = Vec::new();
    loop {
        let mut notice = failure::ALL_IS_WELL;
        match receive_with_fds(socket, &mut notice, &mut fds, MsgFlags::MSG_DONTWAIT) {
            Ok(0) | Err(Errno::EAGAIN) => return Ok(fds),
            Ok(_) => Failure::from_notice(notice).map_or(Ok(()), Err)?,
            Err(cause) => return Err(Step::HandOut.failed(cause)),
        }
    }
}
