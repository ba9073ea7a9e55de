//! What git itself makes in a git directory, as an allow list. Nothing here reads the host.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::git::config_syntax::{self, Entry};
use crate::git::index_format::{self, IndexError, is_work_tree_path};

/// Why an entry of a git directory is not what git would have made.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Flaw {
    #[error("git would follow this symlink")]
    Symlink,
    #[error("git would wait for ever on this special file")]
    Special,
    #[error("{0}")]
    Index(IndexError),
    #[error("it leads git to another place")]
    Redirection,
    #[error("it names a program that git would run")]
    Program,
    #[error("it sets {0:?}, which is not known to be harmless")]
    Setting(String),
    #[error("it cannot be parsed")]
    Malformed,
    #[error("it cannot be read: {0}")]
    Unreadable(std::io::ErrorKind),
}

/// A regular file whose content decides what git runs, or where it reads and writes. All others hold only data.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    Index,
    Reference,
    /// Other object stores, and remotes in the oldest syntax.
    Redirection,
    /// The files that `git rerere` rewrites.
    Conflicts,
    /// The files of a reftable.
    Tables,
    /// What `git am` passes to `git apply`.
    ApplyOptions,
    Todo,
    Strategy,
    Config,
    Hook,
}

/// Settings that neither name a program nor a file to read or write.
#[rustfmt::skip]
const HARMLESS_KEYS: &[&str] = &[
    "core.repositoryformatversion", "core.filemode", "core.bare", "core.logallrefupdates", "core.ignorecase",
    "core.precomposeunicode", "core.symlinks", "core.autocrlf", "core.eol", "core.safecrlf", "core.quotepath",
    "core.abbrev", "core.longpaths", "core.sparsecheckout", "core.sparsecheckoutcone", "core.untrackedcache",
    "core.splitindex", "core.sharedrepository", "receive.denynonfastforwards", "extensions.objectformat", "extensions.refstorage", "extensions.worktreeconfig",
    "extensions.relativeworktrees", "extensions.partialclone", "index.*", "advice.*", "color.*", "feature.*", "user.name",
    "user.email", "init.defaultbranch", "remote.*.fetch", "remote.*.push", "remote.*.tagopt", "remote.*.mirror",
    "remote.*.prune", "remote.*.promisor", "remote.*.partialclonefilter", "remote.*.gh-resolved", "branch.*.merge",
    "branch.*.rebase", "branch.*.description", "branch.*.vscode-merge-base", "submodule.active", "submodule.*.active",
    "pull.rebase", "pull.ff", "push.default", "push.autosetupremote", "fetch.prune", "merge.ff", "merge.conflictstyle",
    "rebase.autosquash", "rebase.autostash", "rerere.enabled", "commit.gpgsign", "tag.gpgsign", "gc.auto",
    "maintenance.auto", "lfs.repositoryformatversion",
];
/// Settings that hold a URL or a remote's name.
#[rustfmt::skip]
const URL_KEYS: &[&str] = &[
    "remote.*.url", "remote.*.pushurl", "remote.pushdefault", "branch.*.remote", "branch.*.pushremote", "submodule.*.url",
];
/// The starts of the options that `git am` records.
#[rustfmt::skip]
const APPLY_OPTIONS: &[&str] = &[
    "--whitespace=", "--ignore-space-change", "--ignore-whitespace", "--directory=", "--exclude=", "--include=", "-C", "-p",
    "--reject",
];

impl Role {
    /// `path` is relative to the git directory.
    pub(crate) fn of(path: &Path) -> Option<Self> {
        let parts: Vec<_> = path.iter().map(OsStrExt::as_bytes).collect();
        Some(match parts[..] {
            [b"index"] => Self::Index,
            [name] if name.starts_with(b"sharedindex.") && !name.contains(&b'-') => Self::Index,
            [name] if name.ends_with(b"HEAD") => Self::Reference,
            [b"refs", _, ..] => Self::Reference,
            [b"objects", b"info", b"alternates" | b"http-alternates"]
            | [b"remotes" | b"branches", _] => Self::Redirection,
            [b"MERGE_RR"] => Self::Conflicts,
            [b"reftable", b"tables.list"] => Self::Tables,
            [b"rebase-apply", b"apply-opt"] => Self::ApplyOptions,
            [b"rebase-merge", b"git-rebase-todo"] | [b"sequencer", b"todo"] => Self::Todo,
            [b"rebase-merge" | b"rebase-apply", b"strategy"] | [b"sequencer", b"opts"] => {
                Self::Strategy
            }
            [b"config" | b"config.worktree"] => Self::Config,
            [b"hooks", name] if !name.ends_with(b".sample") => Self::Hook,
            _ => return None,
        })
    }

    /// `hash_bytes` is the length of the repository's hashes.
    pub(crate) fn flaw(self, content: &[u8], hash_bytes: usize) -> Option<Flaw> {
        let mut lines = content.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
        let (is_sound, flaw) = match self {
            Self::Index => {
                return index_format::check(content, hash_bytes)
                    .err()
                    .map(Flaw::Index);
            }
            Self::Config => return config_flaw(content, |_| false),
            Self::Reference => {
                let target = content.strip_prefix(b"ref:").map(<[u8]>::trim_ascii);
                (target.is_none_or(is_reference_name), Flaw::Redirection)
            }
            Self::Redirection => (content.trim_ascii().is_empty(), Flaw::Redirection),
            Self::Conflicts => {
                let is_sound = |record: &[u8]| {
                    let path = record.splitn(2, |byte| *byte == b'\t').nth(1);
                    record.is_empty() || path.is_some_and(is_work_tree_path)
                };
                (
                    content.split(|byte| *byte == 0).all(is_sound),
                    Flaw::Redirection,
                )
            }
            Self::Tables => (!content.contains(&b'/'), Flaw::Redirection),
            Self::ApplyOptions => {
                let is_known = |word: &Vec<u8>| {
                    APPLY_OPTIONS
                        .iter()
                        .any(|start| word.starts_with(start.as_bytes()))
                };
                (
                    shlex::bytes::split(content).is_some_and(|words| words.iter().all(is_known)),
                    Flaw::Redirection,
                )
            }
            Self::Todo => {
                let is_exec = |line: &[u8]| {
                    matches!(
                        line.split(u8::is_ascii_whitespace).next(),
                        Some(b"x" | b"exec")
                    )
                };
                (!lines.any(is_exec), Flaw::Program)
            }
            // A strategy with a slash in it is a path to a program.
            Self::Strategy => {
                let mut others = lines
                    .filter(|line| !line.starts_with(b"strategy-option ") || line.ends_with(b"\\"));
                (!others.any(|line| line.contains(&b'/')), Flaw::Program)
            }
            Self::Hook => (false, Flaw::Program),
        };
        (!is_sound).then_some(flaw)
    }
}

/// Whether git would keep `name` below `refs`. It is also what a symlink may hold under `core.preferSymlinkRefs`.
pub(crate) fn is_reference_name(name: &[u8]) -> bool {
    name.starts_with(b"refs/") && is_work_tree_path(name)
}

/// The first thing in a config file that could make git run or write something, unless `is_accepted` vouches for it.
pub(crate) fn config_flaw(text: &[u8], is_accepted: impl Fn(&Entry) -> bool) -> Option<Flaw> {
    config_syntax::entries(text).find_map(|entry| match entry {
        Ok(entry) if is_harmless(&entry) || is_accepted(&entry) => None,
        Ok(entry) => {
            // A subsection may be a URL with a password.
            let key = String::from_utf8_lossy(&entry.key);
            let mut parts = key.split('.');
            let (section, name) = (parts.next().unwrap_or(""), parts.next_back().unwrap_or(""));
            let middle = if parts.next().is_some() { ".*." } else { "." };
            Some(Flaw::Setting(format!("{section:.50}{middle}{name:.50}")))
        }
        Err(_) => Some(Flaw::Malformed),
    })
}

pub(crate) fn is_harmless(entry: &Entry) -> bool {
    let is_among = |keys: &[&str]| keys.iter().any(|key| entry.is(key));
    is_among(HARMLESS_KEYS)
        || (is_among(URL_KEYS) && entry.value.as_deref().is_some_and(is_plain_url))
}

/// `NAME::…` and an unknown `NAME://…` run the program `git-remote-NAME`, and a leading dash makes an option.
fn is_plain_url(url: &[u8]) -> bool {
    let is_in_scheme = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
    let (scheme, rest) = url.split_at(url.iter().take_while(is_in_scheme).count());
    let is_known = matches!(
        scheme,
        b"https" | b"http" | b"ssh" | b"git" | b"file" | b"git+ssh"
    );
    !url.starts_with(b"-") && !rest.starts_with(b"::") && (is_known || !rest.starts_with(b"://"))
}
