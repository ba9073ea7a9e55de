//! The `max_procs` of the commands in one sandbox, each of which may have its own.

use std::sync::{Arc, Weak};

/// Held for as long as a command runs.
#[derive(Debug, Default)]
pub(crate) struct RunningToken(Arc<()>);

/// A limit of `u64::MAX` is off.
#[derive(Default)]
pub(super) struct RunningLimits {
    running: Vec<(Weak<()>, u64)>,
    highest: Option<u64>,
}

impl RunningLimits {
    pub(super) fn add(&mut self, max_procs: u64) -> RunningToken {
        let limit = if max_procs == 0 { u64::MAX } else { max_procs };
        let token = RunningToken::default();
        self.running.push((Arc::downgrade(&token.0), limit));
        self.highest = self.highest.max(Some(limit));
        token
    }

    /// How many commands run.
    pub(super) fn count(&mut self) -> u64 {
        self.running.retain(|(token, _)| token.strong_count() > 0);
        self.running.len() as u64
    }

    /// The lowest limit of a running command. While none runs it is the highest that any had, since each may have
    /// left processes behind.
    pub(super) fn in_force(&mut self) -> Option<u64> {
        self.count();
        let lowest = self.running.iter().map(|&(_, limit)| limit).min();
        lowest.or(self.highest).filter(|&limit| limit != u64::MAX)
    }
}
