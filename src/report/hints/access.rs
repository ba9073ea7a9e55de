//! Hints for a command that the policy kept from a file or from the network. A path in its errors counts only if the
//! policy confirms it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use nix::unistd::AccessFlags;

use super::Case;
use crate::host::Snapshot;
use crate::policy::view::Rule;

/// What programs say, in lower case.
const READ_ONLY: &[&str] = &["read-only file system", "erofs"];
/// All that Landlock says, for a hidden path and a read-only one alike.
const DENIED: &[&str] = &["permission denied", "eacces"];
const IN_THE_WAY: &[&str] = &["device or resource busy", "ebusy"];
const NOT_THERE: &[&str] = &[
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

/// A failure whose words name no file, although a hidden one explains it.
struct Symptom {
    words: &'static [&'static str],
    /// The hint applies if HOME has one of these.
    hidden: &'static [&'static str],
    remedy: &'static str,
}

const SIGN_OUTSIDE: &str =
    "no setting shows signing keys; commit with `--no-gpg-sign`, and sign outside";
const GIVE_TOKEN: &str = "no setting shows it; give the tool its token in a variable, with `env_passthrough` (--env-passthrough)";
const SYMPTOMS: &[Symptom] = &[
    Symptom {
        words: &["gpg failed to sign"],
        hidden: &[".gnupg"],
        remedy: SIGN_OUTSIDE,
    },
    Symptom {
        words: &[
            "couldn't load public key",
            "couldn't get agent socket",
            "no private key found",
        ],
        hidden: &[".ssh"],
        remedy: SIGN_OUTSIDE,
    },
    Symptom {
        words: &[
            "permission denied (publickey",
            "host key verification failed",
        ],
        hidden: &[".ssh"],
        remedy: "no setting shows SSH keys; do this step outside",
    },
    Symptom {
        words: &["code e401", "code eneedauth"],
        hidden: &[".npmrc"],
        remedy: GIVE_TOKEN,
    },
    Symptom {
        words: &["no token found"],
        hidden: &[".cargo/credentials.toml", ".cargo/credentials"],
        remedy: GIVE_TOKEN,
    },
    Symptom {
        words: &["unable to locate credentials"],
        hidden: &[".aws"],
        remedy: GIVE_TOKEN,
    },
    Symptom {
        words: &["could not read username for"],
        hidden: &[".git-credentials", ".netrc"],
        remedy: GIVE_TOKEN,
    },
];

/// Failures that come of the sandbox's one user, with what helps.
const ONE_USER: &[(&str, &str)] = &[
    (
        "cannot change ownership to uid",
        "only the caller's user exists inside; extract with `tar --no-same-owner`",
    ),
    (
        "value too large for defined data type",
        "a file in a private cache probably has another owner or group, which does not exist inside; `chown` it to yourself",
    ),
];

/// The lines that hold one of `phrases`, last first.
fn lines_with<'a>(errors: &'a str, phrases: &'a [&str]) -> impl Iterator<Item = &'a str> {
    const MOST_LINES: usize = 16;
    errors
        .lines()
        .rev()
        .filter(|line| super::mentions(&line.to_lowercase(), phrases))
        .take(MOST_LINES)
}

/// What may be a path in a line: each quoted text, then each word with a slash or a colon after it.
fn paths_in(line: &str) -> Vec<&str> {
    const QUOTES: [char; 7] = ['\'', '"', '`', '‘', '’', '“', '”'];
    let is_apostrophe = |text: &&str| text.starts_with("t ") || text.starts_with("s ");
    let quoted = line
        .split(QUOTES)
        .skip(1)
        .filter(|text| !is_apostrophe(text))
        .step_by(2);
    let words = line.split(|letter: char| {
        letter.is_whitespace() || QUOTES.contains(&letter) || "()[]<>,".contains(letter)
    });
    // A line often starts with the path of the program that speaks.
    let is_speaker = |word: &&str| line.starts_with(*word) && line.matches(": ").count() > 1;
    let words = words
        .filter(|word| word.contains('/') && !is_speaker(word))
        .map(|word| word.trim_end_matches([':', '.', ';']));
    let before_cause = line
        .rsplit(": ")
        .nth(1)
        .and_then(|part| part.split(' ').next_back());
    let mut paths: Vec<_> = quoted
        .chain(words)
        .chain(before_cause.filter(|word| !word.contains(QUOTES)))
        .collect();
    paths.retain(|path| !path.is_empty());
    paths
}

impl Case<'_> {
    pub(super) fn access_denied(&self, errors: &str) -> Option<String> {
        let (files, lower) = (Snapshot::default(), errors.to_lowercase());
        self.write_denied(&files, errors)
            .or_else(|| self.git_config_unsaved(errors))
            .or_else(|| self.network_missed(&lower))
            .or_else(|| self.namespaces_missed(&lower))
            .or_else(|| self.credentials_missed(&files, &lower))
            .or_else(|| self.file_missed(&files, errors))
            .or_else(|| self.denied_by_landlock(&files, errors))
    }

    /// A file's own permissions give the same words, so only a hidden path counts, or one that the caller could create.
    fn denied_by_landlock(&self, files: &Snapshot, errors: &str) -> Option<String> {
        let policy =
            Some(&self.instance.policy).filter(|policy| policy.protection.grants.is_some())?;
        let can_create = |path: &Path| {
            files.lookup(path).meta().is_none()
                && path
                    .parent()
                    .is_some_and(|dir| files.access(dir, AccessFlags::W_OK).is_ok())
        };
        let remedy = |path: PathBuf| match policy.remedy_for_read(files, &path) {
            None if can_create(&path) && path.starts_with("/tmp") => {
                Some("the host's /tmp is closed; use $TMPDIR".into())
            }
            None if can_create(&path) => Some(
                policy
                    .remedy_for_write(files, &self.instance.environment, &path)?
                    .to_string(),
            ),
            remedy => remedy.map(|remedy| remedy.to_string()),
        };
        let paths = lines_with(errors, DENIED)
            .flat_map(paths_in)
            .filter(|path| path.contains('/'));
        paths.map(|path| self.absolute(path)).find_map(remedy)
    }

    fn variable(&self, name: &str) -> Option<&Path> {
        self.instance
            .environment
            .get(OsStr::new(name))
            .map(Path::new)
    }

    fn absolute(&self, path: &str) -> PathBuf {
        match path.strip_prefix("~/").zip(self.variable("HOME")) {
            Some((rest, home)) => home.join(rest),
            None => self.request.start_directory(self.instance).join(path),
        }
    }

    fn write_denied(&self, files: &Snapshot, errors: &str) -> Option<String> {
        let lines: Vec<_> = errors.lines().collect();
        let index = lines
            .iter()
            .rposition(|line| lines_with(line, READ_ONLY).next().is_some())?;
        // Cargo and others name the file first, and the cause some lines later.
        let is_bare_cause = paths_in(lines[index])
            .iter()
            .all(|path| !path.contains('/'))
            && lines[index].starts_with(' ');
        let told = &lines[if is_bare_cause {
            index.saturating_sub(4)
        } else {
            index
        }..=index];
        let paths = told
            .iter()
            .rev()
            .flat_map(|line| paths_in(line))
            .map(|path| self.absolute(path));
        let mut remedies = paths.filter_map(|path| {
            self.instance
                .policy
                .remedy_for_write(files, &self.instance.environment, &path)
        });
        remedies.next().map(|remedy| remedy.to_string())
    }

    /// Git goes on after this and may well succeed, as `git push -u` does.
    pub(super) fn git_config_unsaved(&self, errors: &str) -> Option<String> {
        let (policy, files) = (&self.instance.policy, Snapshot::default());
        policy.git.kept.iter().next()?;
        let paths = lines_with(errors, IN_THE_WAY)
            .flat_map(paths_in)
            .map(|path| self.absolute(path));
        let mut kept = paths.filter(|path| policy.git.kept.get(&files.lookup(path).path).is_some());
        Some(
            policy
                .remedy_for_write(&files, &self.instance.environment, &kept.next()?)?
                .to_string(),
        )
    }

    fn network_missed(&self, errors: &str) -> Option<String> {
        (self.instance.policy.is_offline && super::mentions(errors, NO_NETWORK)).then(|| {
            "the sandbox has no network; set `profile` to \"network\" (--profile network)".into()
        })
    }

    fn namespaces_missed(&self, errors: &str) -> Option<String> {
        let protection = &self.instance.policy.protection;
        (protection.seccomp && !protection.nested_userns && super::mentions(errors, NO_NAMESPACES))
            .then(|| {
                "the command wants a sandbox of its own; set `nested_userns` (--nested-userns true)"
                    .into()
            })
    }

    fn credentials_missed(&self, files: &Snapshot, errors: &str) -> Option<String> {
        let home = self.variable("HOME")?;
        SYMPTOMS
            .iter()
            .filter(|symptom| super::mentions(errors, symptom.words))
            .find_map(|symptom| {
                let hidden = symptom.hidden.iter().find_map(|path| {
                    self.instance
                        .policy
                        .remedy_for_read(files, &home.join(path))
                })?;
                Some(format!("{hidden}; {}", symptom.remedy))
            })
    }

    fn file_missed(&self, files: &Snapshot, errors: &str) -> Option<String> {
        let paths = lines_with(errors, NOT_THERE)
            .flat_map(paths_in)
            .filter(|path| path.contains('/'));
        let mut remedies = paths.filter_map(|path| {
            self.instance
                .policy
                .remedy_for_read(files, &self.absolute(path))
        });
        remedies.next().map(|remedy| remedy.to_string())
    }

    pub(super) fn other_user_missed(&self, errors: &str) -> Option<String> {
        let has_overlay = self
            .instance
            .policy
            .view
            .nodes
            .iter()
            .any(|(_, node)| node.rule == Rule::Cache);
        let applies = [self.instance.policy.caller_uid == 0, has_overlay];
        let mut known = ONE_USER.iter().zip(applies);
        known
            .find(|((words, _), applies)| *applies && errors.contains(words))
            .map(|((_, hint), _)| (*hint).into())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_first_path_in_a_line_is_the_one_that_failed() {
        for (line, path) in [
            (
                "touch: cannot touch '/a b/c': Read-only file system",
                "/a b/c",
            ),
            (
                "/bin/sh: 1: cannot create /etc/x: Read-only file system",
                "/etc/x",
            ),
            ("sh: can't create out: Read-only file system", "out"),
            (
                "mkdir: can't create directory '/x': Read-only file system",
                "/x",
            ),
            (
                "npm error rofs EROFS: read-only file system, open '/h/.npm/_cacache/tmp/1'",
                "/h/.npm/_cacache/tmp/1",
            ),
            ("go: mkdir /h/go/pkg: read-only file system", "/h/go/pkg"),
        ] {
            assert_eq!(super::paths_in(line)[0], path, "{line}");
        }
    }
}
