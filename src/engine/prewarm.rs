//! Sandboxes launched ahead of time by a thread of the caller, each used once.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use nix::unistd::Pid;

use super::instance::Instance;
use super::purpose::Purpose;
use super::slot::{Release, Slot};
use super::template::Basis;
use super::templates::{BuiltFrom, Templates};
use crate::error::{Error, Result};
use crate::host::{Caller, CallerState};
use crate::threads::{lock, spawn_without_signals};

/// A launch would compete with the start of the command that made room for it, so it waits this long for its end.
const REFILL_DELAY: Duration = Duration::from_millis(3);

pub(crate) struct Pool {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
    owner: Pid,
}

struct Shared {
    templates: Arc<Templates>,
    state: Mutex<PoolState>,
    changed: Condvar,
}

#[derive(Default)]
struct PoolState {
    spares: VecDeque<Spare>,
    /// Used or stale, and waiting to be ended.
    retired: Vec<Arc<Instance>>,
    /// The last launch failed. The next command launches for itself, which reports why.
    is_stalled: bool,
    is_closed: bool,
}

/// A sandbox, and the caller and host that it was built for.
struct Spare {
    instance: Arc<Instance>,
    basis: Arc<Basis>,
}

impl Spare {
    fn launch(templates: &Templates) -> Result<Self> {
        let purpose = Purpose::prewarmed(&templates.settings.command_limits());
        let caller_state = CallerState::now().ok();
        let (instance, built_from) = templates.start_with_origin(&purpose)?;
        let basis = match built_from {
            BuiltFrom::Template(basis) => basis,
            BuiltFrom::Host(host) => {
                let (caller, basis) = (host.caller.clone(), Basis::new(*host, caller_state));
                // The first check is the slow one, so it is made here and not by the command.
                basis.holds_for(&caller);
                Arc::new(basis)
            }
        };
        Ok(Self { instance, basis })
    }

    fn is_fresh(&self, caller: &Caller) -> bool {
        self.instance.is_alive() && self.basis.holds_for(caller)
    }
}

impl Pool {
    pub(crate) fn start(templates: Arc<Templates>) -> Result<Self> {
        let shared = Arc::new(Shared {
            templates,
            state: Mutex::default(),
            changed: Condvar::new(),
        });
        let worker = Arc::clone(&shared);
        let thread = spawn_without_signals("bellglass-warm", move || worker.keep_filled())
            .map_err(Error::during("start a thread"))?;
        Ok(Self {
            shared,
            thread: Some(thread),
            owner: Pid::this(),
        })
    }

    /// A spare that is what a launch would give now, if there is one.
    pub(crate) fn slot(&self) -> Option<Slot> {
        if Pid::this() != self.owner {
            return None;
        }
        let caller = Caller::now();
        loop {
            let mut state = lock(&self.shared.state);
            state.is_stalled = false;
            let spare = state.spares.pop_front();
            drop(state);
            self.shared.changed.notify_one();
            let spare = spare?;
            if spare.is_fresh(&caller) {
                let shared = Arc::clone(&self.shared);
                let release = Release::Retire(Box::new(move |instance| shared.retire(instance)));
                return Some(Slot::under_init(spare.instance, release));
            }
            self.shared.retire(spare.instance);
        }
    }
}

impl Shared {
    fn retire(&self, instance: Arc<Instance>) {
        let mut state = lock(&self.state);
        if state.is_closed {
            drop(state);
            instance.end();
        } else {
            state.retired.push(instance);
            self.changed.notify_one();
        }
    }

    fn wants_spare(&self, state: &PoolState) -> bool {
        state.spares.len() < self.templates.settings.prewarm
            && !state.is_stalled
            && !state.is_closed
    }

    fn keep_filled(&self) {
        loop {
            let mut state = self.wait_for_work();
            let (retired, wants_spare, is_closed) = (
                std::mem::take(&mut state.retired),
                self.wants_spare(&state),
                state.is_closed,
            );
            drop(state);
            if wants_spare {
                let spare = Spare::launch(&self.templates);
                let mut state = lock(&self.state);
                state.is_stalled = spare.is_err();
                state.spares.extend(spare);
            }
            retired.iter().for_each(|instance| instance.end());
            if is_closed {
                return;
            }
        }
    }

    fn wait_for_work(&self) -> MutexGuard<'_, PoolState> {
        let is_quiet = |state: &mut PoolState| state.retired.is_empty() && !state.is_closed;
        let mut state = lock(&self.state);
        if is_quiet(&mut state) && !self.wants_spare(&state) {
            state = self
                .changed
                .wait_while(state, |state| is_quiet(state) && !self.wants_spare(state))
                .unwrap_or_else(PoisonError::into_inner);
            state = self
                .changed
                .wait_timeout_while(state, REFILL_DELAY, is_quiet)
                .unwrap_or_else(PoisonError::into_inner)
                .0;
        }
        state
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if Pid::this() != self.owner {
            return std::mem::forget(self.thread.take());
        }
        lock(&self.shared.state).is_closed = true;
        self.shared.changed.notify_one();
        self.thread.take().map(JoinHandle::join);
        lock(&self.shared.state).spares.clear();
    }
}
