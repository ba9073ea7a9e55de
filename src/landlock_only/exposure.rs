//! Whether the grants of a running sandbox, which cannot be changed, still keep a newer policy's paths closed.

use std::path::{Path, PathBuf};

use super::grants::{Grant, Grants, Reach};
use crate::host::{End, Entry, Snapshot};
use crate::policy::Policy;
use crate::policy::origin::Origin;
use crate::policy::view::Kind;

/// How far below a hidden path a moved file is looked for. A browser's profile is too large to search whole.
const SEARCH_DEPTH: usize = 2;

fn entries_of(files: &Snapshot, dir: &Path) -> Vec<PathBuf> {
    let listing = files.list(dir);
    let names = listing.as_deref().unwrap_or_default();
    names.iter().map(|(name, _)| dir.join(name)).collect()
}

/// The first path at or below `path` whose device and inode are among `wanted`.
fn find_inode(
    files: &Snapshot,
    path: &Path,
    wanted: &[(u64, u64)],
    depth: usize,
) -> Option<PathBuf> {
    let Entry::Present(meta) = files.entry(path) else {
        return None;
    };
    if wanted.contains(&(meta.device, meta.inode)) {
        return Some(path.into());
    } else if depth == 0 || !meta.is_dir() {
        return None;
    }
    entries_of(files, path)
        .iter()
        .find_map(|entry| find_inode(files, entry, wanted, depth - 1))
}

impl Grant {
    fn is_still_at(&self, files: &Snapshot, path: &Path) -> bool {
        matches!(files.entry(path), Entry::Present(now) if now.inode == self.meta.inode)
    }
}

impl Grants {
    /// A hidden path of `newer` that these grants open further than its own would.
    fn first_left_open(&self, files: &Snapshot, newer: &Policy, wanted: &Self) -> Option<PathBuf> {
        newer.hidden.iter().find_map(|(path, hidden)| {
            let is_dir = match hidden.end {
                Some(End::Present(meta)) => meta.is_dir(),
                Some(End::Blocked { .. }) => true,
                _ => return None,
            };
            let allowed = wanted.reach(path);
            let in_force = self
                .0
                .covering(path)
                .filter(|(place, grant)| grant.is_still_at(files, place));
            let given = in_force.map(|(_, grant)| grant.reach).max();
            (given > allowed && (is_dir || given > Some(Reach::List))).then(|| path.into())
        })
    }

    /// A rule follows its inode, so what the host has moved to a place that `newer` closes is still open there.
    fn first_moved_into_hiding(
        &self,
        files: &Snapshot,
        newer: &Policy,
        wanted: &Self,
    ) -> Option<PathBuf> {
        let moved = self
            .iter()
            .filter(|(path, grant)| !grant.is_still_at(files, path));
        let moved: Vec<_> = moved
            .map(|(_, grant)| (grant.meta.device, grant.meta.inode))
            .collect();
        if moved.is_empty() {
            return None;
        }
        let layouts = newer
            .view
            .nodes
            .iter()
            .filter(|(_, node)| node.origin == Origin::Home && node.is_made_directory());
        let entries = layouts.flat_map(|(dir, _)| entries_of(files, dir));
        let denied = entries.filter(|path| newer.view.nodes.get(path).is_none());
        let closed = newer
            .hidden
            .files
            .iter()
            .map(|(path, _)| path.to_owned())
            .chain(denied);
        closed
            .filter_map(|path| find_inode(files, &path, &moved, SEARCH_DEPTH))
            .find(|path| wanted.reach(path) < Some(Reach::Read))
    }
}

/// A hidden path of the `newer` policy that the grants `in_force` leave open.
pub(super) fn first_exposed(
    in_force: &Grants,
    files: &Snapshot,
    newer: &Policy,
    wanted: &Grants,
) -> Option<PathBuf> {
    in_force
        .first_left_open(files, newer, wanted)
        .or_else(|| in_force.first_moved_into_hiding(files, newer, wanted))
}

/// The device and inode of the working directory.
pub(super) fn workdir_identity(policy: &Policy) -> Option<(u64, u64)> {
    match &policy.view.nodes.get(&policy.workdir)?.kind {
        Kind::Host { meta, .. } => Some((meta.device, meta.inode)),
        _ => None,
    }
}
