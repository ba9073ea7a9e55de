//! Which one setting would let a command do what it was denied.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::backend::Backend;
use crate::host::{Environment, Snapshot, ancestors};
use crate::policy::lists::{EDITOR_ENTRIES, NEVER_SUGGESTED};
use crate::policy::origin::{Origin, Setting};
use crate::policy::tool_config::keys::FILES;
use crate::policy::{Access, Policy, cache_dirs};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Remedy {
    #[error(
        "{0:?} is a cache, and read-only here; use the preset for builds (--preset build), or only set `caches` to \"private\" (--caches private)"
    )]
    PrivateCaches(PathBuf),
    #[error(
        "{0:?} is kept read-only, so git saved nothing there, such as a remote or a branch's upstream; do that outside, or set `protect_git` to false (--protect-git false)"
    )]
    UnprotectGit(PathBuf),
    #[error(
        "git's directory {0:?} is outside the working directory; set `protect_git` to open it safely (--protect-git true), as `--preset build` does"
    )]
    OpenGit(PathBuf),
    #[error("{0:?} is kept read-only; take it out of `protect` (--protect)")]
    Unprotect(PathBuf),
    #[error(
        "the working directory is read-only; set `profile` to \"workspace\" (--profile workspace)"
    )]
    Workspace,
    #[error("{path:?} is read-only; add {dir:?} to `binds` read-write ({})", writable_bind(.dir))]
    Bind { path: PathBuf, dir: PathBuf },
    #[error("{0:?} is read-only; create it outside, and add it to `binds` read-write ({flag})", flag = writable_bind(.0))]
    CreateAndBind(PathBuf),
    #[error("{path:?} is not shown from HOME; add {entry:?} to `home_allow` (--home-allow {})", shell_word(.entry))]
    Allow { path: PathBuf, entry: PathBuf },
    #[error("{path:?} is hidden: {rule}; to show it, add it to `binds` (--bind {})", shell_word(.path))]
    Show { path: PathBuf, rule: String },
    #[error("{path:?} is hidden: {rule}")]
    HiddenByRequest { path: PathBuf, rule: String },
    #[error("{0:?} is read-only, since what it says runs outside the sandbox; change it outside")]
    ChangeOutside(PathBuf),
    /// No setting should open it.
    #[error("{path:?} is hidden: {rule}")]
    Hidden { path: PathBuf, rule: String },
}

impl Remedy {
    /// What to change on the command line.
    pub(crate) fn flag(&self) -> Option<String> {
        Some(match self {
            Self::PrivateCaches(_) => "--caches private".into(),
            Self::UnprotectGit(_) => "--protect-git false".into(),
            Self::OpenGit(_) => "--protect-git true".into(),
            Self::Unprotect(_) => "dropping --protect".into(),
            Self::Workspace => "--profile workspace".into(),
            Self::Bind { dir: path, .. } | Self::CreateAndBind(path) => writable_bind(path),
            Self::Allow { entry, .. } => format!("--home-allow {}", shell_word(entry)),
            Self::Show { path, .. } => format!("--bind {}", shell_word(path)),
            Self::HiddenByRequest { .. } => "dropping --hide or --hide-pattern".into(),
            Self::ChangeOutside(_) => "changing it outside".into(),
            Self::Hidden { .. } => return None,
        })
    }
}

fn writable_bind(path: &Path) -> String {
    let mut bind = path.as_os_str().to_owned();
    bind.push(":rw");
    format!("--bind {}", shell_word(bind))
}

/// `text` as one word of a shell, with nothing in it that a terminal would act on.
pub(crate) fn shell_word(text: impl AsRef<OsStr>) -> String {
    let bytes = text.as_ref().as_encoded_bytes();
    match str::from_utf8(bytes) {
        Ok(text) if !text.contains(char::is_control) => {
            shlex::try_quote(text).map_or(String::new(), Into::into)
        }
        _ => format!("$'{}'", bytes.escape_ascii()),
    }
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
        let variable = |name: &str| self.environment.get(OsStr::new(name)).map(AsRef::as_ref);
        let git_dir = ancestors(&path).find(|dir| dir.ends_with(".git"));
        Some(match node.origin {
            _ if access == Access::Writable
                || self.policy.hidden.covering(&host_path).next().is_some() =>
            {
                return None;
            }
            Origin::Base | Origin::RuntimeDir => return None,
            _ if self.holds_tokens(&host_path) => return None,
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
            _ if self.runs_outside(&host_path) => Remedy::ChangeOutside(path),
            _ => self.bind_for(files, &path),
        })
    }

    /// A start-up file of a shell, or git's config.
    fn runs_outside(&self, path: &Path) -> bool {
        const STARTS: [&str; 7] = [
            ".bash",
            ".zsh",
            ".zprofile",
            ".profile",
            ".gitconfig",
            ".config/git/",
            ".config/fish/",
        ];
        let mut in_homes = self
            .policy
            .homes
            .all
            .iter()
            .filter_map(|home| path.strip_prefix(home).ok());
        in_homes.any(|rest| {
            STARTS.iter().any(|start| {
                rest.as_os_str()
                    .as_encoded_bytes()
                    .starts_with(start.as_bytes())
            })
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
        let verdict = self.backend.verdict(self.policy, files, path);
        if verdict.access != Access::Hidden {
            return None;
        }
        let (path, rule) = (path.to_owned(), verdict.rule);
        self.for_closed(files, &path).or_else(|| {
            Some(match self.policy.homes.denied_entry(&lookup.path) {
                Some(entry) => Remedy::Allow { path, entry },
                None => Remedy::Show { path, rule },
            })
        })
    }

    /// For an absolute `path` that lies in a credential store, or is hidden on purpose.
    pub(crate) fn for_closed(&self, files: &Snapshot, path: &Path) -> Option<Remedy> {
        let (real, path) = (files.lookup(path).path, path.to_owned());
        match self.policy.hidden.covering(&real).next() {
            Some((_, hidden)) if hidden.is_by_request() => Some(Remedy::HiddenByRequest {
                path,
                rule: hidden.holds.into(),
            }),
            Some((_, hidden)) => Some(Remedy::Hidden {
                path,
                rule: hidden.holds.into(),
            }),
            None if self.holds_tokens(&real) => Some(Remedy::Hidden {
                path,
                rule: "it may hold tokens or a shell's history".into(),
            }),
            None => None,
        }
    }

    /// Whether the real `path` lies in an entry of HOME that is not shown, and that should not be.
    fn holds_tokens(&self, path: &Path) -> bool {
        let private = || {
            EDITOR_ENTRIES
                .iter()
                .chain(NEVER_SUGGESTED)
                .copied()
                .chain(FILES.iter().map(|(file, _)| *file))
        };
        let is_private = |entry: PathBuf| {
            private().any(|name| path.ends_with(name) || entry == Path::new(name))
                || entry.to_string_lossy().ends_with("_history")
        };
        self.policy.homes.denied_entry(path).is_some_and(is_private)
    }
}
