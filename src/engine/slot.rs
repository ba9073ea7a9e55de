//! The place in a sandbox where one command will run.

use std::sync::Arc;

use super::init_conn::InitConn;
use super::instance::Instance;
use super::subreaper::SubreaperTicket;

pub(crate) struct Slot {
    pub(crate) instance: Arc<Instance>,
    /// To the process that will start the command: init, or a session's subreaper.
    pub(super) conn: Arc<InitConn>,
    pub(super) release: Release,
}

/// What happens to the sandbox after the command.
pub(super) enum Release {
    /// It ends before the outcome is returned.
    End,
    /// If the command left no process behind, this takes the sandbox and ends it on another thread.
    Retire(Box<dyn Fn(Arc<Instance>) + Send + Sync>),
    /// It goes on. If the command left no process behind, its subreaper may be used again.
    Keep(SubreaperTicket),
}

impl Slot {
    /// A sandbox that was started for this command, and ends with it.
    pub(crate) fn cold(instance: Arc<Instance>) -> Self {
        Self::under_init(instance, Release::End)
    }

    pub(super) fn under_init(instance: Arc<Instance>, release: Release) -> Self {
        Self {
            conn: Arc::clone(&instance.conn),
            instance,
            release,
        }
    }

    pub(super) fn is_in_session(&self) -> bool {
        matches!(self.release, Release::Keep(_))
    }

    /// How many of bellglass's own processes count against the command's process limit: init and any subreaper.
    pub(super) fn own_tasks(&self) -> u64 {
        if self.is_in_session() { 2 } else { 1 }
    }
}
