//! Writes settings as the table of keys that they are read from.

use std::ffi::OsString;

use serde::ser::{Error as _, Serialize, Serializer};

use super::bind::Bind;
use super::choices::Root;
use super::data::Settings;
use super::value::Value;

fn text(text: impl Into<OsString>) -> Value {
    Value::Text(text.into())
}

fn word(word: impl ToString) -> Value {
    text(word.to_string())
}

fn list<'a, T>(items: &'a [T], item: impl Fn(&'a T) -> Value) -> Option<Value> {
    Some(Value::List(items.iter().map(item).collect()))
}

fn bind(bind: &Bind) -> Value {
    if bind.may_hold_dest {
        let mode = if bind.writable { ":rw" } else { ":ro" };
        return text([bind.src.as_os_str(), mode.as_ref()].join("".as_ref()));
    }
    let mut fields = vec![("src".into(), text(&bind.src))];
    fields.extend(bind.dest.iter().map(|dest| ("dest".into(), text(dest))));
    fields.push(("readonly".into(), Value::Bool(!bind.writable)));
    Value::Table(fields)
}

impl Settings {
    /// The keys that were set, or that differ from their defaults.
    pub(super) fn given_values(&self) -> Vec<(&'static str, Value)> {
        let all = self.values().into_iter().zip(Self::default().values());
        all.filter(|(given, default)| given != default || self.given.has(given.0))
            .filter_map(|((key, value), _)| Some((key, value?)))
            .collect()
    }

    /// Each key, with its value if it has one.
    fn values(&self) -> Vec<(&'static str, Option<Value>)> {
        let number = |number: Option<u64>| number.map(|number| Value::Number(number as f64));
        let flag = |flag| Some(Value::Bool(flag));
        let network = &self.network;
        let root = match &self.root {
            Root::Host => text("host"),
            Root::Minimal => text("minimal"),
            Root::Directory(path) if path.iter().count() == 1 => {
                text(std::path::Path::new(".").join(path))
            }
            Root::Directory(path) => text(path),
        };
        vec![
            ("profile", Some(word(self.profile))),
            (
                "preset",
                if self.presets.is_empty() {
                    Some(word(self.preset))
                } else {
                    list(&self.presets, text)
                },
            ),
            ("workdir", self.workdir.as_ref().map(text)),
            ("binds", list(&self.binds, bind)),
            ("home_allow", list(&self.home_allow, text)),
            ("home_default_deny", Some(word(self.home_default_deny))),
            ("hide", list(&self.hide, text)),
            ("hide_patterns", list(&self.hide_patterns, text)),
            ("protect", list(&self.protect, text)),
            ("protect_git", self.protect_git.map(Value::Bool)),
            ("draft", self.draft.as_ref().map(text)),
            ("undoable", flag(self.undoable)),
            ("caches", self.caches.map(word)),
            ("state", self.state.as_ref().map(text)),
            ("scratch", self.scratch.as_ref().map(text)),
            ("root", Some(root)),
            ("devices", list(&self.devices, text)),
            // A table would lose their order.
            (
                "env",
                list(&self.env, |(name, value)| {
                    text([&**name, &**value].join("=".as_ref()))
                }),
            ),
            ("env_passthrough", list(&self.env_passthrough, text)),
            ("env_remove", list(&self.env_remove, text)),
            ("clear_env", flag(self.clear_env)),
            ("memory_mb", number(self.memory_mb)),
            ("cpu_seconds", number(self.cpu_seconds)),
            ("max_procs", number(self.max_procs)),
            ("total_memory_mb", number(self.total_memory_mb)),
            ("cpus", Some(Value::Number(self.cpus))),
            ("tmp_mb", number(self.tmp_mb)),
            ("timeout", Some(Value::Number(self.timeout.as_secs_f64()))),
            ("trace", flag(self.trace)),
            ("seccomp", flag(!self.no_seccomp)),
            ("nested_userns", flag(self.nested_userns)),
            ("landlock", Some(word(self.landlock))),
            ("isolation", Some(word(self.isolation))),
            (
                "allow_hosts",
                network
                    .allow_hosts
                    .as_ref()
                    .and_then(|hosts| list(hosts, word)),
            ),
            ("deny_hosts", list(&network.deny_hosts, word)),
            (
                "secrets",
                list(&network.secrets, super::network::Secret::to_value),
            ),
            ("relays", list(&network.relays, word)),
            ("publish", list(&network.publish, word)),
            ("prewarm", number(Some(self.prewarm as u64))),
            ("reveal", list(&self.reveal, bind)),
        ]
    }
}

/// Writes the keys that were set. Text that is not UTF-8 is an error. The path of the file that the settings
/// came from is no key, so add it to `hide` if it must stay hidden.
impl Serialize for Settings {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Value::Table(
            self.given_values()
                .into_iter()
                .map(|(key, value)| (key.into(), value))
                .collect(),
        )
        .serialize(serializer)
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Bool(value) => value.serialize(serializer),
            Self::Number(value) if *value == *value as i64 as f64 => {
                (*value as i64).serialize(serializer)
            }
            Self::Number(value) => value.serialize(serializer),
            Self::Text(text) => text
                .to_str()
                .ok_or_else(|| S::Error::custom(format!("{text:?} is not UTF-8")))?
                .serialize(serializer),
            Self::List(items) => items.serialize(serializer),
            Self::Table(entries) => {
                serializer.collect_map(entries.iter().map(|(name, value)| (text(name), value)))
            }
        }
    }
}

#[test]
fn every_key_is_written() {
    let written = Vec::from_iter(Settings::default().values().into_iter().map(|(key, _)| key));
    assert_eq!(
        written,
        Vec::from_iter(super::keys::KEYS.iter().map(|key| key.name))
    );
}
