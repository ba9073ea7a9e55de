//! Lists of patterns in the syntax of `.gitignore`.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use gix_ignore::glob::pattern::Case;
use gix_ignore::glob::{Pattern, wildmatch};

/// The most patterns that the braces in one may stand for.
const MAX_ALTERNATIVES: usize = 4096;

#[derive(Debug, Default)]
pub(crate) struct Patterns(Vec<Pattern>);

impl Patterns {
    pub(crate) fn add_line(&mut self, line: &[u8]) {
        let parsed = gix_ignore::parse(line, false);
        self.0.extend(parsed.map(|(pattern, _, _)| pattern));
    }

    /// Whether the last pattern that matches the relative `path` is not a negated one.
    pub(crate) fn matches(&self, path: &Path, is_dir: bool) -> bool {
        let path = path.as_os_str().as_bytes();
        let name_start = path
            .iter()
            .rposition(|byte| *byte == b'/')
            .map(|slash| slash + 1);
        let mode = wildmatch::Mode::NO_MATCH_SLASH_LITERAL;
        let last = self.0.iter().rfind(|pattern| {
            pattern.matches_repo_relative_path(
                path.into(),
                name_start,
                Some(is_dir),
                Case::Sensitive,
                mode,
            )
        });
        last.is_some_and(|pattern| !pattern.is_negative())
    }
}

/// What would make git take a pattern for one that matches nothing.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum SyntaxError {
    #[error("it ends in a backslash")]
    DanglingEscape,
    #[error("the range {0:?} to {1:?} runs backwards")]
    BackwardRange(char, char),
    #[error("its braces do not pair up, and a literal one needs a backslash")]
    UnpairedBrace,
    #[error("its braces stand for over 4,096 patterns")]
    TooManyAlternatives,
}

/// The patterns of git's own syntax that `pattern` stands for. Git has no `{a,b}`, and no literal `[` without an escape.
pub(crate) fn expand(pattern: &str) -> Result<Vec<String>, SyntaxError> {
    // For each open brace: the patterns before it, and its alternatives so far.
    let mut open: Vec<(Vec<String>, Vec<String>)> = Vec::new();
    let mut current = vec![String::new()];
    let mut rest = pattern;
    while let Some(first) = rest.chars().next() {
        let mut length = first.len_utf8();
        let mut text = "";
        match first {
            '{' => open.push((
                std::mem::replace(&mut current, vec![String::new()]),
                Vec::new(),
            )),
            ',' if !open.is_empty() => {
                let innermost = open.len() - 1;
                open[innermost].1.append(&mut current);
                current.push(String::new());
            }
            '}' => {
                let (before, mut alternatives) = open.pop().ok_or(SyntaxError::UnpairedBrace)?;
                alternatives.append(&mut current);
                if before.len() * alternatives.len() > MAX_ALTERNATIVES {
                    return Err(SyntaxError::TooManyAlternatives);
                }
                for start in &before {
                    current.extend(alternatives.iter().map(|end| format!("{start}{end}")));
                }
            }
            '\\' => {
                length += rest[1..]
                    .chars()
                    .next()
                    .ok_or(SyntaxError::DanglingEscape)?
                    .len_utf8();
                text = &rest[..length];
            }
            '[' => match class_at_start(rest)? {
                Some(class) => (text, length) = (class, class.len()),
                None => text = "\\[",
            },
            _ => text = &rest[..length],
        }
        current
            .iter_mut()
            .for_each(|pattern| pattern.push_str(text));
        rest = &rest[length..];
    }
    if open.is_empty() {
        Ok(current)
    } else {
        Err(SyntaxError::UnpairedBrace)
    }
}

/// The character class that `text` starts with, or none if its `[` is never closed.
fn class_at_start(text: &str) -> Result<Option<&str>, SyntaxError> {
    let start = if text[1..].starts_with(['!', '^']) {
        2
    } else {
        1
    };
    // A `]` in the first place is a member.
    let Some((end, _)) = text[start..]
        .char_indices()
        .skip(1)
        .find(|(_, letter)| *letter == ']')
    else {
        return Ok(None);
    };
    let members: Vec<char> = text[start..start + end].chars().collect();
    let mut rest = &members[..];
    loop {
        rest = match *rest {
            [low, '-', high, ..] if low > high => {
                return Err(SyntaxError::BackwardRange(low, high));
            }
            [_, '-', _, ..] => &rest[3..],
            [_, ..] => &rest[1..],
            [] => return Ok(Some(&text[..=start + end])),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn braces_are_expanded_as_a_shell_does() {
        assert_eq!(
            expand("*.{pem,k{e,a}y}").unwrap(),
            ["*.pem", "*.key", "*.kay"]
        );
        assert_eq!(
            expand("!{a,b}/{,.}c").unwrap(),
            ["!a/c", "!a/.c", "!b/c", "!b/.c"]
        );
        assert_eq!(expand(r"a,\{b[{,]é").unwrap(), [r"a,\{b[{,]é"]);
        assert_eq!(expand("a[b").unwrap(), [r"a\[b"]);
    }

    #[test]
    fn a_pattern_that_could_never_match_is_refused() {
        assert_eq!(expand(r"a\"), Err(SyntaxError::DanglingEscape));
        assert_eq!(expand("[z-a]"), Err(SyntaxError::BackwardRange('z', 'a')));
        assert_eq!(expand("{a"), Err(SyntaxError::UnpairedBrace));
        assert_eq!(expand("a}"), Err(SyntaxError::UnpairedBrace));
        assert_eq!(
            expand(&"{a,b}".repeat(40)),
            Err(SyntaxError::TooManyAlternatives)
        );
    }
}
