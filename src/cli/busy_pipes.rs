//! Widens the pipes on stdin and stdout when a command keeps them busy.
//!
//! A command has a session of its own, and the scheduler favours each session's turn over a quick hand-over between
//! them. So it drains a pipe less often than it would outside, and needs more room to keep pace.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, fcntl};

use crate::sys::terminal::unread_bytes;

/// A user's pipes share one allowance, past which new ones come tiny. So only busy ones are widened, and not far.
const WIDE_BYTES: i32 = 512 << 10;
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LAST_PAUSE: Duration = Duration::from_secs(10);

pub(super) struct BusyPipes {
    next_look: Option<Instant>,
    pause: Duration,
}

impl BusyPipes {
    pub(super) fn new() -> Self {
        Self { next_look: Some(Instant::now() + FIRST_PAUSE), pause: FIRST_PAUSE }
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
        let narrow: Vec<_> =
            [input.as_fd(), output.as_fd()].into_iter().filter_map(|pipe| Some((pipe, narrow_size(pipe)?))).collect();
        // The slowest stage keeps the pipe before it full and the one after it empty, but both carry the load.
        let is_busy = narrow.iter().any(|&(pipe, size)| unread_bytes(pipe).is_ok_and(|unread| unread >= size / 2));
        if is_busy {
            // A refusal only leaves the pipe as it was.
            narrow.iter().for_each(|&(pipe, _)| _ = fcntl(pipe, FcntlArg::F_SETPIPE_SZ(WIDE_BYTES)));
        }
        self.pause += self.pause / 2;
        let is_done = is_busy || narrow.is_empty() || self.pause > LAST_PAUSE;
        self.next_look = (!is_done).then(|| Instant::now() + self.pause);
    }
}

/// None for what is no pipe, is wide already, or was made small on purpose.
fn narrow_size(pipe: BorrowedFd<'_>) -> Option<usize> {
    const DEFAULT_BYTES: i32 = 64 << 10;
    let size = fcntl(pipe, FcntlArg::F_GETPIPE_SZ).ok()?;
    (DEFAULT_BYTES..WIDE_BYTES).contains(&size).then_some(size as usize)
}
