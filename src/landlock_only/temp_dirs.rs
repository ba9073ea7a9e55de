//! The private directories that stand in for `/tmp` and `/run/user/UID` where nothing can be mounted.
//!
//! They lie in a holder that no sandbox is granted. Its lock tells a later launch whether its caller still lives.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, openat};
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::{geteuid, mkdtemp};

use crate::storage::remove_tree;

const PREFIX: &str = "bellglass-tmp-";
/// No sandbox sees the host's own of these.
const PARENTS: [&str; 2] = ["/tmp", "/dev/shm"];
const TMP: &str = "tmp";
const RUNTIME: &str = "run";
const DIRECTORY: OFlag = OFlag::O_DIRECTORY
    .union(OFlag::O_NOFOLLOW)
    .union(OFlag::O_CLOEXEC);
/// Another launch may sweep a new holder away before it is locked.
const ATTEMPTS: usize = 8;

/// Removed when dropped, so drop it after the sandbox's processes are gone.
pub(crate) struct Temporary(Holder);

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot make the sandbox's temporary directory in /tmp or /dev/shm: {0}; make one of them writable"
)]
pub(crate) struct NoPlace(io::Error);

impl Temporary {
    pub(crate) fn create() -> Result<Self, NoPlace> {
        let create_in = |parent: &str| {
            let parent = fs::canonicalize(parent)?;
            sweep(&parent);
            (1..ATTEMPTS).fold(Self::create_in(&parent), |made, _| {
                made.or_else(|_| Self::create_in(&parent))
            })
        };
        create_in(PARENTS[0]).or_else(|error| create_in(PARENTS[1]).or(Err(NoPlace(error))))
    }

    fn create_in(parent: &Path) -> io::Result<Self> {
        let holder = Holder::take(mkdtemp(&parent.join(format!("{PREFIX}XXXXXX")))?)?;
        [TMP, RUNTIME]
            .into_iter()
            .try_for_each(|name| mkdirat(&holder.directory, name, Mode::S_IRWXU))?;
        Ok(Self(holder))
    }

    pub(crate) fn tmp(&self) -> PathBuf {
        self.0.path.join(TMP)
    }

    pub(crate) fn runtime(&self) -> PathBuf {
        self.0.path.join(RUNTIME)
    }
}

/// Removes what killed callers of this user have left.
fn sweep(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        if entry.file_name().as_bytes().starts_with(PREFIX.as_bytes()) {
            drop(Holder::take(entry.path()));
        }
    }
}

/// A locked directory of this user's, which is removed when dropped.
struct Holder {
    path: PathBuf,
    directory: File,
}

impl Holder {
    fn take(path: PathBuf) -> io::Result<Self> {
        let directory = File::from(openat(AT_FDCWD, &path, DIRECTORY, Mode::empty())?);
        if directory.metadata()?.uid() != geteuid().as_raw() {
            return Err(Errno::EACCES.into());
        }
        directory.try_lock()?;
        Ok(Self { path, directory })
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        remove_tree::remove_tree(&self.path, &self.directory);
    }
}
