//! What a policy records about git: the files that it protects, and the stand-ins for hidden files that git tracks.

use std::path::PathBuf;
use std::time::Duration;

use crate::host::PathMap;

/// What `protect_git` holds by mounts, and what it can only look for after a command.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct ProtectedGit {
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

impl ProtectedGit {
    /// Whether there is nothing to audit after a command.
    pub(crate) fn is_empty(&self) -> bool {
        self.searched.is_none()
            && self.git_dirs.iter().next().is_none()
            && self.absent.iter().next().is_none()
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct Absent {
    /// The first component that was missing. The directories above it cannot be moved.
    pub(crate) first: PathBuf,
    /// Git itself never makes it, so whenever it is found a command has made it.
    pub(crate) is_never_legitimate: bool,
}

/// What shows for a tracked path that is hidden.
#[derive(Debug)]
pub(crate) struct StandIn {
    /// Where it is below the mask; empty if it is the mask itself.
    pub(crate) rest: PathBuf,
    pub(crate) kind: StandInKind,
}

#[derive(Debug)]
pub(crate) enum StandInKind {
    File {
        size: u32,
        modified: Duration,
        mode: u32,
    },
    Link(PathBuf),
    Submodule,
}
