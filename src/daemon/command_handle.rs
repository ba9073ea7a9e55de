//! One interface to a running command, whether this process started it or a session daemon did.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use crate::api::child::Child;
use crate::api::outcome::Outcome;
use crate::error::Result;

/// How long one call waits for output to drain, and so the longest that forwarding a signal is delayed.
const DRAIN_TIME: Duration = Duration::from_millis(50);

pub(crate) enum CommandEvent {
    /// The command was stopped by a signal. Reported only for a command with a terminal.
    Stopped,
    /// The command has exited, but its output is still being read. Poll again at once; a signal ends the draining.
    Draining,
    Ended(Box<Outcome>),
}

/// A running command. Its descriptor is readable when an event is pending.
pub(crate) trait CommandHandle: AsFd {
    /// Returns the pending event, if any, without waiting for the command.
    fn poll_event(&mut self) -> Result<Option<CommandEvent>>;

    fn signal(&mut self, signal: i32) -> Result<()>;

    /// When to poll again although the descriptor is not readable.
    fn next_check(&self) -> Option<Instant>;

    /// The outcome of a command that has ended, with a hint derived from `output`, the tail of its terminal output.
    fn outcome_with_hint(&mut self, output: &[u8]) -> Option<Outcome>;
}

impl CommandHandle for Child {
    fn poll_event(&mut self) -> Result<Option<CommandEvent>> {
        Ok(match self.wait_until(Some(Instant::now()), DRAIN_TIME)? {
            Some(outcome) => Some(CommandEvent::Ended(Box::new(outcome))),
            None if self.has_ended() => Some(CommandEvent::Draining),
            None if self.take_stop() => Some(CommandEvent::Stopped),
            None if self
                .waiter
                .teardown_deadline()
                .is_some_and(|due| due <= Instant::now()) =>
            {
                self.waiter
                    .outcome_so_far()
                    .map(|outcome| CommandEvent::Ended(Box::new(outcome)))
            }
            None => None,
        })
    }

    fn next_check(&self) -> Option<Instant> {
        self.waiter
            .teardown_deadline()
            .into_iter()
            .chain(self.waiter.watcher_due)
            .min()
    }

    fn signal(&mut self, signal: i32) -> Result<()> {
        Self::signal(self, signal)
    }

    fn outcome_with_hint(&mut self, output: &[u8]) -> Option<Outcome> {
        self.outcome_given(output)
    }
}
