//! Detects a change to a file or directory by its inode and ctime.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// A little over one tick of the kernel's coarse clock.
const CLOCK_TICK: Duration = Duration::from_millis(15);
/// The same for a file system that stores whole seconds, or pairs of them.
const WHOLE_SECONDS_TICK: Duration = Duration::from_millis(2100);

/// If a path has the same stamp twice, its content, entries and permissions did not change in between.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stamp {
    identity: (u64, u64),
    changed: SystemTime,
}

impl Stamp {
    /// Take it before the read that it is to cover. None means that the path must be read again next time.
    pub(super) fn of(path: &Path) -> Option<Self> {
        Self::from_metadata(&path.symlink_metadata().ok()?)
    }

    /// None if the last change is so recent that another one could get the same ctime.
    pub(super) fn from_metadata(status: &Metadata) -> Option<Self> {
        let changed = SystemTime::UNIX_EPOCH
            + Duration::new(status.ctime().max(0) as u64, status.ctime_nsec() as u32);
        let tick = if status.ctime_nsec() == 0 {
            WHOLE_SECONDS_TICK
        } else {
            CLOCK_TICK
        };
        if changed.elapsed().ok()? <= tick {
            return None;
        }
        Some(Self {
            identity: (status.dev(), status.ino()),
            changed,
        })
    }
}
