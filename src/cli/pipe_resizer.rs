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
const WIDE_BYTES: usize = 512 << 10;
/// A pipe that is smaller than the kernel makes them was made so on purpose.
const USUAL_BYTES: usize = 64 << 10;
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LAST_PAUSE: Duration = Duration::from_secs(10);

/// Dropping it gives the pipes their sizes back.
pub(super) struct BusyPipes {
    next_look: Option<Instant>,
    pause: Duration,
    /// What waited in each pipe at the last look.
    unread: [usize; 2],
    former_sizes: [Option<usize>; 2],
}

impl BusyPipes {
    pub(super) fn new() -> Self {
        let next_look = Some(Instant::now() + FIRST_PAUSE);
        Self {
            next_look,
            pause: FIRST_PAUSE,
            unread: [0; 2],
            former_sizes: [None; 2],
        }
    }

    /// When `look` next has something to do.
    pub(super) fn next_look(&self) -> Option<Instant> {
        self.next_look
    }

    pub(super) fn look(&mut self) {
        if self.next_look.is_none_or(|due| due > Instant::now()) {
            return;
        }
        let (input, output) = (io::stdin(), io::stdout());
        let pipes = [input.as_fd(), output.as_fd()];
        let sizes = pipes.map(narrow_size);
        let unread = [0, 1].map(|side| {
            sizes[side]
                .and_then(|_| unread_bytes(pipes[side]).ok())
                .unwrap_or(0)
        });
        let before = std::mem::replace(&mut self.unread, unread);
        // A pipe that is merely full may have no reader at all. One that has drained shows that both carry a load.
        let is_busy = (0..2).any(|side| before[side] >= unread[side] + USUAL_BYTES / 2);
        if is_busy {
            self.former_sizes = sizes;
            resize(sizes, [Some(WIDE_BYTES); 2]);
        }
        self.pause += self.pause / 4;
        let is_done = is_busy || sizes == [None; 2] || self.pause > LAST_PAUSE;
        self.next_look = (!is_done).then(|| Instant::now() + self.pause);
    }
}

impl Drop for BusyPipes {
    fn drop(&mut self) {
        if self.former_sizes != [None; 2] {
            resize([Some(WIDE_BYTES); 2], self.former_sizes);
        }
    }
}

fn capacity(pipe: BorrowedFd<'_>) -> Option<usize> {
    fcntl(pipe, FcntlArg::F_GETPIPE_SZ)
        .ok()
        .map(|size| size as usize)
}

fn narrow_size(pipe: BorrowedFd<'_>) -> Option<usize> {
    capacity(pipe).filter(|size| (USUAL_BYTES..WIDE_BYTES).contains(size))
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
