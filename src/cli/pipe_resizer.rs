//! Enlarges the pipes on stdin and stdout when a command keeps them busy.
//!
//! The command runs in its own session (`setsid`), and the scheduler's autogroups switch between sessions less often
//! than within one. So a pipe is drained less often than outside, and needs a larger buffer for the same throughput.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, fcntl};

use crate::sys::terminal::unread_bytes;

/// A user's pipes share `pipe-user-pages-soft`, past which new pipes are tiny. So only busy pipes grow, and only for
/// the run.
const ENLARGED_BYTES: usize = 512 << 10;
/// The kernel's default size. A smaller pipe was shrunk on purpose, and is left alone.
const DEFAULT_BYTES: usize = 64 << 10;
const FIRST_INTERVAL: Duration = Duration::from_millis(5);
const MAX_INTERVAL: Duration = Duration::from_secs(10);

/// Dropping it restores the original sizes.
pub(super) struct PipeResizer {
    next_check: Option<Instant>,
    interval: Duration,
    /// The unread bytes in each pipe at the last check.
    unread: [usize; 2],
    original_sizes: [Option<usize>; 2],
}

impl PipeResizer {
    pub(super) fn new() -> Self {
        let next_check = Some(Instant::now() + FIRST_INTERVAL);
        Self {
            next_check,
            interval: FIRST_INTERVAL,
            unread: [0; 2],
            original_sizes: [None; 2],
        }
    }

    /// When `check` next has something to do.
    pub(super) fn next_check(&self) -> Option<Instant> {
        self.next_check
    }

    pub(super) fn check(&mut self) {
        if self.next_check.is_none_or(|due| due > Instant::now()) {
            return;
        }
        let (input, output) = (io::stdin(), io::stdout());
        let pipes = [input.as_fd(), output.as_fd()];
        let sizes = pipes.map(size_if_enlargeable);
        let unread = [0, 1].map(|side| {
            sizes[side]
                .and_then(|_| unread_bytes(pipes[side]).ok())
                .unwrap_or(0)
        });
        let before = std::mem::replace(&mut self.unread, unread);
        // A full pipe may simply have no reader. One that has drained since the last check shows that data is flowing.
        let is_busy = (0..2).any(|side| before[side] >= unread[side] + DEFAULT_BYTES / 2);
        if is_busy {
            self.original_sizes = sizes;
            resize(sizes, [Some(ENLARGED_BYTES); 2]);
        }
        self.interval += self.interval / 4;
        let is_done = is_busy || sizes == [None; 2] || self.interval > MAX_INTERVAL;
        self.next_check = if is_done {
            None
        } else {
            Some(Instant::now() + self.interval)
        };
    }
}

impl Drop for PipeResizer {
    fn drop(&mut self) {
        if self.original_sizes != [None; 2] {
            resize([Some(ENLARGED_BYTES); 2], self.original_sizes);
        }
    }
}

fn capacity(pipe: BorrowedFd<'_>) -> Option<usize> {
    fcntl(pipe, FcntlArg::F_GETPIPE_SZ)
        .ok()
        .map(|size| size as usize)
}

fn size_if_enlargeable(pipe: BorrowedFd<'_>) -> Option<usize> {
    capacity(pipe).filter(|size| (DEFAULT_BYTES..ENLARGED_BYTES).contains(size))
}

/// A pipe that someone else has resized, that holds too much to shrink, or that may not grow, stays as it is.
fn resize(from: [Option<usize>; 2], to: [Option<usize>; 2]) {
    for (side, pipe) in [io::stdin().as_fd(), io::stdout().as_fd()]
        .into_iter()
        .enumerate()
    {
        if let (Some(from), Some(to)) = (from[side], to[side])
            && capacity(pipe) == Some(from)
        {
            let _ = fcntl(pipe, FcntlArg::F_SETPIPE_SZ(to as i32));
        }
    }
}
