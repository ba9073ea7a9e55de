//! A running command, as the process that stands in for it sees it: its own child, or one of a holder's.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use crate::api::child::Child;
use crate::api::outcome::Outcome;
use crate::error::Result;

/// How long a reader of the output is waited for at a time, and so how long a signal may have to wait.
const DRAIN_TIME: Duration = Duration::from_millis(50);

pub(crate) enum CommandEvent {
    /// Only a command with a terminal is known to stop.
    Stopped,
    /// It has ended, but a reader has yet to take its output. Ask again at once; a signal cuts the wait short.
    Draining,
    Ended(Box<Outcome>),
}

/// Its descriptor is readable when there is news.
pub(crate) trait CommandHandle: AsFd {
    /// Does not wait for the command.
    fn poll_event(&mut self) -> Result<Option<CommandEvent>>;

    fn signal(&mut self, signal: i32) -> Result<()>;

    /// The outcome of a command that has ended, with the hint that the end of its terminal's `output` suggests.
    fn outcome_with_hint(&mut self, output: &[u8]) -> Option<Outcome>;
}

impl CommandHandle for Child {
    fn poll_event(&mut self) -> Result<Option<CommandEvent>> {
        Ok(match self.wait_until(Some(Instant::now()), DRAIN_TIME)? {
            Some(outcome) => Some(CommandEvent::Ended(Box::new(outcome))),
            None if self.has_ended() => Some(CommandEvent::Draining),
            None => std::mem::take(&mut self.has_stopped).then_some(CommandEvent::Stopped),
        })
    }

    fn signal(&mut self, signal: i32) -> Result<()> {
        Self::signal(self, signal)
    }

    fn outcome_with_hint(&mut self, output: &[u8]) -> Option<Outcome> {
        self.outcome_given(output)
    }
}
