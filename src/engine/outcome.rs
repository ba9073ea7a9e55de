//! Turns what init and the limits reported into an `Outcome`.

use std::time::Duration;

use super::init_conn::{InitEvent, Status, Usage};
use super::instance::{Events, Instance};
use super::running::{Progress, RunningCommand};
use crate::api::outcome::{Layers, Outcome, Reason, TIMED_OUT, TreeLimits};
use crate::limits::{Breach, Mechanism};

/// What is known when a command has ended.
pub(super) struct Ending {
    pub(super) last: InitEvent,
    pub(super) progress: Progress,
    pub(super) events: Events,
    pub(super) wall: Duration,
    /// The caller had ended the sandbox before the teardown began.
    pub(super) was_ended: bool,
}

impl Ending {
    /// Without the sandbox's counters.
    pub(super) fn of(command: &RunningCommand, last: InitEvent) -> Self {
        Self {
            last,
            progress: command.progress(),
            events: Events::default(),
            wall: command.started.elapsed(),
            was_ended: command.slot.instance.was_ended(),
        }
    }
}

/// The hint here rests on the kernel's reports alone. One from the command's errors may be added later.
pub(super) fn outcome_of(command: &RunningCommand, ending: Ending) -> Outcome {
    let (instance, hints) = (&command.slot.instance, command.hint_context());
    let Ending { last, progress, .. } = ending;
    let mut outcome = Outcome {
        wall_ms: ending.wall.as_secs_f64() * 1e3,
        denied_hosts: ending.events.denied_hosts,
        contacted_hosts: ending.events.contacted_hosts,
        denied_paths: ending.events.trace.paths,
        warnings: instance.warnings(),
        layers: layers(instance),
        ..Outcome::not_started(None)
    };
    outcome
        .warnings
        .extend(hints.tool_warnings().chain(ending.events.trace.warning));
    let (status, usage) = match last {
        InitEvent::Exited { status, usage, .. } => (status, usage),
        InitEvent::NotStarted(failure) => {
            let (exit_code, hint) =
                hints.why_not_started(failure, &command.spec.program_paths(instance));
            return Outcome {
                exit_code,
                hint: Some(hint),
                ..outcome
            };
        }
        // The connection was lost, so the kernel has killed the command, or init has after its subreaper died.
        _ => (Status::Signal(libc::SIGKILL as u8), Usage::default()),
    };
    outcome.cpu_ms = usage.cpu.as_secs_f64() * 1e3;
    outcome.max_rss_kb = usage.max_rss_kb;
    (outcome.reason, outcome.exit_code, outcome.signal) = match status {
        Status::Code(code) => (Reason::Exited, code.into(), None),
        Status::Signal(signal) => (
            Reason::Signaled,
            128 + i32::from(signal),
            Some(signal.into()),
        ),
    };

    let was_killed_by_kernel =
        last != InitEvent::Lost && !progress.was_killed && outcome.signal == Some(libc::SIGKILL);
    match ending.events.breach {
        _ if progress.timed_out => {
            (outcome.reason, outcome.exit_code) = (Reason::Timeout, TIMED_OUT)
        }
        Some(Breach::Memory) if !outcome.success() => outcome.reason = Reason::MemoryLimit,
        Some(Breach::Processes) if !outcome.success() => outcome.reason = Reason::ProcessLimit,
        _ if was_killed_by_kernel && hints.used_up_cpu(&outcome) => {
            outcome.reason = Reason::CpuLimit
        }
        _ => {}
    }
    let lost_parent = last == InitEvent::Lost && !progress.was_killed && !ending.was_ended;
    outcome.hint = match ending.events.breach {
        Some(Breach::Unwatched(cause)) if outcome.reason == Reason::Signaled => {
            Some(hints.for_unwatched(cause))
        }
        _ => hints.for_ending(&outcome, lost_parent),
    };
    match instance.guards.lost() {
        Some(lost) if outcome.reason == Reason::Signaled => {
            outcome.hint = Some(lost.to_string());
        }
        lost => outcome.warnings.extend(lost.map(|lost| lost.to_string())),
    }
    outcome
}

fn layers(instance: &Instance) -> Layers {
    Layers {
        isolation: instance.backend.isolation(),
        seccomp: instance.policy.protection.seccomp,
        landlock_abi: instance.policy.protection.landlock_abi,
        tree_limits: match instance.limits_held_by {
            Mechanism::None => TreeLimits::None,
            Mechanism::Cgroup => TreeLimits::Cgroup,
            Mechanism::Watchdog => TreeLimits::Watchdog,
        },
        not_enforced: instance.gaps.iter().map(ToString::to_string).collect(),
    }
}
