//! Compares a draft's upper directory with the host. The cost follows the changes, and not the size of the project.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use nix::fcntl::AT_FDCWD;
use nix::unistd::{UnlinkatFlags, unlinkat};
use xattr::FileExt;

use super::repository::{git_dir_of, staged};
use super::store::{Base, StoredDraft};
use super::tree::{RawPath, Status, Tree};
use crate::api::outcome::{ChangeCounts, ChangeKind};
use crate::error::Result;

#[derive(Debug)]
pub(crate) struct Change {
    pub(crate) path: PathBuf,
    pub(crate) old: Option<Status>,
    pub(crate) new: Option<Status>,
    /// The host has changed it since the draft first touched it.
    pub(super) conflicts: bool,
    /// It lies in a directory of the draft that hides the host's, so the entry cannot be dropped from the draft.
    pub(super) is_covered: bool,
    /// A directory that comes or goes with changes below it.
    pub(crate) is_implied: bool,
    pub(crate) held_back: Option<String>,
    /// What can be applied in place of what is held back.
    pub(super) harmless: Option<Harmless>,
}

#[derive(Debug)]
pub(super) enum Harmless {
    Mode(u32),
    Content(Vec<u8>),
}

impl Change {
    pub(crate) fn kind(&self) -> ChangeKind {
        match (self.old, self.new) {
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        }
    }
}

pub(crate) fn count<'a>(changes: impl IntoIterator<Item = &'a Change>) -> ChangeCounts {
    let mut counts = ChangeCounts::default();
    for change in changes.into_iter().filter(|change| !change.is_implied) {
        *match change.kind() {
            ChangeKind::Added => &mut counts.added,
            ChangeKind::Modified => &mut counts.modified,
            ChangeKind::Deleted => &mut counts.deleted,
        } += 1;
    }
    counts
}

pub(crate) struct Comparison {
    pub(crate) host: Tree,
    pub(crate) upper: Tree,
    /// Sorted, each directory before its entries.
    pub(crate) changes: Vec<Change>,
    /// Files that the draft has only copied, and that the host has changed since.
    pub(super) outdated_copies: Vec<PathBuf>,
}

/// An entry that is still to be compared.
struct Pending {
    path: PathBuf,
    new: Option<Status>,
    /// The host has a directory above it.
    may_be_on_host: bool,
    is_covered: bool,
    /// Unless it has a base, the host had nothing there that the draft could have seen.
    is_unseen: bool,
}

fn is_whiteout(status: &Status) -> bool {
    status.kind() == libc::S_IFCHR && status.device == 0
}

/// `started` is when the command that touched the entry started.
fn first_base(entry: &Pending, old: Option<Status>, started: i64) -> Base {
    // A directory's ctime also changes with its entries.
    let is_same_directory = old
        .zip(entry.new)
        .is_some_and(|(old, new)| old.is_dir() && old.mode == new.mode);
    Base {
        host: old.filter(|_| !entry.is_unseen),
        seen: started,
        is_stale: !is_same_directory && old.is_some_and(|old| old.has_changed_since(started)),
        ..Base::default()
    }
}

impl Comparison {
    /// Also notes in the draft's record what the host has at each path that is new to it.
    pub(crate) fn of(draft: &mut StoredDraft, is_mounted: bool) -> Result<Self> {
        let upper = if is_mounted {
            Tree::at(&draft.upper())
        } else {
            Tree::private(&draft.upper())
        }?;
        let mut this = Self {
            host: Tree::at(draft.workdir())?,
            upper,
            changes: Vec::new(),
            outdated_copies: Vec::new(),
        };
        let (path, started) = (PathBuf::new(), draft.record.started);
        let mut pending = vec![Pending {
            new: this.upper.status(&path)?,
            path,
            may_be_on_host: true,
            is_covered: false,
            is_unseen: false,
        }];
        let mut bases = BTreeMap::new();
        while let Some(entry) = pending.pop() {
            let old = if entry.may_be_on_host {
                this.host.status(&entry.path)?
            } else {
                None
            };
            let key = RawPath(entry.path.clone());
            let known = draft.record.bases.get(&key).copied();
            let is_recorded = known.is_some() || entry.may_be_on_host;
            let mut base = known.unwrap_or_else(|| first_base(&entry, old, started));
            let below = this.entries_below(&entry, old, &mut base, started)?;
            this.compare(entry, old, &mut base, !below.is_empty())?;
            pending.extend(below.into_iter().rev());
            bases.extend(is_recorded.then_some((key, base)));
        }
        draft.record.bases = bases;
        Ok(this)
    }

    fn entries_below(
        &self,
        entry: &Pending,
        old: Option<Status>,
        base: &mut Base,
        started: i64,
    ) -> Result<Vec<Pending>> {
        let [was_dir, is_dir] =
            [old, entry.new].map(|status| status.is_some_and(|status| status.is_dir()));
        let mut entries = BTreeMap::new();
        let is_covered = entry.is_covered || !is_dir || self.is_opaque(&entry.path)?;
        if was_dir && is_covered {
            entries.extend(
                self.host
                    .list(&entry.path)?
                    .into_iter()
                    .map(|(path, _)| (path, None)),
            );
        }
        if is_dir {
            let listed = self.upper.list(&entry.path)?.into_iter();
            entries.extend(
                listed.map(|(path, new)| (path, Some(new).filter(|new| !is_whiteout(new)))),
            );
        }
        // The entries of a directory that the host moves here keep their old ctimes.
        let is_unseen = (is_covered && base.is_listed)
            || !base.host.is_some_and(|host| host.is_dir())
            || (is_covered && old.is_some_and(|old| old.has_changed_since(started)));
        base.is_listed = is_covered;
        Ok(entries
            .into_iter()
            .map(|(path, new)| Pending {
                path,
                new,
                may_be_on_host: was_dir,
                is_covered,
                is_unseen,
            })
            .collect())
    }

    fn is_opaque(&self, dir: &Path) -> Result<bool> {
        let value = self
            .upper
            .open(dir)?
            .get_xattr("user.overlay.opaque")
            .map_err(self.upper.failed("examine", dir))?;
        Ok(value.is_some_and(|value| value == b"y"))
    }

    fn compare(
        &mut self,
        entry: Pending,
        old: Option<Status>,
        base: &mut Base,
        has_entries: bool,
    ) -> Result<()> {
        let Pending {
            path,
            new,
            is_covered,
            ..
        } = entry;
        let is_only_a_copy = old
            .zip(base.copy)
            .is_some_and(|(old, copy)| old.kind() == copy.kind())
            && Status::is_same(base.copy, new);
        if is_only_a_copy {
            if !is_covered
                && !Status::is_same(base.host, old)
                && new.is_some_and(|new| !new.is_dir())
            {
                self.outdated_copies.push(path);
            }
            return Ok(());
        }
        let on_host = staged(&self.host, &path, old)?;
        if (on_host.is_some() && on_host == staged(&self.upper, &path, new)?)
            || self.are_equal(&path, old, new)?
        {
            // Whatever happened before, the two agree now.
            *base = Base {
                host: old,
                copy: new.filter(|_| !Status::is_same(base.edit, new)),
                is_stale: false,
                staged: on_host,
                ..*base
            };
            return Ok(());
        }
        if Status::is_same(base.host, old) || (on_host.is_some() && on_host == base.staged) {
            (base.host, base.staged) = (old, on_host);
        }
        base.edit = new;
        self.changes.push(Change {
            path,
            old,
            new,
            conflicts: base.is_stale || !Status::is_same(base.host, old),
            is_covered,
            is_implied: has_entries && (old.is_none() || new.is_none()),
            held_back: None,
            harmless: None,
        });
        Ok(())
    }

    /// Opening a file for writing copies it up, so only its content tells.
    fn are_equal(&self, path: &Path, old: Option<Status>, new: Option<Status>) -> Result<bool> {
        let (Some(old), Some(new)) = (old, new) else {
            return Ok(old.is_none() && new.is_none());
        };
        Ok(match new.kind() {
            _ if old.mode != new.mode => false,
            libc::S_IFLNK => self.host.read_link(path)? == self.upper.read_link(path)?,
            libc::S_IFREG if old.size != new.size || !self.can_read_on_host(path) => false,
            libc::S_IFREG => self.have_same_content(path)?,
            _ => true,
        })
    }

    fn can_read_on_host(&self, path: &Path) -> bool {
        use nix::unistd::{AccessFlags, faccessat};
        faccessat(
            AT_FDCWD,
            &self.host.path.join(path),
            AccessFlags::R_OK,
            nix::fcntl::AtFlags::AT_EACCESS,
        )
        .is_ok()
    }

    fn have_same_content(&self, path: &Path) -> Result<bool> {
        let [mut old, mut new] = [self.host.open(path)?, self.upper.open(path)?]
            .map(|file| BufReader::with_capacity(1 << 16, file));
        loop {
            let left = old.fill_buf().map_err(self.host.failed("read", path))?;
            let right = new.fill_buf().map_err(self.upper.failed("read", path))?;
            let length = left.len().min(right.len());
            if length == 0 || left[..length] != right[..length] {
                return Ok(left.is_empty() && right.is_empty());
            }
            old.consume(length);
            new.consume(length);
        }
    }

    /// Lets the host's entry show at `path`. False for a directory, or an entry of a read-only one.
    pub(super) fn drop_from_draft(&self, path: &Path) -> bool {
        self.upper
            .place(path)
            .and_then(|(dir, name)| unlinkat(dir, name, UnlinkatFlags::NoRemoveDir))
            .is_ok()
    }

    /// What the draft shows at `path`, and the tree that holds it. It may be an entry that the draft deletes.
    pub(crate) fn shown(&self, path: &Path) -> Result<Option<(&Tree, Status)>> {
        Ok(match self.upper.status(path)? {
            Some(status) => Some((&self.upper, status)).filter(|_| !is_whiteout(&status)),
            None => self.host.status(path)?.map(|status| (&self.host, status)),
        })
    }

    /// Keeps the changes at or below `paths`, with the directories that they need. A `.git` is kept whole or not at all.
    pub(crate) fn select(&mut self, paths: &[PathBuf]) -> Result<bool> {
        let before = self.changes.len();
        let mut units = Vec::new();
        for path in paths {
            let relative: PathBuf = path
                .strip_prefix(&self.host.path)
                .unwrap_or(path)
                .iter()
                .filter(|name| *name != ".")
                .collect();
            if !self
                .changes
                .iter()
                .any(|change| change.path.starts_with(&relative))
            {
                let (path, workdir) = (path.clone(), self.host.path.clone());
                return Err(super::error::DraftError::NoSuchChange { path, workdir }.into());
            }
            units.push(git_dir_of(&relative).unwrap_or(&relative).to_owned());
        }
        let is_needed = |change: &Change, unit: &PathBuf| {
            let is_new_dir = change.new.is_some_and(|new| new.is_dir())
                && !change.old.is_some_and(|old| old.is_dir());
            change.path.starts_with(unit) || (is_new_dir && unit.starts_with(&change.path))
        };
        self.changes
            .retain(|change| units.is_empty() || units.iter().any(|unit| is_needed(change, unit)));
        Ok(self.changes.len() == before)
    }
}
