//! Ends bellglass, with a report, if a signal or the timeout comes before the command has started.
//!
//! Without a report or a timeout there is no thread, and a signal's default action does the same.

use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use super::output::print_message;
use super::report::ReportFile;
use crate::api::outcome::{Outcome, Reason, TIMED_OUT};
use crate::error::{Error, Result};
use crate::host::time_for_probes;
use crate::sys::poll::poll_until;
use crate::sys::process::exit_at_once;
use crate::sys::signal::is_ignored;
use crate::threads::{lock, spawn_without_signals};

/// An ordinary launch on a busy machine must not use up a short timeout. Neither may the probes of stalled mounts.
const GRACE_PERIOD: Duration = Duration::from_secs(2);

/// Holds the report until `end` is called.
pub(super) struct LaunchWatch(Arc<Mutex<Option<Option<ReportFile>>>>);

impl LaunchWatch {
    pub(super) fn new(report: Option<ReportFile>) -> Self {
        Self(Arc::new(Mutex::new(Some(report))))
    }

    pub(super) fn start(&self, timeout: Duration) -> Result<()> {
        if timeout.is_zero() && !matches!(*lock(&self.0), Some(Some(_))) {
            return Ok(());
        }
        let deadline = Instant::now()
            .checked_add(timeout + GRACE_PERIOD)
            .filter(|_| !timeout.is_zero());
        let ending = [
            Signal::SIGHUP,
            Signal::SIGINT,
            Signal::SIGQUIT,
            Signal::SIGTERM,
        ];
        let ending = SigSet::from_iter(ending.into_iter().filter(|signal| !is_ignored(*signal)));
        let signals = ending
            .thread_block()
            .and_then(|()| {
                SignalFd::with_flags(&ending, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)
            })
            .map_err(Error::during("watch for signals"))?;
        let shared = Arc::clone(&self.0);
        let watch = move || {
            let due = || deadline.map(|deadline| deadline + time_for_probes());
            let mut woken = Ok(false);
            while woken == Ok(false) && due().is_none_or(|due| Instant::now() < due) {
                woken = poll_until(
                    &mut [PollFd::new(signals.as_fd(), PollFlags::POLLIN)],
                    due(),
                );
            }
            // The lock is kept until the exit, so the command cannot start meanwhile.
            let mut state = lock(&shared);
            if woken.is_ok()
                && let Some(report) = state.take()
            {
                let signal = signals.read_signal().ok().flatten();
                give_up(signal.map(|signal| signal.ssi_signo as i32), report);
            }
        };
        spawn_without_signals("bellglass-watch", watch)
            .map(drop)
            .map_err(Error::during("start a thread"))
    }

    /// Returns the report, the first time.
    pub(super) fn end(&self) -> Option<ReportFile> {
        lock(&self.0).take().flatten()
    }
}

fn give_up(signal: Option<i32>, report: Option<ReportFile>) -> ! {
    let (reason, exit_code, hint) = match signal {
        Some(signal) => (
            Reason::NotStarted,
            128 + signal,
            "a signal came before the command had started",
        ),
        None => (
            Reason::Timeout,
            TIMED_OUT,
            "the timeout ran out before the command had started; look for a slow file system",
        ),
    };
    let outcome = Outcome {
        reason,
        exit_code,
        signal,
        ..Outcome::not_started(Some(hint.into()))
    };
    let written = report.map_or(Ok(()), |report| report.write(&outcome));
    // A stalled stderr may be what held the launch up, and the thread that waits for it holds its lock.
    let say = move || {
        print_message(hint);
        written.unwrap_or_else(print_message);
        exit_at_once(exit_code)
    };
    if spawn_without_signals("bellglass-say", say).is_ok() {
        std::thread::sleep(Duration::from_millis(200));
    }
    exit_at_once(exit_code)
}
