//! What a sandbox is started for, as far as the launch has to know.

use std::os::fd::BorrowedFd;

use crate::settings::CommandLimits;

pub(crate) struct Purpose<'a> {
    /// The files that its one command will write to, or none if its commands are not yet known.
    pub(super) outputs: Option<&'a [BorrowedFd<'a>]>,
    pub(super) may_need_terminal: bool,
    /// The most processes that there may be, including bellglass's own; 0 is off.
    pub(super) max_tasks: u64,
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
            // Init and the command itself.
            max_tasks: max_tasks(limits, 2),
        }
    }

    pub(super) fn session(limits: &CommandLimits) -> Self {
        Self {
            outputs: None,
            may_need_terminal: true,
            // Init, the command and its subreaper, one idle subreaper, and one that is exiting.
            max_tasks: max_tasks(limits, 5),
        }
    }
}

fn max_tasks(limits: &CommandLimits, extra: u64) -> u64 {
    match limits.max_procs {
        0 => 0,
        limit => limit.saturating_add(extra),
    }
}
