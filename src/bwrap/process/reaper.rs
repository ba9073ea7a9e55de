//! The command's parent inside: pid 1 of a new pid namespace, which also holds the locks and the sync descriptor.

use std::convert::Infallible;
use std::ffi::OsString;
use std::os::fd::{IntoRawFd, OwnedFd};

use nix::fcntl::{FcntlArg, OFlag, fcntl, open};
use nix::sched::CloneFlags;
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, kill};
use nix::sys::stat::Mode;
use nix::unistd::{Pid, getpid, getppid};

use super::pipes::{events, start_pipe};
use super::program::{Filters, Program};
use crate::bwrap::diagnostics::Printer;
use crate::bwrap::failure::{During, Phase, SetupFailure};
use crate::bwrap::fd::{Inherited, await_byte, write_all};
use crate::bwrap::setup::Setup;
use crate::sys::capabilities::Capabilities;
use crate::sys::fork::{SingleThreaded, wait_for};

/// Starts the command and exits with its status once no child is left. A failure may return in either process.
pub(super) fn run(
    setup: &Setup,
    program: &Program<'_>,
    filters: &Filters,
    monitor: OwnedFd,
    one_thread: SingleThreaded,
    printer: Printer,
) -> Result<Infallible, SetupFailure> {
    // The command waits for these, or it could act through a reaper that is not yet filtered, or on an unlocked file.
    let must_wait = !setup.filters.is_empty() || !setup.lock_files.is_empty();
    let (start_reader, start_writer) = start_pipe(must_wait)?;
    let reaper = getpid();
    let Some(command) = one_thread
        .fork_into(CloneFlags::empty())
        .during(Phase::Fork)?
    else {
        drop(start_writer);
        if let Some(start_pipe) = start_reader {
            await_byte(start_pipe);
        }
        return become_command(setup, reaper, program, filters, &monitor);
    };
    drop(start_reader);
    let kept = [
        Some(monitor),
        start_writer,
        setup.sync_fd.as_ref().and_then(Inherited::take),
    ];
    let (lock_files, is_pid_1) = (&setup.lock_files, setup.new.pid);
    one_thread.continue_with_only(kept, |[monitor, start_writer, _sync_fd]| {
        if let Err(failure) = confine_and_lock(lock_files, filters) {
            let _ = kill(command, Signal::SIGKILL);
            return printer.fail(failure.into());
        }
        if let Some(pipe) = start_writer.take() {
            // Writing and closing both release the command, so a filter may refuse one of them.
            let _ = write_all(pipe, &[0]);
        }
        reap(command, if is_pid_1 { monitor.as_ref() } else { None })
    })
}

fn become_command(
    setup: &Setup,
    reaper: Pid,
    program: &Program<'_>,
    filters: &Filters,
    monitor: &OwnedFd,
) -> Result<Infallible, SetupFailure> {
    if let Some(fd) = &setup.sync_fd {
        fd.close();
    }
    if setup.die_with_parent {
        set_pdeathsig(Signal::SIGKILL).during(Phase::SetDeathSignal)?;
        if getppid() != reaper {
            return Err(SetupFailure::MonitorGone);
        }
    }
    program.execute(filters, monitor)
}

fn confine_and_lock(lock_files: &[OsString], filters: &Filters) -> Result<(), SetupFailure> {
    Capabilities::default()
        .apply()
        .during(Phase::SetCapabilities)?;
    lock_files.iter().try_for_each(lock_until_exit)?;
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
