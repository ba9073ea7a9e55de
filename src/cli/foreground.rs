//! Runs a command in the foreground: forwards signals to it, relays its terminal, and stops when it stops.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, fcntl};
use nix::poll::{PollFd, PollFlags};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd, siginfo};
use nix::sys::stat::fstat;
use nix::unistd::Pid;

use super::launch_watch::LaunchWatch;
use super::output::{FAILED, print_message, warn};
use super::pipe_resizer::PipeResizer;
use super::report::ReportFile;
use super::terminal::{HostTerminal, TerminalRelay};
use crate::api::command::Command;
use crate::api::outcome::{Outcome, Reason};
use crate::daemon::{CommandEvent, CommandHandle};
use crate::engine::command_spec::Waiting;
use crate::error::{Error, Result};
use crate::stdio::streams::Route;
use crate::sys::poll::poll_until;
use crate::sys::signal::is_ignored;

/// These signals concern bellglass itself. All others are caught, so that none can leave the terminal in raw mode.
const NOT_RELAYED: [Signal; 5] = [
    Signal::SIGCHLD,
    Signal::SIGPIPE,
    Signal::SIGTTIN,
    Signal::SIGTTOU,
    Signal::SIGURG,
];
/// After a terminating signal or a limit, how long to wait for stderr to become writable.
const STDERR_TIMEOUT: Duration = Duration::from_secs(1);

/// Runs the command, writes the report, and returns the exit status.
pub(super) fn run_to_end(command: &mut Command, watch: LaunchWatch) -> u8 {
    let mut foreground = match Foreground::new(&watch, command.spec.limits.timeout) {
        Ok(foreground) => foreground,
        Err(error) => return fail(&error, watch.end()),
    };
    command.spec.terminal = foreground.terminal().map(|terminal| terminal.setup);
    let on_terminal = foreground
        .terminal()
        .map_or([false; 3], |terminal| terminal.streams);
    let routes = on_terminal.map(|is_terminal| {
        if is_terminal {
            Route::Terminal
        } else {
            Route::Inherit
        }
    });
    let mut warnings_printed = 0;
    let started = command.start(routes, Waiting::Blocking, |warnings| {
        warn(warnings);
        warnings_printed = warnings.len();
        foreground.take_over(&watch)
    });
    let mut child = match started {
        Ok(child) => child,
        Err(error) => return foreground.fail(&error, &watch),
    };
    foreground.enforces_limits = !command.spec.limits.timeout.is_zero() || child.has_watchdog();
    let master = child.pty.take().map(Into::into);
    let status = foreground.wait(&mut child, master, warnings_printed);
    // This process is about to exit, which ends whatever is left. Skip the cost of freeing the policy.
    if child.has_ended() || child.waiter.outcome_so_far().is_some() {
        std::mem::forget(child);
    }
    status
}

/// For a command that did not start: says why, writes the report, and returns the exit status.
pub(super) fn fail(error: &Error, report: Option<ReportFile>) -> u8 {
    let written = report.map_or(Ok(()), |report| report.write(&Outcome::of_error(error)));
    print_message(error);
    written.unwrap_or_else(print_message);
    FAILED
}

pub(super) struct Foreground {
    signals: SignalFd,
    /// The user's terminal, until the command starts and it moves into `relay`.
    terminal: Option<HostTerminal>,
    /// Set while a command with a terminal runs.
    relay: Option<TerminalRelay>,
    /// The tail of the terminal's output, once the relay has ended.
    output_tail: Option<Vec<u8>>,
    /// This process enforces a timeout or runs the watchdog, so a command that stops itself must not stop this process
    /// too.
    enforces_limits: bool,
    got_sigtstp: bool,
    got_terminating_signal: bool,
    /// When the timeout runs out.
    deadline: Option<Instant>,
    report: Option<ReportFile>,
}

impl Foreground {
    /// Starts `watch`. `timeout` is the command's, and zero if it has none.
    pub(super) fn new(watch: &LaunchWatch, timeout: Duration) -> Result<Self> {
        watch.start(timeout)?;
        let terminal = HostTerminal::find().map_err(Error::during("use the terminal"))?;
        let signals =
            SignalFd::with_flags(&relayed(), SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC);
        let signals = signals.map_err(Error::during("watch for signals"))?;
        Ok(Self {
            signals,
            terminal,
            relay: None,
            output_tail: None,
            enforces_limits: false,
            got_sigtstp: false,
            got_terminating_signal: false,
            deadline: Instant::now()
                .checked_add(timeout)
                .filter(|_| !timeout.is_zero()),
            report: None,
        })
    }

    /// Blocks signals. Call it just before the command starts, so that a signal stays pending and is forwarded.
    pub(super) fn take_over(&mut self, watch: &LaunchWatch) -> Result<()> {
        self.report = self.report.take().or_else(|| watch.end());
        relayed()
            .thread_block()
            .map_err(Error::during("watch for signals"))
    }

    /// Blocks SIGTSTP alone, while the command may already run. Otherwise Ctrl-Z would stop only this process.
    pub(super) fn defer_stop(&self) -> Result<()> {
        SigSet::from(Signal::SIGTSTP)
            .thread_block()
            .map_err(Error::during("watch for signals"))
    }

    /// For a command that did not start.
    pub(super) fn fail(mut self, error: &Error, watch: &LaunchWatch) -> u8 {
        self.report = self.report.take().or_else(|| watch.end());
        self.finish(Outcome::of_error(error), 0)
    }

    pub(super) fn terminal(&self) -> Option<&HostTerminal> {
        self.terminal.as_ref()
    }

    /// Waits for the command to end, drains its terminal and restores the user's. Returns the exit status.
    pub(super) fn wait(
        mut self,
        command: &mut impl CommandHandle,
        master: Option<OwnedFd>,
        warnings_printed: usize,
    ) -> u8 {
        let outcome = self.run_to_outcome(command, master);
        self.finish(
            outcome.unwrap_or_else(|error| Outcome::of_error(&error)),
            warnings_printed,
        )
    }

    /// Writes the report, and prints the hint and the warnings after the first `warnings_printed`.
    fn finish(&mut self, outcome: Outcome, warnings_printed: usize) -> u8 {
        self.got_terminating_signal |=
            matches!(outcome.reason, Reason::MemoryLimit | Reason::ProcessLimit);
        let late = outcome.warnings.iter().skip(warnings_printed);
        let mut messages: Vec<_> = late.map(|warning| format!("warning: {warning}")).collect();
        messages.extend(outcome.hint.clone());
        if !outcome.denied_paths.is_empty() {
            messages.push(super::trace::summary(&outcome.denied_paths));
        }
        let mut status = outcome.exit_code as u8;
        if let Some(report) = self.report.take() {
            let written = match report.descriptor() {
                Some(fd) if !self.wait_until_writable(fd) => Err(report.unread()),
                _ => report.write(&outcome),
            };
            if let Err(error) = written {
                messages.push(error.to_string());
                status = status.max(1);
            }
        }
        for message in messages {
            if !self.wait_until_writable(io::stderr().as_fd()) {
                break;
            }
            print_message(message);
        }
        status
    }

    fn run_to_outcome(
        &mut self,
        command: &mut impl CommandHandle,
        master: Option<OwnedFd>,
    ) -> Result<Outcome> {
        if let (Some(host), Some(master)) = (self.terminal.take(), master) {
            let relay = TerminalRelay::new(host, master)
                .map_err(Error::during("use the command's terminal"))?;
            self.relay = Some(relay);
        }
        let outcome = self.wait_for_end(command);
        self.end_relay();
        let outcome = outcome?;
        // Git may succeed although it could not save a file, which it then says is busy.
        let may_have_hint =
            |tail: &&Vec<u8>| !outcome.success() || tail.windows(4).any(|word| word == b"busy");
        if outcome.hint.is_none()
            && let Some(tail) = self.output_tail.as_ref().filter(may_have_hint)
            && let Some(with_hint) = command.outcome_with_hint(tail)
        {
            return Ok(with_hint);
        }
        Ok(outcome)
    }

    fn wait_for_end(&mut self, command: &mut impl CommandHandle) -> Result<Outcome> {
        let mut pipes = PipeResizer::new();
        loop {
            let wake_fds = [command.as_fd(), self.signals.as_fd()];
            let deadline = pipes
                .next_check()
                .into_iter()
                .chain(command.next_check())
                .min();
            match &mut self.relay {
                Some(relay) => relay.run_until(wake_fds, deadline),
                None => poll_until(
                    &mut wake_fds.map(|fd| PollFd::new(fd, PollFlags::POLLIN)),
                    deadline,
                )
                .map(drop),
            }
            .map_err(Error::during("wait for the command"))?;
            pipes.check();
            match command.poll_event()? {
                Some(CommandEvent::Ended(outcome)) => return Ok(*outcome),
                Some(CommandEvent::Stopped) => self.handle_stop(command)?,
                // A local child's connection to init has closed, so the next poll returns at once. A daemon polls by
                // itself.
                Some(CommandEvent::Draining) => self.end_relay(),
                None => {}
            }
            while let Ok(Some(signal)) = self.signals.read_signal() {
                self.forward_signal(command, &signal)?;
            }
        }
    }

    fn forward_signal(&mut self, command: &mut impl CommandHandle, caught: &siginfo) -> Result<()> {
        if is_ignored_by_caller(caught) {
            return Ok(());
        }
        let signal = caught.ssi_signo as i32;
        self.got_terminating_signal |= is_terminating(caught);
        self.got_sigtstp |= signal == libc::SIGTSTP;
        match (signal, &mut self.relay) {
            (libc::SIGWINCH, Some(relay)) => relay.resize(),
            (libc::SIGCONT, relay) => {
                if let Some(relay) = relay {
                    relay.recheck_foreground();
                }
                command.signal(signal)?;
            }
            (libc::SIGINT | libc::SIGQUIT | libc::SIGTSTP, Some(relay))
                if is_from_terminal(caught) =>
            {
                if !relay.signal_foreground_group(signal) {
                    command.signal(signal)?;
                }
            }
            // Without a terminal the command's process group is orphaned, and the kernel discards SIGTSTP for it.
            (libc::SIGTSTP, None) => {
                command.signal(libc::SIGSTOP)?;
                self.stop(command, Pid::this())?;
            }
            _ => command.signal(signal)?,
        }
        Ok(())
    }

    fn handle_stop(&mut self, command: &mut impl CommandHandle) -> Result<()> {
        let had_ctrl_z = self
            .relay
            .as_mut()
            .is_some_and(|relay| std::mem::take(&mut relay.had_ctrl_z));
        match (had_ctrl_z, self.got_sigtstp) {
            // The rest of the job has not seen the user's Ctrl-Z, and the shell waits for all of it.
            (true, false) => self.stop(command, Pid::from_raw(0)),
            (false, false) if self.enforces_limits => command.signal(libc::SIGCONT),
            _ => self.stop(command, Pid::this()),
        }
    }

    /// Stops `target`, which includes this process, and continues the command when this process is continued.
    fn stop(&mut self, command: &mut impl CommandHandle, target: Pid) -> Result<()> {
        self.release_terminal();
        self.got_sigtstp = false;
        let stop = SigSet::from(Signal::SIGTSTP);
        let stopped = kill(target, Signal::SIGTSTP)
            .and_then(|()| stop.thread_unblock())
            .and(stop.thread_block());
        stopped.map_err(Error::during("stop with the command"))?;
        if let Some(relay) = &self.relay {
            relay.resize();
        }
        command.signal(libc::SIGCONT)
    }

    /// When to stop waiting for a reader of what is left to say.
    fn give_up_at(&self) -> Option<Instant> {
        let soon = Instant::now() + STDERR_TIMEOUT;
        match self.got_terminating_signal {
            true => Some(soon),
            false => self.deadline.map(|deadline| deadline.max(soon)),
        }
    }

    fn release_terminal(&mut self) {
        let give_up_at = self.give_up_at();
        if let Some(relay) = &mut self.relay {
            relay.drain_and_release(self.signals.as_fd(), give_up_at, || {
                is_interrupted(&self.signals, &mut self.got_terminating_signal)
            });
        }
    }

    fn end_relay(&mut self) {
        self.release_terminal();
        if let Some(relay) = self.relay.take() {
            self.output_tail = Some(relay.tail().to_vec());
        }
    }

    /// Returns false on giving up. Signals are blocked, so none could interrupt a write.
    fn wait_until_writable(&mut self, output: BorrowedFd<'_>) -> bool {
        let kind = fstat(output).map(|status| status.st_mode & libc::S_IFMT);
        let can_stall = matches!(kind, Ok(libc::S_IFIFO | libc::S_IFSOCK | libc::S_IFCHR))
            && fcntl(output, FcntlArg::F_GETFL)
                .is_ok_and(|flags| flags & libc::O_ACCMODE != libc::O_RDONLY);
        if !can_stall {
            return true;
        }
        let deadline = self.give_up_at();
        loop {
            let mut ready = [
                PollFd::new(output, PollFlags::POLLOUT),
                PollFd::new(self.signals.as_fd(), PollFlags::POLLIN),
            ];
            let is_in_time = poll_until(&mut ready, deadline);
            if is_in_time.is_err() || ready[0].any() != Some(false) {
                return true;
            } else if is_in_time == Ok(false)
                || is_interrupted(&self.signals, &mut self.got_terminating_signal)
            {
                return false;
            }
        }
    }
}

fn relayed() -> SigSet {
    let mut signals = SigSet::all();
    NOT_RELAYED
        .into_iter()
        .for_each(|signal| signals.remove(signal));
    signals
}

fn is_from_terminal(caught: &siginfo) -> bool {
    caught.ssi_code == libc::SI_KERNEL
}

/// Whether the signal was inherited as ignored, as SIGHUP is under `nohup` and keyboard signals are in a background
/// job.
fn is_ignored_by_caller(caught: &siginfo) -> bool {
    let signal = caught.ssi_signo as i32;
    (is_from_terminal(caught) || signal == libc::SIGHUP)
        && Signal::try_from(signal).is_ok_and(is_ignored)
}

fn is_terminating(caught: &siginfo) -> bool {
    ![libc::SIGWINCH, libc::SIGCONT, libc::SIGTSTP].contains(&(caught.ssi_signo as i32))
        && !is_ignored_by_caller(caught)
}

/// Reads one signal when there is no command to forward it to. Returns and records whether it is a terminating one.
fn is_interrupted(signals: &SignalFd, got_terminating_signal: &mut bool) -> bool {
    let terminates = signals
        .read_signal()
        .ok()
        .flatten()
        .is_some_and(|caught| is_terminating(&caught));
    *got_terminating_signal |= terminates;
    terminates
}
