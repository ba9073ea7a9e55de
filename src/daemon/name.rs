//! The name of a session.

use std::ffi::{OsStr, OsString};
use std::fmt;

use crate::error::{Error, ErrorKind, Result};

const MAX_NAME_BYTES: usize = 64;

/// A validated session name, which is safe to use in a file name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SessionName(String);

impl SessionName {
    pub(crate) fn parse(text: &OsStr) -> Result<Self> {
        let is_plain = |word: &str| {
            (1..=MAX_NAME_BYTES).contains(&word.len())
                && !word.starts_with(['-', '.'])
                && word
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
        };
        match text.to_str() {
            Some(word) if is_plain(word) => Ok(Self(word.into())),
            _ => Err(Error::new(ErrorKind::Settings, BadName(text.into()))),
        }
    }

    pub(super) fn socket(&self) -> String {
        format!("{self}.sock")
    }

    pub(super) fn record(&self) -> String {
        format!("{self}.json")
    }
}

impl fmt::Display for SessionName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} cannot name a session; give a plain word of up to 64 letters, digits, `_`, `-` and `.` that starts with neither of the last two"
)]
struct BadName(OsString);
