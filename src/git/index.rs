//! Reads git's index, to learn which files are tracked and what git expects them to look like.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::index_format::{self, Entry, IndexError, MAX_BYTES, is_work_tree_path};
use crate::host::Snapshot;

/// No index of `MAX_BYTES` has more entries.
const MAX_ENTRIES: u64 = MAX_BYTES / 64;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Tracked {
    /// Relative to the top of the work tree.
    pub(crate) path: PathBuf,
    pub(crate) mode: u32,
    pub(crate) size: u32,
    pub(crate) modified: std::time::Duration,
}

impl From<Entry<'_>> for Tracked {
    fn from(entry: Entry<'_>) -> Self {
        Self {
            path: OsStr::from_bytes(entry.name).into(),
            mode: entry.mode,
            size: entry.size,
            modified: entry.modified,
        }
    }
}

/// What is wanted of one index file.
#[derive(Clone, Default, PartialEq)]
struct Picked {
    /// Each with its position in the file.
    entries: Vec<(u64, Tracked)>,
    shared_name: Option<String>,
    /// Positions in the shared index, in order.
    deleted: Vec<u64>,
    replaced: Vec<(u64, Tracked)>,
}

/// The entries in the work tree that `is_wanted` picks, sorted. An absent index has none.
pub(crate) fn read(
    files: &Snapshot,
    git_dir: &Path,
    hash_bytes: usize,
    is_wanted: impl Fn(&Path) -> bool + Clone + Send + 'static,
) -> Result<Vec<Tracked>, IndexError> {
    let parse = move |index: &[u8]| pick(index, hash_bytes, &is_wanted);
    let read = |name: &str| files.read_parsed(&git_dir.join(name), MAX_BYTES, parse.clone());
    let index = match read("index") {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        index => index.map_err(|cause| IndexError::Unreadable(cause.kind()))??,
    };
    let mut found: Vec<_> = index.entries.into_iter().map(|(_, entry)| entry).collect();
    if let Some(name) = &index.shared_name {
        let shared = read(name).map_err(|cause| IndexError::Unreadable(cause.kind()))??;
        for (position, entry) in shared.entries {
            let replacement = index
                .replaced
                .binary_search_by_key(&position, |(at, _)| *at);
            match replacement {
                _ if index.deleted.binary_search(&position).is_ok() => {}
                Ok(at) => found.push(Tracked {
                    path: entry.path,
                    ..index.replaced[at].1
                }),
                Err(_) => found.push(entry),
            }
        }
    }
    found.sort_by(|left, right| left.path.cmp(&right.path));
    found.dedup_by(|left, right| left.path == right.path);
    Ok(found)
}

fn pick(
    index: &[u8],
    hash_bytes: usize,
    is_wanted: impl Fn(&Path) -> bool,
) -> Result<Picked, IndexError> {
    let (mut picked, mut nameless, mut position) = (Picked::default(), Vec::new(), 0);
    let split = index_format::parse(index, hash_bytes, |entry| {
        if entry.name.is_empty() {
            nameless.push(entry.into());
        } else if is_wanted(OsStr::from_bytes(entry.name).as_ref()) && is_work_tree_path(entry.name)
        {
            picked.entries.push((position, entry.into()));
        }
        position += 1;
    })?;
    if let Some(split) = split {
        let deleted = split.deleted.positions();
        picked.deleted = deleted
            .take_while(|position| *position < MAX_ENTRIES)
            .collect();
        picked.replaced = split.replaced.positions().zip(nameless).collect();
        picked.shared_name = Some(split.shared_name);
    }
    Ok(picked)
}
