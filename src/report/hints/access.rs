//! Hints for a command that the policy kept from a file or from the network. A path in its errors counts only if the
//! policy confirms it.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use nix::unistd::AccessFlags;

use super::context::HintContext;
use super::hint::{CredentialAdvice, Hint};
use super::parse::{lines_with, mentions, paths_in};
use crate::host::{Snapshot, ancestors};
use crate::policy::Access;
use crate::policy::origin::Origin;

/// What programs say, in lower case.
const READ_ONLY: &[&str] = &["read-only file system", "erofs"];
/// Landlock gives EACCES for a hidden path and a read-only one alike.
const DENIED: &[&str] = &["permission denied", "eacces"];
const BUSY: &[&str] = &["device or resource busy", "ebusy"];
const NOT_FOUND: &[&str] = &[
    "no such file",
    "enoent",
    "not found",
    "does not exist",
    "cannot find",
    "could not find",
    "cannot open",
    "can't open",
];
const NO_NETWORK: &[&str] = &[
    "could not resolve host",
    "couldn't resolve host",
    "unable to resolve host",
    "temporary failure in name resolution",
    "temporary failure resolving",
    "eai_again",
    "network is unreachable",
    "enetunreach",
    "unknownhostexception",
    "failed to lookup address",
    "dial tcp: lookup",
];

const NO_NAMESPACES: &[&str] = &[
    "no usable sandbox",
    "failed to move to new namespace",
    "no permissions to create new namespace",
    "unshare failed: operation not permitted",
];

/// An error message that names no file, although a hidden credential explains it.
struct CredentialError {
    phrases: &'static [&'static str],
    /// The hint applies if HOME has one of these.
    hidden: &'static [&'static str],
    advice: CredentialAdvice,
}

const CREDENTIAL_ERRORS: &[CredentialError] = &[
    CredentialError {
        phrases: &["gpg failed to sign"],
        hidden: &[".gnupg"],
        advice: CredentialAdvice::SignOutside,
    },
    CredentialError {
        phrases: &[
            "couldn't load public key",
            "couldn't get agent socket",
            "no private key found",
        ],
        hidden: &[".ssh"],
        advice: CredentialAdvice::SignOutside,
    },
    CredentialError {
        phrases: &[
            "permission denied (publickey",
            "host key verification failed",
        ],
        hidden: &[".ssh"],
        advice: CredentialAdvice::SshOutside,
    },
    CredentialError {
        phrases: &["code e401", "code eneedauth"],
        hidden: &[".npmrc"],
        advice: CredentialAdvice::PassToken,
    },
    CredentialError {
        phrases: &["err_pnpm_fetch_401", "yn0041"],
        hidden: &[".npmrc", ".yarnrc.yml"],
        advice: CredentialAdvice::PassToken,
    },
    CredentialError {
        phrases: &["status code: 401", "status: 401 unauthorized"],
        hidden: &[".m2/settings.xml"],
        advice: CredentialAdvice::PassToken,
    },
    CredentialError {
        phrases: &["no token found"],
        hidden: &[".cargo/credentials.toml", ".cargo/credentials"],
        advice: CredentialAdvice::PassToken,
    },
    CredentialError {
        phrases: &["unable to locate credentials"],
        hidden: &[".aws"],
        advice: CredentialAdvice::PassToken,
    },
    CredentialError {
        phrases: &["could not read username for"],
        hidden: &[".git-credentials", ".netrc"],
        advice: CredentialAdvice::PassToken,
    },
];

impl HintContext<'_> {
    /// The first denial that explains `errors`.
    pub(super) fn access_denied(&self, errors: &str) -> Option<Hint> {
        if errors.is_empty() {
            return None;
        }
        let (files, lowercase) = (Snapshot::default(), errors.to_lowercase());
        self.held_by_git(errors)
            .or_else(|| self.write_denied(&files, errors))
            .or_else(|| self.git_config_unsaved(errors))
            .or_else(|| self.network_denied(&lowercase))
            .or_else(|| self.namespaces_denied(&lowercase))
            .or_else(|| self.credentials_hidden(&files, &lowercase))
            .or_else(|| self.variable_stripped(errors))
            .or_else(|| self.file_hidden(&files, errors))
            .or_else(|| self.program_hidden(&files, errors))
            .or_else(|| self.closed_to_root(&files, errors))
            .or_else(|| self.denied_by_landlock(&files, errors))
    }

    fn write_denied(&self, files: &Snapshot, errors: &str) -> Option<Hint> {
        let lines: Vec<_> = errors.lines().collect();
        let last = lines
            .iter()
            .rposition(|line| mentions(&line.to_lowercase(), READ_ONLY))?;
        // Cargo and others name the file first, and the cause some lines later.
        let is_bare_cause = lines[last].starts_with(' ')
            && paths_in(lines[last]).iter().all(|path| !path.contains('/'));
        let first = if is_bare_cause {
            last.saturating_sub(4)
        } else {
            last
        };
        lines[first..=last]
            .iter()
            .rev()
            .flat_map(|line| paths_in(line))
            .map(|path| self.absolute(path))
            .filter(|path| self.could_write_outside(files, path))
            .find_map(|path| self.remedies().for_write(files, &path))
            .map(Hint::Path)
    }

    fn could_write_outside(&self, files: &Snapshot, path: &Path) -> bool {
        let view = &self.policy.view;
        let path = view.host_path(&view.lookup(files, path).path);
        let existing = ancestors(&path).filter(|path| files.lookup(path).meta().is_some());
        // Replacing a file needs only its directory.
        let needed = if files.lookup(&path).meta().is_some() {
            2
        } else {
            1
        };
        existing
            .take(needed)
            .any(|path| files.access(path, AccessFlags::W_OK).is_ok())
    }

    /// Git goes on after this and may well succeed, as `git push -u` does.
    pub(super) fn git_config_unsaved(&self, errors: &str) -> Option<Hint> {
        // A snapshot reads the mount table, which no ordinary success should pay for.
        lines_with(errors, BUSY).next()?;
        let (read_only, files) = (&self.policy.git.kept, Snapshot::default());
        let path = lines_with(errors, BUSY)
            .flat_map(paths_in)
            .map(|path| self.absolute(path))
            .find(|path| read_only.get(&files.lookup(path).path).is_some())?;
        self.remedies().for_write(&files, &path).map(Hint::Path)
    }

    fn network_denied(&self, errors: &str) -> Option<Hint> {
        if self.policy.is_offline && mentions(errors, NO_NETWORK) {
            Some(Hint::Offline)
        } else {
            None
        }
    }

    fn namespaces_denied(&self, errors: &str) -> Option<Hint> {
        let protection = &self.policy.protection;
        if protection.seccomp && !protection.nested_userns && mentions(errors, NO_NAMESPACES) {
            Some(Hint::NestedUserns)
        } else {
            None
        }
    }

    fn credentials_hidden(&self, files: &Snapshot, errors: &str) -> Option<Hint> {
        let home = self.variable("HOME")?;
        for known in CREDENTIAL_ERRORS {
            if !mentions(errors, known.phrases) {
                continue;
            }
            for path in known.hidden {
                if let Some(hidden) = self.remedies().for_read(files, &home.join(path)) {
                    return Some(Hint::Credentials {
                        hidden,
                        advice: known.advice,
                    });
                }
            }
        }
        None
    }

    fn file_hidden(&self, files: &Snapshot, errors: &str) -> Option<Hint> {
        lines_with(errors, NOT_FOUND)
            .flat_map(paths_in)
            .filter(|path| path.contains('/'))
            .find_map(|path| self.remedies().for_read(files, &self.absolute(path)))
            .map(Hint::Path)
    }

    /// A shell or make did not find a program that PATH has outside.
    fn program_hidden(&self, files: &Snapshot, errors: &str) -> Option<Hint> {
        let dirs: Vec<_> = std::env::split_paths(self.variable("PATH")?)
            .filter(|dir| dir.is_absolute())
            .collect();
        let names = lines_with(errors, NOT_FOUND)
            .flat_map(paths_in)
            .filter(|name| !name.contains('/'));
        names
            .filter(|name| {
                !dirs.iter().any(|dir| {
                    self.backend
                        .verdict(self.policy, files, &dir.join(name))
                        .access
                        != Access::Hidden
                        && files.lookup(&dir.join(name)).meta().is_some()
                })
            })
            .find_map(|name| {
                dirs.iter()
                    .find_map(|dir| self.remedies().for_read(files, &dir.join(name)))
            })
            .map(Hint::Path)
    }

    fn variable_stripped(&self, errors: &str) -> Option<Hint> {
        let words =
            || errors.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
        // A name such as `KEY` or `pass` may be an ordinary word of the message.
        let is_missed = |name: &&OsString| {
            name.as_encoded_bytes().contains(&b'_') && words().any(|word| *name == word)
        };
        let name = self.policy.stripped.iter().find(is_missed)?;
        Some(Hint::VariableStripped { name: name.clone() })
    }

    /// As `git worktree remove` meets it.
    fn held_by_git(&self, errors: &str) -> Option<Hint> {
        let paths = lines_with(errors, &["failed to delete", "failed to move"]).flat_map(paths_in);
        let is_held = |path: &PathBuf| {
            self.policy.git.kept.below(path).next().is_some() && self.policy.view.can_write(path)
        };
        paths
            .map(|path| self.absolute(path))
            .find(is_held)
            .map(Hint::HeldByGit)
    }

    fn closed_to_root(&self, files: &Snapshot, errors: &str) -> Option<Hint> {
        let paths = lines_with(errors, DENIED)
            .filter(|_| self.policy.caller_uid == 0)
            .flat_map(paths_in);
        paths.map(|path| self.absolute(path)).find_map(|path| {
            let nearest = ancestors(&path)
                .map(|path| files.lookup(path))
                .find(|found| found.meta().is_some())?;
            let owner = nearest.meta()?.owner;
            (owner != 0).then_some(Hint::OtherOwner {
                path: nearest.path,
                owner,
            })
        })
    }

    /// A file's own mode gives EACCES too, so only a hidden path counts, or one that the caller could create.
    fn denied_by_landlock(&self, files: &Snapshot, errors: &str) -> Option<Hint> {
        if !self.is_landlock_only() {
            return None;
        }
        if errors.contains("SemLock") && mentions(&errors.to_lowercase(), DENIED) {
            return Some(Hint::NoSharedMemory);
        }
        let can_create = |path: &Path| {
            files.lookup(path).meta().is_none()
                && path
                    .parent()
                    .is_some_and(|dir| files.access(dir, AccessFlags::W_OK).is_ok())
        };
        let explain = |path: PathBuf| {
            if let Some(remedy) = self.remedies().for_read(files, &path) {
                Some(Hint::Path(remedy))
            } else if !can_create(&path) {
                None
            } else if path.starts_with("/tmp") {
                Some(Hint::HostTmp)
            } else {
                self.remedies().for_write(files, &path).map(Hint::Path)
            }
        };
        lines_with(errors, DENIED)
            .flat_map(paths_in)
            .filter(|path| path.contains('/'))
            .find_map(|path| explain(self.absolute(path)))
    }

    /// Failures that come from mapping only the caller's uid and gid. `errors` is in lower case.
    pub(super) fn unmapped_id(&self, errors: &str) -> Option<Hint> {
        let has_caches = self
            .policy
            .view
            .nodes
            .iter()
            .any(|(_, node)| node.origin == Origin::Cache);
        if errors.contains("cannot change ownership to uid") && self.policy.caller_uid == 0 {
            Some(Hint::UnmappedChown)
        } else if errors.contains("preserving permissions") && errors.contains("invalid argument") {
            Some(Hint::UnmappedAcl)
        } else if errors.contains("value too large for defined data type") && has_caches {
            Some(Hint::UnmappedCacheOwner)
        } else {
            None
        }
    }

    fn variable(&self, name: &str) -> Option<&Path> {
        self.environment.get(OsStr::new(name)).map(Path::new)
    }

    fn absolute(&self, path: &str) -> PathBuf {
        match path.strip_prefix("~/").zip(self.variable("HOME")) {
            Some((rest, home)) => home.join(rest),
            None => self.directory.join(path),
        }
    }
}
