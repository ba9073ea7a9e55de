//! Reads git's configuration, for the keys that name other files.

use std::ffi::OsString;
use std::io;
use std::iter::Peekable;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use crate::error::{Error, ErrorKind, Result};
use crate::host::{FileKind, Host};

/// As deep as git follows includes.
const MAX_DEPTH: usize = 10;
const MAX_FILES: usize = 256;
const MAX_BYTES: u64 = 16 << 20;
const WANTED: &[&str] = &[
    "core.hookspath",
    "core.fsmonitor",
    "core.worktree",
    "core.excludesfile",
    "core.attributesfile",
    "extensions.objectformat",
];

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
    /// The system-wide and the user's configuration.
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
        for (key, value) in parse(&text)
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
        {
            let path = || expanded(host, OsString::from_vec(value.clone()).into());
            let has_condition = key.starts_with("includeif.") && key.ends_with(".path");
            if key == "include.path" || has_condition {
                let included = file.parent().unwrap_or(&file).join(path());
                self.read(host, included, depth + 1, is_conditional || has_condition)?;
            } else if let Some(key) = WANTED.iter().find(|wanted| **wanted == key) {
                self.values.push(Value {
                    key,
                    path: path(),
                    is_conditional,
                });
            }
        }
        Ok(())
    }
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

/// Each `section.subsection.name` in lower case, with its value. What git would call malformed is skipped.
fn parse(text: &[u8]) -> Vec<(String, Vec<u8>)> {
    let text = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text);
    let is_in_line_end = |index: usize| text[index] == b'\r' && text.get(index + 1) == Some(&b'\n');
    let mut bytes = (0..text.len())
        .filter(|index| !is_in_line_end(*index))
        .map(|index| text[index])
        .peekable();
    let (mut section, mut entries) = (String::new(), Vec::new());
    while let Some(byte) = bytes.next() {
        match byte {
            b'#' | b';' => drop(bytes.find(|byte| *byte == b'\n')),
            b'[' => section = read_section(&mut bytes),
            first if first.is_ascii_alphabetic() => {
                let rest = std::iter::from_fn(|| {
                    bytes.next_if(|byte| byte.is_ascii_alphanumeric() || *byte == b'-')
                });
                let name: String = std::iter::once(first).chain(rest).map(char::from).collect();
                while bytes.next_if(|byte| matches!(byte, b' ' | b'\t')).is_some() {}
                if bytes.next_if_eq(&b'=').is_some() {
                    entries.push((
                        format!("{section}.{name}").to_ascii_lowercase(),
                        read_value(&mut bytes),
                    ));
                }
            }
            _ => {}
        }
    }
    entries
}

/// A subsection's name becomes `*`, since no key that matters here depends on it.
fn read_section(bytes: &mut impl Iterator<Item = u8>) -> String {
    let (mut section, mut is_quoted) = (String::new(), false);
    while let Some(byte) = bytes.next() {
        match (byte, is_quoted) {
            (b'\n', _) | (b']', false) => break,
            (b'"', _) => {
                section.push_str(if is_quoted { "" } else { ".*" });
                is_quoted = !is_quoted;
            }
            (b'\\', true) => drop(bytes.next()),
            (_, false) if !byte.is_ascii_whitespace() && section.len() < 64 => {
                section.push(byte.into())
            }
            _ => {}
        }
    }
    section
}

fn read_value(bytes: &mut Peekable<impl Iterator<Item = u8>>) -> Vec<u8> {
    let (mut value, mut blanks, mut is_quoted) = (Vec::new(), Vec::new(), false);
    while let Some(byte) =
        bytes.next_if(|byte| *byte != b'\n' && (is_quoted || !b"#;".contains(byte)))
    {
        if byte.is_ascii_whitespace() && !is_quoted {
            if !value.is_empty() {
                blanks.push(byte);
            }
            continue;
        }
        value.append(&mut blanks);
        match byte {
            b'"' => is_quoted = !is_quoted,
            b'\\' => value.extend(bytes.next().and_then(|escaped| match escaped {
                b'\n' => None,
                b'n' => Some(b'\n'),
                b't' => Some(b'\t'),
                b'b' => Some(8),
                other => Some(other),
            })),
            _ => value.push(byte),
        }
    }
    value
}

#[cfg(test)]
mod tests {
    #[test]
    fn values_are_read_as_git_reads_them() {
        let text = "\u{feff}[Core] hooksPath = \" a#b\"  c ; note\r\n\tbare\n# [include]\n\
                    [includeIf \"gitdir:x\\\"]\"]\npath=one\\\r\ntwo\n[core \"x\"]\nworktree = y";
        let entries = super::parse(text.as_bytes());
        let entries: Vec<_> = entries
            .iter()
            .map(|(key, value)| (key.as_str(), str::from_utf8(value).unwrap()))
            .collect();
        assert_eq!(
            entries,
            [
                ("core.hookspath", " a#b  c"),
                ("includeif.*.path", "onetwo"),
                ("core.*.worktree", "y")
            ]
        );
    }
}
