//! The draft of a running sandbox.

use std::path::Path;
use std::time::Duration;

use nix::time::ClockId;

use super::apply::apply;
use super::error::{DraftError, failed};
use super::history::History;
use super::repository::StartingIndex;
use super::scan::{Change, Comparison, count};
use super::store::{StoredDraft, now, remove, time_on};
use super::tree::{RawPath, Tree};
use crate::api::outcome::ChangeCounts;
use crate::error::Result;
use crate::host::{Caller, Snapshot, state_dirs};
use crate::plan::backing_dirs::{DraftDirs, OverlayDirs};
use crate::policy::Policy;
use crate::settings::Settings;
use crate::storage::lasting;

pub(crate) struct MountedDraft {
    draft: StoredDraft,
    holds_back: bool,
    is_undoable: bool,
    is_new: bool,
    index: Option<StartingIndex>,
}

/// What became of a sandbox's changes.
#[derive(Clone, Default)]
pub(crate) struct DraftEnd {
    pub(crate) counts: ChangeCounts,
    pub(crate) warnings: Vec<String>,
    /// Why an `undoable` sandbox's changes did not reach the host.
    pub(crate) failure: Option<String>,
}

impl MountedDraft {
    /// None unless the settings ask for one. It makes the state directory, so call it before the policy is resolved.
    pub(crate) fn open(settings: &Settings) -> Result<Option<Self>> {
        let (Some(workdir), true) = (&settings.workdir, settings.has_draft()) else {
            return Ok(None);
        };
        let workdir = workdir
            .canonicalize()
            .map_err(failed("use the working directory", workdir))?;
        let holds = |path: &Path| {
            path.canonicalize()
                .is_ok_and(|path| path.starts_with(&workdir))
        };
        if Caller::now().path_var("HOME").is_some_and(holds) {
            return Err(DraftError::HoldsState(workdir).into());
        }
        let drafts = lasting::dir("drafts")?;
        if holds(&drafts) {
            return Err(DraftError::HoldsState(workdir).into());
        } else if !state_dirs::supports_overlay_upper(&drafts) {
            return Err(DraftError::NoOverlay(drafts).into());
        }
        History::recover_if_any(&workdir)?;
        let started = now();
        let name = settings
            .draft
            .clone()
            .unwrap_or_else(|| format!("undoable-{:x}-{}", started / 1000, nix::unistd::gettid()));
        let project = Tree::at(&workdir)?;
        let mut draft = StoredDraft::for_project(&name, &project)?;
        let is_new = draft.record.started == 0;
        if !is_new {
            // What the host has done since the last command is judged by the start of that one.
            let comparison = Comparison::of(&mut draft, false)?;
            for path in &comparison.outdated_copies {
                if comparison.drop_from_draft(path) {
                    draft.record.bases.remove(&RawPath(path.clone()));
                }
            }
            // Unless the draft has changed a repository, this command sees all that the host has done there.
            for (RawPath(path), base) in &mut draft.record.bases {
                let is_changed = |change: &Change| change.path.starts_with(path);
                if path.ends_with(".git") && !comparison.changes.iter().any(is_changed) {
                    base.seen = started;
                }
            }
            // A volatile overlay marks it as not to be used again.
            remove(&draft.work().join("work"))?;
        }
        let record = &mut draft.record;
        record.started = started;
        record.is_automatic |= is_new && settings.undoable;
        record.guards_tool_files |= settings.guards_tool_files();
        draft.save()?;
        Ok(Some(Self {
            draft,
            holds_back: settings.protects_git() || settings.guards_tool_files(),
            is_undoable: settings.undoable,
            is_new,
            index: StartingIndex::open(&project),
        }))
    }

    pub(crate) fn dirs(&self, files: &Snapshot, policy: &Policy) -> Result<DraftDirs> {
        // If the policy found another directory there, commands would write to that one directly.
        if policy.view.host_path(&policy.workdir) != self.draft.workdir() {
            return Err(DraftError::Moved(self.draft.workdir().into()).into());
        }
        let dir = |path: &Path| {
            files
                .lookup(path)
                .found()
                .map(|meta| (path.to_owned(), meta))
                .map_err(failed("use", path))
        };
        let overlay = OverlayDirs {
            upper: dir(&self.draft.upper())?,
            work: dir(&self.draft.work())?,
        };
        Ok(DraftDirs {
            lower: dir(self.draft.workdir())?,
            overlay,
        })
    }

    /// Files get their times from a coarse clock. Once that has passed the start, each later change has a later ctime.
    pub(crate) fn wait_for_clock(&self) {
        for _ in (0..100)
            .take_while(|_| time_on(ClockId::CLOCK_REALTIME_COARSE) <= self.draft.record.started)
        {
            std::thread::sleep(Duration::from_micros(200));
        }
    }

    fn note_index(&mut self) {
        if let Some(index) = &self.index {
            index.note_in(&mut self.draft.record);
        }
    }

    /// While it is still mounted.
    pub(crate) fn count(&mut self) -> Result<ChangeCounts> {
        self.note_index();
        Comparison::of(&mut self.draft, true).map(|comparison| count(&comparison.changes))
    }

    /// For a launch that failed.
    pub(crate) fn abandon(self) {
        if self.is_new {
            // It is empty, so one that stays does no harm.
            let _ = self.draft.discard();
        }
    }

    /// Call it when the overlay is no longer mounted.
    pub(crate) fn finish(mut self) -> DraftEnd {
        self.note_index();
        let (mut end, name) = (DraftEnd::default(), self.draft.name.clone());
        if self.is_undoable {
            match apply(&mut self.draft, &[], self.holds_back) {
                Ok(applied) if applied.held_back.is_empty() => {
                    return DraftEnd {
                        counts: applied.counts,
                        ..end
                    };
                }
                Ok(applied) => {
                    let held = applied
                        .held_back
                        .iter()
                        .map(|(path, why)| format!("{path:?} ({why})"));
                    let held = Vec::from_iter(held.take(20)).join(", ");
                    end.warnings.push(format!("held back in the draft {name}: {held}; `bellglass draft apply {name} --force` applies that"));
                    end.counts = applied.counts;
                }
                Err(error) => {
                    end.failure = Some(format!("the changes are kept as the draft {name}: {error}"))
                }
            }
        }
        self.draft.record.why_kept = end.failure.clone().or(end.warnings.first().cloned());
        let recorded =
            Comparison::of(&mut self.draft, false).map(|comparison| count(&comparison.changes));
        match self.draft.save().and(recorded) {
            Ok(counts) if end.warnings.is_empty() => end.counts = counts,
            Ok(_) => {}
            Err(error) => end.warnings.push(format!(
                "the draft {name} is kept, but its changes were not counted: {error}"
            )),
        }
        end
    }
}
