//! Starts a command in a sandbox.

use std::io::{PipeReader, PipeWriter};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Instant;

use nix::errno::Errno;

use super::command_spec::{CommandSpec, Waiting};
use super::guard_watcher::START_DELAY;
use super::running::RunningCommand;
use super::slot::Slot;
use super::teardown::Teardown;
use super::waiter::{ReadyFd, Waiter};
use crate::error::{Error, Result};
use crate::stdio::pty::Pty;
use crate::stdio::streams::{Streams, Transcript};
use crate::sys::protocol;
use crate::threads::spawn_without_signals;

/// The caller's side of a command that has been started. Dropping it kills the command.
pub(crate) struct Spawned {
    pub(crate) waiter: Waiter,
    pub(crate) stdin: Option<PipeWriter>,
    /// Stdout and stderr, where they are piped.
    pub(crate) readers: [Option<PipeReader>; 2],
    pub(crate) pty: Option<Pty>,
    pub(crate) transcript: Transcript,
}

pub(crate) fn spawn(slot: Slot, mut spec: CommandSpec, mut streams: Streams) -> Result<Spawned> {
    let instance = &slot.instance;
    spec.variables.retain(|name, value| {
        !value
            .as_ref()
            .is_some_and(|value| instance.secrets.would_show(name, value))
    });
    let reopened = streams.reopen_read_only(instance.policy.protection.file_rules)?;
    let mut transcript = streams.interpose(spec.reads_errors, instance.rules_are_fixed)?;
    let open_pty = |setup| Pty::set_up(instance.new_terminal()?, setup);
    let pty = spec.terminal.as_ref().map(open_pty).transpose();
    let pty = pty.map_err(Error::during("open a terminal"))?;
    let in_background = spec.waiting == Waiting::Background;
    let ready = (in_background || Teardown::is_slow(&slot))
        .then(ReadyFd::new)
        .transpose();
    let ready = ready.map_err(Error::during("make an eventfd"))?;

    let (mut flags, fds) = streams.carried(pty.as_ref().map(|pty| pty.slave.as_fd()));
    if !slot.is_in_session() {
        flags |= protocol::LAST;
    }
    // Each of the other commands has a subreaper.
    let (token, others) = instance.admit(spec.limits.max_procs)?;
    let (mut request, body) = spec.encode(instance, flags, slot.own_tasks() + others);
    request.passed = streams.passed_numbers();
    let (baseline, started) = (instance.baseline(&request, token), Instant::now());
    instance.guards.note_command_start();
    match slot.conn.send(request, &body, &fds) {
        // If init has gone, waiting for the command reports that.
        Ok(()) | Err(Errno::EPIPE | Errno::ECONNRESET) => {}
        Err(cause) => return Err(Error::during("pass the command to the sandbox")(cause)),
    }

    // Threads start only now, so that creating them overlaps the command's own start.
    if !slot.is_in_session() {
        instance.hold_mounts();
    }
    let mut watcher_due = (!slot.is_in_session()).then_some(started + START_DELAY);
    if watcher_due.is_some() && spec.waiting != Waiting::Blocking {
        instance.watch_guards(watcher_due.take());
    }
    let command = Arc::new(RunningCommand::new(slot, spec, started));
    let (timer, timer_started) = match start_timer(&command) {
        Ok(timer) => (timer, Ok(())),
        Err(cause) => (None, Err(cause)),
    };
    let threads_started = timer_started.and_then(|()| transcript.start());
    let teardown = Teardown {
        transcript: in_background.then(|| std::mem::take(&mut transcript)),
        command,
        baseline,
        timer,
        reopened,
    };
    let waiter = Waiter::new(teardown, ready, watcher_due);
    threads_started.map_err(Error::during("start a thread"))?;
    Ok(Spawned {
        waiter,
        stdin: streams.stdin,
        readers: streams.readers,
        pty,
        transcript,
    })
}

fn start_timer(
    command: &Arc<RunningCommand>,
) -> std::io::Result<Option<std::thread::JoinHandle<()>>> {
    if command.spec.limits.timeout.is_zero() {
        return Ok(None);
    }
    let command = Arc::clone(command);
    spawn_without_signals("bellglass-timer", move || command.enforce_timeout()).map(Some)
}
