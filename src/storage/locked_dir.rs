//! A directory that belongs to one sandbox, and is removed with it even if its caller is killed.
//!
//! The caller holds a `flock` on the directory for as long as it lives. One that nobody has locked is therefore stale,
//! and the next launch's [`sweep`] removes it. Other versions of bellglass run side by side with this one, so the names
//! and the lock must not change.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use nix::errno::Errno;
use nix::unistd::{Pid, geteuid};

use super::remove_tree::{remove_cgroup, remove_tree};

/// Another launch's sweep can remove a new directory before it is locked.
const CREATE_ATTEMPTS: usize = 64;
const REMOVE_ATTEMPTS: usize = 200;
const REMOVE_PAUSE: Duration = Duration::from_millis(5);

/// How the directories of one purpose are named and removed.
pub(crate) struct LockedDirSpec {
    /// Makes a directory with a new name in the given parent, and returns its path.
    pub(crate) mkdir: fn(&Path) -> io::Result<PathBuf>,
    /// Whether `mkdir` could have chosen this name. A sweep leaves all others alone.
    pub(crate) matches_name: fn(&[u8]) -> bool,
    /// Other users can create entries in the parent, so a directory counts only if the caller owns it.
    pub(crate) parent_is_shared: bool,
    pub(crate) removal: Removal,
}

#[derive(Clone, Copy)]
pub(crate) enum Removal {
    /// Delete the directory and everything in it.
    Recursive,
    /// Use `rmdir` alone, since a cgroup's files cannot be unlinked.
    Cgroup,
}

/// Removed on drop, except in a forked copy of the process that created it.
pub(crate) struct LockedDir {
    path: PathBuf,
    /// Holds the lock.
    file: File,
    removal: Removal,
    creator: Pid,
}

impl LockedDir {
    pub(crate) fn create(parent: &Path, spec: &LockedDirSpec) -> io::Result<Self> {
        for _ in 0..CREATE_ATTEMPTS {
            let path = (spec.mkdir)(parent)?;
            match try_lock(&path, spec) {
                Ok(Some(file)) => {
                    return Ok(Self {
                        path,
                        file,
                        removal: spec.removal,
                        creator: Pid::this(),
                    });
                }
                // A sweep got there first, and removes it.
                Ok(None) => {}
                Err(cause) => {
                    let _ = fs::remove_dir(&path);
                    return Err(cause);
                }
            }
        }
        Err(ErrorKind::ResourceBusy.into())
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for LockedDir {
    fn drop(&mut self) {
        if self.creator != Pid::this() {
            return;
        }
        // Killed processes take a moment to leave a cgroup. Whatever cannot be removed is left for a later sweep.
        for _ in 0..REMOVE_ATTEMPTS {
            match (self.removal, self.removal.run(&self.path, &self.file)) {
                (Removal::Cgroup, Err(error)) if error.kind() == ErrorKind::ResourceBusy => {
                    thread::sleep(REMOVE_PAUSE);
                }
                _ => return,
            }
        }
    }
}

impl Removal {
    fn run(self, path: &Path, dir: &File) -> io::Result<()> {
        match self {
            Self::Recursive => remove_tree(path, dir),
            Self::Cgroup => remove_cgroup(path),
        }
    }
}

/// Removes the directories that killed callers have left in `parent`. One that cannot be removed waits for the next
/// sweep, and does not stop a launch.
pub(crate) fn sweep(parent: &Path, spec: &LockedDirSpec) {
    let Ok(entries) = fs::read_dir(parent) else {
        return;
    };
    for entry in entries.flatten() {
        if !(spec.matches_name)(entry.file_name().as_bytes()) {
            continue;
        }
        let path = entry.path();
        if let Ok(Some(dir)) = try_lock(&path, spec) {
            let _ = spec.removal.run(&path, &dir);
        }
    }
}

/// Opens and locks the directory at `path`, which must not be a symlink. None if it is locked already, or gone.
fn try_lock(path: &Path, spec: &LockedDirSpec) -> io::Result<Option<File>> {
    let opened = OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_DIRECTORY | libc::O_NOFOLLOW)
        .open(path);
    let dir = match opened {
        Err(error) if is_gone(&error) => return Ok(None),
        opened => opened?,
    };
    let status = match dir.metadata() {
        Err(error) if is_gone(&error) => return Ok(None),
        status => status?,
    };
    if spec.parent_is_shared && status.uid() != geteuid().as_raw() {
        return Err(Errno::EACCES.into());
    }
    match dir.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => return Ok(None),
        Err(TryLockError::Error(cause)) => return Err(cause),
    }
    // A sweep may have locked and removed it between the open and the lock.
    match path.symlink_metadata() {
        Ok(now) if (now.dev(), now.ino()) == (status.dev(), status.ino()) => Ok(Some(dir)),
        Err(error) if !is_gone(&error) => Err(error),
        _ => Ok(None),
    }
}

/// A cgroup that is being removed gives ENODEV.
fn is_gone(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENODEV))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    const SPEC: LockedDirSpec = LockedDirSpec {
        mkdir: |parent| Ok(nix::unistd::mkdtemp(&parent.join("ours-XXXXXX"))?),
        matches_name: |name| name.starts_with(b"ours-"),
        parent_is_shared: true,
        removal: Removal::Recursive,
    };

    #[test]
    fn a_sweep_removes_only_unlocked_directories_with_our_name() {
        let parent = tempfile::tempdir().unwrap();
        let live = LockedDir::create(parent.path(), &SPEC).unwrap();
        let [stale, other, link] =
            ["ours-stale", "other", "ours-link"].map(|name| parent.path().join(name));
        for dir in [&stale, &other] {
            fs::create_dir(dir).unwrap();
            fs::write(dir.join("file"), "").unwrap();
        }
        symlink(&other, &link).unwrap();

        sweep(parent.path(), &SPEC);
        assert!(!stale.exists());
        assert!(live.path().exists());
        assert!(link.join("file").exists());
    }

    #[test]
    fn only_the_process_that_created_a_directory_removes_it() {
        let parent = tempfile::tempdir().unwrap();
        let own = LockedDir::create(parent.path(), &SPEC).unwrap();
        let mut inherited = LockedDir::create(parent.path(), &SPEC).unwrap();
        inherited.creator = Pid::parent();
        let paths = [&own, &inherited].map(|dir| dir.path().to_owned());

        drop((own, inherited));
        assert_eq!(paths.map(|path| path.exists()), [false, true]);
    }

    #[test]
    fn a_directory_that_is_swept_before_it_is_locked_is_made_again() {
        let swept_once = LockedDirSpec {
            mkdir: |parent| {
                let path = (SPEC.mkdir)(parent)?;
                if File::create_new(parent.join("swept")).is_ok() {
                    sweep(parent, &SPEC);
                    assert!(!path.exists());
                }
                Ok(path)
            },
            ..SPEC
        };
        let parent = tempfile::tempdir().unwrap();
        let dir = LockedDir::create(parent.path(), &swept_once).unwrap();
        assert!(dir.path().is_dir());
    }
}
