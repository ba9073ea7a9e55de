//! Lists of patterns in the syntax of `.gitignore`.

use std::borrow::Cow;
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

/// The lines of git's own syntax that `pattern` stands for. Git has no `{a,b}`, and no literal `[` without an escape.
///
/// Negation, anchoring and trailing spaces belong to the whole pattern, so no alternative can change them.
pub(crate) fn to_git_syntax(pattern: &str) -> Result<Vec<String>, SyntaxError> {
    let (sign, body) = pattern
        .strip_prefix('!')
        .map_or(("", pattern), |body| ("!", body));
    let trimmed = body.trim_end_matches(' ');
    let body = if trimmed.ends_with('\\') && trimmed != body {
        &body[..=trimmed.len()]
    } else {
        trimmed
    };
    let is_anchored = body.trim_end_matches('/').contains('/');
    let mut lines = Vec::new();
    for mut line in expand(body)? {
        if is_anchored && !line.trim_end_matches('/').contains('/') {
            line.insert(0, '/');
        } else if line.starts_with(['!', '#']) {
            line.insert(0, '\\');
        }
        if line.ends_with(' ') && !line.ends_with("\\ ") {
            line.insert(line.len() - 1, '\\');
        }
        lines.push(format!("{sign}{line}"));
    }
    Ok(lines)
}

/// An empty alternative is dropped, so that `!.env{,.example}` cannot show more than it names.
fn expand(pattern: &str) -> Result<Vec<String>, SyntaxError> {
    // For each open brace: the patterns before it, and its alternatives so far.
    let mut open: Vec<(Vec<String>, Vec<String>)> = Vec::new();
    let mut current = vec![String::new()];
    let mut rest = pattern;
    while let Some(first) = rest.chars().next() {
        let mut length = first.len_utf8();
        let mut text = Cow::from("");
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
                alternatives.retain(|alternative| !alternative.is_empty());
                if alternatives.is_empty() {
                    alternatives.push(String::new());
                }
                if before.len() * alternatives.len() > MAX_ALTERNATIVES {
                    return Err(SyntaxError::TooManyAlternatives);
                }
                for start in &before {
                    current.extend(alternatives.iter().map(|end| format!("{start}{end}")));
                }
            }
            '\\' if rest.starts_with("\\/") => {}
            '\\' => {
                length += rest[1..]
                    .chars()
                    .next()
                    .ok_or(SyntaxError::DanglingEscape)?
                    .len_utf8();
                text = rest[..length].into();
            }
            '[' => match class_at_start(rest)? {
                Some(class) => (text, length) = (class.replace('\\', "\\\\").into(), class.len()),
                None => text = "\\[".into(),
            },
            _ => text = rest[..length].into(),
        }
        current
            .iter_mut()
            .for_each(|pattern| pattern.push_str(&text));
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
    fn each_alternative_keeps_the_meaning_of_the_whole_pattern() {
        for (pattern, lines) in [
            ("*.{pem,k{e,a}y}", &["*.pem", "*.key", "*.kay"][..]),
            ("!{a,b/c}", &["!/a", "!b/c"]),
            ("!.env{,.example}", &["!.env.example"]),
            ("{!a,#b,c }  ", &[r"\!a", r"\#b", r"c\ "]),
            (r"a,\{b[{,]é\ ", &[r"a,\{b[{,]é\ "]),
            (r"[a\]b[c\/", &[r"[a\\]b\[c/"]),
        ] {
            assert_eq!(to_git_syntax(pattern).unwrap(), lines);
        }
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
