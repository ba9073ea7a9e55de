//! Walks the directories that a command could write, for changed repositories that are not protected.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::inspect::looks_like_git_dir;
use super::timestamp::Timestamp;
use crate::host::{remote_mounts, rest_below};
use crate::policy::git::ProtectedGit;

/// A path that the user has to check.
pub(super) struct Suspect {
    pub(super) path: PathBuf,
    /// Why the directory could not be searched. Without an error it is a git directory, or stands for one.
    pub(super) error: Option<io::Error>,
}

pub(super) struct RepositorySearch<'a> {
    git: &'a ProtectedGit,
    since: Timestamp,
    pending: Vec<PathBuf>,
    found: Vec<Suspect>,
}

impl<'a> RepositorySearch<'a> {
    /// Sorted by path. It skips what cannot have changed after `since`.
    pub(super) fn run(git: &'a ProtectedGit, since: Timestamp) -> Vec<Suspect> {
        let is_outermost = |dir: &&Path| {
            git.git_dirs.covering(dir).count() == 1
                && git
                    .searched
                    .as_ref()
                    .is_some_and(|workdir| rest_below(dir, workdir).is_none())
        };
        let elsewhere = git
            .git_dirs
            .iter()
            .map(|(dir, _)| dir)
            .filter(is_outermost)
            .map(Path::to_owned);
        let pending = elsewhere.chain(git.searched.clone()).collect();
        let mut search = Self {
            git,
            since,
            pending,
            found: Vec::new(),
        };
        // Without the mount table the walk is as thorough, and only risks a wait.
        let remote = remote_mounts().unwrap_or_default();
        while let Some(dir) = search.pending.pop() {
            let visited = if remote.block(&dir) {
                Err(io::Error::other("it is a mount that is stalled or dead"))
            } else {
                search.visit(&dir)
            };
            match visited {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                Err(cause)
                    if cause.kind() == io::ErrorKind::PermissionDenied
                        && !since.may_precede_change_of(&dir) => {}
                Err(cause) => search.found.push(Suspect {
                    path: dir,
                    error: Some(cause),
                }),
                Ok(()) => {}
            }
        }
        search
            .found
            .sort_by(|left, right| left.path.cmp(&right.path));
        search.found
    }

    fn visit(&mut self, dir: &Path) -> io::Result<()> {
        let status = dir.symlink_metadata()?;
        // Most directories are unchanged and have no subdirectories, which a link count of 2 shows without a listing.
        // A linked worktree's git directory is such a one, and its files can be rewritten in place.
        let is_worktree = dir
            .parent()
            .is_some_and(|above| above.ends_with("worktrees"));
        if status.nlink() == 2 && !self.since.precedes(&status) && !is_worktree {
            return Ok(());
        } else if !status.is_dir() {
            if self.since.precedes(&status) {
                self.found.push(Suspect {
                    path: dir.into(),
                    error: None,
                });
            }
            return Ok(());
        }
        let mut has_head = false;
        for entry in fs::read_dir(dir)? {
            let entry = entry?;
            let name = entry.file_name();
            has_head |= name == "HEAD";
            if name == ".git" {
                self.check_repository(entry.path());
            }
            let is_link_to_modules = || name == "modules" && self.git.git_dirs.get(dir).is_some();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) || is_link_to_modules() {
                self.pending.push(entry.path());
            }
        }
        // Git also obeys a directory that looks like a bare repository.
        if has_head && !dir.ends_with(".git") && looks_like_git_dir(dir) {
            self.check_repository(dir.into());
        }
        Ok(())
    }

    fn check_repository(&mut self, git_dir: PathBuf) {
        let is_covered =
            self.git.git_dirs.get(&git_dir).is_some() || self.git.kept.get(&git_dir).is_some();
        if !is_covered {
            self.found.push(Suspect {
                path: git_dir,
                error: None,
            });
        }
    }
}
