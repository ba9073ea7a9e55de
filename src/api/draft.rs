//! Reviewing, applying and undoing what commands did to a working directory.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::outcome::{ChangeCounts, ChangeKind};
use crate::draft::error::failed;
use crate::draft::history::History;
use crate::draft::scan::Comparison;
use crate::draft::store::StoredDraft;
use crate::draft::{apply, undo};
use crate::error::Result;

/// The changes that commands have made under [`Settings::draft`](crate::Settings::draft).
#[derive(Clone, Debug)]
pub struct Draft(String);

/// What a draft does to one path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// Relative to the working directory. JSON replaces bytes that are not UTF-8.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    /// What happens to it.
    pub kind: ChangeKind,
    /// Why it is applied only by force.
    pub held_back: Option<String>,
}

fn lossy<S: serde::Serializer>(path: &Path, serializer: S) -> std::result::Result<S::Ok, S::Error> {
    path.to_string_lossy().serialize(serializer)
}

pub(crate) fn listed(comparison: &Comparison) -> Vec<Change> {
    let public = |change: &crate::draft::scan::Change| Change {
        path: if change.path.as_os_str().is_empty() {
            ".".into()
        } else {
            change.path.clone()
        },
        kind: change.kind(),
        held_back: change.held_back.clone(),
    };
    comparison
        .changes
        .iter()
        .filter(|change| !change.is_implied)
        .map(public)
        .collect()
}

impl Draft {
    /// Each method looks the name up.
    pub fn new(name: impl Into<String>) -> Self {
        Self(name.into())
    }

    /// How it differs from the host.
    pub fn changes(&self) -> Result<Vec<Change>> {
        apply::review(&mut StoredDraft::open(&self.0)?, &[]).map(|comparison| listed(&comparison))
    }

    /// Puts its changes on the host, and returns the paths that were held back, each with the reason.
    pub fn apply(&self) -> Result<Vec<(PathBuf, String)>> {
        self.apply_paths(&[], false)
    }

    /// The same for the changes at or below `paths`, if there are any. With `force`, nothing is held back.
    pub fn apply_paths(&self, paths: &[PathBuf], force: bool) -> Result<Vec<(PathBuf, String)>> {
        apply::apply(&mut StoredDraft::open(&self.0)?.exclusive()?, paths, !force)
            .map(|applied| applied.held_back)
    }

    /// Throws it away.
    pub fn discard(&self) -> Result<()> {
        let draft = StoredDraft::open(&self.0)?.exclusive()?;
        History::recover_if_any(draft.workdir())?;
        draft.discard()
    }
}

/// Takes back the last apply in `workdir`, and returns what that had changed. Only `force` overwrites later edits.
pub fn undo(workdir: impl AsRef<Path>, force: bool) -> Result<ChangeCounts> {
    undo::undo(&real(workdir.as_ref())?, force).map(|undone| undone.counts)
}

pub(crate) fn real(workdir: &Path) -> Result<PathBuf> {
    crate::settings::absolute_path("workdir", workdir)?
        .canonicalize()
        .map_err(failed("use the working directory", workdir))
}
