//! The checks that run after each command.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use super::finding::Finding;
use super::search::{RepositorySearch, Suspect};
use super::set_aside::{check_still_absent, set_aside};
use super::timestamp::Timestamp;
use crate::git::index::has_stray_submodule;
use crate::host::read_file;
use crate::policy::git::ProtectedGit;
use crate::threads::lock;

/// Past this many, repositories are only counted.
const MAX_NAMED: usize = 20;

/// One sandbox's audit. It remembers what it has reported, so that a session does not repeat a warning.
pub(crate) struct GitAudit {
    launched: Timestamp,
    reported: Mutex<HashSet<PathBuf>>,
}

impl GitAudit {
    pub(crate) fn new() -> Self {
        Self {
            launched: Timestamp::now(),
            reported: Mutex::default(),
        }
    }

    /// The warnings after a command that ran for `wall`.
    pub(crate) fn look(&self, git: &ProtectedGit, wall: Duration) -> Vec<Finding> {
        const CLOCK_TICK: Duration = Duration::from_millis(10);
        let started = Timestamp(Timestamp::now().0.saturating_sub(wall + CLOCK_TICK));
        let mut reported = lock(&self.reported);
        let mut findings = Vec::new();
        for (path, absent) in git.absent.iter() {
            match check_still_absent(path, absent, started) {
                Some(Finding::Appeared(path)) => {
                    if reported.insert(path.clone()) {
                        findings.push(Finding::Appeared(path));
                    }
                }
                finding => findings.extend(finding),
            }
        }
        for (git_dir, hash_bytes) in git.git_dirs.iter() {
            findings.extend(unfinished_commands(git_dir, started).map(Finding::RebaseCommand));
            if has_new_index(git_dir, started) && has_stray_submodule(git_dir, *hash_bytes) {
                findings.extend(set_aside(&git_dir.join("index")));
            }
        }
        let mut suspects = RepositorySearch::run(git, self.launched);
        if git.is_in_repository
            && let Some(workdir) = &git.searched
        {
            // A new repository in the working directory itself would shadow the user's.
            for (repository, marker) in [(workdir.clone(), "HEAD"), (workdir.join(".git"), ".git")]
            {
                let marker = workdir.join(marker);
                let is_repository =
                    |suspect: &Suspect| suspect.path == repository && suspect.error.is_none();
                if started.precedes_change_of(&marker) && suspects.iter().any(is_repository) {
                    suspects.retain(|suspect| !is_repository(suspect));
                    findings.extend(set_aside(&marker));
                }
            }
        }
        suspects.retain(|suspect| reported.insert(suspect.path.clone()));
        let unnamed = suspects.len().saturating_sub(MAX_NAMED);
        for Suspect { path, error } in suspects.into_iter().take(MAX_NAMED) {
            findings.push(match error {
                None => Finding::Repository(path),
                Some(cause) => Finding::Unsearched { path, cause },
            });
        }
        if unnamed > 0 {
            findings.push(Finding::More(unnamed));
        }
        findings
    }
}

/// For a session that has ended: a background job may have created a `commondir` file since the last command.
pub(crate) fn set_aside_commondirs(git: &ProtectedGit) {
    for (path, absent) in git.absent.iter() {
        if absent.is_never_legitimate {
            check_still_absent(path, absent, Timestamp::default());
        }
    }
}

/// The files of an unfinished rebase or cherry-pick that have changed and name a program.
fn unfinished_commands(git_dir: &Path, since: Timestamp) -> impl Iterator<Item = PathBuf> {
    let is_exec: fn(&[u8]) -> bool = |line| {
        matches!(
            line.trim_ascii().split(u8::is_ascii_whitespace).next(),
            Some(b"x" | b"exec")
        )
    };
    // A strategy with a slash in it is a path to a program.
    let has_slash: fn(&[u8]) -> bool = |line| line.contains(&b'/');
    let files = [
        ("rebase-merge/git-rebase-todo", is_exec),
        ("rebase-merge/strategy", has_slash),
        ("rebase-apply/strategy", has_slash),
        ("sequencer/todo", is_exec),
        ("sequencer/opts", has_slash),
    ];
    files.into_iter().filter_map(move |(name, runs)| {
        let file = git_dir.join(name);
        let is_new = file.symlink_metadata().is_ok()
            && file
                .ancestors()
                .take(2)
                .any(|path| since.precedes_change_of(path));
        let names_program = || {
            read_file(&file, 16 << 20)
                .map_or(true, |text| text.split(|byte| *byte == b'\n').any(runs))
        };
        if is_new && names_program() {
            Some(file)
        } else {
            None
        }
    })
}

fn has_new_index(git_dir: &Path, since: Timestamp) -> bool {
    let mut entries = fs::read_dir(git_dir).into_iter().flatten().flatten();
    entries.any(|entry| {
        entry.file_name().to_string_lossy().contains("index")
            && since.precedes_change_of(&entry.path())
    })
}
