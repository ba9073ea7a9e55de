//! The steps of one apply or undo. Each is a single call, and the files themselves tell whether it has been made.
//!
//! A staging directory in the project has a numbered slot for each step. New entries wait there, and what they displace
//! takes their place.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::copy::sync_all;
use super::store::FORMAT;
use super::tree::{RawPath, Status, Tree};
use crate::api::outcome::ChangeCounts;
use crate::error::Result;
use crate::sys::open::rename;

#[derive(Serialize, Deserialize)]
pub(super) struct Journal {
    pub(super) version: u32,
    pub(super) draft: String,
    pub(super) counts: ChangeCounts,
    pub(super) steps: Vec<Step>,
    /// Each entry that the steps put in the project.
    pub(super) placed: Vec<(RawPath, Status)>,
    /// What each git index among those stages.
    pub(super) staged: BTreeMap<RawPath, u64>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Step {
    /// Exchanges the project's `path`, at which `old` is, with the slot, which holds the inode `new`.
    Swap {
        path: RawPath,
        slot: usize,
        old: Option<Status>,
        new: Option<u64>,
    },
    /// A directory's permissions.
    Chmod { path: RawPath, from: u32, to: u32 },
}

impl Journal {
    pub(super) fn new(draft: &str, counts: ChangeCounts) -> Self {
        Self {
            version: FORMAT,
            draft: draft.into(),
            counts,
            steps: Vec::new(),
            placed: Vec::new(),
            staged: BTreeMap::new(),
        }
    }

    /// Makes the steps that are left. One whose path has changed since it was planned is skipped, and returned.
    /// With `planned`, a time, so is one for a directory in which something was written later.
    pub(super) fn carry_out(
        &self,
        project: &Tree,
        staging: &Tree,
        planned: Option<i64>,
    ) -> Result<Vec<PathBuf>> {
        let mut skipped = Vec::new();
        for step in &self.steps {
            match step {
                Step::Swap {
                    path: RawPath(path),
                    slot,
                    old,
                    new,
                } if !is_done(staging, *slot, *new)? => {
                    let now = project.status(path)?;
                    // Moving one link of a file changes the ctime of the others.
                    let key = |status: Status| {
                        (
                            status.inode,
                            (!status.is_dir()).then_some((status.size, status.modified)),
                        )
                    };
                    if old.map(key) == now.map(key)
                        && project.place(path).is_ok()
                        && !is_written_after(project, path, planned)?
                    {
                        swap(project, path, now.is_some(), staging, *slot, new.is_some())?;
                    } else {
                        skipped.push(path.clone());
                    }
                }
                Step::Swap { .. } => {}
                Step::Chmod { path, from, to } => chmod(project, &path.0, *from, *to)?,
            }
        }
        self.sync(project)?;
        Ok(skipped)
    }

    /// Leaves out the swaps at `paths` or, with `keeps_those`, all the others.
    pub(super) fn narrow(&mut self, paths: &[PathBuf], keeps_those: bool) {
        let paths = BTreeSet::from_iter(paths.iter().map(PathBuf::as_path));
        let is_kept = |path: &Path| path.ancestors().any(|top| paths.contains(top)) == keeps_those;
        self.placed.retain(|(path, _)| is_kept(&path.0));
        self.counts = ChangeCounts::default();
        self.steps.retain(|step| match step {
            Step::Swap { path, .. } if !is_kept(&path.0) => false,
            Step::Swap { old, new, .. } => {
                *match (old, new) {
                    (None, _) => &mut self.counts.added,
                    (_, None) => &mut self.counts.deleted,
                    _ => &mut self.counts.modified,
                } += 1;
                true
            }
            Step::Chmod { .. } => true,
        });
    }

    /// Takes back the steps that have been made, right after `carry_out`.
    pub(super) fn revert(&self, project: &Tree, staging: &Tree) -> Result<()> {
        for step in self.steps.iter().rev() {
            match step {
                Step::Swap {
                    path,
                    slot,
                    old,
                    new,
                } if is_done(staging, *slot, *new)? => swap(
                    project,
                    &path.0,
                    new.is_some(),
                    staging,
                    *slot,
                    old.is_some(),
                )?,
                Step::Swap { .. } => {}
                Step::Chmod { path, from, to } => chmod(project, &path.0, *to, *from)?,
            }
        }
        Ok(())
    }

    fn sync(&self, project: &Tree) -> Result<()> {
        let dirs = BTreeSet::from_iter(self.steps.iter().filter_map(|step| match step {
            Step::Swap { path, .. } => path.0.parent(),
            Step::Chmod { .. } => None,
        }));
        let sync = |dir: &&Path| project.open(dir).is_ok_and(|dir| dir.sync_all().is_ok());
        if dirs.len() <= 16 && dirs.iter().all(sync) {
            Ok(())
        } else {
            sync_all(project)
        }
    }
}

pub(super) fn slot_name(slot: usize) -> PathBuf {
    slot.to_string().into()
}

fn is_done(staging: &Tree, slot: usize, new: Option<u64>) -> Result<bool> {
    Ok(staging.status(&slot_name(slot))?.map(|status| status.inode) != new)
}

fn is_written_after(project: &Tree, path: &Path, time: Option<i64>) -> Result<bool> {
    let Some(time) = time else {
        return Ok(false);
    };
    // The steps themselves change ctimes, and a command can set an mtime in the future.
    let is_later = |(_, status): &(PathBuf, Status)| status.changed.min(status.modified) > time;
    match project.walk(path) {
        Err(error) if is_closed(&error) => Ok(false),
        entries => Ok(entries?.iter().any(is_later)),
    }
}

fn chmod(project: &Tree, dir: &Path, from: u32, to: u32) -> Result<()> {
    // After a crash, a later step may have closed the way to it.
    match project.status(dir) {
        Ok(Some(status)) if status.is_dir() && status.permissions() == from => {
            project.chmod(dir, to)
        }
        Err(error) if !is_closed(&error) => Err(error),
        _ => Ok(()),
    }
}

fn is_closed(error: &crate::error::Error) -> bool {
    let cause =
        std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<std::io::Error>());
    cause.is_some_and(|cause| cause.kind() == std::io::ErrorKind::PermissionDenied)
}

fn swap(
    project: &Tree,
    path: &Path,
    is_in_project: bool,
    staging: &Tree,
    slot: usize,
    is_staged: bool,
) -> Result<()> {
    let slot = slot_name(slot);
    let renamed = project.place(path).and_then(|there| {
        let staged = staging.place(&slot)?;
        match (is_in_project, is_staged) {
            (true, true) => rename(&staged, &there, libc::RENAME_EXCHANGE),
            (false, true) => rename(&staged, &there, libc::RENAME_NOREPLACE),
            (true, false) => rename(&there, &staged, libc::RENAME_NOREPLACE),
            (false, false) => Ok(()),
        }
    });
    renamed.map_err(project.failed("replace", path))
}
