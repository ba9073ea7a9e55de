//! Tells cheaply whether the files that a policy was judged on are still the same.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::snapshot::{changed_at, read_listing};
use super::{Entry, Snapshot, kernel, parent};

/// What a snapshot saw, by directory. An entry cannot be added, removed or replaced without changing its directory's
/// ctime, so one `stat` usually vouches for them all.
pub(crate) struct Watch {
    directories: BTreeMap<OsString, Directory>,
    sockets: Option<Vec<PathBuf>>,
}

#[derive(Default)]
struct Directory {
    entries: Vec<(PathBuf, Entry)>,
    listing: Option<Option<Vec<(OsString, bool)>>>,
    /// The directory's stamp when all of the above was last found to hold.
    vouched_by: Option<Stamp>,
}

#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    identity: (u64, u64),
    changed: SystemTime,
}

impl Stamp {
    fn of(dir: &Path) -> Option<Self> {
        let status = fs::symlink_metadata(dir).ok()?;
        Some(Self {
            identity: (status.dev(), status.ino()),
            changed: changed_at(&status),
        })
    }

    /// Clocks tick coarsely, so a second change soon after the first may leave the stamp as it is.
    fn is_settled(&self) -> bool {
        let has_fractions = self
            .changed
            .duration_since(SystemTime::UNIX_EPOCH)
            .is_ok_and(|time| time.subsec_nanos() != 0);
        let tick = Duration::from_millis(if has_fractions { 15 } else { 2100 });
        self.changed.elapsed().is_ok_and(|age| age > tick)
    }
}

impl From<Snapshot> for Watch {
    fn from(snapshot: Snapshot) -> Self {
        let mut directories = BTreeMap::<OsString, Directory>::new();
        for (path, entry) in snapshot.entries.into_inner() {
            let path = PathBuf::from(path);
            let dir = parent(&path).unwrap_or(&path).into();
            directories
                .entry(dir)
                .or_default()
                .entries
                .push((path, entry));
        }
        for (dir, listing) in snapshot.listings.into_inner() {
            directories.entry(dir).or_default().listing = Some(listing.map(|names| names.to_vec()));
        }
        Self {
            directories,
            sockets: snapshot.sockets.into_inner(),
        }
    }
}

impl Watch {
    pub(crate) fn is_current(&mut self) -> bool {
        self.directories
            .iter_mut()
            .all(|(dir, seen)| seen.is_current(Path::new(dir)))
            && (self.sockets.is_none() || kernel::bound_sockets().ok() == self.sockets)
    }
}

impl Directory {
    fn is_current(&mut self, dir: &Path) -> bool {
        let stamp = Stamp::of(dir);
        if stamp.is_some() && stamp == self.vouched_by {
            return true;
        }
        let settled = stamp.filter(Stamp::is_settled);
        let holds = self
            .entries
            .iter()
            .all(|(path, entry)| Entry::at(path) == *entry)
            && self
                .listing
                .as_ref()
                .is_none_or(|listing| read_listing(dir) == *listing);
        self.vouched_by = settled.filter(|_| holds);
        holds
    }
}
