//! Puts a draft's changes on the host.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::copy::Copier;
use super::error::DraftError;
use super::held_back;
use super::history::{APPLY, Entry, History, KEPT};
use super::journal::{Journal, Step, slot_name};
use super::repository::{git_dir_of, references, staged};
use super::scan::{Change, Comparison, Harmless, count};
use super::store::{Base, StoredDraft, save};
use super::tree::{RawPath, Status, Tree};
use crate::api::outcome::ChangeCounts;
use crate::error::Result;
use crate::host::joined;

pub(crate) struct Applied {
    pub(crate) counts: ChangeCounts,
    /// Each path with the reason. They stay in the draft.
    pub(crate) held_back: Vec<(PathBuf, String)>,
}

/// The changes at `paths`, or all of them, with what is held back marked.
pub(crate) fn review(draft: &mut StoredDraft, paths: &[PathBuf]) -> Result<Comparison> {
    History::recover_if_any(draft.workdir())?;
    let mut comparison = Comparison::of(draft, draft.is_in_use())?;
    comparison.select(paths)?;
    held_back::mark(&mut comparison, &draft.record)?;
    Ok(comparison)
}

/// Applies the changes at `paths`, or all of them. A draft with nothing left is removed. The caller holds its lock.
pub(crate) fn apply(
    draft: &mut StoredDraft,
    paths: &[PathBuf],
    holds_back: bool,
) -> Result<Applied> {
    let history = History::of(draft.workdir())?;
    let mut comparison = Comparison::of(draft, false)?;
    let is_whole = comparison.select(paths)?;
    if holds_back {
        held_back::mark(&mut comparison, &draft.record)?;
    }
    let held_back = Vec::from_iter(
        comparison
            .changes
            .iter()
            .filter_map(|change| Some((change.path.clone(), change.held_back.clone()?))),
    );
    comparison
        .changes
        .retain(|change| change.held_back.is_none() || change.harmless.is_some());
    let name = draft.name.clone();
    let conflict = |paths| DraftError::Conflict { name, paths };
    let conflicts = conflicts(&comparison, draft)?;
    if !conflicts.is_empty() {
        return Err(conflict(conflicts).into());
    }
    let counts = count(&comparison.changes);
    if !comparison.changes.is_empty() {
        let changed_meanwhile = history.begin().and_then(|entry| {
            commit(
                &history,
                &entry,
                &comparison,
                Journal::new(&draft.name, counts),
            )
        });
        // It clears up after a failure too. If it cannot, the next command does.
        let recovered = history.recover();
        if !changed_meanwhile.as_ref().is_ok_and(Vec::is_empty) {
            // The first failure is the one to report. Without this, the next apply only meets a conflict.
            let _ = accept_new_ctimes(&comparison, draft);
        }
        let changed_meanwhile = changed_meanwhile?;
        recovered?;
        if !changed_meanwhile.is_empty() {
            return Err(conflict(changed_meanwhile).into());
        }
    }
    if is_whole && held_back.is_empty() {
        drop(comparison);
        draft.discard()?;
    } else {
        drop_applied(&comparison, draft)?;
    }
    history.prune()?;
    Ok(Applied { counts, held_back })
}

fn conflicts(comparison: &Comparison, draft: &StoredDraft) -> Result<Vec<PathBuf>> {
    let changes = comparison.changes.iter();
    let mut paths = BTreeSet::from_iter(
        changes
            .clone()
            .filter(|change| change.conflicts)
            .map(|change| change.path.clone()),
    );
    // A repository's files must agree with each other, so the host may not have moved any of its references.
    for git_dir in BTreeSet::from_iter(changes.filter_map(|change| git_dir_of(&change.path))) {
        let Some(seen) = draft
            .record
            .bases
            .get(&RawPath(git_dir.into()))
            .map(|base| base.seen)
        else {
            continue;
        };
        let references = references(&comparison.host, git_dir)?.into_iter();
        paths.extend(
            references
                .filter(|(_, status)| status.has_changed_since(seen))
                .map(|(path, _)| path),
        );
    }
    Ok(paths.into_iter().collect())
}

/// Returns the paths that the host changed in the last moment. Nothing is applied then.
fn commit(
    history: &History,
    entry: &Entry,
    comparison: &Comparison,
    mut journal: Journal,
) -> Result<Vec<PathBuf>> {
    let (project, staging) = (&history.project, Tree::at(&entry.staging)?);
    stage(comparison, &staging, &mut journal)?;
    save(&entry.dir.join(APPLY), &journal, true)?;
    let skipped = journal
        .carry_out(project, &staging, None)
        .and_then(|skipped| match skipped.is_empty() {
            true => entry
                .keep_staging()
                .and_then(|()| entry.settle())
                .map(|()| skipped),
            false => Ok(skipped),
        });
    if !skipped.as_ref().is_ok_and(Vec::is_empty) && !entry.dir.join(KEPT).exists() {
        journal.revert(project, &staging)?;
        entry.forget()?;
        history.note_restored(entry.time)?;
    }
    skipped
}

/// Moving an entry needs its directory to be writable, and moving a directory needs that one to be too.
const OPEN: u32 = 0o700;

/// Copies what is new into `staging`, and writes the steps.
fn stage(comparison: &Comparison, staging: &Tree, journal: &mut Journal) -> Result<()> {
    let mut copier = Copier::new(&comparison.upper, staging);
    // The modes of directories before the swaps and after them.
    let (mut before, mut after) = (BTreeMap::new(), BTreeMap::new());
    let mut swaps: Vec<&Change> = Vec::new();
    let mut placed = Vec::new();
    for change in &comparison.changes {
        let Change { path, old, new, .. } = change;
        let [old_dir, new_dir] = [old, new].map(|status| {
            status
                .filter(Status::is_dir)
                .map(|status| status.permissions())
        });
        let is_below_swap = swaps.last().is_some_and(|top| path.starts_with(&top.path));
        if !is_below_swap {
            before.extend(old_dir.map(|mode| (path.as_path(), mode)));
            after.extend(new_dir.map(|mode| (path.as_path(), mode)));
            if old_dir.is_some() && new_dir.is_some() {
                continue;
            }
            swaps.push(change);
            if let Some(dir) = path.parent().filter(|dir| !before.contains_key(dir))
                && let Some(status) = comparison.host.status(dir)?
            {
                before.insert(dir, status.permissions());
                after.insert(dir, status.permissions());
            }
        }
        let (Some(mut new), Some(top)) = (*new, swaps.last()) else {
            continue;
        };
        let dest = joined(
            &slot_name(swaps.len() - 1),
            path.strip_prefix(&top.path).unwrap_or(path),
        );
        if let Some(Harmless::Mode(mode)) = change.harmless {
            new.mode = mode;
        }
        let content = match &change.harmless {
            Some(Harmless::Content(content)) => Some(content.as_slice()),
            _ => None,
        };
        let opened = if new.is_dir() && !is_below_swap {
            OPEN
        } else {
            0
        };
        copier.copy(
            path,
            Status {
                mode: new.mode | opened,
                ..new
            },
            &dest,
            content,
        )?;
        let staged_hash = staged(&comparison.upper, path, Some(new))?;
        journal
            .staged
            .extend(staged_hash.map(|hash| (RawPath(path.clone()), hash)));
        // The project's file system may store times more coarsely.
        placed.extend(staging.status(&dest)?.map(|staged| {
            (
                RawPath(path.clone()),
                Status {
                    mode: new.mode,
                    ..staged
                },
            )
        }));
    }
    copier.finish()?;
    journal.placed = placed;

    let chmod = |path: &Path, from, to| {
        (from != to).then(|| Step::Chmod {
            path: RawPath(path.into()),
            from,
            to,
        })
    };
    journal.steps.extend(
        before
            .iter()
            .filter_map(|(path, mode)| chmod(path, *mode, mode | OPEN)),
    );
    for (slot, change) in swaps.iter().enumerate() {
        let new = staging.status(&slot_name(slot))?.map(|status| status.inode);
        journal.steps.push(Step::Swap {
            path: RawPath(change.path.clone()),
            slot,
            old: change.old,
            new,
        });
    }
    let current = |path, mode: &u32| before.get(path).unwrap_or(mode) | OPEN;
    journal.steps.extend(
        after
            .iter()
            .rev()
            .filter_map(|(path, mode)| chmod(path, current(path, mode), *mode)),
    );
    Ok(())
}

/// Lets the host's entries show again where the draft's have been applied.
fn drop_applied(comparison: &Comparison, draft: &mut StoredDraft) -> Result<()> {
    for change in &comparison.changes {
        let path = &change.path;
        let base = draft.record.bases.entry(RawPath(path.clone())).or_default();
        *base = Base {
            host: comparison.host.status(path)?,
            is_stale: false,
            copy: None,
            edit: None,
            staged: None,
            ..*base
        };
        // What stays equals the host's, so it is no change.
        if !change.is_covered && change.held_back.is_none() && comparison.drop_from_draft(path) {
            draft.record.bases.remove(&RawPath(path.clone()));
        }
    }
    note_git_dirs_seen(comparison, draft)
}

/// After a revert, which has moved the host's entries and put them back.
fn accept_new_ctimes(comparison: &Comparison, draft: &mut StoredDraft) -> Result<()> {
    for change in &comparison.changes {
        let (now, base) = (
            comparison.host.status(&change.path)?,
            draft.record.bases.get_mut(&RawPath(change.path.clone())),
        );
        if let (Some(now), Some(old), Some(base)) = (now, change.old, base)
            && now
                == (Status {
                    changed: now.changed,
                    ..old
                })
        {
            base.host = Some(now);
        }
    }
    note_git_dirs_seen(comparison, draft)
}

fn note_git_dirs_seen(comparison: &Comparison, draft: &mut StoredDraft) -> Result<()> {
    for git_dir in BTreeSet::from_iter(
        comparison
            .changes
            .iter()
            .filter_map(|change| git_dir_of(&change.path)),
    ) {
        draft
            .record
            .bases
            .entry(RawPath(git_dir.into()))
            .and_modify(|base| base.seen = super::store::now());
    }
    draft.save()
}
