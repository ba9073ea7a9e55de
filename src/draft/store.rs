//! The drafts in the state directory: `drafts/NAME` holds `draft.json` and the overlay's `upper` and `work`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use nix::time::{ClockId, clock_gettime};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::error::{DraftError, failed};
use super::tree::{RawPath, Status, Tree};
use crate::error::Result;
use crate::settings::check_name;
use crate::storage::lasting::{self, Lock};

/// Of `draft.json` and of the journals.
pub(super) const FORMAT: u32 = 1;
const RECORD: &str = "draft.json";

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(super) version: u32,
    pub(crate) workdir: RawPath,
    /// When its last command or session started.
    pub(super) started: i64,
    /// `undoable` made it.
    pub(crate) is_automatic: bool,
    /// Why such a draft was not applied.
    pub(crate) why_kept: Option<String>,
    /// A run has asked for `protect_tool_files`.
    pub(super) guards_tool_files: bool,
    pub(super) bases: BTreeMap<RawPath, Base>,
}

/// What the host had at a path when the draft first touched it. An overlay does not record that.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Base {
    pub(super) host: Option<Status>,
    /// When the command that touched it started.
    pub(super) seen: i64,
    /// The host had already changed it while the command ran.
    pub(super) is_stale: bool,
    /// The draft's entry, if it was only a copy of the host's.
    pub(super) copy: Option<Status>,
    /// The draft's entry, if it has been a change. It stays the draft's own if the host comes to have the same.
    pub(super) edit: Option<Status>,
    /// The draft hides what the host has in this directory, and each of those entries has a base.
    pub(super) is_listed: bool,
    /// What `host` stages, if it is git's index.
    pub(super) staged: Option<u64>,
}

pub(crate) struct StoredDraft {
    pub(crate) name: String,
    pub(super) dir: PathBuf,
    pub(crate) record: Record,
    lock: Option<Lock>,
}

pub(super) fn time_on(clock: ClockId) -> i64 {
    clock_gettime(clock).map_or(0, |time| time.tv_sec() * 1_000_000_000 + time.tv_nsec())
}

pub(super) fn now() -> i64 {
    time_on(ClockId::CLOCK_REALTIME)
}

/// None if there is no such file.
pub(super) fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let text = match fs::read(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
        text => text.map_err(failed("read", path))?,
    };
    match serde_json::from_slice(&text).map_err(failed("read", path))? {
        Versioned { version: FORMAT } => serde_json::from_slice(&text)
            .map(Some)
            .map_err(failed("read", path)),
        Versioned { version } => Err(DraftError::LaterFormat {
            path: path.into(),
            version,
        }
        .into()),
    }
}

/// Replaces the file whole.
pub(super) fn save(path: &Path, value: &impl Serialize, is_synced: bool) -> Result<()> {
    let write = || -> io::Result<()> {
        let new = path.with_extension("new");
        let mut file = File::create(&new)?;
        file.write_all(&serde_json::to_vec(value)?)?;
        if is_synced {
            file.sync_data()?;
        }
        fs::rename(new, path)
    };
    write().map_err(failed("write", path))
}

impl StoredDraft {
    #[cfg(feature = "cli")]
    pub(crate) fn names() -> Result<Vec<String>> {
        let Some(dir) = lasting::existing("drafts")? else {
            return Ok(Vec::new());
        };
        let entries = fs::read_dir(&dir)
            .and_then(Iterator::collect::<io::Result<Vec<_>>>)
            .map_err(failed("list", &dir))?;
        let drafts = entries
            .iter()
            .filter(|entry| entry.path().join(RECORD).exists());
        let mut names =
            Vec::from_iter(drafts.filter_map(|entry| entry.file_name().into_string().ok()));
        names.sort();
        Ok(names)
    }

    /// Takes its lock, unless it is in use.
    pub(crate) fn open(name: &str) -> Result<Self> {
        check_name("draft", name)?;
        let dir = lasting::existing("drafts")?
            .map(|drafts| drafts.join(name))
            .filter(|dir| dir.exists());
        let unknown = || DraftError::Unknown(name.into());
        let (mut draft, record) = Self::at(name, dir.ok_or_else(unknown)?)?;
        draft.record = record.ok_or_else(unknown)?;
        Ok(draft)
    }

    /// Opens it for a command, or makes it.
    pub(super) fn for_project(name: &str, project: &Tree) -> Result<Self> {
        check_name("draft", name)?;
        let dir = lasting::dir(Path::new("drafts").join(name))?;
        let (draft, record) = Self::at(name, dir)?;
        let mut draft = draft.exclusive()?;
        match record {
            Some(Record {
                workdir: RawPath(workdir),
                ..
            }) if workdir != project.path => {
                return Err(DraftError::OtherProject {
                    name: name.into(),
                    workdir,
                }
                .into());
            }
            Some(record) => draft.record = record,
            None => {
                (draft.record.version, draft.record.workdir) =
                    (FORMAT, RawPath(project.path.clone()));
                // What a removal that was cut short has left.
                for dir in [draft.upper(), draft.work()] {
                    remove(&dir)?;
                    fs::create_dir(&dir).map_err(failed("make", &dir))?;
                }
                // The overlay's root gets its mode from here.
                let mode = project
                    .status("".as_ref())?
                    .map_or(0o700, |status| status.permissions());
                Tree::at(&draft.upper())?.chmod("".as_ref(), mode)?;
            }
        }
        Ok(draft)
    }

    fn at(name: &str, dir: PathBuf) -> Result<(Self, Option<Record>)> {
        let lock = Lock::try_for(&dir).map_err(failed("lock", &dir))?;
        let record = load(&dir.join(RECORD))?;
        Ok((
            Self {
                name: name.into(),
                dir,
                record: Record::default(),
                lock,
            },
            record,
        ))
    }

    pub(crate) fn is_in_use(&self) -> bool {
        self.lock.is_none()
    }

    pub(crate) fn exclusive(self) -> Result<Self> {
        if self.is_in_use() {
            Err(DraftError::InUse(self.name).into())
        } else {
            Ok(self)
        }
    }

    pub(crate) fn workdir(&self) -> &Path {
        &self.record.workdir.0
    }

    pub(super) fn upper(&self) -> PathBuf {
        self.dir.join("upper")
    }

    pub(super) fn work(&self) -> PathBuf {
        self.dir.join("work")
    }

    pub(super) fn save(&self) -> Result<()> {
        save(&self.dir.join(RECORD), &self.record, false)
    }

    /// Without its record it is no draft, so a removal that is cut short leaves no half of one.
    pub(crate) fn discard(&self) -> Result<()> {
        let record = self.dir.join(RECORD);
        if record.exists() {
            fs::remove_file(&record).map_err(failed("remove", &record))?;
        }
        remove(&self.dir)
    }
}

/// Removes the directory at the real `path`, if there is one.
pub(super) fn remove(path: &Path) -> Result<()> {
    lasting::remove(path).map_err(failed("remove", path))
}
