//! Takes back a project's last apply.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::error::DraftError;
use super::history::{APPLY, Entry, History, KEPT, Marker, SETTLED, UNDO, UNDOING, transfer};
use super::journal::{Journal, Step, slot_name};
use super::repository::{git_dir_of, is_object, references, staged};
use super::store::{load, save};
use super::tree::{RawPath, Status, Tree};
use crate::api::outcome::ChangeCounts;
use crate::error::Result;

/// An apply that can be undone.
#[cfg_attr(not(feature = "cli"), expect(dead_code))]
pub(crate) struct Undoable {
    /// In nanoseconds since the epoch.
    pub(crate) time: i64,
    pub(crate) draft: String,
    pub(crate) counts: ChangeCounts,
}

/// Newest first.
#[cfg(feature = "cli")]
pub(crate) fn list(workdir: &Path) -> Result<Vec<Undoable>> {
    let history = History::of(workdir)?;
    let read =
        |entry: &Entry| Ok(load(&entry.dir.join(APPLY))?.map(|journal| summary(entry, journal)));
    history
        .entries()?
        .iter()
        .rev()
        .filter_map(|entry| read(entry).transpose())
        .collect()
}

fn summary(entry: &Entry, journal: Journal) -> Undoable {
    Undoable {
        time: entry.time,
        draft: journal.draft,
        counts: journal.counts,
    }
}

/// `workdir` is a real path.
pub(crate) fn undo(workdir: &Path, overwrites_edits: bool) -> Result<Undoable> {
    let history = History::of(workdir)?;
    let nothing = || DraftError::NothingToUndo(workdir.into());
    let entry = history.entries()?.pop().ok_or_else(nothing)?;
    let applied: Journal = load(&entry.dir.join(APPLY))?.ok_or_else(nothing)?;
    let edited = later_edits(&history, &entry, &applied, overwrites_edits)?;
    if !edited.is_empty() {
        return Err(DraftError::LaterEdits(edited).into());
    }
    // What git has done since may need them. Edits that cannot be examined count as such work.
    let keeps_objects = overwrites_edits
        && !later_edits(&history, &entry, &applied, false)
            .is_ok_and(|edited| edited.iter().all(|path| git_dir_of(path).is_none()));
    let begun = begin(&history.project, &entry, &applied, keeps_objects);
    // That makes the steps, or else puts back what `begin` has moved.
    let recovered = history.recover();
    begun.and(recovered).map(|()| summary(&entry, applied))
}

/// With `only_obstacles`, the paths whose directory has gone, which not even force can restore.
fn later_edits(
    history: &History,
    entry: &Entry,
    applied: &Journal,
    only_obstacles: bool,
) -> Result<Vec<PathBuf>> {
    let project = &history.project;
    let (settled, spans) = (
        Marker::read(&entry.dir.join(SETTLED))?,
        history.restored_spans()?,
    );
    let is_ours =
        |time: i64| time <= settled || spans.iter().any(|(from, to)| (*from..=*to).contains(&time));
    let mut placed = BTreeMap::from_iter(
        applied
            .placed
            .iter()
            .map(|(path, status)| (path.0.as_path(), status)),
    );
    let (mut edited, mut git_dirs) = (BTreeSet::new(), BTreeSet::new());
    for step in &applied.steps {
        let Step::Swap { path, .. } = step else {
            continue;
        };
        git_dirs.extend(git_dir_of(&path.0).filter(|_| !only_obstacles));
        if let Some(dir) = path.0.parent()
            && !project.status(dir)?.is_some_and(|status| status.is_dir())
        {
            edited.insert(dir.to_owned());
        }
        for (path, now) in if only_obstacles {
            Vec::new()
        } else {
            project.walk(&path.0)?
        } {
            let is_same = |then: &Status| {
                // Adding a link changes the ctime too.
                let is_untouched = is_ours(now.changed) || now.has_links;
                then.mode == now.mode
                    && (now.is_dir()
                        || ((then.size, then.modified) == (now.size, now.modified) && is_untouched))
            };
            if !placed.remove(path.as_path()).is_some_and(is_same) {
                let then = applied.staged.get(&RawPath(path.clone())).copied();
                if then.is_none() || then != staged(project, &path, Some(now))? {
                    edited.insert(path);
                }
            }
        }
    }
    // A later reference may need the objects that an undo would remove.
    for git_dir in git_dirs {
        let references = references(project, git_dir)?.into_iter();
        let moved = references.filter(|(path, now)| {
            !now.is_dir() && !path.ends_with("config") && !is_ours(now.changed)
        });
        edited.extend(moved.map(|(path, _)| path));
    }
    edited.extend(
        placed
            .into_keys()
            .filter(|_| !only_obstacles)
            .map(Path::to_owned),
    );
    Ok(edited.into_iter().collect())
}

/// Brings what was displaced back to the staging directory, and writes the journal.
fn begin(project: &Tree, entry: &Entry, applied: &Journal, keeps_objects: bool) -> Result<()> {
    Marker::write(&entry.dir.join(UNDOING))?;
    transfer(&entry.dir.join(KEPT), &entry.staging, &entry.staging)?;
    let staging = Tree::at(&entry.staging)?;
    let mut journal = Journal::new(&applied.draft, applied.counts);
    for step in applied.steps.iter().rev().cloned() {
        journal.steps.push(match step {
            Step::Chmod { path, from, to } => Step::Chmod {
                path,
                from: to,
                to: from,
            },
            Step::Swap {
                path, old: None, ..
            } if keeps_objects && is_object(&path.0) => continue,
            Step::Swap { path, slot, .. } => {
                let (old, new) = (
                    project.status(&path.0)?,
                    staging.status(&slot_name(slot))?.map(|status| status.inode),
                );
                Step::Swap {
                    path,
                    slot,
                    old,
                    new,
                }
            }
        });
    }
    save(&entry.dir.join(UNDO), &journal, true)
}
