//! What happens between a command's end and its outcome, in order.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Instant;

use super::init_conn::InitEvent;
use super::instance::Baseline;
use super::outcome::{Ending, outcome_of};
use super::running::RunningCommand;
use super::slot::{Release, Slot};
use crate::api::outcome::Outcome;
use crate::stdio::read_only_reopen::ReadOnlyReopen;

pub(super) struct Teardown {
    pub(super) command: Arc<RunningCommand>,
    pub(super) baseline: Baseline,
    pub(super) started: Instant,
    pub(super) timer: Option<JoinHandle<()>>,
    pub(super) reopened: Vec<ReadOnlyReopen>,
}

/// A command whose teardown is complete.
pub(crate) struct Finished {
    /// None if the session died under the command.
    pub(crate) outcome: Option<Outcome>,
    pub(super) left_nothing: bool,
}

impl Teardown {
    /// Whether it may remove directories, walk the project or drain the network, and so needs a thread of its own.
    pub(super) fn is_slow(slot: &Slot) -> bool {
        let instance = &slot.instance;
        !instance.policy.git.is_empty() || (!slot.is_in_session() && instance.is_slow_to_end())
    }

    /// `last` is the last event about the command.
    pub(super) fn run(&mut self, last: InitEvent) -> Finished {
        let Slot {
            instance, release, ..
        } = &self.command.slot;

        // 1. Read the counters, which go with the sandbox's resources.
        let (breach, denied_hosts) = instance.events_since(std::mem::take(&mut self.baseline));
        let progress = self.command.progress();
        let ending = Ending {
            last,
            progress,
            breach,
            denied_hosts,
            wall: self.started.elapsed(),
            was_ended: instance.was_ended(),
        };
        let session_died = last == InitEvent::Lost
            && self.command.slot.is_in_session()
            && !(breach.is_some() || progress.timed_out || progress.was_killed)
            && !(instance.responds() || instance.was_ended());

        // 2. End the sandbox, unless it is a session.
        let left_nothing = matches!(
            last,
            InitEvent::Exited {
                left_processes: false,
                ..
            }
        );
        match release {
            Release::Retire(retire) if left_nothing => retire(Arc::clone(instance)),
            Release::End | Release::Retire(_) => instance.end(),
            Release::Keep(ticket) => ticket.note_end(),
        }

        // 3. Release what was held for the command alone. The timer returns as soon as it sees the end.
        if let Some(timer) = self.timer.take() {
            let _ = timer.join();
        }
        for file in self.reopened.drain(..) {
            file.hand_back();
        }

        // 4. Audit git's directories. Outside a session, no process is left that could change them again.
        let mut outcome = outcome_of(&self.command, ending);
        let findings = instance
            .git_audit
            .look(&instance.policy.git, self.started.elapsed());
        outcome
            .warnings
            .extend(findings.iter().map(ToString::to_string));

        Finished {
            outcome: (!session_died).then_some(outcome),
            left_nothing,
        }
    }
}
