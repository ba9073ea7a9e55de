//! Tells whether the host has changed since a policy was resolved. Sessions, templates and prewarmed sandboxes ask it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use nix::errno::Errno;

use super::entry::{Entry, read_listing};
use super::machine::Host;
use super::mounts::{Aliases, MountWatch, read_mounts};
use super::path_map::parent;
use super::remote::RemoteMounts;
use super::snapshot::Recheck;
use super::stamp::Stamp;

/// Every read that a [`Host`] recorded, with its result.
///
/// The first check repeats the reads and takes stamps, so a launch that is never checked pays for none. Later checks
/// cost about one `stat` for each directory, and for each file whose content was read.
pub(crate) struct StalenessCheck {
    directories: BTreeMap<OsString, Directory>,
    rechecks: Vec<Recheck>,
    mounts: MountTable,
    /// Every read gave an answer. Otherwise one that failed in the same way twice would pass for unchanged.
    is_known: bool,
}

/// Adding, removing or replacing an entry changes its directory's ctime, so one stamp covers all the entries.
#[derive(Default)]
struct Directory {
    entries: Vec<(PathBuf, Entry)>,
    listing: Option<Result<Vec<(OsString, bool)>, Errno>>,
    /// The directory's stamp when the entries and the listing were last found unchanged.
    verified: Option<Stamp>,
}

struct MountTable {
    aliases: Aliases,
    remote: RemoteMounts,
    watch: Option<MountWatch>,
    /// The table has been found unchanged since `watch` last reported an event.
    is_verified: bool,
}

impl StalenessCheck {
    /// Takes over what `host` has recorded.
    pub(crate) fn new(host: Host) -> Self {
        let mut directories = BTreeMap::<OsString, Directory>::new();
        for (path, entry) in host.files.entries.into_inner() {
            let path = PathBuf::from(path);
            let dir = parent(&path).unwrap_or(&path).into();
            directories
                .entry(dir)
                .or_default()
                .entries
                .push((path, entry));
        }
        for (dir, listing) in host.files.listings.into_inner() {
            directories.entry(dir).or_default().listing = Some(listing.map(|names| names.to_vec()));
        }
        Self {
            directories,
            is_known: host.files.unknown.get().is_none(),
            rechecks: host.files.rechecks.into_inner(),
            mounts: MountTable {
                aliases: host.aliases,
                remote: host.files.remote,
                watch: MountWatch::start(),
                is_verified: false,
            },
        }
    }

    /// Whether every recorded read would still give the same result. One that now gives no answer does not.
    pub(crate) fn is_current(&mut self) -> bool {
        self.is_known
            && self.mounts.is_current()
            && self
                .directories
                .iter_mut()
                .all(|(dir, seen)| seen.is_current(Path::new(dir)))
            && self.rechecks.iter_mut().all(|recheck| recheck())
    }
}

impl Directory {
    fn is_current(&mut self, dir: &Path) -> bool {
        let stamp = Stamp::of(dir);
        if stamp.is_some() && stamp == self.verified {
            return true;
        }
        let is_same = self
            .entries
            .iter()
            .all(|(path, entry)| Entry::at(path) == *entry)
            && self
                .listing
                .as_ref()
                .is_none_or(|listing| read_listing(dir) == *listing);
        self.verified = if is_same { stamp } else { None };
        is_same
    }
}

impl MountTable {
    fn is_current(&mut self) -> bool {
        let may_have_changed = self.watch.as_ref().is_none_or(MountWatch::take_event);
        if may_have_changed || !self.is_verified {
            self.is_verified = read_mounts().is_ok_and(|(aliases, remote)| {
                aliases == self.aliases && remote.has_same_mounts(&self.remote)
            });
        }
        self.is_verified && self.remote.still_answer()
    }
}
