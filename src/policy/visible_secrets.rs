//! Finds the secrets that a policy lets through because programs rely on them. Only `explain` and `doctor` ask.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::explain::{Access, Explanation};
use super::resolved::Policy;
use super::variables::{has_url_password, is_secret};
use crate::host::Host;

#[rustfmt::skip]
const START_UP_FILES: &[&str] = &[
    ".bashrc", ".bash_profile", ".bash_login", ".bash_aliases", ".profile", ".zshrc", ".zshenv", ".zprofile",
    ".config/fish/config.fish",
];
const MAX_BYTES: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub(crate) enum VisibleSecret {
    #[error(
        "the variable {0:?} holds a URL with a password, and is passed; to keep it out, name it in `env_remove` (--env-remove)"
    )]
    InUrl(OsString),
    #[error(
        "{file:?} is shown and sets {name:?}; move that line to a dot file that is not shown, or name the file in `hide` (--hide)"
    )]
    InFile { file: PathBuf, name: String },
}

impl Policy {
    pub(crate) fn visible_secrets(
        &self,
        host: &Host,
        verdict: impl Fn(&Path) -> Explanation,
    ) -> Vec<VisibleSecret> {
        let with_password = self
            .environment
            .iter()
            .filter(|(_, value)| has_url_password(value.as_bytes()));
        let mut found: Vec<_> = with_password
            .map(|(name, _)| VisibleSecret::InUrl(name.clone()))
            .collect();
        for file in self
            .homes
            .all
            .iter()
            .flat_map(|home| START_UP_FILES.iter().map(|name| home.join(name)))
        {
            if verdict(&file).access != Access::Hidden
                && let Ok(text) = host.files.read(&host.files.lookup(&file).path, MAX_BYTES)
            {
                let text = String::from_utf8_lossy(&text);
                let names = text.lines().flat_map(secrets_set_by);
                found.extend(names.map(|name| VisibleSecret::InFile {
                    file: file.clone(),
                    name,
                }));
            }
        }
        found
    }
}

/// The secrets to which a line of shell gives a literal value.
fn secrets_set_by(line: &str) -> Vec<String> {
    let words = shlex::split(line).unwrap_or_default();
    let pairs: Vec<(&str, &str)> = match &words[..] {
        [set, .., name, value] if set == "set" => vec![(name, value)],
        _ => words
            .iter()
            .filter_map(|word| word.split_once('='))
            .collect(),
    };
    let is_name = |name: &str| {
        name.bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    let is_literal = |value: &str| !value.is_empty() && !value.starts_with(['$', '`', '/', '~']);
    let secrets = pairs.into_iter().filter(|(name, value)| {
        is_name(name)
            && is_literal(value)
            && (is_secret(name.as_bytes()) || has_url_password(value.as_bytes()))
    });
    secrets.map(|(name, _)| name.into()).collect()
}
