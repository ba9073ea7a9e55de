//! The sandbox's first process, from the fork to the start of the command.

use std::convert::Infallible;
use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, OwnedFd};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::Signal;
use nix::sys::stat::{Mode, stat, umask};
use nix::unistd::{chdir, getcwd, sethostname, setsid};

use super::identity::{Identity, Ids};
use super::program::{Filters, Program};
use super::reaper;
use crate::bwrap::diagnostics::Printer;
use crate::bwrap::failure::{During, Phase, SetupFailure};
use crate::bwrap::fd::await_byte;
use crate::bwrap::setup::Setup;
use crate::sys::fork::SingleThreaded;
use crate::sys::socket::raise_loopback;

pub(in crate::bwrap) struct FirstProcess<'setup> {
    pub(super) setup: &'setup Setup,
    pub(super) one_thread: SingleThreaded,
    pub(super) caller: Ids,
    pub(super) events: OwnedFd,
    pub(super) start_pipe: Option<OwnedFd>,
}

impl<'setup> FirstProcess<'setup> {
    /// Waits for the monitor's start byte and takes the ids that build the tree. Host paths are to be resolved after this.
    pub(in crate::bwrap) fn prepare(self) -> Result<ReadyToMount<'setup>, SetupFailure> {
        let setup = self.setup;
        for fd in [&setup.info_fd, &setup.status_fd].into_iter().flatten() {
            fd.close();
        }
        if self
            .start_pipe
            .is_some_and(|start_pipe| !await_byte(start_pipe))
        {
            return Err(SetupFailure::MonitorGone);
        }
        if setup.new.net {
            raise_loopback().during(Phase::RaiseLoopback)?;
        }
        let identity = Identity::for_mounting(setup, self.caller)?;
        let old_directory = current_directory(setup);
        Ok(ReadyToMount {
            setup,
            one_thread: self.one_thread,
            events: self.events,
            identity,
            old_directory,
            old_umask: umask(Mode::empty()),
        })
    }
}

pub(in crate::bwrap) struct ReadyToMount<'setup> {
    setup: &'setup Setup,
    one_thread: SingleThreaded,
    events: OwnedFd,
    identity: Identity<'setup>,
    old_directory: Option<OsString>,
    old_umask: Mode,
}

impl ReadyToMount<'_> {
    /// Runs the command. To be called in the new root.
    pub(in crate::bwrap) fn start(self, printer: Printer) -> Result<Infallible, SetupFailure> {
        let Self {
            one_thread,
            setup,
            events,
            identity,
            old_directory,
            old_umask,
        } = self;
        if let Some(name) = &setup.hostname {
            sethostname(name).during(Phase::SetHostname(name.clone()))?;
        }
        identity.finish()?;
        if setup.die_with_parent {
            die_with_monitor(&events)?;
        }
        if let Some(fd) = &setup.block_fd {
            fd.await_byte();
            fd.close();
        }
        let filters = Filters::read(&setup.filters)?;
        umask(old_umask);
        let program = Program::new(setup, change_directory(setup, old_directory.as_deref())?);
        if setup.new_session {
            setsid().during(Phase::StartSession)?;
        }
        let needs_reaper = setup.new.pid || setup.sync_fd.is_some() || !setup.lock_files.is_empty();
        if needs_reaper && !setup.as_pid_1 {
            reaper::run(setup, &program, &filters, events, one_thread, printer)
        } else {
            program.execute(&filters, &events)
        }
    }
}

/// A change of ids clears the death signal, so this comes after the last one and checks that it is not too late.
fn die_with_monitor(events: &OwnedFd) -> Result<(), SetupFailure> {
    set_pdeathsig(Signal::SIGKILL).during(Phase::SetDeathSignal)?;
    // Asking for no event leaves only the one that says that the pipe has lost its reader.
    let events = poll(
        &mut [PollFd::new(events.as_fd(), PollFlags::empty())],
        PollTimeout::ZERO,
    );
    if events.during(Phase::SetDeathSignal)? == 0 {
        Ok(())
    } else {
        Err(SetupFailure::MonitorGone)
    }
}

/// The working directory, spelt as in `PWD` if that is right.
fn current_directory(setup: &Setup) -> Option<OsString> {
    let inode = |path: &OsStr| stat(path).ok().map(|status| (status.st_dev, status.st_ino));
    let spelt = setup
        .environment
        .get("PWD")
        .filter(|pwd| inode(pwd).is_some_and(|it| Some(it) == inode(".".as_ref())));
    spelt
        .map(Into::into)
        .or_else(|| getcwd().ok().map(Into::into))
}

/// Goes to the directory asked for, or else the first that exists of the caller's, `HOME` and `/`, and names it.
fn change_directory<'a>(
    setup: &'a Setup,
    old: Option<&'a OsStr>,
) -> Result<&'a OsStr, SetupFailure> {
    if let Some(directory) = &setup.directory {
        chdir(directory.as_os_str()).during(Phase::ChangeDirectory(directory.clone()))?;
        return Ok(directory);
    }
    let mut fallbacks = [old, setup.environment.get("HOME")].into_iter().flatten();
    Ok(fallbacks
        .find(|path| chdir(*path).is_ok())
        .unwrap_or("/".as_ref()))
}
