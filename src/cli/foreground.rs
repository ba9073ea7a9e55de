//! Stands in for a command while it runs: the signals that bellglass gets go to the command, and it stops when that does.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, fcntl};
use nix::poll::{PollFd, PollFlags};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd, siginfo};
use nix::sys::stat::fstat;
use nix::unistd::Pid;

use super::output::warn;
use super::pipe_resizer::BusyPipes;
use super::terminal::{HostTerminal, Relay};
use crate::api::command::Command;
use crate::api::outcome::Outcome;
use crate::daemon::{Job, News};
use crate::error::{Error, Result};
use crate::stdio::streams::Route;
use crate::sys::poll::poll_until;
use crate::sys::process::is_ignored;

/// These are about bellglass itself. Every other signal is caught, so none leaves the terminal in our modes.
const NOT_RELAYED: [Signal; 5] = [
    Signal::SIGCHLD,
    Signal::SIGPIPE,
    Signal::SIGTTIN,
    Signal::SIGTTOU,
    Signal::SIGURG,
];
/// How long a stalled reader of bellglass's own messages is waited for, after a signal to end.
const LAST_PATIENCE: Duration = Duration::from_secs(1);

/// Only its own words tell that a command ran out of address space. Stdout is never slowed for them, unless a report
/// was asked for and both streams are one pipe.
pub(super) fn should_read_errors(memory_mb: u64, has_report: bool) -> bool {
    let [output, errors] = [fstat(io::stdout()), fstat(io::stderr())]
        .map(|status| status.map(|status| (status.st_dev, status.st_ino)));
    has_report || (memory_mb != 0 && output != errors)
}

pub(super) fn run_to_end(command: &mut Command) -> Result<Outcome> {
    let mut supervisor = Supervisor::new()?;
    command.request.terminal = supervisor.terminal().map(|terminal| terminal.setup);
    let on_terminal = supervisor
        .terminal()
        .map_or([false; 3], |terminal| terminal.streams);
    let routes = on_terminal.map(|is_terminal| {
        if is_terminal {
            Route::Terminal
        } else {
            Route::Inherit
        }
    });
    let mut warnings_said = 0;
    let mut child = command.start(routes, |warnings| {
        warn(warnings);
        warnings_said = warnings.len();
    })?;
    supervisor.holds_limits = !command.request.limits.timeout.is_zero() || child.has_watchdog();
    let master = child.pty.take().map(|pty| pty.master);
    let outcome = supervisor.follow(&mut child, master, warnings_said);
    if child.has_ended() {
        // So has the sandbox, and the process is about to: freeing the policy piece by piece would only delay that.
        std::mem::forget(child);
    }
    Ok(outcome)
}

pub(super) struct Supervisor {
    signals: SignalFd,
    /// Until the command starts; then the relay has it.
    terminal: Option<HostTerminal>,
    /// Until the command ends.
    relay: Option<Relay>,
    /// The end of what its terminal showed, after that.
    shown: Option<Vec<u8>>,
    /// The command's timeout or watchdog runs in this process, so the command must not be able to stop it unasked.
    holds_limits: bool,
    was_told_to_stop: bool,
    was_told_to_end: bool,
}

impl Supervisor {
    /// Call it before the command starts, so that a signal which comes early waits for it.
    pub(super) fn new() -> Result<Self> {
        let terminal = HostTerminal::find().map_err(Error::during("use the terminal"))?;
        let mut caught = SigSet::all();
        NOT_RELAYED
            .into_iter()
            .for_each(|signal| caught.remove(signal));
        let signals = caught.thread_block().and_then(|()| {
            SignalFd::with_flags(&caught, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)
        });
        let signals = signals.map_err(Error::during("watch for signals"))?;
        Ok(Self {
            signals,
            terminal,
            relay: None,
            shown: None,
            holds_limits: false,
            was_told_to_stop: false,
            was_told_to_end: false,
        })
    }

    pub(super) fn terminal(&self) -> Option<&HostTerminal> {
        self.terminal.as_ref()
    }

    /// Returns when the command has ended, its terminal's output is shown, the user's terminal is as it was, and the
    /// warnings that came after the first `warnings_said` are said.
    pub(super) fn follow(
        mut self,
        job: &mut impl Job,
        master: Option<OwnedFd>,
        warnings_said: usize,
    ) -> Outcome {
        let mut outcome = self
            .see_through(job, master)
            .unwrap_or_else(|error| Outcome::of_error(&error));
        let late = outcome.warnings.get(warnings_said..).unwrap_or_default();
        late.chunks(1)
            .take_while(|_| self.has_room_to_speak())
            .for_each(warn);
        outcome.hint_is_news =
            outcome.hint_is_news && outcome.hint.is_some() && self.has_room_to_speak();
        outcome
    }

    fn see_through(&mut self, job: &mut impl Job, master: Option<OwnedFd>) -> Result<Outcome> {
        let relay = self
            .terminal
            .take()
            .zip(master)
            .map(|(host, master)| Relay::new(host, master));
        self.relay = relay
            .transpose()
            .map_err(Error::during("use the command's terminal"))?;
        let outcome = self.wait_for_end(job);
        self.end_relay();
        let outcome = outcome?;
        let unexplained = self
            .shown
            .as_ref()
            .filter(|_| !outcome.success() && outcome.hint.is_none());
        Ok(unexplained
            .and_then(|shown| job.judge_again(shown))
            .unwrap_or(outcome))
    }

    fn wait_for_end(&mut self, job: &mut impl Job) -> Result<Outcome> {
        let mut pipes = BusyPipes::new();
        loop {
            let (news, deadline) = ([job.as_fd(), self.signals.as_fd()], pipes.next_look());
            match &mut self.relay {
                Some(relay) => relay.work_until(news, deadline),
                None => poll_until(
                    &mut news.map(|fd| PollFd::new(fd, PollFlags::POLLIN)),
                    deadline,
                )
                .map(drop),
            }
            .map_err(Error::during("wait for the command"))?;
            pipes.look();
            match job.news()? {
                Some(News::Ended(outcome)) => return Ok(*outcome),
                Some(News::Stopped) => self.follow_stop(job)?,
                // A child's line has closed, so the next round does not wait. A holder asks again by itself.
                Some(News::Draining) => self.end_relay(),
                None => {}
            }
            while let Ok(Some(signal)) = self.signals.read_signal() {
                self.pass_on(job, &signal)?;
            }
        }
    }

    fn pass_on(&mut self, job: &mut impl Job, caught: &siginfo) -> Result<()> {
        if is_disregarded(caught) {
            return Ok(());
        }
        let signal = caught.ssi_signo as i32;
        self.was_told_to_end |= asks_for_end(caught);
        self.was_told_to_stop |= signal == libc::SIGTSTP;
        match (signal, &mut self.relay) {
            (libc::SIGWINCH, Some(relay)) => relay.resize(),
            (libc::SIGCONT, relay) => {
                relay.iter_mut().for_each(Relay::look_again);
                job.signal(signal)?;
            }
            (libc::SIGINT | libc::SIGQUIT | libc::SIGTSTP, Some(relay))
                if is_from_terminal(caught) =>
            {
                if !relay.press(signal) {
                    job.signal(signal)?;
                }
            }
            // With no terminal the command's group is an orphan, for which the kernel drops SIGTSTP.
            (libc::SIGTSTP, None) => {
                job.signal(libc::SIGSTOP)?;
                self.stop(job, Pid::this())?;
            }
            _ => job.signal(signal)?,
        }
        Ok(())
    }

    fn follow_stop(&mut self, job: &mut impl Job) -> Result<()> {
        let had_ctrl_z = self
            .relay
            .as_mut()
            .is_some_and(|relay| std::mem::take(&mut relay.had_ctrl_z));
        match (had_ctrl_z, self.was_told_to_stop) {
            // The rest of the job has not seen the user's Ctrl-Z, and the shell waits for all of it.
            (true, false) => self.stop(job, Pid::from_raw(0)),
            (false, false) if self.holds_limits => job.signal(libc::SIGCONT),
            _ => self.stop(job, Pid::this()),
        }
    }

    /// Stops `whom`, which includes this process, and continues the command when this process is continued.
    fn stop(&mut self, job: &mut impl Job, whom: Pid) -> Result<()> {
        self.let_go_of_terminal();
        self.was_told_to_stop = false;
        let stop = SigSet::from(Signal::SIGTSTP);
        let stopped = kill(whom, Signal::SIGTSTP)
            .and_then(|()| stop.thread_unblock())
            .and(stop.thread_block());
        stopped.map_err(Error::during("stop with the command"))?;
        self.relay.iter().for_each(Relay::resize);
        job.signal(libc::SIGCONT)
    }

    fn let_go_of_terminal(&mut self) {
        if let Some(relay) = &mut self.relay {
            relay.let_go(self.signals.as_fd(), || {
                is_interrupted(&self.signals, &mut self.was_told_to_end)
            });
        }
    }

    fn end_relay(&mut self) {
        self.let_go_of_terminal();
        if let Some(relay) = self.relay.take() {
            self.shown = Some(relay.tail().to_vec());
        }
    }

    /// Waits until stderr takes a message, since a write that blocked would be deaf to the signals that are caught here.
    fn has_room_to_speak(&mut self) -> bool {
        let stderr = io::stderr();
        let kind = fstat(&stderr).map(|status| status.st_mode & libc::S_IFMT);
        let can_stall = matches!(kind, Ok(libc::S_IFIFO | libc::S_IFSOCK | libc::S_IFCHR))
            && fcntl(&stderr, FcntlArg::F_GETFL)
                .is_ok_and(|flags| flags & libc::O_ACCMODE != libc::O_RDONLY);
        if !can_stall {
            return true;
        }
        let deadline = self.was_told_to_end.then(|| Instant::now() + LAST_PATIENCE);
        loop {
            let mut ready = [
                PollFd::new(stderr.as_fd(), PollFlags::POLLOUT),
                PollFd::new(self.signals.as_fd(), PollFlags::POLLIN),
            ];
            let is_in_time = poll_until(&mut ready, deadline);
            if is_in_time.is_err() || ready[0].any() != Some(false) {
                return true;
            } else if is_in_time == Ok(false)
                || is_interrupted(&self.signals, &mut self.was_told_to_end)
            {
                return false;
            }
        }
    }
}

fn is_from_terminal(caught: &siginfo) -> bool {
    caught.ssi_code == libc::SI_KERNEL
}

/// `nohup` ignores hang-ups, and a shell's background job ignores the keyboard, on the command's behalf.
fn is_disregarded(caught: &siginfo) -> bool {
    let signal = caught.ssi_signo as i32;
    (is_from_terminal(caught) || signal == libc::SIGHUP)
        && Signal::try_from(signal).is_ok_and(is_ignored)
}

fn asks_for_end(caught: &siginfo) -> bool {
    ![libc::SIGWINCH, libc::SIGCONT, libc::SIGTSTP].contains(&(caught.ssi_signo as i32))
        && !is_disregarded(caught)
}

/// Takes the next signal, when there is no command to pass it to, and notes if it asks for the end.
fn is_interrupted(signals: &SignalFd, was_told_to_end: &mut bool) -> bool {
    let is_told = signals
        .read_signal()
        .ok()
        .flatten()
        .is_some_and(|caught| asks_for_end(&caught));
    *was_told_to_end |= is_told;
    is_told
}
