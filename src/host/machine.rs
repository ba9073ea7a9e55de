//! Everything that one launch knows about the host.

use std::path::PathBuf;

use super::caller::Caller;
use super::mounts::{Aliases, read_mounts};
use super::snapshot::Snapshot;
use super::users;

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
        let mut files = Snapshot::default();
        let (aliases, remote) = files.known(read_mounts()).unwrap_or_default();
        files.remote = remote;
        Self {
            caller,
            aliases,
            files,
        }
    }

    /// The caller's home in the user database.
    pub(crate) fn passwd_home(&self) -> Option<PathBuf> {
        self.files.known(users::home_of_uid(self.caller.uid))?
    }

    /// The home directory of the user called `name`, if there is such a user.
    pub(crate) fn home_of_user(&self, name: &str) -> Option<PathBuf> {
        self.files.known(users::home_of_name(name))?
    }
}
