//! What the policy knows of the machine: who calls, with which environment, and what the files look like.

pub(crate) mod kernel;
mod lookup;
mod mounts;
pub(crate) mod own_files;
mod path_map;
mod snapshot;
mod watch;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use nix::unistd::{Uid, User, getegid, geteuid};

pub(crate) use lookup::{End, Lookup, lookup};
use mounts::Aliases;
pub(crate) use mounts::MountWatch;
pub(crate) use path_map::{PathMap, ancestors, joined, parent, rest_below};
pub(crate) use snapshot::{Entry, FileKind, Meta, Snapshot};
pub(crate) use watch::Watch;

pub(crate) type Environment = BTreeMap<OsString, OsString>;

/// The calling process, as far as it shapes a policy.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Caller {
    pub(crate) uid: u32,
    pub(crate) gid: u32,
    pub(crate) env: Environment,
}

impl Caller {
    pub(crate) fn now() -> Self {
        Self {
            uid: geteuid().as_raw(),
            gid: getegid().as_raw(),
            env: std::env::vars_os().collect(),
        }
    }

    pub(crate) fn var(&self, name: &str) -> Option<&OsStr> {
        self.env.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    /// The variable's value, if it is an absolute path.
    pub(crate) fn path_var(&self, name: &str) -> Option<&Path> {
        self.var(name)
            .map(Path::new)
            .filter(|path| path.is_absolute())
    }

    pub(crate) fn passwd_home(&self) -> Option<PathBuf> {
        // A name service may be a network round trip, and an account's home does not move under a running program.
        static FIRST_ANSWER: OnceLock<(u32, Option<PathBuf>)> = OnceLock::new();
        if let Some((_, home)) = FIRST_ANSWER.get().filter(|(uid, _)| *uid == self.uid) {
            return home.clone();
        }
        let home = User::from_uid(Uid::from_raw(self.uid))
            .ok()?
            .map(|user| user.dir);
        let _ = FIRST_ANSWER.set((self.uid, home.clone()));
        home
    }
}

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
