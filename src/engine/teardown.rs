//! What happens between a command's end and its outcome, in order.

use std::sync::Arc;
use std::thread::JoinHandle;

use super::init_conn::InitEvent;
use super::instance::Baseline;
use super::outcome::{Ending, outcome_of};
use super::running::{FINAL_FLUSH_TIMEOUT, RunningCommand};
use super::slot::{Release, Slot};
use crate::api::outcome::Outcome;
use crate::stdio::read_only_reopen::ReadOnlyReopen;
use crate::stdio::streams::Transcript;

const STUCK: &str = "a killed process of the command still waits in the kernel, as it would for a stalled mount; it ends when that returns";

pub(super) struct Teardown {
    pub(super) command: Arc<RunningCommand>,
    pub(super) baseline: Baseline,
    pub(super) timer: Option<JoinHandle<()>>,
    pub(super) reopened: Vec<ReadOnlyReopen>,
    /// Present if the teardown is to pass on the output.
    pub(super) transcript: Option<Transcript>,
}

/// A command whose teardown is complete.
pub(crate) struct Finished {
    /// None if the session died under the command.
    pub(crate) outcome: Option<Outcome>,
    pub(super) left_nothing: bool,
    /// The transcript, if the teardown has flushed it.
    pub(crate) flushed: Option<Transcript>,
}

impl Teardown {
    /// Whether it may remove directories, walk the project or drain the network, and so needs a thread of its own.
    pub(super) fn is_slow(slot: &Slot) -> bool {
        let instance = &slot.instance;
        instance.guards.has_git_to_audit()
            || instance.draft.is_some()
            || (!slot.is_in_session() && instance.is_slow_to_end())
    }

    /// `last` is the last event about the command.
    pub(super) fn run(&mut self, last: InitEvent) -> Finished {
        let Slot {
            instance, release, ..
        } = &self.command.slot;

        // 1. Read the counters, which go with the sandbox's resources.
        let events = instance.events_since(std::mem::take(&mut self.baseline));
        let ending = Ending {
            events,
            ..Ending::of(&self.command, last)
        };
        let (progress, breach) = (ending.progress, ending.events.breach);
        let lost_guard = instance.guards.lost();
        let session_died = last == InitEvent::Lost
            && lost_guard.is_none()
            && self.command.slot.is_in_session()
            && !(breach.is_some() || progress.timed_out || progress.was_killed)
            && !(instance.responds() || instance.was_ended());

        // 2. End the sandbox's processes, unless it is a session.
        let left_nothing = matches!(
            last,
            InitEvent::Exited {
                left_processes: false,
                ..
            }
        );
        let (mut is_stopped, mut has_stuck_process) = (false, false);
        match release {
            Release::Retire(retire) if left_nothing => retire(Arc::clone(instance)),
            Release::End | Release::Retire(_) => {
                (is_stopped, has_stuck_process) = (true, !instance.stop())
            }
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
        let has_started = !matches!(last, InitEvent::NotStarted(_));
        let review = instance
            .guards
            .review_after_command(left_nothing || !has_started);
        outcome.warnings.extend(review.warnings);
        for policy in review
            .to_audit
            .iter()
            .filter(|policy| !policy.git.is_empty())
        {
            for finding in instance
                .git_audit
                .look(&policy.git, self.command.started.elapsed())
            {
                let warning = finding.to_string();
                if !outcome.warnings.contains(&warning) {
                    outcome.warnings.push(warning);
                }
            }
        }

        if has_stuck_process {
            outcome.warnings.push(STUCK.into());
        }

        // 5. Release the sandbox's resources. It can take long, and a signal may cut it short, so the audit comes first.
        if is_stopped {
            instance.release();
        }

        if let Some(end) = instance.draft_end() {
            outcome.changes = Some(end.counts);
            outcome.warnings.extend(end.warnings);
            end.failure
                .into_iter()
                .for_each(|failure| outcome.note_loss(failure));
        }

        // 6. Pass on the output, for a caller that must not block on it.
        let mut flushed = self.transcript.take();
        if let Some(transcript) = &mut flushed {
            while !transcript.flush(FINAL_FLUSH_TIMEOUT)
                && !self.command.time_to_flush(Some(&outcome)).is_zero()
            {}
        }

        Finished {
            flushed,
            outcome: (!session_died).then_some(outcome),
            left_nothing,
        }
    }
}
