//! The fork that makes the sandbox's first process, in its new namespaces.

use std::io::IoSliceMut;
use std::os::fd::AsRawFd;

use nix::errno::Errno;
use nix::sched::{CloneFlags, setns};
use nix::sys::prctl::set_no_new_privs;
use nix::sys::socket::{
    AddressFamily, ControlMessageOwned, MsgFlags, SockFlag, SockType, UnixCredentials, recvmsg,
    setsockopt, socketpair, sockopt,
};
use nix::unistd::{Pid, getppid, write};

use super::identity::Ids;
use super::monitor::Monitor;
use super::pipes::{pipe, start_pipe};
use super::sandbox::FirstProcess;
use crate::bwrap::failure::{During, Phase, SetupFailure};
use crate::bwrap::setup::Setup;
use crate::sys::fork::{SingleThreaded, wait_for};
use crate::sys::process::exit_at_once;

/// Which of the two processes this is.
pub(in crate::bwrap) enum Forked<'setup> {
    Monitor(Monitor<'setup>),
    FirstProcess(FirstProcess<'setup>),
}

/// Starts the sandbox's first process, and returns in both.
pub(in crate::bwrap) fn fork_sandbox(setup: &Setup) -> Result<Forked<'_>, SetupFailure> {
    let one_thread = SingleThreaded::check().map_err(SetupFailure::NotSingleThreaded)?;
    set_no_new_privs().during(Phase::ForbidNewPrivileges)?;
    let (caller, parent) = (Ids::current(), getppid());
    if let Some(namespace) = &setup.user_namespace {
        namespace
            .with(|fd| setns(fd, CloneFlags::CLONE_NEWUSER))
            .during(Phase::JoinUserNamespace)?;
    }
    if let Some(namespace) = &setup.pid_namespace {
        namespace
            .with(|fd| setns(fd, CloneFlags::CLONE_NEWPID))
            .during(Phase::JoinPidNamespace)?;
    }
    let (events_reader, events_writer) = pipe()?;
    let must_wait = setup.info_fd.is_some() || setup.status_fd.is_some();
    let (start_reader, start_writer) = start_pipe(must_wait)?;
    let flags = setup.new.each().map(|(_, flag)| flag).collect();
    let child = if setup.pid_namespace.is_some() && setup.new.pid {
        fork_in_joined_pid_namespace(one_thread, flags)
    } else {
        one_thread.fork_into(flags)
    };
    Ok(
        match child.during(Phase::CreateNamespaces {
            with_user: setup.new.user,
        })? {
            Some(child) => Forked::Monitor(Monitor {
                setup,
                one_thread,
                parent,
                child,
                events: events_reader,
                start_pipe: start_writer,
            }),
            None => Forked::FirstProcess(FirstProcess {
                setup,
                one_thread,
                caller,
                events: events_writer,
                start_pipe: start_reader,
            }),
        },
    )
}

/// Only a member of a pid namespace can make one below it. So an intermediate child makes the sandbox as its own sibling, and
/// the sandbox sends a message, which the kernel stamps with its pid as seen from here.
fn fork_in_joined_pid_namespace(
    one_thread: SingleThreaded,
    flags: CloneFlags,
) -> nix::Result<Option<Pid>> {
    let (ours, theirs) = socketpair(
        AddressFamily::Unix,
        SockType::SeqPacket,
        None,
        SockFlag::SOCK_CLOEXEC,
    )?;
    setsockopt(&ours, sockopt::PassCred, &true)?;
    let Some(intermediate) = one_thread.fork_into(CloneFlags::empty())? else {
        match one_thread.fork_into(flags | CloneFlags::CLONE_PARENT) {
            Ok(None) => return write(&theirs, &[0]).map(|_| None),
            Ok(Some(_)) => exit_at_once(0),
            Err(cause) => exit_at_once(cause as i32),
        }
    };
    drop(theirs);
    if let (_, errno @ 1..) = wait_for(intermediate)? {
        return Err(Errno::from_raw(errno.into()));
    }
    let (mut byte, mut space) = ([0], nix::cmsg_space!(UnixCredentials));
    let mut data = [IoSliceMut::new(&mut byte)];
    match recvmsg::<()>(
        ours.as_raw_fd(),
        &mut data,
        Some(&mut space),
        MsgFlags::empty(),
    )?
    .cmsgs()?
    .next()
    {
        Some(ControlMessageOwned::ScmCredentials(sender)) if sender.pid() > 0 => {
            Ok(Some(Pid::from_raw(sender.pid())))
        }
        _ => Err(Errno::ESRCH),
    }
}
