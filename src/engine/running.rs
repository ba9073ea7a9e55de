//! A command that has been started: signals, the timeout, and the events that init sends about it.

use std::os::fd::AsFd;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::command_spec::CommandSpec;
use super::init_conn::InitEvent;
use super::slot::Slot;
use crate::api::outcome::{Outcome, Reason};
use crate::report::hints::HintContext;
use crate::sys::protocol;
use crate::threads::lock;

/// How long a command has to clean up after the SIGTERM of its timeout.
const GRACE_PERIOD: Duration = Duration::from_secs(1);
/// How long init has to confirm a kill before the whole sandbox is killed.
pub(super) const KILL_TIMEOUT: Duration = Duration::from_secs(10);

/// How long a stalled reader of the output may delay the outcome of a command that was signaled or hit a limit.
pub(crate) const FINAL_FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// Shared by the command's handle, its timer thread and its teardown.
pub(crate) struct RunningCommand {
    pub(crate) slot: Slot,
    pub(crate) spec: CommandSpec,
    pub(super) started: Instant,
    progress: Mutex<Progress>,
    ended: Condvar,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Progress {
    /// The last event, and when it was read.
    pub(super) end: Option<(InitEvent, Instant)>,
    pub(super) timed_out: bool,
    pub(crate) was_killed: bool,
    /// When it was last sent a signal that usually ends a process.
    pub(crate) signaled: Option<Instant>,
    /// Its owner has let go of it, so its connection may serve another command.
    is_released: bool,
}

impl Progress {
    pub(super) fn has_ended(&self) -> bool {
        self.end.is_some()
    }
}

impl RunningCommand {
    pub(super) fn new(slot: Slot, spec: CommandSpec, started: Instant) -> Self {
        Self {
            slot,
            spec,
            started,
            progress: Mutex::default(),
            ended: Condvar::new(),
        }
    }

    pub(crate) fn progress(&self) -> Progress {
        *lock(&self.progress)
    }

    /// When the timeout runs out.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        let timeout = self.spec.limits.timeout;
        self.started
            .checked_add(timeout)
            .filter(|_| !timeout.is_zero())
    }

    pub(crate) fn hint_context(&self) -> HintContext<'_> {
        let instance = &self.slot.instance;
        HintContext {
            policy: &instance.policy,
            backend: &instance.backend,
            environment: &instance.environment,
            tree_limits: &instance.tree_limits,
            hard_cpu_seconds: instance.hard_limits[1],
            words: &self.spec.words,
            limits: &self.spec.limits,
            directory: self.spec.start_directory(instance),
        }
    }

    /// A closed connection is no failure, since a command that has gone needs no signal.
    fn send(&self, kind: u64, argument: u64) {
        let _ = self.slot.conn.ask(kind, argument, &[]);
    }

    pub(crate) fn signal(&self, signal: i32) {
        let mut progress = lock(&self.progress);
        if !matches!(
            signal,
            libc::SIGCONT | libc::SIGSTOP | libc::SIGTSTP | libc::SIGWINCH
        ) {
            progress.signaled = Some(Instant::now());
        }
        if !progress.is_released && !progress.has_ended() {
            self.send(protocol::SIGNAL, signal as u64);
        }
    }

    pub(crate) fn send_kill(&self) {
        let mut progress = lock(&self.progress);
        progress.was_killed = true;
        if !progress.is_released {
            self.send(protocol::KILL, 0);
        }
    }

    /// Nothing is sent to it after this.
    pub(super) fn release(&self) {
        lock(&self.progress).is_released = true;
    }

    /// How much longer a stalled reader of the output may delay the outcome, beyond `FINAL_FLUSH_TIMEOUT`.
    pub(crate) fn time_to_flush(&self, outcome: Option<&Outcome>) -> Duration {
        let progress = self.progress();
        let hit_limit = matches!(
            outcome.map(|outcome| outcome.reason),
            Some(Reason::Timeout | Reason::MemoryLimit | Reason::ProcessLimit)
        );
        match self.deadline() {
            _ if hit_limit
                || progress.was_killed
                || progress.is_released
                || progress.signaled.is_some() =>
            {
                Duration::ZERO
            }
            Some(deadline) => deadline.saturating_duration_since(Instant::now()),
            None => Duration::MAX,
        }
    }

    pub(super) fn kill_sandbox(&self) {
        self.slot.instance.init.killer()();
    }

    /// Whether an event can be read before `deadline`.
    pub(super) fn poll_event(&self, deadline: Option<Instant>) -> bool {
        self.slot
            .conn
            .wait(self.slot.instance.init.as_fd(), deadline)
    }

    /// Reads the event that `poll_event` announced. It holds the lock, so the timer sees either the event or its effect.
    pub(super) fn read_event(&self) -> InitEvent {
        let mut progress = lock(&self.progress);
        let event = self.slot.conn.take(&mut Vec::new());
        if event != InitEvent::Stopped {
            progress.end = Some((event, Instant::now()));
            self.ended.notify_all();
        }
        event
    }

    /// Waits up to `timeout` for another thread to read the last event.
    pub(super) fn wait_for_end(&self, timeout: Duration) -> MutexGuard<'_, Progress> {
        let is_running = |progress: &mut Progress| !progress.has_ended();
        let waited = self
            .ended
            .wait_timeout_while(lock(&self.progress), timeout, is_running);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    /// The timer thread: SIGTERM, then SIGKILL, then the end of the whole sandbox.
    ///
    /// It sends only while it holds the lock, so never to a subreaper that has gone on to the next command.
    pub(super) fn enforce_timeout(&self) {
        let steps = [
            (self.spec.limits.timeout, Some(protocol::TERMINATE)),
            (GRACE_PERIOD, Some(protocol::KILL)),
            (KILL_TIMEOUT, None),
        ];
        for (delay, request) in steps {
            let mut progress = self.wait_for_end(delay);
            if progress.has_ended() || self.has_unread_end() {
                return;
            }
            progress.timed_out = true;
            match request {
                Some(request) => self.send(request, 0),
                None => self.kill_sandbox(),
            }
        }
    }

    fn has_unread_end(&self) -> bool {
        self.poll_event(Some(Instant::now())) && self.slot.conn.peek() != InitEvent::Stopped
    }
}
