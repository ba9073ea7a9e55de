//! Everything that one launch knows about the host.

use super::caller::Caller;
use super::mounts::Aliases;
use super::snapshot::Snapshot;

/// The machine at the moment of one launch.
pub(crate) struct Host {
    pub(crate) caller: Caller,
    pub(crate) files: Snapshot,
    pub(crate) aliases: Aliases,
}

impl Host {
    pub(crate) fn now() -> Self {
        Self::as_seen_by(Caller::now())
    }

    pub(crate) fn as_seen_by(caller: Caller) -> Self {
        Self {
            caller,
            files: Snapshot::default(),
            aliases: Aliases::read(),
        }
    }
}
