//! Waits for a command's end and runs its teardown.
//!
//! A quick teardown runs in whichever call finds that the command has ended. A slow one gets a thread, so that a call
//! with a deadline never blocks on it.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
#[cfg(feature = "cli")]
use std::time::Duration;
use std::time::Instant;

use nix::poll::{PollFd, PollFlags};
use nix::sys::eventfd::{EfdFlags, EventFd};

use super::init_conn::InitEvent;
use super::running::{KILL_TIMEOUT, RunningCommand};
use super::slot::Release;
use super::teardown::{Finished, Teardown};
use crate::sys::poll::poll_until;
use crate::threads::{lock, spawn_builder_without_signals};

/// Dropping it kills the command, and returns after the teardown.
pub(crate) struct Waiter {
    pub(crate) command: Arc<RunningCommand>,
    teardown: Arc<Mutex<Teardown>>,
    background: Option<Background>,
    /// Set when a command with a terminal has been stopped, until the reader clears it.
    pub(crate) has_stopped: bool,
    pub(crate) finished: Option<Finished>,
    /// When `wait_until` has to start the guard watcher.
    pub(crate) watcher_due: Option<Instant>,
}

struct Background {
    ready: Arc<ReadyFd>,
    thread: Option<JoinHandle<Finished>>,
}

/// An eventfd that counts one for each stop of the command, and stays readable once the teardown is complete.
pub(super) struct ReadyFd {
    fd: EventFd,
    is_done: AtomicBool,
}

impl ReadyFd {
    pub(super) fn new() -> nix::Result<Self> {
        let flags = EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK | EfdFlags::EFD_SEMAPHORE;
        Ok(Self {
            fd: EventFd::from_flags(flags)?,
            is_done: AtomicBool::new(false),
        })
    }

    fn notify(&self) {
        // It fails only if the count overflows, and then the descriptor is readable anyway.
        let _ = self.fd.write(1);
    }
}

/// Wakes the waiting thread when the teardown's thread ends, even by a panic.
struct NotifyOnExit(Arc<ReadyFd>);

impl Drop for NotifyOnExit {
    fn drop(&mut self) {
        self.0.is_done.store(true, Ordering::SeqCst);
        self.0.notify();
    }
}

impl Waiter {
    /// With `ready`, the teardown gets a thread. If none can be started, it runs in the caller's.
    pub(super) fn new(
        teardown: Teardown,
        ready: Option<ReadyFd>,
        watcher_due: Option<Instant>,
    ) -> Self {
        let command = Arc::clone(&teardown.command);
        let teardown = Arc::new(Mutex::new(teardown));
        let background = ready.and_then(|ready| Background::start(&command, &teardown, ready).ok());
        Self {
            command,
            teardown,
            background,
            has_stopped: false,
            finished: None,
            watcher_due,
        }
    }

    /// Returns when the teardown is complete, or at `deadline`.
    pub(crate) fn wait_until(&mut self, deadline: Option<Instant>) {
        while self.finished.is_none() {
            match self.next_event(deadline.into_iter().chain(self.watcher_due).min()) {
                Some(WaitEvent::Stopped) => self.has_stopped = true,
                Some(WaitEvent::Finished(finished)) => self.finished = Some(*finished),
                None => match self.watcher_due.take_if(|due| *due <= Instant::now()) {
                    Some(due) => self.command.slot.instance.watch_guards(Some(due)),
                    None => return,
                },
            }
        }
        self.watcher_due = None;
    }

    fn next_event(&mut self, deadline: Option<Instant>) -> Option<WaitEvent> {
        match &mut self.background {
            Some(background) => background.next_event(deadline),
            None => next_event(&self.command, &self.teardown, deadline),
        }
    }

    /// Returns when the command's processes are dead. It does not wait for the teardown.
    pub(crate) fn kill(&self) {
        let command = &self.command;
        command.send_kill();
        let has_ended = match self.background {
            Some(_) => command.wait_for_end(KILL_TIMEOUT).has_ended(),
            None => {
                command.progress().has_ended()
                    || command.poll_event(Some(Instant::now() + KILL_TIMEOUT))
            }
        };
        if !has_ended {
            command.kill_sandbox();
        }
    }

    /// When a caller that has to answer a signal or the timeout should stop waiting for the teardown.
    #[cfg(feature = "cli")]
    pub(crate) fn teardown_deadline(&self) -> Option<Instant> {
        /// A teardown that is cut short skips the git audit, so only a signal that is meant for it gets less.
        const PATIENCE: Duration = Duration::from_secs(10);
        let progress = self.command.progress();
        // An apply may take long, and only a signal that is meant for it may cut it short.
        if self.command.slot.instance.draft.is_some()
            && progress
                .end
                .is_some_and(|(_, ended)| progress.signaled < Some(ended))
        {
            return None;
        }
        // The end of a command that still runs can be no earlier than this.
        let ended = progress.end.map_or_else(Instant::now, |(_, when)| when);
        let by_signal = progress.signaled.map(|sent| match sent > ended {
            true => sent + Duration::from_secs(1),
            false => ended + PATIENCE,
        });
        let by_timeout = self.command.deadline().map(|due| due.max(ended) + PATIENCE);
        by_signal.into_iter().chain(by_timeout).min()
    }

    /// The outcome of a command that has ended, without what its teardown would add.
    #[cfg(feature = "cli")]
    pub(crate) fn outcome_so_far(&self) -> Option<crate::api::outcome::Outcome> {
        let (last, _) = self.command.progress().end?;
        let mut outcome = super::outcome::outcome_of(
            &self.command,
            super::outcome::Ending::of(&self.command, last),
        );
        outcome.note_loss(match self.command.slot.instance.guards.has_git_to_audit() {
            true => "the clean-up was cut short, so git's files may not have been audited; check the project before you run git in it",
            false => "the clean-up was cut short; the next run removes what is left",
        });
        Some(outcome)
    }

    /// Kills the command if it still runs, and returns after the teardown.
    pub(crate) fn kill_and_wait(&mut self) {
        self.wait_until(Some(Instant::now()));
        if self.finished.is_none() {
            if !self.command.progress().has_ended() {
                self.kill();
            }
            self.command.release();
            self.wait_until(None);
        }
        self.command.release();
    }

    /// One of these is readable when `wait_until` has something to do. The first alone is enough unless the caller has
    /// forked, since the copy may hold init's end of the connection open.
    pub(crate) fn fds(&self) -> [BorrowedFd<'_>; 2] {
        let slot = &self.command.slot;
        match &self.background {
            Some(background) => [background.ready.fd.as_fd(); 2],
            None => [slot.conn.as_fd(), slot.instance.init.as_fd()],
        }
    }
}

enum WaitEvent {
    Stopped,
    Finished(Box<Finished>),
}

fn next_event(
    command: &RunningCommand,
    teardown: &Mutex<Teardown>,
    deadline: Option<Instant>,
) -> Option<WaitEvent> {
    if !command.poll_event(deadline) {
        return None;
    }
    Some(match command.read_event() {
        InitEvent::Stopped => WaitEvent::Stopped,
        last => WaitEvent::Finished(Box::new(lock(teardown).run(last))),
    })
}

impl Background {
    fn start(
        command: &Arc<RunningCommand>,
        teardown: &Arc<Mutex<Teardown>>,
        ready: ReadyFd,
    ) -> std::io::Result<Self> {
        let (command, teardown, ready) =
            (Arc::clone(command), Arc::clone(teardown), Arc::new(ready));
        let on_exit = NotifyOnExit(Arc::clone(&ready));
        let work = move || loop {
            match next_event(&command, &teardown, None) {
                Some(WaitEvent::Finished(finished)) => return *finished,
                _ => on_exit.0.notify(),
            }
        };
        let builder = std::thread::Builder::new().name("bellglass-wait".into());
        Ok(Self {
            ready,
            thread: Some(spawn_builder_without_signals(builder, work)?),
        })
    }

    fn next_event(&mut self, deadline: Option<Instant>) -> Option<WaitEvent> {
        let mut fds = [PollFd::new(self.ready.fd.as_fd(), PollFlags::POLLIN)];
        let is_readable = poll_until(&mut fds, deadline);
        // If `poll` fails, a wait without a deadline can still join the thread.
        if self.ready.is_done.load(Ordering::SeqCst) || (is_readable.is_err() && deadline.is_none())
        {
            let joined = self.thread.take()?.join();
            let finished = joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            return Some(WaitEvent::Finished(Box::new(finished)));
        }
        // The thread sets `is_done` before its last count, so a count that `poll` saw stands for a stop.
        (is_readable == Ok(true) && self.ready.fd.read().is_ok()).then_some(WaitEvent::Stopped)
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        if self.command.slot.instance.check_owner().is_err() {
            // After `fork` the threads do not exist here, so they can be neither joined nor detached.
            std::mem::forget(self.background.take());
            if let Ok(mut teardown) = self.teardown.try_lock() {
                std::mem::forget(teardown.timer.take());
            }
            return;
        }
        self.kill_and_wait();
        let slot = &self.command.slot;
        if let Release::Keep(ticket) = &slot.release {
            // A subreaper stays tied to a terminal that it has had, and after a failed start it has one more event.
            let left_nothing = self.finished.as_ref().is_some_and(|end| end.left_nothing);
            if left_nothing && self.command.spec.terminal.is_none() {
                ticket.give_back(&slot.conn);
            } else {
                slot.conn.hang_up();
            }
        }
    }
}
