//! Git in a sandbox: keeping a command from planting code for it, and keeping masks out of its commits.
//!
//! An earlier command may have written any file that is read here, so none is taken at its word.

mod config;
mod index;
mod masks;
mod protect;
mod repository;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};

pub(crate) use index::has_stray_submodule;
pub(crate) use masks::{StandIn, StandInKind};

use crate::host::PathMap;

/// What `protect_git` holds by mounts, and what it can only look for after a command.
#[derive(Debug, Default)]
pub(crate) struct GitWatch {
    /// The real working directory, if a command can make a repository there.
    pub(crate) searched: Option<PathBuf>,
    /// Git found a repository from there at the launch.
    pub(crate) is_in_repository: bool,
    /// The git directories that are protected, each with the bytes in one of its hashes.
    pub(crate) git_dirs: PathMap<usize>,
    /// The files and directories that were made read-only.
    pub(crate) kept: PathMap<()>,
    /// What git would obey, is absent, and could be created.
    pub(crate) absent: PathMap<Absent>,
}

#[derive(Debug)]
pub(crate) struct Absent {
    /// The first thing on the way that was missing. The directories above it cannot be moved.
    pub(crate) first: PathBuf,
    /// Git itself never makes it, so it is planted whenever it is found.
    pub(crate) is_never_legitimate: bool,
}

/// Reads the regular file at a real path, if it has at most `limit` bytes. A FIFO in its place cannot hold the caller,
/// and a symlink that has appeared on the way cannot lead elsewhere.
pub(crate) fn read_file(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let flags = OFlag::O_RDONLY | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
    let file = File::from(openat2(
        AT_FDCWD,
        path,
        OpenHow::new()
            .flags(flags)
            .resolve(ResolveFlag::RESOLVE_NO_SYMLINKS),
    )?);
    let status = file.metadata()?;
    if !status.is_file() {
        return Err(io::ErrorKind::InvalidInput.into());
    } else if status.len() > limit {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let mut content = Vec::with_capacity(status.len() as usize + 1);
    file.take(limit).read_to_end(&mut content)?;
    Ok(content)
}
