//! The variables that a command starts with.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::host::Environment;
use crate::policy::builder::PolicyBuilder;
use crate::policy::explain::Access;

const KEPT_WHEN_CLEARED: &[&str] = &["PATH", "HOME", "TERM", "LANG"];
/// A name goes if one of its words is one of these.
const SECRET_WORDS: &[&str] = &[
    "KEY",
    "SECRETS",
    "PASS",
    "PASSPHRASE",
    "CREDENTIAL",
    "CREDENTIALS",
];
/// A name goes if one of its words is, or ends in, one of these.
const SECRET_ENDINGS: &[&str] = &["TOKEN", "SECRET", "PASSWORD", "PASSWD", "APIKEY"];
const SECRET_NAMES: &[&str] = &["MYSQL_PWD", "SSHPASS"];
/// These lead to agents and buses of the host.
const HOST_CHANNELS: &[&str] = &[
    "SSH_AUTH_SOCK",
    "SSH_AGENT_PID",
    "GPG_AGENT_INFO",
    "DBUS_SESSION_BUS_ADDRESS",
    "WSL_INTEROP",
];
const XDG_HOMES: &[(&str, &str)] = &[
    ("XDG_CONFIG_HOME", ".config"),
    ("XDG_CACHE_HOME", ".cache"),
    ("XDG_DATA_HOME", ".local/share"),
    ("XDG_STATE_HOME", ".local/state"),
];

fn is_stripped(name: &OsStr) -> bool {
    let name = name.as_bytes();
    // This one holds the name of a setting, and git fails when it is missing.
    let index = name.strip_prefix(b"GIT_CONFIG_KEY_");
    if index.is_some_and(|index| !index.is_empty() && index.iter().all(u8::is_ascii_digit)) {
        return false;
    }
    let is_one_of = |text: &[u8], list: &[&str]| {
        list.iter()
            .any(|item| text.eq_ignore_ascii_case(item.as_bytes()))
    };
    let ends_in = |word: &[u8], ending: &str| {
        is_one_of(&word[word.len().saturating_sub(ending.len())..], &[ending])
    };
    let is_secret = |word: &[u8]| {
        is_one_of(word, SECRET_WORDS) || SECRET_ENDINGS.iter().any(|ending| ends_in(word, ending))
    };
    is_one_of(name, SECRET_NAMES)
        || is_one_of(name, HOST_CHANNELS)
        || name
            .split(|byte| !byte.is_ascii_alphanumeric())
            .any(is_secret)
}

impl PolicyBuilder<'_> {
    pub(crate) fn compose_environment(&mut self) {
        let settings = self.settings;
        let is_kept = |name: &OsStr| {
            let by_default = if settings.clear_env {
                KEPT_WHEN_CLEARED.iter().any(|kept| name == *kept)
            } else {
                !is_stripped(name)
            };
            by_default || settings.env_passthrough.iter().any(|kept| name == kept)
        };
        let inherited = self
            .host
            .caller
            .env
            .iter()
            .filter(|(name, _)| is_kept(name));
        let mut environment: Environment = inherited
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect();

        if !self.has_host_root() {
            let home = self.private_home();
            environment.extend(
                XDG_HOMES
                    .iter()
                    .map(|(name, dir)| (name.into(), home.join(dir).into())),
            );
            environment.extend([
                ("XDG_RUNTIME_DIR".into(), self.runtime_dir().into()),
                ("HOME".into(), home.into()),
            ]);
        }
        if let Some(scratch) = &self.scratch {
            environment.insert("TMPDIR".into(), scratch.into());
        } else if let Some(dir) = environment
            .get_mut(OsStr::new("TMPDIR"))
            .filter(|dir| !self.is_writable_directory(dir.as_ref()))
        {
            *dir = "/tmp".into();
        }
        self.policy.environment = environment;
    }

    fn is_writable_directory(&self, path: &Path) -> bool {
        let files = &self.host.files;
        path.is_absolute()
            && self.policy.view.lookup(files, path).is_dir()
            && self.policy.explain_by_view(files, path).access == Access::Writable
    }
}

#[cfg(test)]
mod tests {
    use super::is_stripped;

    #[test]
    fn names_are_matched_by_their_words() {
        for name in [
            "PGPASSWORD",
            "OPENAI_API_KEY",
            "npm_config__authToken",
            "db.pass",
            "SSHPASS",
            "GIT_CONFIG_KEY_X",
        ] {
            assert!(is_stripped(name.as_ref()), "{name}");
        }
        for name in [
            "KEYBOARD_LAYOUT",
            "TOKENIZERS_PARALLELISM",
            "GIT_CONFIG_KEY_0",
            "PWD",
            "MONKEY",
            "COMPASS",
        ] {
            assert!(!is_stripped(name.as_ref()), "{name}");
        }
    }
}
