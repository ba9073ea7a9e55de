//! Widens the pipes on stdin and stdout when a command keeps them busy.
//!
//! A command has a session of its own, and the scheduler favours each session's turn over a quick hand-over between
//! them. So it drains a pipe less often than it would outside, and needs more room to keep pace.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, fcntl};

use crate::sys::terminal::unread_bytes;

/// A user's pipes share one allowance, past which new ones come tiny. So only busy ones are widened, and not for ever.
const ENLARGED_BYTES: usize = 512 << 10;
/// A pipe that is smaller than the kernel makes them was made so on purpose.
const DEFAULT_BYTES: usize = 64 << 10;
const FIRST_INTERVAL: Duration = Duration::from_millis(5);
const MAX_INTERVAL: Duration = Duration::from_secs(10);

/// Dropping it gives the pipes their sizes back.
pub(super) struct PipeResizer {
    next_check: Option<Instant>,
    interval: Duration,
    /// What waited in each pipe at the last look.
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
        // A pipe that is merely full may have no reader at all. One that has drained shows that both carry a load.
        let is_busy = (0..2).any(|side| before[side] >= unread[side] + DEFAULT_BYTES / 2);
        if is_busy {
            self.original_sizes = sizes;
            resize(sizes, [Some(ENLARGED_BYTES); 2]);
        }
        self.interval += self.interval / 4;
        let is_done = is_busy || sizes == [None; 2] || self.interval > MAX_INTERVAL;
        self.next_check = (!is_done).then(|| Instant::now() + self.interval);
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
        if let Some((_, to)) = from[side]
            .zip(to[side])
            .filter(|(from, _)| capacity(pipe) == Some(*from))
        {
            let _ = fcntl(pipe, FcntlArg::F_SETPIPE_SZ(to as i32));
        }
    }
}
