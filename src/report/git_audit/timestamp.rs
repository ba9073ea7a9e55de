//! Tells by its ctime whether a file has changed since some time.

use std::fs::Metadata;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use nix::time::ClockId;

/// A time on the clock that the kernel uses for file times. The default precedes every change.
#[derive(Clone, Copy, Default)]
pub(super) struct Timestamp(pub(super) Duration);

impl Timestamp {
    pub(super) fn now() -> Self {
        Self(
            ClockId::CLOCK_REALTIME_COARSE
                .now()
                .map(Duration::from)
                .unwrap_or_default(),
        )
    }

    pub(super) fn precedes(self, status: &Metadata) -> bool {
        let (seconds, nanoseconds) = (status.ctime().max(0) as u64, status.ctime_nsec() as u32);
        // Some file systems keep whole seconds only.
        Duration::new(seconds, nanoseconds) >= self.0
            || (nanoseconds == 0 && seconds + 2 > self.0.as_secs())
    }

    /// A path that cannot be examined counts as changed, unless it is absent.
    pub(super) fn may_precede_change_of(self, path: &Path) -> bool {
        match path.symlink_metadata() {
            Ok(status) => self.precedes(&status),
            Err(cause) => !matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory),
        }
    }
}
