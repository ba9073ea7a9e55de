//! A running command, as the process that stands in for it sees it: its own child, or one of a holder's.

use std::os::fd::AsFd;

use crate::error::Result;
use crate::process::{Child, Outcome};

pub(crate) enum News {
    /// Only a command with a terminal is known to stop.
    Stopped,
    Ended(Box<Outcome>),
}

/// Its descriptor is readable when there is news.
pub(crate) trait Job: AsFd {
    /// Does not wait.
    fn news(&mut self) -> Result<Option<News>>;

    fn signal(&mut self, signal: i32) -> Result<()>;

    /// The outcome of a command that has ended, with the hint that the end of its terminal's `output` suggests.
    fn judge_again(&mut self, output: &[u8]) -> Option<Outcome>;
}

impl Job for Child {
    fn news(&mut self) -> Result<Option<News>> {
        Ok(match self.try_wait()? {
            Some(outcome) => Some(News::Ended(Box::new(outcome))),
            None => std::mem::take(&mut self.has_stopped).then_some(News::Stopped),
        })
    }

    fn signal(&mut self, signal: i32) -> Result<()> {
        Self::signal(self, signal)
    }

    fn judge_again(&mut self, output: &[u8]) -> Option<Outcome> {
        self.outcome_given(output)
    }
}
