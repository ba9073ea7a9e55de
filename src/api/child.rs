//! The handle of a command that has been started.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags};

use super::outcome::{Outcome, Reason};
use super::output::{Capture, Output};
use crate::engine::instance::{Gone, Instance};
use crate::engine::spawn::Spawned;
use crate::engine::waiter::Waiter;
use crate::error::{Error, ErrorKind, Result};
use crate::stdio::pty::Pty;
use crate::stdio::streams::Transcript;
use crate::sys::poll::poll_until;

/// How long a stalled reader of the output may delay the outcome of a command that was signaled or hit a limit.
const FINAL_FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// A command that runs in a sandbox. Dropping it ends the command and all that it started.
///
/// Its descriptor ([`AsFd`]) becomes readable when it is time to call [`try_wait`](Self::try_wait), for use in an event
/// loop.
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
    pub(crate) waiter: Waiter,
    transcript: Transcript,
    /// It has ended, and its output has been passed on or given up. Only then is the outcome returned.
    is_drained: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("{0} is not a signal; give a number from 1 to 64")]
struct NoSuchSignal(i32);

impl Child {
    pub(super) fn new(spawned: Spawned) -> Self {
        let [stdout, stderr] = spawned.readers;
        Self {
            stdin: spawned.stdin,
            stdout,
            stderr,
            pty: spawned.pty,
            waiter: spawned.waiter,
            transcript: spawned.transcript,
            is_drained: false,
        }
    }

    pub(crate) fn instance(&self) -> &std::sync::Arc<Instance> {
        &self.waiter.command.slot.instance
    }

    #[cfg(feature = "cli")]
    pub(crate) fn has_watchdog(&self) -> bool {
        self.instance().limits_held_by == crate::limits::Mechanism::Watchdog
    }

    /// Whether the command, which has a terminal, was stopped since the last call.
    #[cfg(feature = "cli")]
    pub(crate) fn take_stop(&mut self) -> bool {
        std::mem::take(&mut self.waiter.has_stopped)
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

    /// The outcome, if the command has ended and its sandbox has been cleaned up. It does not wait for either.
    pub fn try_wait(&mut self) -> Result<Option<Outcome>> {
        self.wait_until(Some(Instant::now()), Duration::MAX)
    }

    /// The outcome, if it is ready within `timeout`. Otherwise the command goes on running.
    pub fn wait_timeout(&mut self, timeout: Duration) -> Result<Option<Outcome>> {
        self.wait_until(Instant::now().checked_add(timeout), Duration::MAX)
    }

    /// Closes the command's input, and collects its piped output until it ends. A background process that still holds
    /// a pipe is not waited for.
    pub fn wait_with_output(mut self) -> Result<Output> {
        let failed = Error::during::<io::Error>("read the command's output");
        self.stdin = None;
        let mut capture =
            Capture::new([self.stdout.take(), self.stderr.take()]).map_err(&failed)?;
        loop {
            if !self.has_ended() {
                let fds = capture.open_pipes().chain(self.waiter.fds());
                let mut fds: Vec<_> = fds.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
                poll_until(&mut fds, self.waiter.watcher_due)
                    .map_err(|cause| failed(cause.into()))?;
            }
            let outcome = self.try_wait()?;
            capture.read_available().map_err(&failed)?;
            if let Some(outcome) = outcome {
                let status = self.outcome_given(capture.errors()).unwrap_or(outcome);
                return Ok(capture.into_output(status));
            }
        }
    }

    /// Waits until `deadline` for the end, and then for `flush_timeout` while a reader is slow to take the output.
    pub(crate) fn wait_until(
        &mut self,
        deadline: Option<Instant>,
        flush_timeout: Duration,
    ) -> Result<Option<Outcome>> {
        self.instance().check_owner()?;
        self.waiter.wait_until(deadline);
        if !self.is_drained {
            self.drain(flush_timeout);
        }
        match &self.waiter.finished {
            Some(finished) if self.is_drained => match &finished.outcome {
                Some(outcome) => Ok(Some(outcome.clone())),
                None => Err(Gone::Session.into()),
            },
            _ => Ok(None),
        }
    }

    /// Whether the teardown is complete. Output may still be on its way.
    pub(crate) fn has_ended(&self) -> bool {
        self.waiter.finished.is_some()
    }

    /// Passes on the output of a command that has ended, and takes a hint from the end of its errors.
    fn drain(&mut self, timeout: Duration) {
        let Some(finished) = &mut self.waiter.finished else {
            return;
        };
        let command = &self.waiter.command;
        let progress = command.progress();
        let hit_limit = matches!(
            finished.outcome.as_ref().map(|outcome| outcome.reason),
            Some(Reason::Timeout | Reason::MemoryLimit | Reason::ProcessLimit)
        );
        let time_left = match command.deadline() {
            _ if hit_limit || progress.was_killed || progress.signaled.is_some() => Duration::ZERO,
            Some(deadline) => deadline.saturating_duration_since(Instant::now()),
            None => Duration::MAX,
        };
        if time_left <= timeout {
            self.transcript.flush(time_left.max(FINAL_FLUSH_TIMEOUT));
        } else if !self.transcript.flush(timeout) {
            return;
        }
        self.is_drained = true;
        let Some(outcome) = &mut finished.outcome else {
            return;
        };
        if !progress.was_killed {
            command
                .hint_context()
                .add_hint(outcome, &self.transcript.errors());
        }
        if let Some(loss) = self.transcript.loss() {
            outcome.note_loss(loss);
        }
    }

    /// Sends a signal to the command's process group.
    pub fn signal(&self, signal: i32) -> Result<()> {
        self.instance().check_owner()?;
        match signal {
            libc::SIGKILL => self.waiter.kill(),
            1..=64 if self.is_drained => {}
            1..=64 => self.waiter.command.signal(signal),
            _ => return Err(Error::new(ErrorKind::Settings, NoSuchSignal(signal))),
        }
        Ok(())
    }

    /// Kills the command and everything that it started. A session's other commands go on.
    ///
    /// It returns when they are dead. The outcome is ready once the sandbox has been cleaned up, so [`wait`](Self::wait) for it.
    pub fn kill(&self) -> Result<()> {
        self.signal(libc::SIGKILL)
    }

    /// The hint for a command that has ended, given the end of the output that the caller read from its pipes.
    pub fn hint_from(&self, output: &[u8]) -> Option<String> {
        self.outcome_given(output)?.hint
    }

    pub(crate) fn outcome_given(&self, output: &[u8]) -> Option<Outcome> {
        let mut outcome = self.waiter.finished.as_ref()?.outcome.clone()?;
        self.waiter
            .command
            .hint_context()
            .add_hint(&mut outcome, output);
        Some(outcome)
    }
}

impl AsFd for Child {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.waiter.fds()[0]
    }
}

impl std::fmt::Debug for Child {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("Child")
            .field("command", &self.waiter.command.spec.words)
            .finish_non_exhaustive()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.instance().check_owner().is_ok() && !self.is_drained {
            self.waiter.kill_and_wait();
            self.transcript.flush(FINAL_FLUSH_TIMEOUT);
        }
    }
}
