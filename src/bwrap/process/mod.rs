//! The processes behind the `bwrap` command line: a monitor outside, and a child that becomes the sandbox.
//!
//! Unlike the library's launch, this owns its whole process. The child is a copy, so it may allocate and change its
//! ids, and the monitor runs meanwhile, which the descriptor protocols need.

#![allow(unsafe_code)]

mod environment;
mod failure;
mod identity;
mod monitor;
mod program;
mod reaper;
mod sandbox;
mod steps;

use std::ffi::OsString;
use std::io::IoSliceMut;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sched::{CloneFlags, setns};
use nix::sys::prctl::set_no_new_privs;
use nix::sys::socket::{
    AddressFamily, ControlMessageOwned, MsgFlags, SockFlag, SockType, UnixCredentials, recvmsg,
    setsockopt, socketpair, sockopt,
};
use nix::unistd::{Pid, getppid, pipe2, read, write};

pub(crate) use self::environment::Environment;
use self::failure::During;
pub(crate) use self::failure::{Phase, SetupFailure};
use self::identity::Ids;
use self::monitor::Monitor;
pub(crate) use self::sandbox::FirstProcess;
pub(crate) use self::steps::MountFailure;
use crate::sys::door::{Inherited, fork_into, restore_signal_actions, wait_for};
use crate::sys::process::exit_at_once;

/// All that a launch is asked for, apart from its file tree.
#[derive(Default)]
pub(crate) struct Setup {
    pub(crate) new: NewNamespaces,
    pub(crate) user_namespace: Option<Inherited>,
    /// Joined once the tree is built.
    pub(crate) second_user_namespace: Option<Inherited>,
    pub(crate) pid_namespace: Option<Inherited>,
    pub(crate) disable_userns: bool,
    pub(crate) assert_userns_disabled: bool,
    pub(crate) uid: Option<u32>,
    pub(crate) gid: Option<u32>,
    /// Build the tree as root of the new user namespace, and run the command in a second one below it.
    pub(crate) build_as_root: bool,
    pub(crate) hostname: Option<OsString>,
    /// The capabilities that the command may have, a bit for each.
    pub(crate) capabilities: u64,
    /// Make those the command's very set. Otherwise it has what its uid gives it.
    pub(crate) set_capabilities: bool,
    pub(crate) filters: Vec<Inherited>,
    pub(crate) exec_label: Option<OsString>,
    pub(crate) file_label: Option<OsString>,
    pub(crate) info_fd: Option<Inherited>,
    pub(crate) status_fd: Option<Inherited>,
    pub(crate) userns_block_fd: Option<Inherited>,
    pub(crate) block_fd: Option<Inherited>,
    pub(crate) sync_fd: Option<Inherited>,
    pub(crate) lock_files: Vec<OsString>,
    pub(crate) new_session: bool,
    pub(crate) die_with_parent: bool,
    pub(crate) as_pid_1: bool,
    pub(crate) directory: Option<OsString>,
    pub(crate) environment: Environment,
    pub(crate) argv0: Option<OsString>,
    pub(crate) command: Vec<OsString>,
}

/// The namespaces to make, beside the one for mounts.
#[derive(Default)]
pub(crate) struct NewNamespaces {
    pub(crate) user: bool,
    pub(crate) ipc: bool,
    pub(crate) pid: bool,
    pub(crate) net: bool,
    pub(crate) uts: bool,
    pub(crate) cgroup: bool,
}

impl NewNamespaces {
    /// Each by its name under `/proc/PID/ns`.
    fn each(&self) -> impl Iterator<Item = (&'static str, CloneFlags)> {
        [
            (self.cgroup, "cgroup", CloneFlags::CLONE_NEWCGROUP),
            (self.ipc, "ipc", CloneFlags::CLONE_NEWIPC),
            (true, "mnt", CloneFlags::CLONE_NEWNS),
            (self.net, "net", CloneFlags::CLONE_NEWNET),
            (self.pid, "pid", CloneFlags::CLONE_NEWPID),
            (self.user, "user", CloneFlags::CLONE_NEWUSER),
            (self.uts, "uts", CloneFlags::CLONE_NEWUTS),
        ]
        .into_iter()
        .filter_map(|(is_new, name, flag)| is_new.then_some((name, flag)))
    }
}

/// What the sandbox tells the monitor, as the first byte of two.
mod events {
    pub(super) const EXECUTING: u8 = b'x';
    pub(super) const NOT_EXECUTED: u8 = b'n';
    /// The second byte is the command's status.
    pub(super) const ENDED: u8 = b'e';
}

/// Which of the two processes this is.
pub(crate) enum Forked<'setup> {
    Monitor(Monitor<'setup>),
    FirstProcess(FirstProcess<'setup>),
}

/// Starts the sandbox's first process, and returns in both. This process must have one thread.
pub(crate) fn fork_sandbox(setup: &Setup) -> Result<Forked<'_>, SetupFailure> {
    restore_signal_actions();
    set_no_new_privs().during(Phase::ForbidNewPrivileges)?;
    let (caller, parent) = (Ids::current(), getppid());
    if let Some(namespace) = &setup.user_namespace {
        setns(namespace, CloneFlags::CLONE_NEWUSER).during(Phase::JoinUserNamespace)?;
    }
    if let Some(namespace) = &setup.pid_namespace {
        setns(namespace, CloneFlags::CLONE_NEWPID).during(Phase::JoinPidNamespace)?;
    }
    let (events_reader, events_writer) = pipe()?;
    let must_wait = setup.info_fd.is_some() || setup.status_fd.is_some();
    let (start_reader, start_writer) = must_wait.then(pipe).transpose()?.unzip();
    let flags = setup.new.each().map(|(_, flag)| flag).collect();
    let child = if setup.pid_namespace.is_some() && setup.new.pid {
        fork_in_joined_pid_namespace(flags)
    } else {
        // SAFETY: the command line starts no thread, and the flags only name namespaces.
        unsafe { fork_into(flags) }
    };
    Ok(
        match child.during(Phase::CreateNamespaces {
            with_user: setup.new.user,
        })? {
            Some(child) => Forked::Monitor(Monitor {
                setup,
                parent,
                child,
                events: events_reader,
                start_pipe: start_writer,
            }),
            None => Forked::FirstProcess(FirstProcess {
                setup,
                caller,
                events: events_writer,
                start_pipe: start_reader,
            }),
        },
    )
}

/// Only a member of a pid namespace can make one below it. So a go-between makes the sandbox as its own sibling, and
/// the sandbox sends a message, which the kernel stamps with its pid as seen from here.
fn fork_in_joined_pid_namespace(flags: CloneFlags) -> nix::Result<Option<Pid>> {
    let (ours, theirs) = socketpair(
        AddressFamily::Unix,
        SockType::SeqPacket,
        None,
        SockFlag::SOCK_CLOEXEC,
    )?;
    setsockopt(&ours, sockopt::PassCred, &true)?;
    // SAFETY: the command line starts no thread, and nothing is shared.
    let Some(intermediate) = unsafe { fork_into(CloneFlags::empty()) }? else {
        // SAFETY: as above; the flags name only namespaces and the parent.
        match unsafe { fork_into(flags | CloneFlags::CLONE_PARENT) } {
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

fn pipe() -> Result<(OwnedFd, OwnedFd), SetupFailure> {
    pipe2(OFlag::O_CLOEXEC).during(Phase::MakePipe)
}

/// Blocks until `fd` gives a byte, ends or fails, and tells whether it was a byte.
fn await_byte(fd: impl AsFd) -> bool {
    loop {
        match read(&fd, &mut [0]) {
            Err(Errno::EINTR) => {}
            result => return result == Ok(1),
        }
    }
}

pub(crate) fn write_all(fd: impl AsFd, mut bytes: &[u8]) -> nix::Result<()> {
    while !bytes.is_empty() {
        match write(&fd, bytes) {
            Ok(0) => return Err(Errno::ENOSPC),
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::EINTR) => {}
            Err(cause) => return Err(cause),
        }
    }
    Ok(())
}
