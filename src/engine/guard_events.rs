//! Wakes the guard watcher when a guard may have been lost.
//!
//! Removing a path, or renaming a file over it, detaches the mount there, which the sandbox's `mountinfo` reports. A path
//! that is renamed away takes its mount along, and a new file may come long after the old one went. Only inotify reports
//! those. Where either is not to be had, the watcher looks at intervals.

use std::ffi::CString;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags};

use crate::sys::inotify::Inotify;
use crate::sys::poll::poll_until;

/// Closing an inotify descriptor waits for the kernel for milliseconds, so a short command gets none unless it needs one.
const INOTIFY_DELAY: Duration = Duration::from_secs(1);
const INTERVAL: Duration = Duration::from_millis(10);
/// For an older sandbox in which some directory cannot be watched, and no guarded path is absent.
const LONG_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct GuardEvents {
    inotify_due: Instant,
    /// It keeps the sandbox's mounts alive.
    mount_table: Option<File>,
    inotify: Option<Inotify>,
    /// Every change will cause an event.
    is_complete: bool,
}

impl GuardEvents {
    pub(super) fn new(is_long_lived: bool) -> Self {
        Self {
            inotify_due: Instant::now()
                + if is_long_lived {
                    Duration::ZERO
                } else {
                    INOTIFY_DELAY
                },
            mount_table: None,
            inotify: None,
            is_complete: false,
        }
    }

    /// Call it before each look. `process` is init's directory in `/proc`, and `dirs` come parents first.
    pub(super) fn subscribe(&mut self, process: &Path, dirs: &[CString], awaits_path: bool) {
        if self.mount_table.is_none() {
            self.mount_table = File::open(process.join("mountinfo")).ok();
        }
        if self.inotify.is_none() && (awaits_path || self.inotify_due <= Instant::now()) {
            self.inotify = Inotify::new().ok();
        }
        let Some(inotify) = &self.inotify else {
            return;
        };
        // The parent of an absent directory reports its return.
        let has_failed = |dir: &&CString| {
            !matches!(
                inotify.watch(dir),
                Ok(()) | Err(Errno::ENOENT | Errno::ENOTDIR)
            )
        };
        self.is_complete =
            dirs.iter().filter(has_failed).count() == 0 && self.mount_table.is_some();
    }

    /// Returns when it is time to look again, or false when `init` has ended. `cost` is the time that a look takes.
    pub(super) fn wait(
        &self,
        init: BorrowedFd<'_>,
        awaits_path: bool,
        cost: Duration,
    ) -> nix::Result<bool> {
        let interval = match self.is_complete {
            true => None,
            false if awaits_path || Instant::now() < self.inotify_due => Some(INTERVAL),
            false => Some(LONG_INTERVAL),
        };
        // With thousands of guards, looking must not take up a CPU.
        let deadline = interval.map(|interval| Instant::now() + interval.max(cost * 10));
        let mut fds = vec![PollFd::new(init, PollFlags::POLLIN)];
        let (table, inotify) = (self.mount_table.iter(), self.inotify.iter());
        fds.extend(table.map(|table| PollFd::new(table.as_fd(), PollFlags::POLLPRI)));
        fds.extend(inotify.map(|inotify| PollFd::new(inotify.as_fd(), PollFlags::POLLIN)));
        match poll_until(&mut fds, deadline) {
            // The limit on open files is below the length of the list. A look needs none, and notices init's end too.
            Err(Errno::EINVAL) => {
                std::thread::sleep(INTERVAL);
                return Ok(true);
            }
            polled => polled?,
        };
        self.inotify.iter().try_for_each(Inotify::discard_events)?;
        Ok(fds[0].any() == Some(false))
    }
}
