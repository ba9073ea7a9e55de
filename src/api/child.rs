//! The handle of a command that has been started.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use nix::errno::Errno;

use super::outcome::{Outcome, Reason};
use crate::engine::command_spec::CommandSpec;
use crate::engine::init_conn::InitEvent;
use crate::engine::instance::{Baseline, Gone};
use crate::engine::running::RunningCommand;
use crate::engine::slot::{Release, Slot};
use crate::error::{Error, ErrorKind, Result};
use crate::report::hints::Case;
use crate::stdio::read_only_reopen::ReadOnlyReopen;
use crate::stdio::streams::{Pty, Streams, Transcript};
use crate::sys::protocol;
use crate::threads::spawn_without_signals;

/// How long a reader that has stalled may hold up a command that was asked or made to end.
const LAST_PATIENCE: Duration = Duration::from_secs(1);

/// A command that runs in a sandbox. Dropping it ends the command and all that it started.
///
/// Its descriptor ([`AsFd`]) becomes readable when [`try_wait`](Self::try_wait) has news, for use in an event loop.
#[non_exhaustive]
pub struct Child {
    /// The command's input, if it is [piped](crate::Stdio::piped).
    pub stdin: Option<PipeWriter>,
    /// Its output, if piped.
    pub stdout: Option<PipeReader>,
    /// Its errors, if piped.
    pub stderr: Option<PipeReader>,
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    pub(crate) pty: Option<Pty>,
    /// Set when a command with a terminal has been stopped, until the reader clears it.
    pub(crate) has_stopped: bool,
    pub(super) run: Arc<RunningCommand>,
    request: CommandSpec,
    release: Release,
    reopened: Vec<ReadOnlyReopen>,
    transcript: Transcript,
    baseline: Baseline,
    timer: Option<JoinHandle<()>>,
    started: Instant,
    /// The last message, and the outcome unless the session was lost.
    pub(super) end: Option<(InitEvent, Option<Outcome>)>,
    /// It has ended, and its output has been passed on or given up. Only then is the outcome told.
    is_drained: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("{0} is not a signal; give a number from 1 to 64")]
struct NoSuchSignal(i32);

impl Child {
    pub(crate) fn start(slot: Slot, request: CommandSpec, mut streams: Streams) -> Result<Self> {
        let Slot {
            instance,
            conn,
            own_tasks,
            release,
        } = slot;
        let reopened = streams.reopen_read_only(instance.policy.protection.file_rules)?;
        let transcript = streams.interpose(request.reads_errors, instance.rules_are_fixed)?;
        let open_pty = |setup| Pty::set_up(instance.new_terminal()?, setup);
        let pty = request
            .terminal
            .as_ref()
            .map(open_pty)
            .transpose()
            .map_err(Error::during("open a terminal"))?;
        let (flags, fds) = streams.carried(pty.as_ref().map(|pty| pty.slave.as_fd()));
        let flags = flags
            | if matches!(release, Release::Keep(_)) {
                0
            } else {
                protocol::LAST
            };
        let (header, body) = request.encode(&instance, flags, own_tasks);

        let (baseline, started) = (instance.baseline(&header), Instant::now());
        match conn.send(header, &body, &fds) {
            // Waiting for the command tells who has gone.
            Ok(()) | Err(Errno::EPIPE | Errno::ECONNRESET) => {}
            Err(cause) => return Err(Error::during("pass the command to the sandbox")(cause)),
        }
        let Streams {
            stdin,
            readers: [stdout, stderr],
            ..
        } = streams;
        let run = RunningCommand::new(instance, conn);
        let mut child = Self {
            stdin,
            stdout,
            stderr,
            pty,
            has_stopped: false,
            run,
            request,
            release,
            reopened,
            transcript,
            baseline,
            timer: None,
            started,
            end: None,
            is_drained: false,
        };
        // Only now, so that making the threads overlaps the command's own start.
        child
            .start_threads()
            .map_err(Error::during("start a thread"))?;
        Ok(child)
    }

    fn start_threads(&mut self) -> io::Result<()> {
        let (run, timeout) = (Arc::clone(&self.run), self.request.limits.timeout);
        if !timeout.is_zero() {
            self.timer = Some(spawn_without_signals("bellglass-timer", move || {
                run.enforce(timeout)
            })?);
        }
        self.transcript.start()
    }

    #[cfg(feature = "cli")]
    pub(crate) fn has_watchdog(&self) -> bool {
        self.run.instance.layers.tree_limits == super::outcome::TreeLimits::Watchdog
    }

    fn check_owner(&self) -> Result<()> {
        if self.run.instance.init.is_ours() {
            Ok(())
        } else {
            Err(Gone::Forked.into())
        }
    }

    /// Closes the command's input, and waits for it to end. Outside a session, nothing that it started is left.
    pub fn wait(&mut self) -> Result<Outcome> {
        self.stdin = None;
        loop {
            if let Some(outcome) = self.wait_until(None, Duration::MAX)? {
                return Ok(outcome);
            }
        }
    }

    /// The outcome, if the command has ended.
    pub fn try_wait(&mut self) -> Result<Option<Outcome>> {
        self.wait_until(Some(Instant::now()), Duration::MAX)
    }

    /// The outcome, if the command ends within `patience`. Otherwise it goes on running.
    pub fn wait_timeout(&mut self, patience: Duration) -> Result<Option<Outcome>> {
        self.wait_until(Instant::now().checked_add(patience), Duration::MAX)
    }

    /// Waits until `deadline` for the end, and then for `drain_time` while a reader is slow to take the output.
    pub(crate) fn wait_until(
        &mut self,
        deadline: Option<Instant>,
        drain_time: Duration,
    ) -> Result<Option<Outcome>> {
        self.check_owner()?;
        while self.end.is_none() && self.run.conn.wait(self.run.instance.init.as_fd(), deadline) {
            match self.run.take() {
                InitEvent::Stopped => self.has_stopped = true,
                last => self.end = Some((last, self.finish(last))),
            }
        }
        self.drain(drain_time);
        let told = self.end.as_ref().filter(|_| self.is_drained);
        told.map(|(_, outcome)| outcome.clone().ok_or_else(|| Gone::Session.into()))
            .transpose()
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.end.is_some()
    }

    fn finish(&mut self, message: InitEvent) -> Option<Outcome> {
        let (wall, state) = (self.started.elapsed(), self.run.conclude());
        let instance = &self.run.instance;
        let (breach, denied_hosts) = instance.events_since(&std::mem::take(&mut self.baseline));
        let is_explained = breach.is_some() || state.timed_out || state.was_killed;
        let session_is_lost = message == InitEvent::Lost
            && matches!(self.release, Release::Keep(_))
            && !(is_explained || instance.answers() || instance.was_ended());
        match &self.release {
            Release::Retire(retire) if left_nothing(message) => retire(Arc::clone(instance)),
            Release::End | Release::Retire(_) => instance.end(),
            Release::Keep(ticket) => ticket.note_end(),
        }
        self.timer.take().map(JoinHandle::join);
        self.reopened.drain(..).for_each(ReadOnlyReopen::hand_back);

        let case = Case {
            instance,
            request: &self.request,
        };
        let mut outcome = case.judge(message, state, breach, wall, denied_hosts);
        outcome.warnings.extend(
            instance
                .git_audit
                .look(&instance.policy.git, self.started.elapsed()),
        );
        (!session_is_lost).then_some(outcome)
    }

    /// Passes on the output of a command that has ended, and takes a hint from the end of its errors.
    fn drain(&mut self, patience: Duration) {
        let Some((_, outcome)) = self.end.as_mut().filter(|_| !self.is_drained) else {
            return;
        };
        let state = self.run.conclude();
        let reason = outcome.as_ref().map(|outcome| outcome.reason);
        let was_cut_short = matches!(
            reason,
            Some(Reason::Timeout | Reason::MemoryLimit | Reason::ProcessLimit)
        );
        let is_hurried = was_cut_short || state.was_killed || state.was_signaled;
        self.is_drained = self
            .transcript
            .flush(if is_hurried { LAST_PATIENCE } else { patience })
            || is_hurried;
        if let Some(outcome) = outcome
            .as_mut()
            .filter(|_| self.is_drained && !state.was_killed)
        {
            Case {
                instance: &self.run.instance,
                request: &self.request,
            }
            .add_hint(outcome, &self.transcript.errors());
        }
    }

    /// Sends a signal to the command's process group.
    pub fn signal(&self, signal: i32) -> Result<()> {
        self.check_owner()?;
        match signal {
            libc::SIGKILL => self.run.kill(),
            1..=64 if self.is_drained => {}
            1..=64 => self.run.signal(signal as u64),
            _ => return Err(Error::new(ErrorKind::Settings, NoSuchSignal(signal))),
        }
        Ok(())
    }

    /// Kills the command and everything that it started. A session's other commands go on.
    pub fn kill(&self) -> Result<()> {
        self.signal(libc::SIGKILL)
    }

    /// The hint for a command that has ended, given the end of the output that the caller read from its pipes.
    pub fn hint_from(&self, output: &[u8]) -> Option<String> {
        self.outcome_given(output)?.hint
    }

    pub(crate) fn outcome_given(&self, output: &[u8]) -> Option<Outcome> {
        let mut outcome = self.end.as_ref()?.1.clone()?;
        Case {
            instance: &self.run.instance,
            request: &self.request,
        }
        .add_hint(&mut outcome, output);
        Some(outcome)
    }
}

fn left_nothing(message: InitEvent) -> bool {
    matches!(
        message,
        InitEvent::Exited {
            left_processes: false,
            ..
        }
    )
}

impl AsFd for Child {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.run.conn.as_fd()
    }
}

impl std::fmt::Debug for Child {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("Child")
            .field("command", &self.request.words)
            .finish_non_exhaustive()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.check_owner().is_err() {
            return std::mem::forget(self.timer.take());
        }
        let _ = self.wait_until(Some(Instant::now()), LAST_PATIENCE);
        if !self.has_ended() {
            self.run.kill();
            let _ = self.wait();
        }
        if let Release::Keep(ticket) = &self.release {
            // A keeper that has had a terminal stays tied to it, and after a failed start has one more reply.
            if self
                .end
                .as_ref()
                .is_some_and(|(last, _)| left_nothing(*last))
                && self.request.terminal.is_none()
            {
                ticket.give_back(&self.run.conn);
            } else {
                self.run.conn.hang_up();
            }
        }
    }
}
