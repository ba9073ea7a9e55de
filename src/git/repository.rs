//! Finds a work tree's git directories, as git does.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::config::Config;
use super::file::read_file;
use crate::host::{Entry, FileKind, Host, Snapshot, parent};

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
    lookup
        .meta()
        .filter(|meta| meta.kind == FileKind::Regular)?;
    let text = read_file(&lookup.path, 1 << 20).ok()?;
    let mut path = text.strip_prefix(prefix.as_bytes())?;
    while let [rest @ .., b'\n' | b'\r'] = path {
        path = rest;
    }
    let path = path.split(|byte| *byte == 0).next()?;
    Some(dir.join(OsStr::from_bytes(path)))
}

/// The repository of which `git_dir` is a linked worktree. That follows from where it lies, and from nothing in it.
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
    /// The one whose `.git` is in the real directory `top`.
    pub(crate) fn at(files: &Snapshot, top: &Path) -> Option<Self> {
        let mut lookup = files.lookup_from(top, ".git".as_ref());
        if !lookup.meta()?.is_dir() {
            lookup = files.lookup(&pointer(files, top, ".git", "gitdir: ")?);
        }
        let git_dir = lookup.is_dir().then_some(lookup.path)?;
        Some(Self {
            top: top.into(),
            common: main_git_dir(files, &git_dir).unwrap_or(&git_dir).into(),
            git_dir,
        })
    }

    /// Whether the git directory is the work tree's own, or names the work tree in turn. A planted `.git` can point
    /// anywhere, but cannot make that place point back.
    pub(crate) fn is_vouched_for(&self, host: &Host) -> bool {
        let (files, dot_git) = (&host.files, self.top.join(".git"));
        let leads_to = |path: Option<PathBuf>, place: &Path| {
            path.is_some_and(|path| files.lookup(&path).path == place)
        };
        let points_back = if self.git_dir == dot_git {
            true
        } else if self.git_dir != self.common {
            leads_to(pointer(files, &self.git_dir, "gitdir", ""), &dot_git)
                && leads_to(pointer(files, &self.git_dir, "commondir", ""), &self.common)
        } else {
            let config = Config::default()
                .with_local(host, &self.git_dir, &self.common)
                .unwrap_or_default();
            leads_to(
                config
                    .get("core.worktree")
                    .map(|top| self.git_dir.join(top)),
                &self.top,
            )
        };
        // A project that an earlier command dressed up as a git directory still has its own name.
        let is_git_name = |name: &OsStr| name.as_bytes().ends_with(b".git") || name == ".bare";
        let is_module = self
            .common
            .ancestors()
            .any(|dir| dir.ends_with("modules") && dir.iter().any(is_git_name));
        let is_owned = |dir: &Path| {
            files
                .lookup(dir)
                .meta()
                .is_some_and(|meta| meta.owner == host.caller.uid)
        };
        points_back
            && (self.common.file_name().is_some_and(is_git_name) || is_module)
            && ["HEAD", "objects", "refs"]
                .iter()
                .all(|name| has_entry(files, &self.common, name))
            && [&self.top, &self.git_dir, &self.common]
                .into_iter()
                .all(|dir| is_owned(dir))
    }
}
