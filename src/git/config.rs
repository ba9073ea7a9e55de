//! Reads git's configuration, for the keys that name other files.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::config_syntax::{self, Entry};
use super::program::scripts_in;
use crate::error::{Error, ErrorKind, Result};
use crate::host::{FileKind, Host};

/// As deep as git follows includes.
const MAX_DEPTH: usize = 10;
const MAX_FILES: usize = 256;
pub(crate) const MAX_BYTES: u64 = 16 << 20;
const WANTED: &[&str] = &[
    "core.hookspath",
    "core.worktree",
    "core.excludesfile",
    "core.attributesfile",
    "extensions.objectformat",
    "commit.template",
    "init.templatedir",
    "http.*sslcainfo",
];

/// Shell commands that git runs without being asked to by name.
#[rustfmt::skip]
const COMMANDS: &[&str] = &[
    "core.fsmonitor", "hook.*.command", "filter.*.clean", "filter.*.smudge", "filter.*.process", "diff.external",
    "diff.*.command", "diff.*.textconv", "merge.*.driver", "core.pager", "core.editor", "sequence.editor",
    "core.sshcommand", "core.askpass", "gpg.*program", "credential.*helper", "pager.*", "interactive.difffilter",
];
/// Stands for the scripts that those name.
pub(crate) const SCRIPTS: &str = "scripts";
/// Git refuses a larger `GIT_CONFIG_COUNT` sooner, for want of the variables.
const MAX_VARIABLES: usize = 10_000;

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot check git's configuration {0:?}: it is over 16 MiB or includes over 256 files; shorten it"
)]
struct TooLarge(PathBuf);

#[derive(Clone, Debug, Default)]
pub(crate) struct Config {
    /// Each file that git would read, present or not, whatever the condition on its include.
    pub(crate) files: Vec<PathBuf>,
    values: Vec<Value>,
}

#[derive(Clone, Debug)]
struct Value {
    key: &'static str,
    path: PathBuf,
    is_conditional: bool,
}

impl Config {
    /// The system-wide and the user's configuration, and that in the caller's variables.
    pub(crate) fn global(host: &Host) -> Result<Self> {
        let caller = &host.caller;
        let in_home = |rest| caller.path_var("HOME").map(|home| home.join(rest));
        let named = |name| caller.path_var(name).map(Path::to_owned);
        let files = [
            named("GIT_CONFIG_SYSTEM").or(Some("/etc/gitconfig".into())),
            user_file(host, "config"),
            in_home(".gitconfig"),
            named("GIT_CONFIG_GLOBAL"),
        ];
        let mut config = Self::default();
        for file in files.into_iter().flatten() {
            config.read(host, file, 0, false)?;
        }
        for entry in from_variables(host) {
            config.add(host, &entry, Path::new("/"), 0, false)?;
        }
        Ok(config)
    }

    /// This configuration, overridden by a repository's own.
    pub(crate) fn with_local(&self, host: &Host, git_dir: &Path, common: &Path) -> Result<Self> {
        let mut config = Self {
            files: Vec::new(),
            values: self.values.clone(),
        };
        config.read(host, common.join("config"), 0, false)?;
        config.read(host, git_dir.join("config.worktree"), 0, false)?;
        Ok(config)
    }

    /// Every value that `key` may have.
    pub(crate) fn all(&self, key: &str) -> impl Iterator<Item = &Path> {
        self.values
            .iter()
            .filter(move |value| value.key == key)
            .map(|value| value.path.as_path())
    }

    /// The value that `key` has if no conditional include applies.
    pub(crate) fn get(&self, key: &str) -> Option<&Path> {
        self.values
            .iter()
            .rfind(|value| value.key == key && !value.is_conditional)
            .map(|value| value.path.as_path())
    }

    pub(crate) fn hash_bytes(&self) -> usize {
        if self.get("extensions.objectformat") == Some("sha256".as_ref()) {
            32
        } else {
            20
        }
    }

    fn read(
        &mut self,
        host: &Host,
        file: PathBuf,
        depth: usize,
        is_conditional: bool,
    ) -> Result<()> {
        let too_large = |file| Err(Error::new(ErrorKind::Settings, TooLarge(file)));
        if depth > MAX_DEPTH || self.files.contains(&file) {
            return Ok(());
        } else if self.files.len() == MAX_FILES {
            return too_large(file);
        }
        self.files.push(file.clone());
        let lookup = host.files.lookup(&file);
        let is_file = lookup
            .meta()
            .is_some_and(|meta| meta.kind == FileKind::Regular);
        if !is_file {
            return Ok(());
        }
        let text = match host.files.read(&lookup.path, MAX_BYTES) {
            Ok(text) => text,
            Err(cause) if cause.kind() == io::ErrorKind::FileTooLarge => return too_large(file),
            Err(_) => return Ok(()),
        };
        let dir = file.parent().unwrap_or(&file);
        config_syntax::entries(&text)
            .flatten()
            .try_for_each(|entry| self.add(host, &entry, dir, depth, is_conditional))
    }

    /// `dir` holds the file that `entry` is from.
    fn add(
        &mut self,
        host: &Host,
        entry: &Entry,
        dir: &Path,
        depth: usize,
        is_conditional: bool,
    ) -> Result<()> {
        let value = match entry.value.as_deref() {
            None | Some(b"") => return Ok(()),
            Some(value) => value.strip_prefix(b":(optional)").unwrap_or(value),
        };
        let path = |text: &[u8]| expanded(host, OsStr::from_bytes(text).into());
        let mut push = |key, text: &[u8]| {
            self.values.push(Value {
                key,
                path: path(text),
                is_conditional,
            })
        };
        let has_condition = entry.is("includeif.*.path");
        if let Some(key) = WANTED.iter().find(|key| entry.is(key)) {
            push(key, value);
        } else if COMMANDS.iter().any(|key| entry.is(key)) {
            scripts_in(value)
                .iter()
                .for_each(|script| push(SCRIPTS, script));
        } else if entry.is("include.path") || has_condition {
            self.read(
                host,
                dir.join(path(value)),
                depth + 1,
                is_conditional || has_condition,
            )?;
        }
        Ok(())
    }
}

fn from_variables(host: &Host) -> Vec<Entry> {
    let var = |name: &str| host.caller.var(name).map(OsStr::as_bytes);
    let numbered = (0..MAX_VARIABLES).map_while(|number| {
        var("GIT_CONFIG_COUNT")?;
        let key = var(&format!("GIT_CONFIG_KEY_{number}"))?;
        Some(Entry::with_any_case(
            key,
            var(&format!("GIT_CONFIG_VALUE_{number}")),
        ))
    });
    let parameters = var("GIT_CONFIG_PARAMETERS").map(config_syntax::parameters);
    numbered.chain(parameters.into_iter().flatten()).collect()
}

/// A file in the user's own directory of git settings.
pub(crate) fn user_file(host: &Host, name: &str) -> Option<PathBuf> {
    let base = host.caller.path_var("XDG_CONFIG_HOME").map(Path::to_owned);
    Some(
        base.or(host
            .caller
            .path_var("HOME")
            .map(|home| home.join(".config")))?
            .join("git")
            .join(name),
    )
}

fn expanded(host: &Host, path: PathBuf) -> PathBuf {
    let mut components = path.components();
    let home = match components
        .next()
        .and_then(|first| first.as_os_str().to_str()?.strip_prefix('~'))
    {
        Some("") => host.caller.path_var("HOME").map(Path::to_owned),
        Some(user) => host.home_of_user(user),
        None => None,
    };
    home.map(|home| home.join(components.as_path()))
        .unwrap_or(path.clone())
}
