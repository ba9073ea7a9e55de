//! Which one setting would let a command do what it was denied.

use std::path::{Path, PathBuf};

use crate::backend::Backend;
use crate::host::{Environment, Snapshot, ancestors};
use crate::policy::origin::{Origin, Setting};
use crate::policy::{Access, Policy, cache_dirs};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Remedy {
    #[error("{0:?} is a cache, and read-only here; set `caches` to \"private\" (--caches private)")]
    PrivateCaches(PathBuf),
    #[error(
        "{0:?} is kept read-only, so git saved nothing there, such as a remote or a branch's upstream; do that outside, or set `protect_git` to false (--protect-git false)"
    )]
    UnprotectGit(PathBuf),
    #[error(
        "git's directory {0:?} is outside the working directory; set `protect_git` to open it safely (--protect-git true)"
    )]
    OpenGit(PathBuf),
    #[error("{0:?} is kept read-only; take it out of `protect` (--protect)")]
    Unprotect(PathBuf),
    #[error(
        "the working directory is read-only; set `profile` to \"workspace\" (--profile workspace)"
    )]
    Workspace,
    #[error("{path:?} is read-only; add {dir:?} to `binds` read-write (--bind DIR:rw)")]
    Bind { path: PathBuf, dir: PathBuf },
    #[error(
        "{0:?} is read-only; create it outside, and add it to `binds` read-write (--bind PATH:rw)"
    )]
    CreateAndBind(PathBuf),
    #[error("{path:?} is not shown from HOME; add {entry:?} to `home_allow` (--home-allow)")]
    Allow { path: PathBuf, entry: PathBuf },
    #[error("{path:?} is hidden: {rule}")]
    Hidden { path: PathBuf, rule: String },
}

/// Finds remedies for one sandbox.
pub(crate) struct Remedies<'a> {
    pub(crate) policy: &'a Policy,
    pub(crate) backend: &'a Backend,
    pub(crate) environment: &'a Environment,
}

impl Remedies<'_> {
    /// For a write to the absolute `path` that failed. None if this policy would have let it through.
    pub(crate) fn for_write(&self, files: &Snapshot, path: &Path) -> Option<Remedy> {
        let access = self.backend.verdict(self.policy, files, path).access;
        let path = self.policy.view.lookup(files, path).path;
        let (_, node) = self.policy.view.nodes.nearest(&path)?;
        let host_path = self.policy.view.host_path(&path);
        let has_caches = self
            .policy
            .view
            .nodes
            .iter()
            .any(|(_, node)| node.origin == Origin::Cache);
        let variable = |name: &str| {
            self.environment
                .get(std::ffi::OsStr::new(name))
                .map(AsRef::as_ref)
        };
        let git_dir = ancestors(&path).find(|dir| dir.ends_with(".git"));
        Some(match node.origin {
            _ if access == Access::Writable
                || self.policy.hidden.covering(&host_path).next().is_some() =>
            {
                return None;
            }
            Origin::Base | Origin::RuntimeDir => return None,
            _ if self.policy.git.kept.nearest(&host_path).is_some()
                && node.origin == Origin::Protect =>
            {
                Remedy::UnprotectGit(path)
            }
            _ if self.policy.protected.nearest(&host_path).is_some() => Remedy::Unprotect(path),
            Origin::Named(Setting::Workdir) => Remedy::Workspace,
            _ if !has_caches
                && cache_dirs::would_cover(&path, &self.policy.homes.all, variable) =>
            {
                Remedy::PrivateCaches(path)
            }
            _ if git_dir.is_some() && self.policy.git.searched.is_none() => {
                Remedy::OpenGit(git_dir?.into())
            }
            _ => self.bind_for(files, &path),
        })
    }

    fn bind_for(&self, files: &Snapshot, path: &Path) -> Remedy {
        // A writable bind of a directory that holds a hidden path is refused, or opens far more than was needed.
        let can_be_bound = |dir: &&Path| self.policy.hidden.files.below(dir).next().is_none();
        let dir = ancestors(path)
            .find(|dir| files.lookup(dir).is_dir())
            .filter(can_be_bound);
        match dir.or(files.lookup(path).meta().map(|_| path)) {
            Some(dir) => Remedy::Bind {
                path: path.into(),
                dir: dir.into(),
            },
            None => Remedy::CreateAndBind(path.into()),
        }
    }

    /// For an absolute `path` that a command could not find. None unless the host has it and this policy hides it.
    pub(crate) fn for_read(&self, files: &Snapshot, path: &Path) -> Option<Remedy> {
        let lookup = files.lookup(path);
        lookup.meta()?;
        let real = lookup.path;
        let verdict = self.backend.verdict(self.policy, files, path);
        if verdict.access != Access::Hidden {
            return None;
        }
        Some(
            match (
                self.policy.hidden.covering(&real).next(),
                self.policy.homes.denied_entry(&real),
            ) {
                (None, Some(entry)) => Remedy::Allow {
                    path: path.into(),
                    entry,
                },
                _ => Remedy::Hidden {
                    path: path.into(),
                    rule: verdict.rule,
                },
            },
        )
    }
}
