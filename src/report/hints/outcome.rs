//! Builds a command's outcome, and tries the hints in order.

use std::time::Duration;

use super::context::Case;
use super::hint::Hint;
use crate::api::outcome::TIMED_OUT;
use crate::api::outcome::{Outcome, Reason};
use crate::engine::init_conn::{InitEvent, Status, Usage};
use crate::engine::running::State;
use crate::limits::Breach;
use crate::stdio::tee::TAIL_BYTES;

impl Case<'_> {
    /// The outcome as far as the kernel tells it.
    pub(crate) fn judge(
        &self,
        last: InitEvent,
        state: State,
        breach: Option<Breach>,
        wall: Duration,
        denied_hosts: Vec<String>,
    ) -> Outcome {
        let mut outcome = Outcome {
            wall_ms: wall.as_secs_f64() * 1e3,
            denied_hosts,
            warnings: self.instance.policy.warnings.clone(),
            layers: self.instance.layers.clone(),
            ..Outcome::not_started(None)
        };
        let (status, usage) = match last {
            InitEvent::Exited { status, usage, .. } => (status, usage),
            InitEvent::NoDirectory(cause) => return not_started(outcome, self.chdir_failed(cause)),
            InitEvent::NoProgram(cause) => return not_started(outcome, self.exec_failed(cause)),
            InitEvent::NoProcess(cause) => return not_started(outcome, self.fork_failed(cause)),
            // The kernel has killed the command, or init has because its subreaper died.
            _ => (Status::Signal(libc::SIGKILL as u8), Usage::default()),
        };
        (outcome.cpu_ms, outcome.max_rss_kb) = (usage.cpu.as_secs_f64() * 1e3, usage.max_rss_kb);
        (outcome.reason, outcome.exit_code, outcome.signal) = match status {
            Status::Code(code) => (Reason::Exited, code.into(), None),
            Status::Signal(signal) => (
                Reason::Signaled,
                128 + i32::from(signal),
                Some(signal.into()),
            ),
        };
        if state.timed_out {
            (outcome.reason, outcome.exit_code) = (Reason::Timeout, TIMED_OUT);
        } else if let Some(breach) = breach
            && !outcome.success()
        {
            outcome.reason = match breach {
                Breach::Memory => Reason::MemoryLimit,
                Breach::Processes => Reason::ProcessLimit,
            };
        } else if last != InitEvent::Lost
            && !state.was_killed
            && outcome.signal == Some(libc::SIGKILL)
            && self.used_up_cpu(&outcome)
        {
            outcome.reason = Reason::CpuLimit;
        }
        let was_lost = last == InitEvent::Lost && !state.was_killed && !self.instance.was_ended();
        let hint = match self.limit_reached(outcome.reason) {
            None if was_lost => Some(Hint::ParentKilled),
            None if !outcome.denied_hosts.is_empty() => {
                Some(Hint::HostsDenied(outcome.denied_hosts.clone()))
            }
            hint => hint,
        };
        outcome.hint = hint.map(|hint| hint.to_string());
        outcome
    }

    /// If `outcome` has no hint yet, adds the one that the end of the command's stderr suggests.
    pub(crate) fn add_hint(&self, outcome: &mut Outcome, errors: &[u8]) {
        if outcome.hint.is_some() {
            return;
        }
        let errors = String::from_utf8_lossy(&errors[errors.len().saturating_sub(TAIL_BYTES)..]);
        let denial = if outcome.success() {
            self.git_config_unsaved(&errors)
        } else {
            self.access_denied(&errors)
        };
        if let Some(hint) = denial {
            (outcome.hint, outcome.hint_is_news) = (Some(hint.to_string()), false);
        } else if !outcome.success() {
            let errors = errors.to_lowercase();
            outcome.hint = self
                .unmapped_id(&errors)
                .or_else(|| self.limit_suspected(outcome, &errors))
                .map(|hint| hint.to_string());
        }
    }
}

fn not_started(outcome: Outcome, (exit_code, hint): (i32, Hint)) -> Outcome {
    Outcome {
        exit_code,
        hint: Some(hint.to_string()),
        ..outcome
    }
}
