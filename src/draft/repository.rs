//! What an apply or an undo has to know of a git directory, whose files must agree with each other.

use std::path::{Path, PathBuf};

use super::tree::{Status, Tree};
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
        let mut below = path.iter().skip(git_dir.iter().count());
        below.any(|name| name == "objects")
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
    let index = tree.read(path, index_format::MAX_BYTES)?;
    Ok([20, 32].into_iter().find_map(|hash_bytes| {
        let mut hash = Fnv::default();
        let parsed = index_format::parse(index.as_ref()?, hash_bytes, |entry| {
            for part in [&entry.mode.to_be_bytes(), entry.hash_and_flags, entry.name] {
                hash.add(part);
            }
        });
        matches!(parsed, Ok(None)).then_some(hash.0 as u64 ^ (hash.0 >> 64) as u64)
    }))
}
