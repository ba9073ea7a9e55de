//! The calling process.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use nix::unistd::{getegid, geteuid};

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
}
