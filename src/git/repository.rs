//! Finds a work tree's git directories, as git does.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::host::{Entry, FileKind, Snapshot, parent};

/// All three are real paths.
#[derive(Clone, Debug)]
pub(crate) struct Repository {
    pub(crate) top: PathBuf,
    pub(crate) git_dir: PathBuf,
    /// Holds the objects, hooks and config. It differs from `git_dir` in a linked worktree.
    pub(crate) common: PathBuf,
}

/// The path that the one-line file `dir/name` holds after `prefix`, made absolute but not followed.
pub(crate) fn pointer(files: &Snapshot, dir: &Path, name: &str, prefix: &str) -> Option<PathBuf> {
    let lookup = files.lookup_from(dir, name.as_ref());
    if lookup.meta()?.kind != FileKind::Regular {
        return None;
    }
    let text = files.read(&lookup.path, 1 << 20).ok()?;
    let mut path = text.strip_prefix(prefix.as_bytes())?;
    while let [rest @ .., b'\n' | b'\r'] = path {
        path = rest;
    }
    let path = path.split(|byte| *byte == 0).next()?;
    Some(dir.join(OsStr::from_bytes(path)))
}

/// The repository of which `git_dir` is a linked worktree. Decided by its path, since a command can write its files.
pub(crate) fn main_git_dir<'a>(files: &Snapshot, git_dir: &'a Path) -> Option<&'a Path> {
    let main = parent(parent(git_dir).filter(|dir| dir.ends_with("worktrees"))?)?;
    files
        .lookup_from(main, "objects".as_ref())
        .is_dir()
        .then_some(main)
}

pub(crate) fn has_entry(files: &Snapshot, dir: &Path, name: &str) -> bool {
    matches!(
        files.entry(&dir.join(name)),
        Entry::Present(_) | Entry::Link(_)
    )
}

impl Repository {
    /// The repository whose `.git` is in the real directory `top`.
    pub(crate) fn at(files: &Snapshot, top: &Path) -> Option<Self> {
        let mut lookup = files.lookup_from(top, ".git".as_ref());
        if !lookup.meta()?.is_dir() {
            lookup = files.lookup(&pointer(files, top, ".git", "gitdir: ")?);
        }
        if !lookup.is_dir() {
            return None;
        }
        let git_dir = lookup.path;
        Some(Self {
            top: top.into(),
            common: main_git_dir(files, &git_dir).unwrap_or(&git_dir).into(),
            git_dir,
        })
    }
}
