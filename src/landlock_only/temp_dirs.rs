//! The private directories that replace `/tmp` and `/run/user/UID` where nothing can be mounted.
//!
//! Both lie in one locked directory, to which no sandbox is granted access.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use nix::unistd::mkdtemp;

use crate::storage::locked_dir::{LockedDir, LockedDirSpec, Removal, sweep};

const PREFIX: &str = "bellglass-tmp-";
const SPEC: LockedDirSpec = LockedDirSpec {
    mkdir: |parent| Ok(mkdtemp(&parent.join(format!("{PREFIX}XXXXXX")))?),
    matches_name: |name| name.starts_with(PREFIX.as_bytes()),
    parent_is_shared: true,
    removal: Removal::Recursive,
};

/// Removed when dropped, so drop it after the sandbox's processes are gone.
pub(crate) struct TempDirs(LockedDir);

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot make the sandbox's temporary directory in /tmp or /dev/shm: {0}; make one of them writable"
)]
pub(crate) struct TempDirError(io::Error);

impl TempDirs {
    /// Uses `/tmp` or else `/dev/shm`, because no sandbox sees the host's own of these.
    pub(crate) fn create() -> Result<Self, TempDirError> {
        match Self::create_in("/tmp") {
            Ok(dirs) => Ok(dirs),
            Err(cause) => Self::create_in("/dev/shm").map_err(|_| TempDirError(cause)),
        }
    }

    fn create_in(parent: &str) -> io::Result<Self> {
        let parent = fs::canonicalize(parent)?;
        sweep(&parent, &SPEC);
        let dirs = Self(LockedDir::create(&parent, &SPEC)?);
        for dir in [dirs.tmp(), dirs.runtime()] {
            DirBuilder::new().mode(0o700).create(dir)?;
        }
        Ok(dirs)
    }

    pub(crate) fn tmp(&self) -> PathBuf {
        self.0.path().join("tmp")
    }

    pub(crate) fn runtime(&self) -> PathBuf {
        self.0.path().join("run")
    }
}
