//! Samples a cache for files that an overlay could not change.

use std::collections::VecDeque;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use crate::host::Caller;

/// How many of a cache's uppermost files are checked for an owner or group that does not exist inside.
const SAMPLED_FILES: usize = 32;

/// An overlay cannot copy up a file whose owner or group does not exist inside. Gives the directories of `cache` in
/// which a sample finds one, or none if the cache as a whole is of no use.
pub(crate) fn foreign_entries(
    cache: &Path,
    kept: &[PathBuf],
    caller: &Caller,
) -> Option<Vec<PathBuf>> {
    let is_foreign = |entry: &fs::DirEntry| {
        entry.metadata().is_ok_and(|status| {
            (status.uid(), status.gid()) != (caller.uid, caller.gid)
                && (status.is_dir()
                    || (status.is_file() && access(&entry.path(), AccessFlags::W_OK).is_ok()))
        })
    };
    let is_dir = |entry: &fs::DirEntry| entry.file_type().is_ok_and(|kind| kind.is_dir());
    let (mut foreign, mut queue, mut budget) =
        (Vec::<PathBuf>::new(), VecDeque::new(), SAMPLED_FILES);
    for entry in fs::read_dir(cache).ok()?.flatten().take(SAMPLED_FILES) {
        let name = PathBuf::from(entry.file_name());
        budget -= 1;
        match (is_foreign(&entry), is_dir(&entry)) {
            _ if kept.contains(&name) => {}
            (true, true) => foreign.push(name),
            (true, false) => return None,
            (false, true) => queue.push_back((entry.path(), name)),
            (false, false) => {}
        }
    }
    while let Some((dir, name)) = queue.pop_front().filter(|_| budget > 0) {
        for entry in fs::read_dir(dir)
            .into_iter()
            .flatten()
            .flatten()
            .take(budget)
        {
            budget -= 1;
            if is_foreign(&entry) {
                foreign.push(name);
                break;
            } else if is_dir(&entry) {
                queue.push_back((entry.path(), name.clone()));
            }
        }
    }
    Some(foreign)
}
