//! Finds what `hide_patterns` matches under the working directory.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::unistd::AccessFlags;

use crate::error::{Error, ErrorKind, Result};
use crate::git::pattern::{Patterns, SyntaxError, to_git_syntax};
use crate::host::{Choice, End, Entry, FileKind, Search, SearchHit, rest_below};
use crate::policy::builder::PolicyBuilder;
use crate::policy::hidden::{Class, Hidden, MATCHED, UNSEARCHED};
use crate::policy::refusal::{MAX_MOUNTS, Refusal};
use crate::policy::warning::Warning;
use crate::settings::Profile;

#[derive(Debug, thiserror::Error)]
enum PatternError {
    #[error(
        "`hide_patterns` cannot use {pattern:?}: {cause}; write it as a line of a .gitignore file"
    )]
    Pattern { pattern: String, cause: SyntaxError },
    #[error(
        "`hide_patterns` entry {0:?} is blank, a comment or more than one line; write a leading `#` as `\\#`"
    )]
    NoPattern(String),
    #[error(
        "cannot search {path:?} for `hide_patterns`: {cause}; remove it, or add a pattern that matches it"
    )]
    Directory { path: PathBuf, cause: io::Error },
}

impl From<PatternError> for Error {
    fn from(cause: PatternError) -> Self {
        Self::new(ErrorKind::Settings, cause)
    }
}

/// The lines of a `.gitignore` file that `hide_patterns` stands for.
pub(super) fn gitignore_lines(patterns: &[String]) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for pattern in patterns {
        if pattern.trim().is_empty() || pattern.starts_with('#') || pattern.contains('\n') {
            return Err(PatternError::NoPattern(pattern.clone()).into());
        }
        let expanded = to_git_syntax(&as_git_reads(pattern));
        lines.extend(expanded.map_err(|cause| PatternError::Pattern {
            pattern: pattern.clone(),
            cause,
        })?);
    }
    Ok(lines)
}

/// People write `./x` for git's `/x`, which git would take for a pattern that matches nothing.
fn as_git_reads(pattern: &str) -> String {
    let (negation, rest) = pattern
        .strip_prefix('!')
        .map_or(("", pattern), |rest| ("!", rest));
    rest.strip_prefix("./")
        .map_or(pattern.into(), |rest| format!("{negation}/{rest}"))
}

impl PolicyBuilder<'_> {
    pub(crate) fn hide_matching_paths(&mut self) -> Result<()> {
        if self.settings.hide_patterns.is_empty() {
            return Ok(());
        }
        let mut patterns = Patterns::default();
        for line in gitignore_lines(&self.settings.hide_patterns)? {
            patterns.add_line(line.as_bytes());
        }
        let Some(root) = self.real_workdir() else {
            return Ok(());
        };
        let mut links = Vec::new();
        for (path, holds) in self.search(&root, patterns)? {
            match self.host.files.entry(&path) {
                Entry::Link(_) => links.push(path),
                _ if self.holds_home(&path) => {}
                _ => self.hide(&root, &path, Class::Revealable, holds),
            }
        }
        links
            .into_iter()
            .for_each(|link| self.hide_target(&root, link));
        Ok(())
    }

    /// The matches below `root`, and the directories that could hold more but cannot be listed.
    fn search(&self, root: &Path, patterns: Patterns) -> Result<Vec<(PathBuf, &'static str)>> {
        let filter = move |path: &Path, is_dir| {
            let bytes = path.as_os_str().as_bytes();
            if bytes == b".git" || bytes.ends_with(b"/.git") {
                // `protect_git` handles git's own files, and most of them are objects.
                Choice::Skip
            } else if patterns.matches(path, is_dir) {
                Choice::Match
            } else if is_dir {
                Choice::Enter
            } else {
                Choice::Skip
            }
        };
        let hits = self.host.files.search(Search {
            root: root.into(),
            filter: Box::new(filter),
            max_depth: usize::MAX,
            marker: None,
            max_matches: MAX_MOUNTS,
        });
        let mut found = Vec::new();
        for hit in hits {
            match hit {
                SearchHit::Match(path) => found.push((path, MATCHED)),
                SearchHit::Unreadable(path, Errno::EACCES | Errno::EPERM) if path != root => {
                    if self.could_be_entered(&path) {
                        found.push((path, UNSEARCHED));
                    }
                }
                SearchHit::Unreadable(path, cause) => {
                    return Err(PatternError::Directory {
                        path,
                        cause: cause.into(),
                    }
                    .into());
                }
            }
        }
        if found.len() > MAX_MOUNTS {
            return Err(Refusal::TooManyMounts { count: found.len() }.into());
        }
        Ok(found)
    }

    /// A command could have closed its own directory to blind this search, and could open it again.
    fn could_be_entered(&self, dir: &Path) -> bool {
        matches!(self.host.files.entry(dir), Entry::Present(meta) if meta.owner == self.host.caller.uid)
            || self.host.files.access(dir, AccessFlags::X_OK).is_ok()
    }

    /// A command may have made the link, so it can take away one file or a part of the project, and never more.
    fn hide_target(&mut self, root: &Path, link: PathBuf) {
        let lookup = self.host.files.lookup(&link);
        let Some(meta) = lookup.meta() else { return };
        let is_in_project = lookup.path != root && rest_below(&lookup.path, root).is_some();
        let is_hideable = meta.kind == FileKind::Regular
            || (meta.is_dir() && is_in_project && !self.holds_home(&lookup.path));
        if is_hideable && !self.policy.hidden.hides(&lookup.path) {
            let hidden = Hidden {
                class: Class::Revealable,
                holds: MATCHED,
                end: Some(End::Present(meta)),
            };
            self.policy.hidden.files.insert(lookup.path.clone(), hidden);
            if self.settings.profile != Profile::Restricted {
                self.warn(Warning::RemovableLink {
                    link,
                    target: lookup.path,
                });
            }
        }
    }
}
