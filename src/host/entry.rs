//! What `statx` and `readdir` say about one path.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::NixPath;
use nix::errno::Errno;
use nix::fcntl::AT_FDCWD;

use super::unknown::is_answer;
use crate::sys::status::Status;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FileKind {
    Directory,
    Regular,
    Socket,
    Device,
    Fifo,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Meta {
    pub(crate) kind: FileKind,
    pub(crate) device: u64,
    pub(crate) inode: u64,
    pub(crate) owner: u32,
    /// A directory's birth time, or another file's ctime. Detects the reuse of an inode number.
    generation: Option<std::time::SystemTime>,
}

impl Meta {
    /// A directory that exists only inside.
    pub(crate) const MADE_DIRECTORY: Self = Self {
        kind: FileKind::Directory,
        device: 0,
        inode: 0,
        owner: 0,
        generation: None,
    };
    pub(crate) const MADE_FILE: Self = Self {
        kind: FileKind::Regular,
        ..Self::MADE_DIRECTORY
    };

    pub(crate) fn is_dir(&self) -> bool {
        self.kind == FileKind::Directory
    }
}

/// What is at a path, with no symlink followed.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Entry {
    Present(Meta),
    Link(PathBuf),
    Missing,
    /// `statx` failed for another reason than absence. A snapshot gives no policy unless that reason is an answer.
    Blocked(Errno),
}

impl Entry {
    pub(crate) fn at(path: &Path) -> Self {
        // EINVAL: a symlink became another kind of file between `statx` and `readlink`.
        let read = Self::read(path).or_else(|error| match error.raw_os_error() {
            Some(libc::EINVAL) => Self::read(path),
            _ => Err(error),
        });
        read.unwrap_or_else(|error| match errno_of(error) {
            Errno::ENOENT | Errno::ENOTDIR => Self::Missing,
            errno => Self::Blocked(errno),
        })
    }

    fn read(path: &Path) -> io::Result<Self> {
        // No file has a NUL in its name, but a config file can put one in a path.
        let status = path
            .with_nix_path(|path| Status::cached(AT_FDCWD, path))
            .map_err(|_| Errno::ENOENT)??;
        let kind = match status.kind() {
            libc::S_IFLNK => return fs::read_link(path).map(Self::Link),
            libc::S_IFDIR => FileKind::Directory,
            libc::S_IFREG => FileKind::Regular,
            libc::S_IFSOCK => FileKind::Socket,
            libc::S_IFIFO => FileKind::Fifo,
            _ => FileKind::Device,
        };
        let generation = if kind == FileKind::Directory {
            status.born()
        } else {
            Some(status.changed())
        };
        Ok(Self::Present(Meta {
            kind,
            device: status.device(),
            inode: status.inode,
            owner: status.owner,
            generation,
        }))
    }
}

pub(super) fn errno_of(error: io::Error) -> Errno {
    error.raw_os_error().map_or(Errno::EINVAL, Errno::from_raw)
}

/// None for a path that is absent or closed. Fails only if the read gave no answer.
pub(super) fn answered<T>(read: Result<T, impl Into<io::Error>>) -> Result<Option<T>, Errno> {
    match read.map_err(|cause| errno_of(cause.into())) {
        Ok(found) => Ok(Some(found)),
        Err(cause) if is_answer(cause) => Ok(None),
        Err(cause) => Err(cause),
    }
}

/// A directory's sorted names, each with whether it is a symlink.
pub(super) fn read_listing(dir: &Path) -> Result<Vec<(OsString, bool)>, Errno> {
    let mut names = Vec::new();
    for entry in fs::read_dir(dir).map_err(errno_of)? {
        let entry = entry.map_err(errno_of)?;
        let is_link = answered(entry.file_type())?.is_some_and(|kind| kind.is_symlink());
        names.push((entry.file_name(), is_link));
    }
    names.sort_unstable();
    Ok(names)
}
