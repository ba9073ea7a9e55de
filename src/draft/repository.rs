//! What an apply or an undo has to know of a git directory, whose files must agree with each other.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use nix::sys::stat::fstat;

use super::store::{Base, Record};
use super::tree::{RawPath, Status, Tree};
use crate::error::Result;
use crate::git::index_format;
use crate::storage::lasting::Fnv;

/// The outermost `.git` at or above `path`.
pub(crate) fn git_dir_of(path: &Path) -> Option<&Path> {
    path.ancestors().filter(|dir| dir.ends_with(".git")).last()
}

/// The references and the config, with their directories.
pub(super) fn references(tree: &Tree, git_dir: &Path) -> Result<Vec<(PathBuf, Status)>> {
    let mut found = tree.walk(&git_dir.join("worktrees"))?;
    found.retain(|(path, _)| path.ends_with("HEAD"));
    for name in [
        "HEAD",
        "config",
        "packed-refs",
        "refs",
        "reftable",
        "shallow",
    ] {
        found.extend(tree.walk(&git_dir.join(name))?);
    }
    Ok(found)
}

pub(super) fn is_object(path: &Path) -> bool {
    git_dir_of(path).is_some_and(|git_dir| {
        let below = path.iter().skip(git_dir.iter().count());
        below
            .take_while(|name| *name != "refs")
            .any(|name| name == "objects")
    })
}

/// A hash of what the index at `path` stages. Unlike the file, it stays the same when `git status` refreshes the times in it.
/// None for any other file, and for a split index.
pub(super) fn staged(tree: &Tree, path: &Path, status: Option<Status>) -> Result<Option<u64>> {
    if !path.ends_with("index")
        || git_dir_of(path).is_none()
        || !status.is_some_and(|status| status.is_file())
    {
        return Ok(None);
    }
    Ok(tree
        .read(path, index_format::MAX_BYTES)?
        .and_then(|index| hash_entries(&index)))
}

fn hash_entries(index: &[u8]) -> Option<u64> {
    [20, 32].into_iter().find_map(|hash_bytes| {
        let mut hash = Fnv::default();
        let parsed = index_format::parse(index, hash_bytes, |entry| {
            for part in [&entry.mode.to_be_bytes(), entry.hash_and_flags, entry.name] {
                hash.add(part);
            }
        });
        matches!(parsed, Ok(None)).then_some(hash.0 as u64 ^ (hash.0 >> 64) as u64)
    })
}

/// The host's index as a command found it. Git replaces the file whole, so an open one keeps its content.
pub(super) struct StartingIndex(File, Status);

impl StartingIndex {
    const PATH: &str = ".git/index";

    /// Without it, a refresh during the run only counts as a conflict.
    pub(super) fn open(project: &Tree) -> Option<Self> {
        let file = project.open(Self::PATH.as_ref()).ok()?;
        let status = Status::from(fstat(&file).ok()?);
        (status.is_file() && status.size <= index_format::MAX_BYTES).then_some(Self(file, status))
    }

    /// Makes it the base of the draft's index, if the host has replaced it and the draft has no base yet.
    pub(super) fn note_in(&self, record: &mut Record) -> Option<()> {
        let (Self(file, then), key) = (self, RawPath(Self::PATH.into()));
        let now = fstat(file).ok()?;
        let is_replaced = now.st_nlink == 0 && Status::from(now).modified == then.modified;
        (is_replaced && !record.bases.contains_key(&key)).then_some(())?;
        let mut index = vec![0; then.size as usize];
        file.read_exact_at(&mut index, 0).ok()?;
        let base = Base {
            host: Some(*then),
            seen: record.started,
            staged: Some(hash_entries(&index)?),
            ..Base::default()
        };
        record.bases.insert(key, base);
        Some(())
    }
}
