//! The command's parent inside: pid 1 of a new pid namespace, and the holder of the locks and the sync descriptor.

use std::convert::Infallible;
use std::ffi::OsString;
use std::os::fd::{AsFd, IntoRawFd, OwnedFd};

use nix::fcntl::{FcntlArg, OFlag, fcntl, open};
use nix::sched::CloneFlags;
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, kill};
use nix::sys::stat::Mode;
use nix::unistd::{Pid, getpid, getppid};

use super::program::{Filters, Program};
use super::{During, Phase, Setup, SetupFailure, await_byte, events, pipe, write_all};
use crate::sys::door::{Capabilities, close_all_but, fork_into, wait_for};

/// Starts the command and gives its status once no child is left. A failure may also return in the command's process.
pub(super) fn run(
    setup: &Setup,
    program: &Program<'_>,
    filters: &Filters,
    monitor: OwnedFd,
) -> Result<u8, SetupFailure> {
    // The command waits for these, or it could act through a reaper that is not yet filtered, or on an unlocked file.
    let must_wait = !setup.filters.is_empty() || !setup.lock_files.is_empty();
    let (start_reader, start_writer) = must_wait.then(pipe).transpose()?.unzip();
    let reaper = getpid();
    // SAFETY: this process is a copy of one with a single thread, and nothing is shared.
    let Some(command) = unsafe { fork_into(CloneFlags::empty()) }.during(Phase::Fork)? else {
        drop(start_writer);
        if let Some(start_pipe) = start_reader {
            await_byte(start_pipe);
        }
        return become_command(setup, reaper, program, filters, &monitor)
            .map(|never| match never {});
    };
    drop(start_reader);
    let kept = [
        Some(monitor.as_fd()),
        start_writer.as_ref().map(AsFd::as_fd),
        setup.sync_fd.as_ref().map(AsFd::as_fd),
    ];
    // SAFETY: this process has closed its other descriptors, and has no further use for the caller's.
    unsafe { close_all_but(kept) };
    if let Err(failure) = confine_and_lock(setup, filters) {
        let _ = kill(command, Signal::SIGKILL);
        return Err(failure);
    }
    if let Some(start_pipe) = start_writer {
        // Either call opens the gate, so a filter may refuse one of them.
        let _ = write_all(start_pipe, &[0]);
    }
    Ok(reap(command, setup.new.pid.then_some(&monitor)))
}

fn become_command(
    setup: &Setup,
    reaper: Pid,
    program: &Program<'_>,
    filters: &Filters,
    monitor: &OwnedFd,
) -> Result<Infallible, SetupFailure> {
    setup.sync_fd.iter().for_each(|fd| fd.close());
    if setup.die_with_parent {
        set_pdeathsig(Signal::SIGKILL).during(Phase::SetDeathSignal)?;
        if getppid() != reaper {
            return Err(SetupFailure::MonitorGone);
        }
    }
    program.execute(filters, monitor)
}

fn confine_and_lock(setup: &Setup, filters: &Filters) -> Result<(), SetupFailure> {
    Capabilities::default()
        .apply()
        .during(Phase::SetCapabilities)?;
    setup.lock_files.iter().try_for_each(lock_until_exit)?;
    filters.load()
}

fn lock_until_exit(path: &OsString) -> Result<(), SetupFailure> {
    let flags = OFlag::O_RDONLY | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
    let file =
        open(path.as_os_str(), flags, Mode::empty()).during(Phase::OpenLockFile(path.clone()))?;
    let whole_file = libc::flock {
        l_type: libc::F_RDLCK as _,
        l_whence: libc::SEEK_SET as _,
        l_start: 0,
        l_len: 0,
        l_pid: 0,
    };
    fcntl(&file, FcntlArg::F_SETLK(&whole_file)).during(Phase::Lock(path.clone()))?;
    let _left_open = file.into_raw_fd();
    Ok(())
}

/// In a pid namespace orphans may outlive the command, so the monitor is told as soon as that has ended.
fn reap(command: Pid, monitor: Option<&OwnedFd>) -> u8 {
    let mut command_status = 1;
    while let Ok((ended, status)) = wait_for(Pid::from_raw(-1)) {
        if ended == command {
            command_status = status;
            if let Some(monitor) = monitor {
                let _ = write_all(monitor, &[events::ENDED, status]);
            }
        }
    }
    command_status
}
