//! Finds the changes that would run outside later: what git obeys, other tools' files if asked, and set-user-ID bits.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use super::scan::{Change, Comparison, Harmless};
use super::store::Record;
use super::tree::Status;
use crate::backend::Backend;
use crate::error::Result;
use crate::git::config_syntax::{self, Entry};
use crate::git::{config, index_format};
use crate::host::{Host, PathMap};
use crate::policy::lists::is_tool_file;
use crate::report::git_audit::rules::{Flaw, Role, config_flaw, is_harmless, is_reference_name};
use crate::settings::Settings;

type Verdict = Option<(String, Option<Harmless>)>;

/// Sets `held_back` on each such change. A deletion is never one.
pub(crate) fn mark(comparison: &mut Comparison, record: &Record) -> Result<()> {
    if comparison.changes.is_empty() {
        return Ok(());
    }
    let mut judge = Judge {
        named_by_git: named_by_git(&comparison.host.path)?,
        comparison,
        git_dirs: HashMap::new(),
    };
    let verdict = |change: &Change| match change.new {
        Some(new) if new.is_dir() => Ok(None),
        Some(_) if record.guards_tool_files && is_tool_file(&change.path) => {
            Ok(Some(("another tool would run what it says".into(), None)))
        }
        Some(new) => judge.verdict(change, new),
        None => Ok(None),
    };
    let verdicts = comparison
        .changes
        .iter()
        .map(verdict)
        .collect::<Result<Vec<_>>>()?;
    for (change, verdict) in comparison.changes.iter_mut().zip(verdicts) {
        if let Some((why, harmless)) = verdict {
            (change.held_back, change.harmless) = (Some(why), harmless);
        }
    }
    Ok(())
}

/// The hooks, includes and scripts that `protect_git` would guard in the project as the host has it.
fn named_by_git(workdir: &Path) -> Result<PathMap<()>> {
    let (policy, _) = Backend::resolve(
        &Settings::default().workdir(workdir).protect_git(true),
        &Host::now(),
    )?;
    let mut named = PathMap::default();
    for path in policy
        .git
        .kept
        .iter()
        .map(|(path, ())| path)
        .chain(policy.git.absent.iter().map(|(path, _)| path))
    {
        named.insert(path.into(), ());
    }
    Ok(named)
}

struct Judge<'a> {
    comparison: &'a Comparison,
    named_by_git: PathMap<()>,
    /// For each directory, the git directory that it is or lies in.
    git_dirs: HashMap<PathBuf, Option<PathBuf>>,
}

impl Judge<'_> {
    fn verdict(&mut self, change: &Change, new: Status) -> Result<Verdict> {
        let path = &change.path;
        let git_dir = self.git_dir_around(path.parent().unwrap_or(path))?;
        let rest = git_dir.as_ref().and_then(|dir| path.strip_prefix(dir).ok());
        let role = rest.and_then(Role::of);
        let on_host = self.comparison.host.path.join(path);
        let is_named = self.named_by_git.nearest(&on_host).is_some()
            || self.named_by_git.below(&on_host).next().is_some();
        let flaw = match (&git_dir, rest) {
            _ if path.ends_with(".git") => {
                (!self.leads_into_git_dir(path, new, b"gitdir: ")?).then_some(Flaw::Redirection)
            }
            (Some(git_dir), _) if role == Some(Role::Config) && new.is_file() => {
                return self.config_verdict(change, git_dir);
            }
            (Some(git_dir), Some(rest))
                if role.is_some() || !new.is_file() || rest == Path::new("commondir") =>
            {
                self.flaw_in_git_dir(change, new, git_dir, role)?
            }
            _ => (is_named
                && path
                    .extension()
                    .is_none_or(|end| end != "sample" || git_dir.is_none()))
            .then_some(Flaw::Program),
        };
        const SET_ID: u32 = libc::S_ISUID | libc::S_ISGID;
        Ok(match flaw {
            Some(flaw) => Some((flaw.to_string(), None)),
            None if new.mode & SET_ID != 0 => Some((
                "its set-user-ID or set-group-ID bit".into(),
                Some(Harmless::Mode(new.mode & !SET_ID)),
            )),
            None => None,
        })
    }

    fn git_dir_around(&mut self, dir: &Path) -> Result<Option<PathBuf>> {
        if let Some(known) = self.git_dirs.get(dir) {
            return Ok(known.clone());
        }
        let outer = dir
            .parent()
            .map(|parent| self.git_dir_around(parent))
            .transpose()?
            .flatten();
        let has = |name: &str| {
            self.comparison
                .shown(&dir.join(name))
                .map(|found| found.is_some())
        };
        let may_be_one = match outer
            .as_ref()
            .and_then(|outer| dir.strip_prefix(outer).ok())
        {
            Some(rest) => rest.starts_with("modules") || rest.starts_with("worktrees"),
            None => true,
        };
        // Git takes any directory with a `HEAD` for a bare repository, unless it has a valid `.git`.
        let is_one = dir.ends_with(".git") || (may_be_one && has("HEAD")? && !has(".git/HEAD")?);
        let found = if is_one { Some(dir.to_owned()) } else { outer };
        self.git_dirs.insert(dir.into(), found.clone());
        Ok(found)
    }

    fn flaw_in_git_dir(
        &self,
        change: &Change,
        new: Status,
        git_dir: &Path,
        role: Option<Role>,
    ) -> Result<Option<Flaw>> {
        let Comparison { host, upper, .. } = self.comparison;
        let path = &change.path;
        if path.ends_with("HEAD") && change.old.is_none() && path.parent() == Some(git_dir) {
            // It would wake a config or hooks that came earlier, as ordinary files.
            for name in ["config", "hooks", "commondir"] {
                if host.status(&git_dir.join(name))?.is_some() {
                    return Ok(Some(Flaw::Redirection));
                }
            }
        }
        Ok(match (new.kind(), role) {
            (libc::S_IFLNK, _)
                if path.ends_with("HEAD")
                    && is_reference_name(upper.read_link(path)?.as_bytes()) =>
            {
                None
            }
            (libc::S_IFLNK, _) => Some(Flaw::Symlink),
            (libc::S_IFREG, None) => {
                (!self.leads_into_git_dir(path, new, b"")?).then_some(Flaw::Redirection)
            }
            (libc::S_IFREG, Some(role)) => {
                let limit = if role == Role::Index {
                    index_format::MAX_BYTES
                } else {
                    config::MAX_BYTES
                };
                // The repository's hashes are SHA-1 or SHA-256.
                upper
                    .read(path, limit)?
                    .map_or(Some(Flaw::Malformed), |content| {
                        role.flaw(&content, 32).and(role.flaw(&content, 20))
                    })
            }
            (libc::S_IFSOCK, _) => None,
            _ => Some(Flaw::Special),
        })
    }

    /// Whether the file names, after `prefix`, the project's own `.git` or a submodule's or worktree's directory in it.
    fn leads_into_git_dir(&self, path: &Path, new: Status, prefix: &[u8]) -> Result<bool> {
        let content = if new.is_file() {
            self.comparison.upper.read(path, 4096)?
        } else {
            None
        };
        let target = content
            .as_ref()
            .and_then(|content| content.strip_prefix(prefix));
        let Some(target) = target.and_then(|target| {
            self.in_project(path.parent()?, target.strip_suffix(b"\n").unwrap_or(target))
        }) else {
            return Ok(false);
        };
        let is_usual = target == Path::new(".git")
            || target.starts_with(".git/modules")
            || target.starts_with(".git/worktrees");
        Ok(is_usual && self.comparison.shown(&target.join("HEAD"))?.is_some())
    }

    /// Where `text` leads from `dir`, if that is in the project. `..` may only come first, where no symlink can bend it.
    fn in_project(&self, dir: &Path, text: &[u8]) -> Option<PathBuf> {
        let given = Path::new(OsStr::from_bytes(text));
        let (mut path, rest) = match given.strip_prefix(&self.comparison.host.path) {
            Ok(rest) => (PathBuf::new(), rest),
            Err(_) => (dir.to_owned(), given),
        };
        let mut parts = rest.components().peekable();
        while parts.next_if_eq(&Component::ParentDir).is_some() {
            path.pop().then_some(())?;
        }
        parts.try_for_each(|part| matches!(part, Component::Normal(_)).then(|| path.push(part)))?;
        Some(path)
    }

    /// Settings that are harmless, or that the host already has, are applied.
    fn config_verdict(&self, change: &Change, git_dir: &Path) -> Result<Verdict> {
        let Comparison { host, upper, .. } = self.comparison;
        let old = match change.old {
            Some(old) if old.is_file() => host
                .read(&change.path, config::MAX_BYTES)?
                .unwrap_or_default(),
            _ => Vec::new(),
        };
        let old: Vec<_> = config_syntax::entries(&old)
            .map_while(|entry| entry.ok())
            .collect();
        let is_work_tree =
            |path: PathBuf| index_format::is_work_tree_path(path.as_os_str().as_bytes());
        let is_accepted = |entry: &Entry| {
            let work_tree = entry.value.as_ref().filter(|_| entry.is("core.worktree"));
            old.contains(entry)
                || work_tree
                    .and_then(|value| self.in_project(git_dir, value))
                    .is_some_and(is_work_tree)
        };
        let Some(text) = upper.read(&change.path, config::MAX_BYTES)? else {
            return Ok(Some((Flaw::Malformed.to_string(), None)));
        };
        Ok(config_flaw(&text, is_accepted).map(|flaw| {
            let entries: Option<Vec<_>> = config_syntax::entries(&text)
                .map(|entry| entry.ok())
                .collect();
            let harmless = entries.map(|entries| {
                let kept = entries
                    .iter()
                    .filter(|entry| is_harmless(entry) || is_accepted(entry));
                // The host's own value of a key that the draft sets to something else.
                let is_overridden = |entry: &&Entry| {
                    !entries.contains(entry)
                        && entries
                            .iter()
                            .any(|new| new.key == entry.key && !is_harmless(new))
                };
                Harmless::Content(
                    kept.chain(old.iter().filter(is_overridden))
                        .flat_map(Entry::to_text)
                        .collect(),
                )
            });
            (flaw.to_string(), harmless)
        }))
    }
}
