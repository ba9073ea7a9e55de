//! What a sandbox is started for, as far as the launch has to know.

use std::os::fd::BorrowedFd;

use crate::settings::CommandLimits;

pub(crate) struct Purpose<'a> {
    /// The files that its one command will write to, or none if its commands are not yet known.
    pub(super) outputs: Option<&'a [BorrowedFd<'a>]>,
    pub(super) may_need_terminal: bool,
    pub(super) max_procs: u64,
    /// How many processes of bellglass's own the limit on tasks makes room for.
    pub(super) helper_tasks: u64,
}

impl<'a> Purpose<'a> {
    /// For a command that is about to start.
    pub(crate) fn cold_run(
        outputs: &'a [BorrowedFd<'a>],
        has_terminal: bool,
        limits: &CommandLimits,
    ) -> Self {
        Self {
            outputs: Some(outputs),
            may_need_terminal: has_terminal,
            ..Self::prewarmed(limits)
        }
    }

    /// For one command that is not yet known.
    pub(super) fn prewarmed(limits: &CommandLimits) -> Self {
        Self {
            outputs: None,
            may_need_terminal: false,
            max_procs: limits.max_procs,
            // Init.
            helper_tasks: 1,
        }
    }

    pub(super) fn session(limits: &CommandLimits) -> Self {
        Self {
            outputs: None,
            may_need_terminal: true,
            max_procs: limits.max_procs,
            // Init, the command's subreaper, one idle subreaper, and one that is exiting.
            helper_tasks: 4,
        }
    }

    /// The most processes that there may be, including the command and bellglass's own; 0 is off.
    pub(super) fn max_tasks(&self) -> u64 {
        match self.max_procs {
            0 => 0,
            limit => limit.saturating_add(1 + self.helper_tasks),
        }
    }
}
