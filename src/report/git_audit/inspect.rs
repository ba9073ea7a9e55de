//! Walks one git directory, and holds what has changed in it against the rules.

use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, OFlag};
use nix::unistd::geteuid;

use super::rules::{Flaw, Role, config_flaw, is_reference_name};
use super::timestamp::Timestamp;
use crate::git::config_syntax::{self, Entry};
use crate::git::{config, index_format};
use crate::host::{Snapshot, read_file, rest_below};
use crate::policy::git::ProtectedGit;
use crate::sys::by_descriptor;
use crate::sys::open::open_no_symlinks;

/// The directories in which git reads and writes.
#[rustfmt::skip]
const GITS_OWN: &[&str] = &[
    "objects", "refs", "logs", "hooks", "info", "lfs", "rr-cache", "modules", "worktrees", "remotes", "branches", "reftable",
    "rebase-merge", "rebase-apply", "sequencer", "lost-found",
];

pub(super) struct Flawed {
    pub(super) path: PathBuf,
    pub(super) flaw: Flaw,
    pub(super) role: Option<Role>,
}

pub(super) struct Inspection<'a> {
    pub(super) git: &'a ProtectedGit,
    pub(super) git_dir: &'a Path,
    pub(super) since: Timestamp,
}

impl Inspection<'_> {
    /// The entries that have changed, and that git would not have made.
    pub(super) fn run(&self) -> Vec<Flawed> {
        let (mut found, mut pending) = (Vec::new(), vec![PathBuf::new()]);
        while let Some(dir) = pending.pop() {
            let path = crate::host::joined(self.git_dir, &dir);
            match self.visit(&dir, &mut pending, &mut found) {
                Err(cause)
                    if cause.kind() != io::ErrorKind::NotFound
                        && self.since.may_precede_change_of(&path) =>
                {
                    found.push(Flawed {
                        path,
                        flaw: Flaw::Unreadable(cause.kind()),
                        role: None,
                    });
                }
                _ => {}
            }
        }
        found.sort_by(|left, right| left.path.cmp(&right.path));
        found
    }

    fn visit(
        &self,
        dir: &Path,
        pending: &mut Vec<PathBuf>,
        found: &mut Vec<Flawed>,
    ) -> io::Result<()> {
        self.reopen_if_closed(&crate::host::joined(self.git_dir, dir))?;
        for entry in fs::read_dir(self.git_dir.join(dir))? {
            let entry = entry?;
            let (relative, path) = (dir.join(entry.file_name()), entry.path());
            let role = Role::of(&relative);
            if (role.is_none() && entry.file_type()?.is_file())
                || self.git.kept.get(&path).is_some()
            {
                continue;
            }
            let status = match entry.metadata() {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => continue,
                status => status?,
            };
            if status.is_dir() {
                if self.needs_visit(&relative, &path, &status) {
                    pending.push(relative);
                }
            } else if self.since.precedes(&status)
                && let Some(flaw) = self.flaw(&path, &status, role)
            {
                found.push(Flawed { path, flaw, role });
            }
        }
        Ok(())
    }

    /// Git can use a directory that it may not list, so a command could close one to blind the audit.
    fn reopen_if_closed(&self, dir: &Path) -> io::Result<()> {
        let status = dir.symlink_metadata()?;
        if status.mode() & 0o500 != 0o500
            && status.uid() == geteuid().as_raw()
            && self.since.precedes(&status)
        {
            let dir = open_no_symlinks(AT_FDCWD, dir, OFlag::O_PATH | OFlag::O_DIRECTORY)?;
            fs::set_permissions(
                by_descriptor(&dir),
                Permissions::from_mode(status.mode() | 0o700),
            )?;
        }
        Ok(())
    }

    fn needs_visit(&self, relative: &Path, path: &Path, status: &Metadata) -> bool {
        let has = |name: &str| path.join(name).symlink_metadata().is_ok();
        let is_in = |names: &[&str]| names.iter().any(|name| relative.starts_with(name));
        // A link count of 2 means no subdirectories, and only a changed directory can have a new symlink.
        let holds_only_data =
            is_in(&["objects", "logs", "lfs", "annex"]) && !relative.ends_with("info");
        if holds_only_data {
            return status.nlink() != 2 || self.since.precedes(status);
        }
        // These get an inspection of their own.
        let is_git_dir = is_in(&["modules", "worktrees"])
            && (self.git.git_dirs.get(path).is_some() || looks_like_git_dir(path));
        // A bare repository often holds its work trees.
        let is_work_tree = !self.git_dir.ends_with(".git") && !is_in(GITS_OWN) && has(".git");
        !is_git_dir && !is_work_tree
    }

    fn flaw(&self, path: &Path, status: &Metadata, role: Option<Role>) -> Option<Flaw> {
        let kind = status.file_type();
        if kind.is_symlink() {
            let is_branch = |target: PathBuf| is_reference_name(target.as_os_str().as_bytes());
            let is_head = path.ends_with("HEAD")
                && role == Some(Role::Reference)
                && path.read_link().is_ok_and(is_branch);
            return (!is_head).then_some(Flaw::Symlink);
        } else if !kind.is_file() {
            // The file system monitor and git-annex keep sockets here, and opening one only fails.
            return (!kind.is_socket()).then_some(Flaw::Special);
        }
        let role = role?;
        let limit = if role == Role::Index {
            index_format::MAX_BYTES
        } else {
            config::MAX_BYTES
        };
        match read_file(path, limit) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
            Err(cause) => Some(Flaw::Unreadable(cause.kind())),
            Ok(text) if role == Role::Config => {
                config_flaw(&text, |entry| self.is_own_work_tree(entry))
            }
            Ok(content) if role == Role::Index => role.flaw(&content, self.hash_bytes()),
            Ok(content) => role.flaw(&content, 0),
        }
    }

    /// A submodule's config names its work tree, which is harmless while that is in the working directory.
    fn is_own_work_tree(&self, entry: &Entry) -> bool {
        let (Some(workdir), Some(value)) = (&self.git.searched, &entry.value) else {
            return false;
        };
        entry.is("core.worktree") && {
            let top = Snapshot::default()
                .lookup_from(self.git_dir, std::ffi::OsStr::from_bytes(value).as_ref())
                .path;
            rest_below(&top, workdir)
                .is_some_and(|rest| index_format::is_work_tree_path(rest.as_os_str().as_bytes()))
        }
    }

    fn hash_bytes(&self) -> usize {
        if let Some(known) = self.git.git_dirs.get(self.git_dir) {
            return *known;
        }
        // A config that cannot be read is a finding of its own.
        let is_sha256 = |entry: Entry| {
            entry.is("extensions.objectformat") && entry.value.as_deref() == Some(b"sha256")
        };
        let common = crate::git::repository::main_git_dir(&Snapshot::default(), self.git_dir)
            .unwrap_or(self.git_dir);
        match read_file(&common.join("config"), config::MAX_BYTES) {
            Ok(text) if config_syntax::entries(&text).flatten().any(is_sha256) => 32,
            _ => 20,
        }
    }
}

/// Whether git would take `dir` for a git directory.
pub(super) fn looks_like_git_dir(dir: &Path) -> bool {
    let has = |name| dir.join(name).symlink_metadata().is_ok();
    has("HEAD") && (has("commondir") || (has("objects") && has("refs")))
}
