//! What lasts between runs: drafts, undo history, `state` and persistent caches. It never falls back to `/var/tmp`.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag};

use super::remove_tree::remove_tree;
use crate::error::{Error, ErrorKind, Result};
use crate::host::{Caller, Snapshot, state_dirs};
use crate::sys::by_descriptor;
use crate::sys::open::open_no_symlinks;

#[derive(Debug, thiserror::Error)]
enum NoLastingDir {
    #[error(
        "bellglass has no directory for what lasts between runs; point XDG_STATE_HOME to one that you own and others cannot write"
    )]
    Unsafe,
    #[error("cannot make {0:?}: {1}; point XDG_STATE_HOME to a directory of yours with free space")]
    Unmakeable(PathBuf, #[source] io::Error),
}

fn top() -> Result<PathBuf> {
    let files = Snapshot::default();
    let top = state_dirs::lasting(&Caller::now(), &files)
        .ok_or(Error::new(ErrorKind::Unavailable, NoLastingDir::Unsafe));
    files.if_known(top)
}

/// The real path of the state directory's `name`, which is made if need be. A policy hides it only if it exists already.
pub(crate) fn dir(name: impl AsRef<Path>) -> Result<PathBuf> {
    let path = top()?.join(name);
    match DirBuilder::new().recursive(true).mode(0o700).create(&path) {
        Ok(()) => Ok(path),
        Err(cause) => Err(Error::new(
            ErrorKind::Unavailable,
            NoLastingDir::Unmakeable(path, cause),
        )),
    }
}

pub(crate) fn existing(name: &str) -> Result<Option<PathBuf>> {
    Ok(Some(top()?.join(name)).filter(|path| path.exists()))
}

/// A directory's name for the project at the real path `workdir`: the 128-bit FNV-1a hash of that path.
pub(crate) fn project_name(workdir: &Path) -> String {
    let step = |hash: u128, byte: &u8| (hash ^ u128::from(*byte)).wrapping_mul(1 << 88 | 0x13b);
    format!(
        "{:032x}",
        workdir
            .as_os_str()
            .as_bytes()
            .iter()
            .fold(0x6c62_272e_07bb_0142_62b8_2175_6295_c58d, step)
    )
}

/// Removes the directory at the real `path`, if there is one, whatever its modes.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    let dir = match open_no_symlinks(AT_FDCWD, path, OFlag::O_PATH | OFlag::O_DIRECTORY) {
        Err(Errno::ENOENT) => return Ok(()),
        dir => dir?,
    };
    fs::set_permissions(by_descriptor(&dir), Permissions::from_mode(0o700))?;
    remove_tree(path, &File::open(by_descriptor(&dir))?)
}
