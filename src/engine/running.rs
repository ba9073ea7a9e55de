//! What a command's waiter and its timer share: the means to end it, by ever firmer steps.

use std::os::fd::AsFd;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::init_conn::{InitConn, InitEvent};
use super::instance::Instance;
use crate::sys::protocol;
use crate::threads::lock;

/// How long a command has to clean up after the SIGTERM of its timeout.
const GRACE: Duration = Duration::from_secs(1);
/// How long init has to confirm a kill before the whole sandbox is ended.
const LAST_RESORT: Duration = Duration::from_secs(10);

pub(crate) struct RunningCommand {
    pub(crate) instance: Arc<Instance>,
    pub(crate) conn: Arc<InitConn>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct State {
    is_over: bool,
    pub(crate) timed_out: bool,
    pub(crate) was_killed: bool,
    pub(crate) was_signaled: bool,
}

impl RunningCommand {
    pub(crate) fn new(instance: Arc<Instance>, conn: Arc<InitConn>) -> Arc<Self> {
        Arc::new(Self {
            instance,
            conn,
            state: Mutex::default(),
            changed: Condvar::new(),
        })
    }

    /// A command that has gone needs no signal, so a closed line is no failure.
    pub(crate) fn signal(&self, signal: u64) {
        let mut state = lock(&self.state);
        state.was_signaled |= !matches!(
            signal as i32,
            libc::SIGCONT | libc::SIGSTOP | libc::SIGTSTP | libc::SIGWINCH
        );
        let _ = self.conn.ask(protocol::SIGNAL, signal, &[]);
    }

    /// Returns when the command's end is known or is there to be read.
    pub(crate) fn kill(&self) {
        let mut state = lock(&self.state);
        state.was_killed = true;
        let _ = self.conn.ask(protocol::KILL, 0, &[]);
        if !state.is_over {
            drop(state);
            if !self.conn.wait(
                self.instance.init.as_fd(),
                Some(Instant::now() + LAST_RESORT),
            ) {
                self.instance.init.killer()();
            }
        }
    }

    /// Tells the timer that the command's end has been read, and returns what was done to it.
    pub(crate) fn conclude(&self) -> State {
        let mut state = lock(&self.state);
        state.is_over = true;
        self.changed.notify_all();
        *state
    }

    /// The timer's thread. It sends only while it holds the state, so never on a line that has passed to the next command.
    pub(crate) fn enforce(&self, timeout: Duration) {
        for (wait, order) in [
            (timeout, Some(protocol::TERMINATE)),
            (GRACE, Some(protocol::KILL)),
            (LAST_RESORT, None),
        ] {
            let waited = self
                .changed
                .wait_timeout_while(lock(&self.state), wait, |state| !state.is_over);
            let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
            if state.is_over || self.has_ended_unread() {
                return;
            }
            state.timed_out = true;
            match order {
                Some(order) => _ = self.conn.ask(order, 0, &[]),
                None => self.instance.init.killer()(),
            }
        }
    }

    fn has_ended_unread(&self) -> bool {
        self.conn
            .wait(self.instance.init.as_fd(), Some(Instant::now()))
            && self.conn.peek() != InitEvent::Stopped
    }

    /// Takes the next message. Its being the last is noted in the same step, so the timer cannot miss both.
    pub(crate) fn take(&self) -> InitEvent {
        let mut state = lock(&self.state);
        let message = self.conn.take(&mut Vec::new());
        state.is_over = message != InitEvent::Stopped;
        message
    }
}
