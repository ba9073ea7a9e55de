//! Finds out which guarded paths the host has replaced under a command, and what has changed in them.
//!
//! Until its guard is back, a command can write such a path too, and nothing tells the two writers apart.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use nix::errno::Errno;
use nix::fcntl::AT_FDCWD;

use crate::git::config_syntax;
use crate::host::{Entry, Meta, PathMap, read_file};
use crate::plan::mount::c_path;
use crate::policy::Policy;
use crate::policy::guards::Guard;
use crate::sys::status::Status;

const MAX_CONFIG_BYTES: u64 = 1 << 20;
/// Past these, paths and keys are only counted.
const MAX_PATHS: usize = 20;
const MAX_KEYS: usize = 20;

#[derive(Debug, thiserror::Error)]
enum Lapse {
    #[error(
        "{0:?} was replaced or removed outside the sandbox, which lifted its protection, so a command may have written it; check that the change is yours"
    )]
    Changed(PathBuf),
    #[error(
        "{0:?} was replaced outside the sandbox, which lifted its protection for a moment; check that the change to {1} is yours"
    )]
    KeysChanged(PathBuf, String),
    #[error("{0:?} was replaced outside the sandbox, which left it visible for a moment")]
    Visible(PathBuf),
    #[error("{0} more hidden or protected paths were replaced outside the sandbox")]
    More(usize),
}

/// By their host paths.
#[derive(Default)]
pub(super) struct ProtectedFiles {
    files: PathMap<File>,
    /// The other paths that the watcher has found without their guards.
    exposed: PathMap<Guard>,
}

struct File {
    /// What the policy saw, until `version` is first noted.
    resolved: Option<Meta>,
    /// None if the file is absent, cannot be examined, or changed before it was noted.
    version: Option<Version>,
    is_git_config: bool,
    /// The content of that version, for a git config file.
    content: Option<Vec<u8>>,
    /// A command may have opened it for writing, and can then change it at any later time.
    was_exposed: bool,
    /// The last warning was of its absence.
    is_known_absent: bool,
}

#[derive(Clone, Copy, PartialEq)]
struct Version {
    /// With the time of birth, since a command may get the number of an inode that has just been freed.
    identity: (u64, u64, SystemTime),
    changed: SystemTime,
}

impl Version {
    fn of(path: &Path) -> nix::Result<Self> {
        let status = Status::cached(AT_FDCWD, &c_path(path))?;
        let born = status.born().unwrap_or(status.changed());
        Ok(Self {
            identity: (status.device(), status.inode, born),
            changed: status.changed(),
        })
    }
}

impl File {
    /// Makes `version` the known one. Content that cannot be read only makes a later warning less exact.
    fn note(&mut self, path: &Path, version: Option<Version>) {
        if self.is_git_config && (version != self.version || self.content.is_none()) {
            let content = read_file(path, MAX_CONFIG_BYTES).ok();
            self.content =
                content.filter(|_| version.is_some() && Version::of(path).ok() == version);
        }
        self.version = version;
    }

    fn note_first_version(&mut self, path: &Path) {
        if let Some(meta) = self.resolved.take() {
            let version = Version::of(path).ok();
            if Entry::at(path) == Entry::Present(meta) {
                self.note(path, version);
            }
        }
    }

    fn take_lapse(&mut self, path: &Path) -> Option<Lapse> {
        // Most commands end before a version is noted, and this is all that they pay.
        if self
            .resolved
            .is_some_and(|meta| Entry::at(path) == Entry::Present(meta))
        {
            return None;
        }
        self.resolved = None;
        let now = Version::of(path);
        let is_absent = now == Err(Errno::ENOENT);
        let was_absent = std::mem::replace(&mut self.is_known_absent, is_absent);
        let (now, before) = (now.ok(), self.version);
        let is_same_file = now
            .zip(before)
            .is_some_and(|(now, before)| now.identity == before.identity);
        if (is_absent && was_absent) || (is_same_file && now == before) {
            return None;
        }
        self.was_exposed |= !is_same_file;
        let old_content = self.content.take();
        self.note(path, now);
        match (old_content, &self.content) {
            // The host wrote it in place, under its guard.
            _ if !self.was_exposed => None,
            (Some(old), Some(new)) if old == *new => None,
            (Some(old), Some(new)) => Some(match changed_keys(&old, new) {
                Some(keys) => Lapse::KeysChanged(path.into(), keys),
                None => Lapse::Changed(path.into()),
            }),
            _ => Some(Lapse::Changed(path.into())),
        }
    }
}

/// The keys whose values differ, as text. The values are left out, since they may be secret.
fn changed_keys(old: &[u8], new: &[u8]) -> Option<String> {
    let by_key = |text| {
        let mut values = BTreeMap::<_, Vec<_>>::new();
        for entry in config_syntax::entries(text).flatten() {
            // A subsection may be a URL with a password.
            let key = String::from_utf8_lossy(&entry.key);
            let key = match (key.split_once('.'), key.rsplit_once('.')) {
                (Some((section, _)), Some((start, name))) if start != section => {
                    format!("{section}.*.{name}")
                }
                _ => key.to_string(),
            };
            values
                .entry(key)
                .or_default()
                .push((entry.key, entry.value));
        }
        values
    };
    let (old, new) = (by_key(old), by_key(new));
    let keys = old.keys().chain(new.keys());
    let keys: BTreeSet<_> = keys.filter(|key| old.get(*key) != new.get(*key)).collect();
    let mut named: Vec<_> = keys
        .iter()
        .take(MAX_KEYS)
        .map(|key| format!("{:?}", format!("{key:.100}")))
        .collect();
    if keys.len() > MAX_KEYS {
        named.push(format!("and {} more keys", keys.len() - MAX_KEYS));
    }
    (!named.is_empty()).then(|| named.join(", "))
}

impl ProtectedFiles {
    pub(super) fn of(policy: &Policy) -> Self {
        let mut files = Self::default();
        files.add(policy);
        files
    }

    pub(super) fn add(&mut self, policy: &Policy) {
        for (path, meta) in policy.read_only_in_writable_roots() {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let file = File {
                resolved: Some(meta),
                version: None,
                is_git_config: name.contains("config") && policy.git.kept.get(path).is_some(),
                content: None,
                was_exposed: false,
                is_known_absent: false,
            };
            self.files.get_or_insert(path.into(), file);
        }
    }

    pub(super) fn note_first_versions(&mut self) {
        self.files
            .iter_mut()
            .for_each(|(path, file)| file.note_first_version(path));
    }

    pub(super) fn note_exposed(&mut self, host_path: PathBuf, guard: Guard) {
        match self.files.iter_mut().find(|(path, _)| *path == host_path) {
            Some((_, file)) => file.was_exposed = true,
            None if guard == Guard::Pin => {}
            None => self.exposed.insert(host_path, guard),
        }
    }

    /// For a sandbox in which nothing runs.
    pub(super) fn accept_changes(&mut self) {
        self.exposed = PathMap::default();
        for (path, file) in self.files.iter_mut() {
            let version = Version::of(path);
            file.is_known_absent = version == Err(Errno::ENOENT);
            (file.resolved, file.was_exposed) = (None, false);
            file.note(path, version.ok());
        }
    }

    /// What has happened since the last call.
    pub(super) fn take_warnings(&mut self) -> Vec<String> {
        let changed = self
            .files
            .iter_mut()
            .filter_map(|(path, file)| file.take_lapse(path));
        let mut lapses: Vec<_> = changed.collect();
        let exposed = std::mem::take(&mut self.exposed);
        lapses.extend(exposed.iter().map(|(path, guard)| match guard {
            Guard::ReadOnly => Lapse::Changed(path.into()),
            _ => Lapse::Visible(path.into()),
        }));
        if lapses.len() > MAX_PATHS {
            let unnamed = lapses.split_off(MAX_PATHS).len();
            lapses.push(Lapse::More(unnamed));
        }
        lapses.iter().map(ToString::to_string).collect()
    }
}
