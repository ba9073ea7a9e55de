//! What lasts between runs: drafts, undo history, `state` and persistent caches. It never falls back to `/var/tmp`.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag};
use nix::unistd::Pid;

use super::remove_tree::remove_tree;
use crate::error::{Error, ErrorKind, Result};
use crate::host::{Caller, Snapshot, state_dirs};
use crate::settings::Settings;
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

/// Makes the directories of `state` and of the persistent caches, and notes them in the settings.
pub(crate) fn make_dirs_for(mut settings: Settings) -> Result<Settings> {
    if let Some(name) = &settings.state {
        let state = dir(Path::new("state").join(name))?;
        // A command may have closed it.
        fs::set_permissions(&state, Permissions::from_mode(0o700)).map_err(|cause| {
            Error::new(
                ErrorKind::Unavailable,
                NoLastingDir::Unmakeable(state.clone(), cause),
            )
        })?;
        for (name, content) in &settings.state_files {
            // It never opens what is there, which a command may have made a symlink.
            match File::create_new(state.join(name))
                .and_then(|mut file| io::Write::write_all(&mut file, content.as_bytes()))
            {
                Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => {
                    return Err(Error::new(
                        ErrorKind::Unavailable,
                        NoLastingDir::Unmakeable(state.join(name), cause),
                    ));
                }
                _ => {}
            }
        }
        // An agent keeps its key, or its user's approval of it, so the placeholder lasts as the state does.
        for secret in &mut settings.network.secrets {
            let link = dir(Path::new("placeholders").join(name))?.join(&secret.name);
            let kept = match std::os::unix::fs::symlink(&secret.placeholder, &link) {
                Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => Err(cause),
                _ => fs::read_link(&link),
            };
            let kept = kept.map_err(|cause| {
                Error::new(
                    ErrorKind::Unavailable,
                    NoLastingDir::Unmakeable(link, cause),
                )
            })?;
            secret.placeholder = kept.to_string_lossy().into();
        }
        settings.state_dir = Some(state);
    }
    if let (true, Some(workdir)) = (settings.has_persistent_caches(), &settings.workdir) {
        let real = Snapshot::default().lookup(workdir).path;
        settings.cache_dir = Some(dir(Path::new("caches").join(project_name(&real)))?);
    }
    Ok(settings)
}

/// A lock on a directory. It is given up by name, since a fork of the caller may hold the descriptor.
pub(crate) struct Lock(File, Pid);

impl Lock {
    pub(crate) fn wait_for(dir: &Path) -> io::Result<Self> {
        File::open(dir).and_then(|file| file.lock().map(|()| Self(file, Pid::this())))
    }

    /// None if another holds it.
    pub(crate) fn try_for(dir: &Path) -> io::Result<Option<Self>> {
        let file = File::open(dir)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file, Pid::this()))),
            Err(fs::TryLockError::WouldBlock) => Ok(None),
            Err(fs::TryLockError::Error(cause)) => Err(cause),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if self.1 == Pid::this() {
            let _ = self.0.unlock();
        }
    }
}

pub(crate) fn existing(name: &str) -> Result<Option<PathBuf>> {
    Ok(Some(top()?.join(name)).filter(|path| path.exists()))
}

/// The 128-bit FNV-1a hash, which unlike the standard library's stays the same in every release.
pub(crate) struct Fnv(pub(crate) u128);

impl Default for Fnv {
    fn default() -> Self {
        Self(0x6c62_272e_07bb_0142_62b8_2175_6295_c58d)
    }
}

impl Fnv {
    pub(crate) fn add(&mut self, bytes: &[u8]) {
        for byte in bytes {
            self.0 = (self.0 ^ u128::from(*byte)).wrapping_mul(1 << 88 | 0x13b);
        }
    }
}

/// A directory's name for the project at the real path `workdir`.
pub(crate) fn project_name(workdir: &Path) -> String {
    let mut hash = Fnv::default();
    hash.add(workdir.as_os_str().as_bytes());
    format!("{:032x}", hash.0)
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
