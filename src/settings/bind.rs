//! A bind mount, and its text and table syntax.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::value::{BadValue, Value, ValueResult};

/// The fields of a bind that is written as a table.
const FIELDS: &[&str] = &["src", "dest", "readonly"];

/// A host path to show inside, for [`Settings::bind`](crate::Settings::bind) and
/// [`Settings::reveal`](crate::Settings::reveal).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bind {
    pub(crate) src: PathBuf,
    pub(crate) dest: Option<PathBuf>,
    pub(crate) writable: bool,
    /// `src` came from text in which a colon may be part of a name, or may start a relative `dest`.
    pub(super) may_hold_dest: bool,
}

impl Bind {
    /// Shows `src` at its own path, read-only.
    pub fn read_only(src: impl Into<PathBuf>) -> Self {
        Self {
            src: src.into(),
            dest: None,
            writable: false,
            may_hold_dest: false,
        }
    }

    /// Shows `src` at its own path, and lets a command change it.
    pub fn writable(src: impl Into<PathBuf>) -> Self {
        Self {
            writable: true,
            ..Self::read_only(src)
        }
    }

    /// Shows it at `dest` instead.
    #[must_use]
    pub fn at(self, dest: impl Into<PathBuf>) -> Self {
        Self {
            dest: Some(dest.into()),
            ..self
        }
    }

    pub(super) fn read(value: &Value) -> ValueResult<Self> {
        match value {
            Value::Table(fields) => {
                let mut bind = Self::read_only("");
                for (name, field) in fields {
                    match (name.as_bytes(), field) {
                        (b"src", _) => bind.src = field.path()?,
                        (b"dest", _) => bind.dest = Some(field.path()?),
                        (b"readonly", Value::Bool(read_only)) => bind.writable = !read_only,
                        (b"readonly", _) => {
                            return Err(
                                field.not("a boolean; write `readonly` as true or false, unquoted")
                            );
                        }
                        _ => {
                            return Err(BadValue::NoSuchField {
                                given: name.clone(),
                                fields: FIELDS,
                            });
                        }
                    }
                }
                if bind.src.as_os_str().is_empty() {
                    Err(value.not("a bind, since it has no `src`"))
                } else {
                    Ok(bind)
                }
            }
            _ => Self::parse(value.path()?.as_os_str().as_bytes())
                .ok_or_else(|| value.not("SRC[:DEST][:ro|:rw]")),
        }
    }

    /// Parses `SRC[:DEST][:ro|:rw]`. A colon starts DEST only before `/`, `~`, `./` or `../`, so names may contain
    /// colons.
    fn parse(text: &[u8]) -> Option<Self> {
        let (paths, writable) = match text.split_at(text.len().saturating_sub(3)) {
            (paths, mode) if mode.eq_ignore_ascii_case(b":rw") => (paths, true),
            (paths, mode) if mode.eq_ignore_ascii_case(b":ro") => (paths, false),
            _ => (text, false),
        };
        let starts_dest = |at: &usize| {
            [&b":/"[..], b":~", b":./", b":../"]
                .iter()
                .any(|start| paths[*at..].starts_with(start))
        };
        let bind = match (0..paths.len()).find(starts_dest) {
            // `:rx` or `:z` is a mistaken mode, not the end of a name. Such a name needs `:ro` or `:rw` after it.
            Some(at) if paths.len() == text.len() && ends_like_a_mode(&paths[at + 1..]) => {
                return None;
            }
            Some(at) => Self::read_only(path(&paths[..at])).at(path(&paths[at + 1..])),
            None => Self {
                may_hold_dest: paths.contains(&b':'),
                ..Self::read_only(path(paths))
            },
        };
        if bind.src.as_os_str().is_empty() {
            return None;
        }
        Some(Self { writable, ..bind })
    }

    /// Splits `src` at its last colon, if it may be `SRC:DEST`.
    pub(super) fn split_at_colon(&self) -> Option<(&Path, &Path)> {
        let text = self.src.as_os_str().as_bytes();
        let at = text.iter().rposition(|&byte| byte == b':')?;
        if !self.may_hold_dest || at == 0 || at + 1 == text.len() {
            return None;
        }
        Some((path(&text[..at]), path(&text[at + 1..])))
    }
}

fn ends_like_a_mode(dest: &[u8]) -> bool {
    dest.iter()
        .rev()
        .find(|byte| !byte.is_ascii_alphabetic() && **byte != b',')
        == Some(&b':')
}

fn path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_gives_source_destination_and_mode() {
        let parse = |text: &str| Bind::parse(text.as_bytes());
        assert_eq!(parse("/a"), Some(Bind::read_only("/a")));
        assert_eq!(parse("/a:RW"), Some(Bind::writable("/a")));
        assert_eq!(parse("a:/b:ro"), Some(Bind::read_only("a").at("/b")));
        assert_eq!(
            parse("/12:30:~/b:c:rw"),
            Some(Bind::writable("/12:30").at("~/b:c"))
        );
        assert_eq!(parse("/12:30").map(|bind| bind.src), Some("/12:30".into()));
        assert_eq!(parse(":/b"), None);
        assert_eq!(parse(":rw"), None);
    }
}
