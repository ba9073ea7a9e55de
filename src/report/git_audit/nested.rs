//! Decides whether a repository that `protect_git` does not cover holds something that git would obey.

use std::path::{Path, PathBuf};

use super::inspect::Inspection;
use super::rules::Flaw;
use super::timestamp::Timestamp;
use crate::git::repository::{main_git_dir, pointer};
use crate::host::{Snapshot, rest_below};
use crate::policy::git::ProtectedGit;

/// The first such thing in `suspect`, a git directory or a `.git` file, that has changed after `since`.
pub(super) fn first_flaw(
    git: &ProtectedGit,
    suspect: &Path,
    since: Timestamp,
) -> Option<(PathBuf, Flaw)> {
    let files = Snapshot::default();
    let leads_to = |dir: &Path, name: &str, prefix: &str| {
        pointer(&files, dir, name, prefix).map(|path| files.lookup(&path))
    };
    if !matches!(suspect.symlink_metadata(), Ok(status) if status.is_dir()) {
        // The search meets the directory too, if it is one that a command can write.
        let target = leads_to(suspect.parent()?, ".git", "gitdir: ");
        let is_searched = |path: &Path| {
            git.git_dirs.nearest(path).is_some()
                || git
                    .searched
                    .as_ref()
                    .is_some_and(|dir| rest_below(path, dir).is_some())
        };
        let is_sound = target.is_some_and(|target| target.is_dir() && is_searched(&target.path));
        return (!is_sound && since.may_precede_change_of(suspect))
            .then(|| (suspect.into(), Flaw::Redirection));
    }
    // A directory that was moved here brings files with old times.
    let is_new = since.may_precede_change_of(suspect)
        && suspect
            .parent()
            .is_some_and(|dir| since.may_precede_change_of(dir));
    let since = if is_new { Timestamp::default() } else { since };
    let commondir = suspect.join("commondir");
    if since.may_precede_change_of(&commondir) {
        let common = leads_to(suspect, "commondir", "").map(|common| common.path);
        if common.is_none() || common.as_deref() != main_git_dir(&files, suspect) {
            return Some((commondir, Flaw::Redirection));
        }
    }
    // `git worktree repair` writes a `.git` file wherever this names one.
    if let Some(named) = leads_to(suspect, "gitdir", "")
        .filter(|_| since.may_precede_change_of(&suspect.join("gitdir")))
        && let Some(top) = named.path.parent().filter(|top| files.lookup(top).is_dir())
        && leads_to(top, ".git", "gitdir: ").is_none_or(|back| back.path != suspect)
        && git
            .searched
            .as_ref()
            .is_none_or(|dir| rest_below(top, dir).is_none())
    {
        return Some((suspect.join("gitdir"), Flaw::Redirection));
    }
    let flawed = Inspection {
        git,
        git_dir: suspect,
        since,
    }
    .run();
    flawed
        .into_iter()
        .next()
        .map(|flawed| (flawed.path, flawed.flaw))
}
