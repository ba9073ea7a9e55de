//! Reads the TOML config file, in the encodings and line endings that editors commonly write.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IntoDeserializer;
use toml::de::{DeTable, DeValue};

use super::absolute::absolute_path;
use super::data::Settings;
use super::keys::{BadSetting, Flag, Key};
use super::value::Value;
use crate::error::{Error, ErrorKind, Result};

pub(super) const MAX_BYTES: u64 = 1 << 20;

#[derive(Debug)]
struct ConfigFileError {
    path: PathBuf,
    problem: ConfigError,
}

impl std::fmt::Display for ConfigFileError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "config file {:?}{}", self.path, self.problem)
    }
}

impl std::error::Error for ConfigFileError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.problem.source()
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ConfigError {
    #[error(
        " cannot be read: {0}; check its path and permissions, or do without it (`--no-config`)"
    )]
    Unreadable(#[source] io::Error),
    #[error(
        " cannot be read: {0}; check the disk and the caller's limits (`ulimit -a`), and try again"
    )]
    HostFailed(#[source] io::Error),
    #[error(" is over the limit of 1 MiB; check that it is the right file, and shorten it")]
    TooLarge,
    #[error(", line {line}: the text is not UTF-8; save the file as UTF-8")]
    Encoding { line: usize },
    #[error(", line {line}: {message} in {text:?}; {}", syntax_remedy(text))]
    Syntax {
        line: usize,
        text: String,
        message: String,
    },
    #[error(", line {line}: {cause}")]
    Setting {
        line: usize,
        #[source]
        cause: BadSetting,
    },
    #[error(", line {line}: `{key}` is for the library only; remove it")]
    LibraryOnly { line: usize, key: &'static str },
    #[error(
        ", line {line}: `{key}` comes after `[env]`, so it would set a variable; move it above that table"
    )]
    UnderEnv { line: usize, key: &'static str },
}

fn syntax_remedy(line: &str) -> &'static str {
    if line.contains(['\u{201c}', '\u{201d}', '\u{2018}', '\u{2019}']) {
        "replace the curly quotes with straight ones"
    } else if line.contains(['\u{a0}', '\u{202f}', '\u{200b}', '\u{feff}']) {
        "replace the no-break or invisible space with a plain one"
    } else if line.contains('\\') && line.contains('"') {
        "write text that holds a backslash in single quotes"
    } else if line.trim_start().starts_with("```") {
        "remove the Markdown fence around the settings"
    } else {
        "write each setting once, as TOML: key = \"text\", key = 12 or key = [\"a\", \"b\"]"
    }
}

impl Settings {
    /// Reads a config file. The sandbox then hides that file, so that a command can neither read nor rewrite it.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = absolute_path("config", path.as_ref())?;
        let mut bytes = Vec::new();
        let read =
            File::open(&path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        match read
            .map_err(|cause| match cause.raw_os_error() {
                Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM | libc::EIO) => {
                    ConfigError::HostFailed(cause)
                }
                _ => ConfigError::Unreadable(cause),
            })
            .and_then(|_| parse(&bytes))
        {
            Ok(settings) => Ok(Self {
                config_files: vec![path],
                ..settings
            }),
            Err(problem) => Err(error_in(path, problem)),
        }
    }
}

pub(super) fn error_in(path: PathBuf, problem: ConfigError) -> Error {
    let kind = match problem {
        ConfigError::HostFailed(_) => ErrorKind::Setup,
        _ => ErrorKind::Settings,
    };
    Error::new(kind, ConfigFileError { path, problem })
}

pub(super) struct Entry {
    pub(super) line: usize,
    pub(super) key: &'static str,
    pub(super) value: Value,
}

pub(crate) fn parse(bytes: &[u8]) -> std::result::Result<Settings, ConfigError> {
    let mut settings = Settings::default();
    for Entry { line, key, value } in entries(bytes, &[])? {
        Key::named(key)
            .and_then(|key| key.set(&mut settings, value))
            .map_err(|cause| ConfigError::Setting { line, cause })?;
    }
    Ok(settings)
}

/// The file's settings in their order. It may also have `other_keys`.
pub(super) fn entries(
    bytes: &[u8],
    other_keys: &[&'static str],
) -> std::result::Result<Vec<Entry>, ConfigError> {
    if bytes.len() as u64 > MAX_BYTES {
        return Err(ConfigError::TooLarge);
    }
    let text = decode(bytes)?.replace("\r\n", "\n").replace('\r', "\n");
    let text = text.trim_start_matches('\u{feff}');
    let line_of = |offset: usize| line_number(&text.as_bytes()[..offset.min(text.len())]);
    let syntax = |error: toml::de::Error, fallback: usize| {
        let line = line_of(error.span().map_or(fallback, |span| span.start));
        // A file that has `secrets` may hold a value by mistake.
        let text = text
            .lines()
            .nth(line - 1)
            .unwrap_or_default()
            .chars()
            .take(if text.contains("secrets") { 0 } else { 120 })
            .collect();
        ConfigError::Syntax {
            line,
            text,
            message: error
                .message()
                .escape_debug()
                .to_string()
                .replace("\\\"", "\""),
        }
    };

    let mut entries: Vec<_> = DeTable::parse(text)
        .map_err(|error| syntax(error, 0))?
        .into_inner()
        .into_iter()
        .collect();
    entries.sort_by_key(|(name, _)| name.span().start);
    let mut found = Vec::new();
    for (name, mut value) in entries {
        let (start, line) = (name.span().start, line_of(name.span().start));
        let key = match (
            other_keys.iter().find(|key| *key == name.get_ref()),
            Key::named(name.get_ref()),
        ) {
            (Some(key), _) => key,
            (
                None,
                Ok(Key {
                    name: key,
                    flag: Flag::LibraryOnly,
                    ..
                }),
            ) => return Err(ConfigError::LibraryOnly { line, key }),
            (None, key) => {
                key.map_err(|cause| ConfigError::Setting { line, cause })?
                    .name
            }
        };
        if let ("env", DeValue::Table(variables)) = (key, value.get_mut()) {
            let has_header = text[..start].trim_end().ends_with('[');
            if has_header && let Some((offset, key)) = find_misplaced_setting(variables) {
                return Err(ConfigError::UnderEnv {
                    line: line_of(offset),
                    key,
                });
            }
            keep_literal_text(variables, text);
        }
        let value =
            Value::deserialize(value.into_deserializer()).map_err(|error| syntax(error, start))?;
        found.push(Entry { line, key, value });
    }
    Ok(found)
}

/// Finds a setting written below `[env]` by mistake, and returns its offset and key. It would silently become a
/// variable, and its protection would be lost.
fn find_misplaced_setting(variables: &DeTable<'_>) -> Option<(usize, &'static str)> {
    variables
        .keys()
        .find_map(|name| Some((name.span().start, Key::named(name.get_ref()).ok()?.name)))
}

/// A variable is text, so `3.10` must not become `3.1`, and a date needs no quotes.
fn keep_literal_text<'a>(variables: &mut DeTable<'a>, text: &'a str) {
    for (_, value) in variables.iter_mut() {
        if matches!(value.get_ref(), DeValue::Float(_) | DeValue::Datetime(_)) {
            *value.get_mut() = DeValue::String(text[value.span()].into());
        }
    }
}

fn line_number(before: &[u8]) -> usize {
    before.iter().filter(|&&byte| byte == b'\n').count() + 1
}

/// UTF-8, or UTF-16 behind a byte-order mark, which is what Windows PowerShell writes.
fn decode(bytes: &[u8]) -> std::result::Result<String, ConfigError> {
    let unit = match bytes {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => {
            let valid = str::from_utf8(bytes).map_err(|error| error.valid_up_to());
            let without_nul =
                valid.and_then(|text| text.find('\0').map_or(Ok(text.to_owned()), Err));
            return without_nul.map_err(|offset| ConfigError::Encoding {
                line: line_number(&bytes[..offset]),
            });
        }
    };
    let units: Vec<u16> = bytes
        .chunks_exact(2)
        .map(|pair| unit([pair[0], pair[1]]))
        .collect();
    String::from_utf16(&units).map_err(|_| ConfigError::Encoding { line: 1 })
}
