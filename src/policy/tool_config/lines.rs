//! The syntaxes that have one setting on a line. Comments are dropped, since people leave old tokens in them.

use std::fmt::Write;

use super::filter::Filter;
use crate::git::config_syntax;

/// `value` up to its closing quote, or up to a comment.
fn without_comment(value: &str) -> &str {
    let value = value.trim();
    match value.chars().next() {
        Some(quote @ ('"' | '\'')) => value[1..].find(quote).map_or("", |end| &value[..end + 2]),
        // The sign is then part of a password.
        _ if value
            .split_whitespace()
            .next()
            .is_some_and(|word| word.contains('@')) =>
        {
            value.split([' ', '\t']).next().unwrap_or(value)
        }
        _ => value.split([';', '#']).next().unwrap_or(value).trim_end(),
    }
}

pub(super) fn ini(text: &str, filter: &mut Filter) -> String {
    let (mut kept, mut section, mut continued) = (String::new(), String::new(), None::<String>);
    for line in text
        .split(['\r', '\n'])
        .filter(|line| !line.trim_start().starts_with([';', '#']))
    {
        if let Some(name) = line
            .trim()
            .strip_prefix('[')
            .and_then(|rest| Some(rest.split_once(']')?.0))
        {
            (section, continued) = (format!("{name}."), None);
            if name.bytes().all(|byte| byte.is_ascii_lowercase()) {
                let _ = writeln!(kept, "[{name}]");
            }
        } else if let Some(key) = continued
            .as_ref()
            .filter(|_| line.starts_with([' ', '\t']) && !line.contains(" = "))
        {
            // pip's lists go on over indented lines.
            if let Some(value) = filter.pass(key, without_comment(line)) {
                let _ = writeln!(kept, "    {value}");
            }
        } else if let Some((key, value)) = line.split_once('=') {
            let whole = format!("{section}{}", key.trim().trim_end_matches("[]"));
            let value = filter.pass(&whole, without_comment(value));
            continued = (value.is_some() && !section.is_empty()).then_some(whole);
            if let Some(value) = value {
                let _ = writeln!(kept, "{}={value}", key.trim());
            }
        } else if [
            "ignore-scripts",
            "save-exact",
            "engine-strict",
            "legacy-peer-deps",
        ]
        .contains(&without_comment(line))
            && filter.pass(without_comment(line), "true").is_some()
        {
            // A name alone means true. Any other such line may be a stray token, and is not even named.
            let _ = writeln!(kept, "{}=true", without_comment(line));
        }
    }
    kept
}

pub(super) fn properties(text: &str, filter: &mut Filter) -> String {
    let joined = text.replace("\r\n", "\n").replace("\\\n", "");
    let settings = joined
        .lines()
        .map(str::trim)
        .filter(|line| !line.starts_with(['#', '!']));
    let mut kept = String::new();
    for (key, value) in settings.filter_map(|line| line.split_once(['=', ':'])) {
        if let Some(value) = filter.pass(key.trim(), value.trim()) {
            let _ = writeln!(kept, "{}={value}", key.trim());
        }
    }
    kept
}

pub(super) fn yarn(text: &str, filter: &mut Filter) -> String {
    let settings = text.lines().filter(|line| !line.starts_with(['#', ' ']));
    let mut kept = String::new();
    for (key, value) in settings.filter_map(|line| line.split_once(' ')) {
        if let Some(value) = filter.pass(
            key.trim_end_matches(':').trim_matches('"'),
            without_comment(value),
        ) {
            let _ = writeln!(kept, "{key} {value}");
        }
    }
    kept
}

pub(super) fn git(text: &str, filter: &mut Filter) -> Option<String> {
    let quoted = |text: &str| {
        format!(
            "\"{}\"",
            text.replace('\\', "\\\\")
                .replace('"', "\\\"")
                .replace('\n', "\\n")
        )
    };
    let mut kept = String::new();
    for entry in config_syntax::entries(text.as_bytes()) {
        let entry = entry.ok()?;
        let key = String::from_utf8_lossy(&entry.key);
        let value = String::from_utf8_lossy(entry.value.as_deref().unwrap_or(b"true"));
        // An alias that runs no shell holds only git's own arguments.
        let is_plain_alias =
            entry.is("alias.*") && !value.starts_with('!') && !value.contains(['=', '@']);
        let passed = if is_plain_alias {
            Some(value.into())
        } else {
            filter.pass(&key, &value)
        };
        let (Some(value), Some((group, name))) = (passed, key.rsplit_once('.')) else {
            continue;
        };
        let header = match group.split_once('.') {
            Some((section, subsection)) => format!("{section} {}", quoted(subsection)),
            None => group.into(),
        };
        let _ = writeln!(kept, "[{header}]\n\t{name} = {}", quoted(&value));
    }
    Some(kept)
}
