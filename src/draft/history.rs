//! A project's applies, in `undo/PROJECT/TIME` of the state directory, and the recovery from a crash.
//!
//! What a directory there holds says how far its apply or undo came:
//!
//! | It has | So | Recovery |
//! |---|---|---|
//! | no `apply.json` | the project is as it was | removes it |
//! | `apply.json` | the steps may have begun | makes the rest, and moves the staging directory to `kept` |
//! | `kept` | the apply is complete | removes a staging directory that is left |
//! | `undoing` | `kept` is on its way back to the project | puts it back |
//! | `undo.json` | the undo's steps may have begun | makes the rest |
//! | a name that ends in `.gone` | it is undone or too old | removes it |
//!
//! A path that was edited after the crash is left as it is, and the history then describes what is really applied.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::copy::copy_all;
use super::error::{DraftError, failed};
use super::journal::Journal;
use super::scan::Comparison;
use super::store::{FORMAT, StoredDraft, load, now, remove, save};
use super::tree::Tree;
use crate::error::Result;
use crate::storage::lasting::{self, Lock};

const MAX_APPLIES: usize = 50;
const MAX_AGE: Duration = Duration::from_secs(14 * 24 * 3600);
pub(super) const APPLY: &str = "apply.json";
pub(super) const UNDO: &str = "undo.json";
pub(super) const UNDOING: &str = "undoing";
pub(super) const KEPT: &str = "kept";
/// It says when the apply was complete. Undos of later ones leave `restored`.
pub(super) const SETTLED: &str = "settled";

/// Holding it keeps others from applying or undoing in the project.
pub(crate) struct History {
    pub(super) project: Tree,
    dir: PathBuf,
    _lock: Lock,
}

/// One apply.
pub(super) struct Entry {
    pub(super) time: i64,
    pub(super) dir: PathBuf,
    pub(super) staging: PathBuf,
}

impl History {
    /// Waits for the lock, and completes what a crash has cut short. `workdir` is a real path.
    pub(crate) fn of(workdir: &Path) -> Result<Self> {
        let (project, dir) = (
            Tree::at(workdir)?,
            lasting::dir(Path::new("undo").join(lasting::project_name(workdir)))?,
        );
        let _lock = Lock::wait_for(&dir).map_err(failed("lock", &dir))?;
        let history = Self {
            project,
            dir,
            _lock,
        };
        history.recover()?;
        Ok(history)
    }

    /// Like `of`, for a caller that only wants the recovery.
    pub(crate) fn recover_if_any(workdir: &Path) -> Result<()> {
        let exists = lasting::existing("undo")?
            .is_some_and(|dir| dir.join(lasting::project_name(workdir)).exists());
        if exists && workdir.exists() {
            Self::of(workdir).map(drop)
        } else {
            Ok(())
        }
    }

    fn entry(&self, time: i64, dir: PathBuf) -> Entry {
        Entry {
            time,
            dir,
            staging: self.project.path.join(format!(".bellglass-{time}")),
        }
    }

    /// Oldest first.
    pub(super) fn entries(&self) -> Result<Vec<Entry>> {
        let listed = fs::read_dir(&self.dir)
            .and_then(Iterator::collect::<io::Result<Vec<_>>>)
            .map_err(failed("list", &self.dir))?;
        let entry = |dir: PathBuf| Some(self.entry(dir.file_stem()?.to_str()?.parse().ok()?, dir));
        let mut entries = Vec::from_iter(listed.iter().filter_map(|found| entry(found.path())));
        entries.sort_by_key(|entry| entry.time);
        Ok(entries)
    }

    pub(super) fn begin(&self) -> Result<Entry> {
        // The clock may have been set back.
        let time = now().max(self.entries()?.last().map_or(0, |last| last.time + 1));
        let entry = self.entry(time, self.dir.join(time.to_string()));
        make_dir(&entry.dir)?;
        make_dir(&entry.staging)?;
        // After a crash it has the only copy of some files, which `git clean` must not take.
        let ignore = entry.staging.join(".gitignore");
        File::create_new(&ignore)
            .and_then(|mut file| file.write_all(b"*\n"))
            .map_err(failed("write", &ignore))?;
        Ok(entry)
    }

    pub(super) fn recover(&self) -> Result<()> {
        let mut entries = self.entries()?;
        for gone in entries.extract_if(.., |entry| entry.dir.extension().is_some()) {
            gone.forget()?;
        }
        let Some(last) = entries.last() else {
            return Ok(());
        };
        let has = |name| last.dir.join(name).exists();
        if !has(APPLY) {
            last.forget()
        } else if !has(KEPT) && !last.staging.exists() {
            last.forget()?;
            Err(DraftError::StagingGone(last.staging.clone()).into())
        } else if has(UNDOING) {
            self.finish_undo(last)
        } else if has(SETTLED) {
            Ok(())
        } else {
            self.finish_apply(last)
        }
    }

    fn finish_apply(&self, entry: &Entry) -> Result<()> {
        let path = entry.dir.join(APPLY);
        let Some(mut journal) = load::<Journal>(&path)? else {
            return entry.forget();
        };
        let mut skipped = Vec::new();
        if !entry.dir.join(KEPT).exists() {
            let staging = Tree::at(&entry.staging)?;
            skipped = journal.carry_out(&self.project, &staging, Some(entry.time))?;
        }
        if !skipped.is_empty() {
            journal.narrow(&skipped, false);
            save(&path, &journal, true)?;
        }
        entry.keep_staging()?;
        entry.settle()?;
        discard_if_applied(&journal.draft)?;
        match skipped.is_empty() {
            true => Ok(()),
            false => Err(DraftError::PartlyApplied {
                name: journal.draft,
                paths: skipped,
            }
            .into()),
        }
    }

    fn finish_undo(&self, entry: &Entry) -> Result<()> {
        let [undo, undoing, apply] = [UNDO, UNDOING, APPLY].map(|name| entry.dir.join(name));
        let mut skipped = Vec::new();
        if let Some(journal) = load::<Journal>(&undo)? {
            let started = Marker::read(&undoing)?;
            if entry.staging.exists() {
                let staging = Tree::at(&entry.staging)?;
                skipped = journal.carry_out(&self.project, &staging, Some(started))?;
                self.note_restored(started)?;
                if skipped.is_empty() {
                    return entry.forget();
                } else if let Some(mut applied) = load::<Journal>(&apply)? {
                    applied.narrow(&skipped, true);
                    save(&apply, &applied, true)?;
                }
            }
            fs::remove_file(&undo).map_err(failed("remove", &undo))?;
        }
        entry.keep_staging()?;
        fs::remove_file(&undoing).map_err(failed("remove", &undoing))?;
        match skipped.is_empty() {
            true => Ok(()),
            false => Err(DraftError::PartlyUndone(skipped).into()),
        }
    }

    /// An undo or a revert changes the ctimes of what it puts back, which the undo of an earlier apply must not take for edits.
    pub(super) fn note_restored(&self, started: i64) -> Result<()> {
        let mut spans = self.restored_spans()?;
        spans.push((started, now()));
        let path = self.dir.join("restored");
        let text: String = spans
            .iter()
            .rev()
            .take(500)
            .rev()
            .map(|(from, to)| format!("{from} {to}\n"))
            .collect();
        fs::write(&path, text).map_err(failed("write", &path))
    }

    pub(super) fn restored_spans(&self) -> Result<Vec<(i64, i64)>> {
        let path = self.dir.join("restored");
        let text = if path.exists() {
            fs::read_to_string(&path).map_err(failed("read", &path))?
        } else {
            String::new()
        };
        let span = |line: &str| {
            line.split_once(' ')
                .and_then(|(from, to)| from.parse().ok().zip(to.parse().ok()))
        };
        Ok(text.lines().filter_map(span).collect())
    }

    /// Forgets this project's oldest applies, and the history of projects that have been left alone for long.
    pub(super) fn prune(&self) -> Result<()> {
        let oldest = now() - MAX_AGE.as_nanos() as i64;
        for (index, entry) in self.entries()?.iter().rev().enumerate() {
            if index >= MAX_APPLIES || entry.time < oldest {
                entry.forget()?;
            }
        }
        let projects = self.dir.parent().unwrap_or(&self.dir);
        for other in fs::read_dir(projects)
            .map_err(failed("list", projects))?
            .flatten()
            .map(|other| other.path())
        {
            if modified(&other).is_ok_and(|time| time < oldest)
                && let Ok(file) = File::open(&other)
                && file.try_lock().is_ok()
            {
                remove(&other)?;
            }
        }
        Ok(())
    }
}

/// A file that holds the time of its writing. Its mtime would not do, since the project's may be finer.
#[derive(Serialize, Deserialize)]
pub(super) struct Marker {
    version: u32,
    time: i64,
}

impl Marker {
    pub(super) fn write(path: &Path) -> Result<()> {
        save(
            path,
            &Self {
                version: FORMAT,
                time: now(),
            },
            true,
        )
    }

    pub(super) fn read(path: &Path) -> Result<i64> {
        let marker = load::<Self>(path)?.ok_or(io::ErrorKind::NotFound);
        Ok(marker.map_err(failed("read", path))?.time)
    }
}

fn modified(path: &Path) -> Result<i64> {
    nix::sys::stat::lstat(path)
        .map(|status| super::tree::Status::from(status).modified)
        .map_err(failed("examine", path))
}

pub(super) fn make_dir(path: &Path) -> Result<()> {
    DirBuilder::new()
        .mode(0o700)
        .create(path)
        .map_err(failed("make", path))
}

fn discard_if_applied(name: &str) -> Result<()> {
    // It may be gone, or in use.
    if let Ok(mut draft) = StoredDraft::open(name).and_then(StoredDraft::exclusive)
        && Comparison::of(&mut draft, false)?.changes.is_empty()
    {
        draft.discard()?;
    }
    Ok(())
}

/// Moves a directory, or copies it if it has to. The copy gets its name when it is complete, and `from` then stays.
pub(super) fn transfer(from: &Path, to: &Path, unfinished: &Path) -> Result<()> {
    // A command could have put a symlink in its place.
    let source = Tree::private(from)?;
    match fs::rename(from, to) {
        Err(cause) if cause.kind() == io::ErrorKind::CrossesDevices => {
            remove(unfinished)?;
            make_dir(unfinished)?;
            copy_all(&source, &Tree::at(unfinished)?)?;
            fs::rename(unfinished, to).map_err(failed("move", unfinished))
        }
        moved => moved.map_err(failed("move", from)),
    }
}

impl Entry {
    /// Gets what was displaced out of the project.
    pub(super) fn keep_staging(&self) -> Result<()> {
        let kept = self.dir.join(KEPT);
        if !kept.exists() {
            transfer(&self.staging, &kept, &kept.with_extension("new"))?;
        }
        remove(&self.staging)
    }

    pub(super) fn settle(&self) -> Result<()> {
        Marker::write(&self.dir.join(SETTLED))
    }

    pub(super) fn forget(&self) -> Result<()> {
        let gone = self.dir.with_extension("gone");
        fs::rename(&self.dir, &gone).map_err(failed("remove", &self.dir))?;
        remove(&self.staging)?;
        remove(&gone)
    }
}
