//! Which variables hold a secret, going by their names.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use gix_ignore::glob::wildmatch;

/// A name goes if one of its words is one of these.
#[rustfmt::skip]
const SECRET_WORDS: &[&str] = &["KEY", "SECRETS", "PASS", "PASSPHRASE", "CREDENTIAL", "CREDENTIALS", "PAT", "AUTHORIZATION"];
/// A name goes if one of its words is, or ends in, one of these.
#[rustfmt::skip]
const SECRET_ENDINGS: &[&str] = &["TOKEN", "SECRET", "PASSWORD", "PASSWD", "APIKEY", "ACCESSKEY", "SECRETKEY", "PRIVATEKEY"];
/// A name goes if it has these words in a row. `MAX_TOKENS` and `AUTH_URL` must stay.
#[rustfmt::skip]
const SECRET_PAIRS: &[[&str; 2]] = &[
    ["AUTH", "TOKENS"], ["ACCESS", "TOKENS"], ["API", "TOKENS"], ["API", "KEYS"], ["AUTH", "IDENT"], ["OP", "SESSION"],
];
/// A name that ends in `AUTH` goes, unless one of these words makes it a switch.
const SWITCH_WORDS: &[&str] = &[
    "DISABLE", "ENABLE", "USE", "SKIP", "NO", "ALWAYS", "REQUIRE",
];
const SECRET_NAMES: &[&str] = &["MYSQL_PWD", "SSHPASS", "BW_SESSION", "DOCKER_AUTH_CONFIG"];
/// direnv and mise pack the variables that they have set into these, secrets too.
const PACKED: &[&str] = &[
    "DIRENV_DIFF",
    "DIRENV_DIR",
    "DIRENV_FILE",
    "DIRENV_WATCHES",
    "__MISE_DIFF",
    "__MISE_SESSION",
];
/// These lead to agents and buses of the host.
#[rustfmt::skip]
const HOST_CHANNELS: &[&str] = &["SSH_AUTH_SOCK", "SSH_AGENT_PID", "GPG_AGENT_INFO", "DBUS_SESSION_BUS_ADDRESS", "WSL_INTEROP"];

/// They name a place for temporary files, as TMPDIR does.
pub(crate) const OTHER_TEMPORARY: &[&str] = &[
    "TMP",
    "TEMP",
    "TEMPDIR",
    "GOTMPDIR",
    "TMUX_TMPDIR",
    "SQLITE_TMPDIR",
    "npm_config_tmp",
];

fn is_one_of(text: &[u8], list: &[&str]) -> bool {
    list.iter()
        .any(|item| text.eq_ignore_ascii_case(item.as_bytes()))
}

/// The runs of letters, and the parts of those that are in camel case.
fn words(name: &[u8], splits_case: bool) -> impl Iterator<Item = &[u8]> {
    let is_joined = move |left: &u8, right: &u8| {
        !(splits_case && left.is_ascii_lowercase() && right.is_ascii_uppercase())
    };
    name.split(|byte| !byte.is_ascii_alphabetic())
        .flat_map(move |run| run.chunk_by(is_joined))
}

pub(crate) fn is_stripped(name: &OsStr) -> bool {
    is_one_of(name.as_bytes(), HOST_CHANNELS)
        || is_one_of(name.as_bytes(), PACKED)
        || is_secret(name.as_bytes())
}

pub(crate) fn is_secret(name: &[u8]) -> bool {
    // This one holds the name of a setting, and git fails when it is missing.
    let index = name.strip_prefix(b"GIT_CONFIG_KEY_");
    if index.is_some_and(|index| !index.is_empty() && index.iter().all(u8::is_ascii_digit)) {
        return false;
    }
    let is_secret_word = |word: &[u8]| {
        let ends_in =
            |ending: &&str| is_one_of(&word[word.len().saturating_sub(ending.len())..], &[ending]);
        is_one_of(word, SECRET_WORDS) || SECRET_ENDINGS.iter().any(ends_in)
    };
    let mut previous = &b""[..];
    for word in words(name, true) {
        let is_pair = |[first, second]: &[&str; 2]| {
            is_one_of(word, &[second]) && is_one_of(previous, &[first])
        };
        if is_secret_word(word) || SECRET_PAIRS.iter().any(is_pair) {
            return true;
        }
        previous = word;
    }
    (is_one_of(previous, &["AUTH"]) && !words(name, true).any(|word| is_one_of(word, SWITCH_WORDS)))
        || (name.iter().any(u8::is_ascii_lowercase) && words(name, false).any(is_secret_word))
        || is_one_of(name, SECRET_NAMES)
}

/// `pattern` is a name, or has a shell's `*`, `?` and `[…]`.
pub(crate) fn matches_glob(pattern: &OsStr, name: &OsStr) -> bool {
    wildmatch(
        pattern.as_bytes().into(),
        name.as_bytes().into(),
        wildmatch::Mode::empty(),
    )
}

/// Whether `value` holds `scheme://user:password@host`.
pub(crate) fn has_url_password(value: &[u8]) -> bool {
    String::from_utf8_lossy(value)
        .split("://")
        .skip(1)
        .any(|rest| {
            let authority = rest.split(['/', '?', '#', ' ']).next().unwrap_or(rest);
            let login = authority
                .rsplit_once('@')
                .and_then(|(login, _)| login.split_once(':'));
            login.is_some_and(|(_, password)| !password.is_empty() && !password.starts_with('$'))
        })
}

#[cfg(test)]
mod tests {
    use super::is_stripped;

    #[test]
    fn names_are_matched_by_their_words() {
        let secret = "PGPASSWORD OPENAI_API_KEY npm_config__authToken db.pass SSHPASS GIT_CONFIG_KEY_X NPM_CONFIG__AUTH \
            GITHUB_PAT DENO_AUTH_TOKENS API_KEY2 BW_SESSION ORG_GRADLE_PROJECT_signingKey COMPOSER_AUTH OP_SESSION_my \
            YARN_NPM_AUTH_IDENT PassWord";
        for name in secret.split_whitespace() {
            assert!(is_stripped(name.as_ref()), "{name}");
        }
        let ordinary = "KEYBOARD_LAYOUT TOKENIZERS_PARALLELISM GIT_CONFIG_KEY_0 PWD MONKEY COMPASS PATH MAX_TOKENS \
            XAUTHORITY GIT_AUTHOR_NAME AUTH_URL DISABLE_AUTH XDG_SESSION_ID DATABASE_URL";
        for name in ordinary.split_whitespace() {
            assert!(!is_stripped(name.as_ref()), "{name}");
        }
    }
}
