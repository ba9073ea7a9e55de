//! The terms on which a command has its sandbox.

use std::sync::Arc;

use super::init_conn::InitConn;
use super::instance::Instance;
use super::subreaper::SubreaperTicket;

/// The use of a sandbox for one command.
pub(crate) struct Slot {
    pub(crate) instance: Arc<Instance>,
    pub(crate) conn: Arc<InitConn>,
    /// Init and any keeper, which count against the command's process limit.
    pub(crate) own_tasks: u64,
    pub(crate) release: Release,
}

/// What becomes of the sandbox after the command.
pub(crate) enum Release {
    /// It ends, before the outcome is given.
    End,
    /// If the command left nothing behind, this takes it and ends it at leisure.
    Retire(Box<dyn Fn(Arc<Instance>) + Send + Sync>),
    /// It goes on. If the command left nothing behind, its keeper is given back.
    Keep(SubreaperTicket),
}

impl Slot {
    /// Of a sandbox whose init runs the command itself.
    pub(crate) fn whole(instance: Arc<Instance>, release: Release) -> Self {
        Self {
            conn: Arc::clone(&instance.conn),
            instance,
            own_tasks: 1,
            release,
        }
    }

    /// Of a session, in which the keeper on `conn` runs the command.
    pub(crate) fn in_session(
        instance: Arc<Instance>,
        conn: Arc<InitConn>,
        ticket: SubreaperTicket,
    ) -> Self {
        Self {
            instance,
            conn,
            own_tasks: 2,
            release: Release::Keep(ticket),
        }
    }
}
