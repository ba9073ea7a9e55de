//! The calling process.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use nix::sys::resource::{Resource, getrlimit};
use nix::sys::stat::stat;
use nix::unistd::{Gid, Uid, getegid, geteuid, getgid, getgroups, getuid};

use crate::sys::capabilities::Capabilities;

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

/// What else about the calling thread decides what it can see, or goes into a user namespace that it makes.
#[derive(PartialEq)]
pub(crate) struct CallerState {
    groups: Vec<Gid>,
    real_ids: (Uid, Gid),
    capabilities: Capabilities,
    /// The inode numbers of its mount and user namespaces.
    namespaces: [u64; 2],
    limits: [nix::Result<(u64, u64)>; 4],
}

impl CallerState {
    pub(crate) fn now() -> nix::Result<Self> {
        let inode = |path: &str| stat(path).map(|status| status.st_ino);
        let limits = [
            Resource::RLIMIT_NPROC,
            Resource::RLIMIT_SIGPENDING,
            Resource::RLIMIT_MSGQUEUE,
            Resource::RLIMIT_MEMLOCK,
        ];
        Ok(Self {
            groups: getgroups()?,
            real_ids: (getuid(), getgid()),
            capabilities: Capabilities::current()?,
            namespaces: [
                inode("/proc/thread-self/ns/mnt")?,
                inode("/proc/thread-self/ns/user")?,
            ],
            limits: limits.map(getrlimit),
        })
    }
}
