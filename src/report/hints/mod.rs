//! Judges how a command ended, and which setting would have helped. No hint is given where the evidence is weak.

mod access;
mod limits;
mod not_started;

use std::time::Duration;

use crate::api::outcome::TIMED_OUT;
use crate::api::outcome::{Outcome, Reason};
use crate::engine::command_spec::CommandSpec;
use crate::engine::init_conn::{InitEvent, Status, Usage};
use crate::engine::instance::Instance;
use crate::engine::running::State;
use crate::limits::Breach;
use crate::stdio::tee::TAIL_BYTES;

/// One command and the sandbox that it ran in.
pub(crate) struct Case<'a> {
    pub(crate) instance: &'a Instance,
    pub(crate) request: &'a CommandSpec,
}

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
            InitEvent::NoDirectory(_) | InitEvent::NoProgram(_) | InitEvent::NoProcess(_) => {
                let (exit_code, hint) = self.why_not_started(last);
                return Outcome {
                    exit_code,
                    hint: Some(hint),
                    ..outcome
                };
            }
            // The kernel, or init for a lost keeper, has killed the command.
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
        } else if let Some(breach) = breach.filter(|_| !outcome.success()) {
            outcome.reason = if breach == Breach::Memory {
                Reason::MemoryLimit
            } else {
                Reason::ProcessLimit
            };
        } else if last != InitEvent::Lost
            && !state.was_killed
            && outcome.signal == Some(libc::SIGKILL)
            && self.used_up_cpu(&outcome)
        {
            outcome.reason = Reason::CpuLimit;
        }
        let was_lost = last == InitEvent::Lost && !state.was_killed && !self.instance.was_ended();
        let lost = || {
            was_lost.then(|| {
                "the process that watched the command was killed, and the command with it"
                    .to_owned()
            })
        };
        outcome.hint = self
            .limit_reached(outcome.reason)
            .or_else(lost)
            .or_else(|| denied_hint(&outcome.denied_hosts));
        outcome
    }

    /// Where `judge` found nothing to say: what the end of the command's `errors` suggests.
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
        if denial.is_some() {
            (outcome.hint, outcome.hint_is_news) = (denial, false);
        } else if !outcome.success() {
            let errors = errors.to_lowercase();
            outcome.hint = self
                .other_user_missed(&errors)
                .or_else(|| self.limit_suspected(outcome, &errors));
        }
    }
}

fn mentions(errors: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| errors.contains(phrase))
}

fn denied_hint(hosts: &[String]) -> Option<String> {
    const MOST_NAMED: usize = 5;
    let named = hosts
        .iter()
        .take(MOST_NAMED)
        .map(|host| format!("{host:?}"))
        .collect::<Vec<_>>()
        .join(", ");
    let more = if hosts.len() > MOST_NAMED {
        " and more"
    } else {
        ""
    };
    (!hosts.is_empty()).then(|| {
        format!(
            "the network refused {named}{more}; add what is needed to `allow_hosts` (--allow-host)"
        )
    })
}
