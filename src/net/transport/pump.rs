//! Drives both directions of a connection until they have ended, have idled too long, or the sandbox is gone.

use std::io;
use std::time::{Duration, Instant};

use super::copier::Copier;
use super::stop::StopSignal;

const BUFFER_SIZE: usize = 16 << 10;
/// How long a connection may be silent if it goes through the proxy or one of its sides has closed.
pub(in crate::net) const IDLE_LIMIT: Duration = Duration::from_secs(15 * 60);
/// A copier that was idle for this long releases its pipe.
const PIPE_IDLE_LIMIT: Duration = Duration::from_secs(1);

/// After a stop, the sandbox's last bytes are delivered for this long at most.
pub(in crate::net) const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
/// After a stop, how long to wait for a peer that is not reading.
pub(in crate::net) const STALL_TIMEOUT: Duration = Duration::from_secs(2);
/// After a stop, how long to wait for more data from a sandbox's socket that is still open.
const SILENCE_TIMEOUT: Duration = Duration::from_millis(100);

/// `outward` comes from the sandbox, and `inward` goes to it.
pub(in crate::net) fn pump(
    mut outward: Copier<'_>,
    mut inward: Copier<'_>,
    idle_limit: Duration,
    stop: &StopSignal,
) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER_SIZE];
    let mut last_moved = Instant::now();
    loop {
        let stopped = stop.requested_at();
        if stopped.is_some() {
            inward.discard_rest();
        }
        let moved = outward.step(&mut buffer) | inward.step(&mut buffer);
        let now = Instant::now();
        if outward.is_finished() && inward.is_finished()
            || stopped.is_some_and(|stopped| now >= stopped + DRAIN_TIMEOUT)
        {
            return Ok(());
        }
        if moved {
            last_moved = now;
            continue;
        }
        let mut wake = match stopped {
            Some(stopped) if outward.is_delivering() => last_moved.max(stopped) + STALL_TIMEOUT,
            Some(stopped) => last_moved.max(stopped) + SILENCE_TIMEOUT,
            None if outward.is_finished() || inward.is_finished() => {
                last_moved + idle_limit.min(IDLE_LIMIT)
            }
            None => last_moved + idle_limit,
        };
        if now >= wake {
            return Err(io::ErrorKind::TimedOut.into());
        }
        if now < last_moved + PIPE_IDLE_LIMIT {
            wake = wake.min(last_moved + PIPE_IDLE_LIMIT);
        } else {
            outward.release_pipe();
            inward.release_pipe();
        }
        stop.sleep(
            outward
                .poll_fd()
                .into_iter()
                .chain(inward.poll_fd())
                .collect(),
            wake,
            stopped,
        )?;
    }
}
