//! `poll` with a deadline.

use std::time::Instant;

use nix::errno::Errno;
use nix::poll::{PollFd, ppoll};

/// Waits until one of `fds` is ready. False if `deadline` came first.
pub(crate) fn poll_until(fds: &mut [PollFd<'_>], deadline: Option<Instant>) -> nix::Result<bool> {
    loop {
        let timeout =
            deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()).into());
        match ppoll(fds, timeout, None) {
            Err(Errno::EINTR) => {}
            ready => return ready.map(|count| count > 0),
        }
    }
}
