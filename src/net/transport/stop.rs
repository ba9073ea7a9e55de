//! The eventfd that stops the network threads, and waits that it interrupts.

use std::io;
use std::os::fd::AsFd;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::eventfd::{EfdFlags, EventFd};

pub(in crate::net) struct StopSignal {
    requested_at: OnceLock<Instant>,
    event: EventFd,
}

impl StopSignal {
    pub(in crate::net) fn new() -> io::Result<Self> {
        Ok(Self {
            requested_at: OnceLock::new(),
            event: EventFd::from_flags(EfdFlags::EFD_CLOEXEC)?,
        })
    }

    pub(in crate::net) fn request(&self) {
        self.requested_at.get_or_init(Instant::now);
        // Adding to an eventfd fails only when its counter is full.
        let _ = self.event.write(1);
    }

    pub(in crate::net) fn requested_at(&self) -> Option<Instant> {
        self.requested_at.get().copied()
    }

    /// Sleeps until a descriptor is ready or `until` has come. `seen` is what the caller last got from `requested_at`:
    /// a stop that it does not yet know of wakes it too.
    pub(in crate::net) fn sleep<'a>(
        &'a self,
        mut fds: Vec<PollFd<'a>>,
        until: Instant,
        seen: Option<Instant>,
    ) -> io::Result<()> {
        if seen.is_none() {
            fds.push(PollFd::new(self.event.as_fd(), PollFlags::POLLIN));
        }
        let rounded_up =
            until.saturating_duration_since(Instant::now()) + Duration::from_micros(999);
        match poll(
            &mut fds,
            PollTimeout::try_from(rounded_up).unwrap_or(PollTimeout::MAX),
        ) {
            Ok(_) | Err(Errno::EINTR) => Ok(()),
            Err(errno) => Err(errno.into()),
        }
    }
}

/// How long one step of setting up a connection may take.
#[derive(Clone, Copy)]
pub(in crate::net) struct Deadline<'a> {
    stop: &'a StopSignal,
    at: Instant,
    grace: Duration,
}

impl<'a> Deadline<'a> {
    /// Expires after `limit`, or as soon as a stop is requested.
    pub(in crate::net) fn new(stop: &'a StopSignal, limit: Duration) -> Self {
        Self {
            stop,
            at: Instant::now() + limit,
            grace: Duration::ZERO,
        }
    }

    /// Lets the step go on for `grace` after a stop.
    pub(in crate::net) fn with_grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    pub(in crate::net) fn check(&self) -> io::Result<()> {
        self.end(self.stop.requested_at()).map(drop)
    }

    /// Sleeps until a descriptor may be ready, for `at_most` if given. Fails once the deadline has passed.
    pub(in crate::net) fn wait(
        &self,
        fds: Vec<PollFd<'_>>,
        at_most: Option<Duration>,
    ) -> io::Result<()> {
        let seen = self.stop.requested_at();
        let end = self.end(seen)?;
        self.stop.sleep(
            fds,
            at_most.map_or(end, |limit| end.min(Instant::now() + limit)),
            seen,
        )
    }

    fn end(&self, stopped: Option<Instant>) -> io::Result<Instant> {
        let end = stopped.map_or(self.at, |stopped| self.at.min(stopped + self.grace));
        if Instant::now() < end {
            Ok(end)
        } else {
            Err(io::ErrorKind::TimedOut.into())
        }
    }
}
