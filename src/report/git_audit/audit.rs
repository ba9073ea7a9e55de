//! The checks that run after each command.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use super::finding::Finding;
use super::inspect::{Flawed, Inspection};
use super::nested::first_flaw;
use super::rules::{Flaw, Role};
use super::search::{RepositorySearch, Suspect};
use super::set_aside::{check_still_absent, set_aside, set_aside_flawed};
use super::timestamp::Timestamp;
use crate::policy::git::ProtectedGit;
use crate::threads::lock;

/// Past this many, findings are only counted.
const MAX_NAMED: usize = 20;

/// One sandbox's audit.
pub(crate) struct GitAudit {
    launched: Timestamp,
    /// What was left in place with a warning, which a session does not repeat.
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
            findings.extend(check_still_absent(path, absent, started));
        }
        findings.extend(self.inspect_protected(git, started));
        findings.extend(self.search_for_others(git, started));
        findings.retain(|finding| match finding {
            Finding::Appeared(path)
            | Finding::RebaseCommand(path)
            | Finding::Doubtful { path, .. }
            | Finding::Repository { path, .. }
            | Finding::Unsearched { path, .. } => reported.insert(path.clone()),
            _ => true,
        });
        if findings.len() > MAX_NAMED {
            let unnamed = findings.split_off(MAX_NAMED).len();
            findings.push(Finding::More(unnamed));
        }
        findings
    }

    fn inspect_protected(&self, git: &ProtectedGit, started: Timestamp) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (git_dir, _) in git.git_dirs.iter() {
            let inspection = Inspection {
                git,
                git_dir,
                since: self.launched,
            };
            let flawed = inspection.run().into_iter();
            findings.extend(flawed.filter_map(|flawed| deal_with(git, git_dir, flawed, started)));
        }
        findings
    }

    fn search_for_others(&self, git: &ProtectedGit, started: Timestamp) -> Vec<Finding> {
        let mut findings = Vec::new();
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
                if started.may_precede_change_of(&marker) && suspects.iter().any(is_repository) {
                    suspects.retain(|suspect| !is_repository(suspect));
                    findings.extend(set_aside(&marker));
                }
            }
        }
        for Suspect {
            path: git_dir,
            error,
        } in suspects
        {
            findings.extend(match error {
                Some(cause) => Some(Finding::Unsearched {
                    path: git_dir,
                    cause,
                }),
                None => first_flaw(git, &git_dir, self.launched).map(|(path, flaw)| {
                    Finding::Repository {
                        git_dir,
                        path,
                        flaw,
                    }
                }),
            });
        }
        findings
    }
}

/// Sets aside what only a command can have made, and warns of the rest.
fn deal_with(
    git: &ProtectedGit,
    git_dir: &Path,
    flawed: Flawed,
    started: Timestamp,
) -> Option<Finding> {
    let Flawed { path, flaw, role } = flawed;
    // What was set aside is new too, and nothing leads git to it.
    let is_aside =
        path.parent() == Some(git_dir) && path.file_name()?.to_string_lossy().contains(".planted-");
    match (role, &flaw) {
        // The check of absent files has dealt with these.
        _ if is_aside || git.absent.nearest(&path).is_some() => None,
        // Only the host can have changed these, since they are mounted read-only.
        _ if git.kept.nearest(&path).is_some() => None,
        // `git rebase --exec` leaves this, and the rebase could not go on without it.
        (Some(Role::Todo | Role::Strategy), Flaw::Program) => Some(Finding::RebaseCommand(path)),
        // A directory that cannot be listed may hold the only copy of something.
        (None, Flaw::Unreadable(_)) => Some(Finding::Doubtful { path, flaw }),
        (
            Some(Role::Index | Role::Reference | Role::Conflicts | Role::Tables),
            Flaw::Index(_) | Flaw::Redirection,
        ) => set_aside_flawed(git_dir, &path, flaw),
        _ if started.may_precede_change_of(&path) => set_aside_flawed(git_dir, &path, flaw),
        // Between the commands of a session, the user may have made it.
        _ => Some(Finding::Doubtful { path, flaw }),
    }
}

/// For a session that has ended, whose background jobs have run since the last command. It renames what git never makes.
pub(crate) fn set_aside_at_close(audit: &GitAudit, git: &ProtectedGit) {
    for (path, absent) in git.absent.iter() {
        if absent.is_never_legitimate {
            check_still_absent(path, absent, Timestamp::default());
        }
    }
    audit.inspect_protected(git, Timestamp(Duration::MAX));
}
