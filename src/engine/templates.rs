//! Decides when a `Sandbox` has a template: from its second launch in a row until it has been idle for a while.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use nix::unistd::Pid;

use super::instance::Instance;
use super::purpose::Purpose;
use super::start::start;
use super::template::{Basis, ResolvedTemplate, can_serve};
use crate::error::Result;
use crate::host::Host;
use crate::settings::Settings;
use crate::threads::{lock, spawn_without_signals};

/// A template keeps the host's file systems mounted, so it must not idle for long.
const IDLE_TIME: Duration = Duration::from_secs(3);
/// One that serves fewer launches has cost more than it saved.
const BREAK_EVEN: u32 = 3;
const MAX_PAUSE: u32 = 64;

pub(crate) struct Templates {
    pub(super) settings: Arc<Settings>,
    shared: Arc<Shared>,
    owner: Pid,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    closed: Condvar,
}

#[derive(Default)]
struct State {
    template: Option<Arc<ResolvedTemplate>>,
    last_launch: Option<Instant>,
    /// How many launches the template has been taken for.
    uses: u32,
    /// How many launches take the plain path after a template that did not pay, and how many of those are left.
    pause: u32,
    pause_left: u32,
    /// The thread that ends an idle template, and whether it is still at work.
    timer: Option<JoinHandle<()>>,
    has_timer: bool,
    is_closed: bool,
}

/// What a sandbox was built from.
pub(super) enum BuiltFrom {
    Host(Box<Host>),
    Template(Arc<Basis>),
}

impl Templates {
    pub(crate) fn new(settings: Arc<Settings>) -> Self {
        let shared = Arc::<Shared>::default();
        #[cfg(bellglass_test_hooks)]
        if std::env::var_os("BELLGLASS_TEST_TEMPLATE").is_some() {
            lock(&shared.state).last_launch = Some(Instant::now());
        }
        Self {
            settings,
            shared,
            owner: Pid::this(),
        }
    }

    /// Starts a sandbox, from the template if that gives what the plain path would.
    pub(crate) fn start(&self, purpose: &Purpose<'_>) -> Result<Arc<Instance>> {
        self.start_with_origin(purpose)
            .map(|(instance, _)| instance)
    }

    pub(super) fn start_with_origin(
        &self,
        purpose: &Purpose<'_>,
    ) -> Result<(Arc<Instance>, BuiltFrom)> {
        if let Some(template) = self.current() {
            if let Some(instance) = template.start(&self.settings, purpose) {
                return Ok((instance, BuiltFrom::Template(Arc::clone(&template.basis))));
            }
            let mut state = lock(&self.shared.state);
            if state
                .template
                .take_if(|current| Arc::ptr_eq(current, &template))
                .is_some()
            {
                state.note_end();
            }
        }
        start(&self.settings, purpose)
            .map(|(instance, host)| (instance, BuiltFrom::Host(host.into())))
    }

    fn current(&self) -> Option<Arc<ResolvedTemplate>> {
        // In a fork of the caller the lock may be held for ever.
        if !can_serve(&self.settings) || Pid::this() != self.owner {
            return None;
        }
        let mut state = lock(&self.shared.state);
        let is_repeated = state
            .last_launch
            .replace(Instant::now())
            .is_some_and(|last| last.elapsed() < IDLE_TIME);
        if state.template.is_none() && is_repeated {
            if state.pause_left > 0 {
                state.pause_left -= 1;
                return None;
            }
            state.uses = 0;
            // Other threads wait for it, which is no slower than a launch of their own.
            state.template = ResolvedTemplate::build(&self.settings)
                .filter(|_| self.start_timer(&mut state))
                .map(Arc::new);
            if state.template.is_none() {
                state.note_end();
            }
        }
        state.uses = state.uses.saturating_add(1);
        state.template.clone()
    }

    fn start_timer(&self, state: &mut State) -> bool {
        if !state.has_timer {
            let shared = Arc::clone(&self.shared);
            state.timer =
                spawn_without_signals("bellglass-idle", move || shared.end_when_idle()).ok();
            state.has_timer = state.timer.is_some();
        }
        state.has_timer
    }
}

impl State {
    /// After a template that went stale, or could not be built.
    fn note_end(&mut self) {
        self.pause = if self.uses > BREAK_EVEN {
            0
        } else {
            (self.pause * 2).clamp(1, MAX_PAUSE)
        };
        self.pause_left = self.pause;
    }
}

impl Shared {
    fn end_when_idle(&self) {
        let mut state = lock(&self.state);
        while let Some(left) = state
            .last_launch
            .and_then(|last| IDLE_TIME.checked_sub(last.elapsed()))
            && !state.is_closed
        {
            state = self
                .closed
                .wait_timeout(state, left)
                .unwrap_or_else(PoisonError::into_inner)
                .0;
        }
        (state.template, state.has_timer) = (None, false);
    }
}

impl Drop for Templates {
    fn drop(&mut self) {
        if Pid::this() != self.owner {
            // The timer's thread does not exist here.
            return std::mem::forget(Arc::clone(&self.shared));
        }
        let mut state = lock(&self.shared.state);
        state.is_closed = true;
        let timer = state.timer.take();
        drop(state);
        self.shared.closed.notify_one();
        timer.map(JoinHandle::join);
    }
}
