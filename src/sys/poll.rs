//! `poll` with a deadline.

use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, ppoll};

/// Waits until one of `fds` is ready. False if `deadline` came first.
pub(crate) fn poll_until(fds: &mut [PollFd<'_>], deadline: Option<Instant>) -> nix::Result<bool> {
    let mut retries = 0..300;
    loop {
        let timeout =
            deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()).into());
        match ppoll(fds, timeout, None) {
            Err(Errno::EINTR) => {}
            // The caller's limit on descriptors is below the number of `fds`, perhaps only for a moment.
            Err(Errno::EINVAL) if retries.next().is_some() => {
                std::thread::sleep(Duration::from_millis(10))
            }
            ready => return ready.map(|count| count > 0),
        }
    }
}
