//! The calling process and the user database.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use nix::unistd::{Uid, User, getegid, geteuid};

pub(crate) type Environment = BTreeMap<OsString, OsString>;

/// The ids and environment of the calling process.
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
        // Cached: NSS may need a network round trip, and an account's home rarely moves.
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

/// The home directory of the user called `name`, if there is such a user.
pub(crate) fn home_of_user(name: &str) -> nix::Result<Option<PathBuf>> {
    Ok(User::from_name(name)?.map(|user| user.dir))
}
