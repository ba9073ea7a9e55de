//! Decides about one key and its value, whatever the file's syntax.

use std::path::PathBuf;

use super::keys::{CACHE_KEYS, CERTIFICATE_KEYS, QUIET_KEYS};
use crate::policy::variables::is_secret;

/// Past this many, the keys that were left out are not named.
const MAX_NAMED: usize = 8;
/// A part of a URL's path that is this long, and looks random, is taken for a token.
const TOKEN_LENGTH: usize = 16;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Filtered {
    pub(crate) content: String,
    pub(crate) is_empty: bool,
    /// The keys that were left out or changed, apart from credentials.
    pub(crate) lost: Vec<String>,
    /// As they are written in the file.
    pub(crate) caches: Vec<PathBuf>,
    pub(crate) certificates: Vec<PathBuf>,
}

pub(super) struct Filter {
    keys: &'static str,
    keeps_proxies: bool,
    found: Filtered,
}

fn plain(text: &str) -> impl DoubleEndedIterator<Item = u8> {
    text.bytes()
        .filter(|byte| !b"-_".contains(byte))
        .map(|byte| byte.to_ascii_lowercase())
}

fn is_among(key: &str, patterns: &str) -> bool {
    patterns
        .split_ascii_whitespace()
        .any(|pattern| match pattern.split_once('*') {
            None => plain(key).eq(plain(pattern)),
            Some((start, end)) if end.ends_with('*') => {
                key.to_ascii_lowercase().contains(&end[..end.len() - 1]) && start.is_empty()
            }
            Some((start, end)) => {
                let mut rest = plain(key);
                plain(start).all(|byte| rest.next() == Some(byte))
                    && plain(end).rev().all(|byte| rest.next_back() == Some(byte))
            }
        })
}

impl Filter {
    pub(super) fn new(keys: &'static str, keeps_proxies: bool) -> Self {
        Self {
            keys,
            keeps_proxies,
            found: Filtered {
                is_empty: true,
                ..Filtered::default()
            },
        }
    }

    /// The value to write for `key`, if it is carried over.
    pub(super) fn pass(&mut self, key: &str, value: &str) -> Option<String> {
        let is_credential = is_secret(key.as_bytes());
        let is_listed = is_among(key, self.keys)
            && (!is_credential || self.keys.split(' ').any(|listed| listed == key));
        if !is_listed || without_secrets(key).0 != key || value.contains("PRIVATE KEY") {
            if !is_credential && !is_among(key, QUIET_KEYS) {
                self.note_lost(key);
            }
            return None;
        } else if !self.keeps_proxies && is_among(key, "*prox*") {
            return None;
        }
        let (value, had_token) = without_secrets(value);
        if had_token || may_hold_secret(&value) {
            self.note_lost(key);
        }
        if may_hold_secret(&value) {
            return None;
        }
        let path = || PathBuf::from(value.trim_matches(['"', '\'']));
        if is_among(key, CACHE_KEYS) {
            self.found.caches.push(if key == "GOPATH" {
                path().join("pkg")
            } else {
                path()
            });
        } else if is_among(key, CERTIFICATE_KEYS) {
            self.found.certificates.push(path());
        }
        self.found.is_empty = false;
        Some(value)
    }

    /// The middle of a key may be a URL or a name of the user's, so only plain parts are repeated.
    fn note_lost(&mut self, key: &str) {
        let is_plain = |part: &str| {
            part.len() <= 40
                && part
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        let name = match (key.split('.').next(), key.rsplit('.').next()) {
            _ if key.len() <= 100 && key.split('.').all(is_plain) => key.to_owned(),
            (Some(first), Some(last)) if is_plain(first) && is_plain(last) => {
                format!("{first}.*.{last}")
            }
            _ => key
                .rsplit(':')
                .next()
                .filter(|last| is_plain(last))
                .map_or("*".into(), |last| format!("*:{last}")),
        };
        if self.found.lost.len() < MAX_NAMED && !self.found.lost.contains(&name) {
            self.found.lost.push(name);
        }
    }

    pub(super) fn finish(self, content: String) -> Filtered {
        Filtered {
            content,
            ..self.found
        }
    }
}

/// For a value whose URLs have been cleaned: a login that had no scheme or an odd password, or a setting that has run into it.
fn may_hold_secret(value: &str) -> bool {
    let has_login = |word: &str| {
        let rest = word.split_once("://").map_or(word, |(_, rest)| rest);
        // A port followed by a path and a scope is no password.
        let is_port = |text: &str| {
            text.split('/')
                .next()
                .is_some_and(|port| port.parse::<u16>().is_ok())
                && text.ends_with('/')
        };
        rest.rsplit_once('@')
            .and_then(|(login, _)| login.split_once(':'))
            .is_some_and(|(_, password)| !is_port(password))
    };
    let lowercase = value.to_lowercase();
    value.split_whitespace().any(has_login)
        || ["_auth", "password", "token=", "pwd="]
            .iter()
            .any(|word| lowercase.contains(word))
}

/// `text` without the logins, queries and tokens of its URLs. Also tells whether a token was part of a path.
fn without_secrets(text: &str) -> (String, bool) {
    let (mut clean, mut rest, mut had_token) = (String::new(), text, false);
    while let Some((before, after)) = rest.split_once("://") {
        let end = after.find(|letter: char| letter.is_whitespace() || "\"'".contains(letter));
        let url;
        (url, rest) = after.split_at(end.unwrap_or(after.len()));
        // A password may hold a slash, and a scope in a path starts with an at sign.
        let login_end = url
            .rmatch_indices('@')
            .map(|(at, _)| at)
            .find(|at| !url[..*at].ends_with('/'));
        let url = match login_end {
            Some(at) if !before.ends_with("ssh") || url[..at].contains(':') => &url[at + 1..],
            _ => url,
        };
        let is_token = |part: &str| {
            let count = |is_in: fn(&u8) -> bool| part.bytes().filter(is_in).count();
            let is_mixed = count(u8::is_ascii_uppercase) > 2 && count(u8::is_ascii_lowercase) > 2;
            let is_one_word =
                part.len() >= 20 && !part.contains('-') && count(u8::is_ascii_digit) > 0;
            part.len() >= TOKEN_LENGTH
                && part
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
                && (is_mixed || is_one_word || count(u8::is_ascii_digit) > 5)
        };
        let parts = url.split(['?', '#']).next().unwrap_or(url).split('/');
        had_token |= parts.clone().any(is_token);
        let parts: Vec<_> = parts
            .map(|part| if is_token(part) { "hidden" } else { part })
            .collect();
        clean += &format!("{before}://{}", parts.join("/"));
    }
    (clean + rest, had_token)
}
