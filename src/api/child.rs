//! The handle of a command that has been started.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags};

use super::handle::Handle;
use super::outcome::Outcome;
use super::output::{Capture, Output};
use crate::engine::instance::{Gone, Instance};
use crate::engine::running::FINAL_FLUSH_TIMEOUT;
use crate::engine::spawn::Spawned;
use crate::engine::waiter::Waiter;
use crate::error::{Error, ErrorKind, Result};
use crate::stdio::pty::window;
use crate::stdio::streams::Transcript;
use crate::sys::poll::poll_until;
use crate::sys::terminal::set_window_size;

/// A command that runs in a sandbox. Dropping it ends the command and all that it started.
///
/// Its descriptor ([`AsFd`]) becomes readable once [`try_wait`](Self::try_wait) has the outcome, and also when a command
/// with a terminal is stopped. `examples/tokio.rs` uses it in an event loop.
#[non_exhaustive]
pub struct Child {
    /// The command's input, if it is [piped](crate::Stdio::piped).
    pub stdin: Option<PipeWriter>,
    /// Its output, if piped.
    pub stdout: Option<PipeReader>,
    /// Its errors, if piped.
    pub stderr: Option<PipeReader>,
    /// The master of its terminal, if it has [one](crate::Command::pty). Reading fails with EIO once all that use it have ended.
    pub pty: Option<File>,
    capture: Option<Capture>,
    max_output: usize,
    pub(crate) waiter: Waiter,
    transcript: Transcript,
    /// It has ended, and its output has been passed on or given up. Only then is the outcome returned.
    is_drained: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("the command has no terminal to resize; start it with `pty`")]
struct NoTerminal;

impl Child {
    pub(super) fn new(spawned: Spawned, max_output: usize) -> Self {
        let [stdout, stderr] = spawned.readers;
        Self {
            stdin: spawned.stdin,
            stdout,
            stderr,
            pty: spawned.pty.map(|pty| pty.master.into()),
            capture: None,
            max_output,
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
        loop {
            if let Some(output) = self.output_timeout(Duration::MAX)? {
                return Ok(output);
            }
        }
    }

    /// Like [`wait_with_output`](Self::wait_with_output), for at most `timeout`. A later call carries on.
    pub fn output_timeout(&mut self, timeout: Duration) -> Result<Option<Output>> {
        let mut capture = self.take_capture()?;
        match self.collect(&mut capture, Instant::now().checked_add(timeout)) {
            Ok(Some(outcome)) => {
                Ok(Some(capture.into_output(|errors| {
                    self.outcome_given(errors).unwrap_or(outcome)
                })))
            }
            unfinished => {
                self.capture = Some(capture);
                unfinished.map(|_| None)
            }
        }
    }

    fn collect(
        &mut self,
        capture: &mut Capture,
        deadline: Option<Instant>,
    ) -> Result<Option<Outcome>> {
        let failed = Error::during::<io::Error>("read the command's output");
        loop {
            if !self.has_ended() {
                let fds = capture.open_pipes().chain(self.waiter.fds());
                let mut fds: Vec<_> = fds.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
                let wake = deadline.into_iter().chain(self.waiter.watcher_due).min();
                poll_until(&mut fds, wake).map_err(|cause| failed(cause.into()))?;
            }
            // The outcome comes first, so that the reads after it miss nothing.
            let outcome = self.try_wait()?;
            capture.read_available().map_err(&failed)?;
            if outcome.is_some() || deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                return Ok(outcome);
            }
        }
    }

    /// A descriptor that is readable when [`output_timeout`](Self::output_timeout) has something to do.
    pub fn output_fd(&mut self) -> Result<OwnedFd> {
        let capture = self.take_capture()?;
        let watched = self.capture.insert(capture).watch(self.waiter.fds()[0]);
        watched.map_err(Error::during("watch the command's output"))
    }

    /// The capture so far, or a new one that takes over the pipes.
    fn take_capture(&mut self) -> Result<Capture> {
        self.stdin = None;
        if let Some(capture) = self.capture.take() {
            return Ok(capture);
        }
        let stdout = self
            .stdout
            .take()
            .map(OwnedFd::from)
            .or_else(|| self.pty.take().map(Into::into));
        Capture::new(
            [stdout, self.stderr.take().map(Into::into)],
            self.max_output,
        )
        .map_err(Error::during("read the command's output"))
    }

    /// A handle that can signal the command while this waits for it.
    pub fn handle(&self) -> Handle {
        Handle::new(&self.waiter.command)
    }

    /// Sets the size of the terminal in [`pty`](Self::pty), which signals its foreground job.
    pub fn resize(&self, rows: u16, columns: u16) -> Result<()> {
        let pty = self
            .pty
            .as_ref()
            .ok_or(Error::new(ErrorKind::Settings, NoTerminal))?;
        set_window_size(pty.as_fd(), &window(rows, columns))
            .map_err(Error::during("resize the terminal"))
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
        let time_left = command.time_to_flush(finished.outcome.as_ref());
        if let Some(flushed) = finished.flushed.take() {
            self.transcript = flushed;
        } else if time_left <= timeout {
            self.transcript.flush(time_left.max(FINAL_FLUSH_TIMEOUT));
        } else if !self.transcript.flush(timeout) {
            return;
        }
        self.is_drained = true;
        let Some(outcome) = &mut finished.outcome else {
            return;
        };
        if !command.progress().was_killed {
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
            _ => self.handle().signal(signal)?,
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
