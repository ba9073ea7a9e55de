//! Every setting's key, flag and help, and how its value is read.

use std::ffi::OsStr;

use serde::de::{Deserialize, Deserializer, Error as _};

use super::bind::Bind;
use super::choices::{Caches, Choice, HomeDeny, Isolation, Landlock, Preset, Profile, Root};
use super::data::Settings;
use super::network::{HostPattern, Publish, Relay, Secret, SpecError};
use super::value::{BadValue, Value, ValueResult, suggestion};
use crate::error::{Error, ErrorKind, Result};

/// How a key is given on the command line.
#[cfg_attr(not(feature = "cli"), expect(dead_code))]
pub(crate) enum Flag {
    /// `--flag VALUE`; the last one wins.
    One(&'static str, &'static str),
    /// `--flag WORD`.
    Word(&'static str, &'static [&'static str]),
    /// `--flag VALUE`, as often as needed.
    Many(&'static str, &'static str),
    /// `--flag` alone.
    Switch(&'static str),
    /// Only the library sets it: there is no flag, and a config file may not name it.
    LibraryOnly,
}

pub(crate) struct Key {
    pub(crate) name: &'static str,
    pub(crate) flag: Flag,
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    pub(crate) help: &'static str,
    apply: fn(&mut Settings, Value) -> ValueResult<()>,
}

macro_rules! keys {
    (|$settings:ident, $value:ident| $($name:ident, $flag:expr, $help:literal, $apply:expr;)*) => {
        &[$(Key { name: stringify!($name), flag: $flag, help: $help, apply: |$settings, $value| { $apply; Ok(()) } }),*]
    };
}

use Flag::{LibraryOnly, Many, One, Switch, Word};

pub(crate) const KEYS: &[Key] = keys! { |settings, value|
    profile, Word("profile", Profile::WORDS),
        "Read-only and offline, writable and offline, or writable and online [default: network]",
        settings.profile = value.choice()?;
    preset, Many("preset", "NAME"),
        "Defaults for a kind of work: classic, build, claude, codex, gemini, mcp, github, or your own",
        set_presets(settings, value)?;
    workdir, One("workdir", "DIR"),
        "The writable root [default: the current directory]",
        settings.workdir = Some(value.path()?);
    binds, Many("bind", "SRC[:DEST][:ro|:rw]"),
        "Show another path, read-only unless :rw is given",
        settings.binds.extend(value.each(Bind::read)?);
    home_allow, Many("home-allow", "ENTRY"),
        "Show another entry of HOME, read-only",
        settings.home_allow.extend(value.each(Value::path)?);
    home_default_deny, Word("home-default-deny", HomeDeny::WORDS),
        "Which entries of HOME are left out unless allowed [default: dot]",
        settings.home_default_deny = choice_or_switch(&value, HomeDeny::Dot, HomeDeny::Off)?;
    hide, Many("hide", "PATH"),
        "Hide another path",
        settings.hide.extend(value.each_without_commas(Value::path)?);
    hide_patterns, Many("hide-pattern", "PATTERN"),
        "Hide what matches a gitignore-style pattern under the working directory",
        settings.hide_patterns.extend(value.each_without_commas(pattern)?);
    protect, Many("protect", "PATH"),
        "Keep a path read-only inside a writable root",
        settings.protect.extend(value.each(Value::path)?);
    protect_git, One("protect-git", "BOOL"),
        "Let git work, but keep hooks and config out of reach [default: false]",
        settings.protect_git = Some(value.boolean()?);
    draft, One("draft", "NAME"),
        "Keep changes to the working directory under this name, and leave the host's as it is",
        settings.draft = Some(value.text()?.to_string_lossy().into());
    undoable, Switch("undoable"),
        "Apply the changes when the command ends, so that `bellglass undo` can take them back",
        settings.undoable = value.boolean()?;
    caches, Word("caches", Caches::WORDS),
        "With private, package caches are writable and the host's never change [default: read-only]",
        settings.caches = Some(value.choice()?);
    state, One("state", "NAME"),
        "A private directory that lasts between runs, at $BELLGLASS_STATE",
        settings.state = Some(value.text()?.to_string_lossy().into());
    scratch, One("scratch", "DIR"),
        "A writable directory that outlives the run; TMPDIR points to it",
        settings.scratch = Some(value.path()?);
    root, One("root", "host|minimal|DIR"),
        "What is at /: the host, only its system directories, or an unpacked image [default: host]",
        settings.root = root(&value)?;
    devices, Many("device", "NODE|gpu"),
        "Add a device node, or the host's GPU nodes",
        settings.devices.extend(value.each(Value::path)?);
    env, Many("env", "K=V"),
        "Set a variable",
        settings.env.extend(value.each(Value::variables)?.concat());
    env_passthrough, Many("env-passthrough", "NAME"),
        "Keep a variable that would be stripped",
        settings.env_passthrough.extend(value.each(Value::variable_name)?);
    env_remove, Many("env-remove", "PATTERN"),
        "Remove more variables, by name or glob",
        settings.env_remove.extend(value.each(Value::variable_pattern)?);
    clear_env, Switch("clear-env"),
        "Start from PATH, HOME, TERM and LANG alone",
        settings.clear_env = value.boolean()?;
    memory_mb, One("memory-mb", "SIZE"),
        "Address space per process; 0 is off [default: 256]",
        settings.memory_mb = Some(value.megabytes()?);
    cpu_seconds, One("cpu-seconds", "TIME"),
        "CPU time per process; 0 is off [default: 30]",
        settings.cpu_seconds = Some(value.duration()?.as_secs_f64().ceil() as u64);
    max_procs, One("max-procs", "N"),
        "Processes and threads that the command may add; 0 is off [default: 256]",
        settings.max_procs = Some(value.count(u32::MAX)?);
    total_memory_mb, One("total-memory-mb", "SIZE"),
        "Memory of the whole tree [default: off]",
        settings.total_memory_mb = Some(value.megabytes()?);
    cpus, One("cpus", "N"),
        "CPUs for the whole tree [default: off]",
        settings.cpus = value.fraction()?;
    tmp_mb, One("tmp-mb", "SIZE"),
        "Size of /tmp and of each other private writable tmpfs; 0 is off [default: 1024]",
        settings.tmp_mb = Some(value.megabytes()?);
    timeout, One("timeout", "TIME"),
        "Wall-clock limit, such as 90 or 5m [default: off]",
        settings.timeout = value.duration()?;
    trace, Switch("trace"),
        "List the paths that the sandbox denied, and the settings that would allow them",
        settings.trace = value.boolean()?;
    seccomp, One("seccomp", "BOOL"),
        "The system-call filter [default: true]",
        settings.no_seccomp = !value.boolean()?;
    nested_userns, One("nested-userns", "BOOL"),
        "Let the command make a sandbox of its own, as Chromium does [default: false]",
        settings.nested_userns = value.boolean()?;
    landlock, Word("landlock", Landlock::WORDS),
        "Landlock as a second layer [default: auto]",
        settings.landlock = landlock(&value)?;
    isolation, Word("isolation", Isolation::WORDS),
        "With landlock or auto, work where user namespaces are refused [default: namespaces]",
        settings.isolation = value.choice()?;
    allow_hosts, Many("allow-host", "HOST[:PORT]"),
        "Reach only this host, *.domain, @group or * (every public host), through a proxy",
        settings.network.allow_hosts.get_or_insert_default().extend(specs(value, HostPattern::parse_with_groups)?.concat());
    deny_hosts, Many("deny-host", "HOST[:PORT]"),
        "Refuse this host, whatever is allowed",
        settings.network.deny_hosts.extend(specs(value, HostPattern::parse_with_groups)?.concat());
    secrets, Many("secret", "NAME@HOST"),
        "Let the command use the variable NAME towards HOST, without seeing its value",
        value.each(Secret::read)?.into_iter().for_each(|secret| secret.add_to(&mut settings.network.secrets));
    relays, Many("relay", "PORT=TARGET"),
        "Let 127.0.0.1:PORT inside reach a host Unix socket or HOST:PORT",
        settings.network.relays.extend(specs(value, Relay::parse)?);
    publish, Many("publish", "[HOSTPORT:]PORT"),
        "Let the host's 127.0.0.1:HOSTPORT reach PORT inside",
        settings.network.publish.extend(specs(value, Publish::parse)?);
    prewarm, LibraryOnly,
        "Sandboxes kept ready, each used once",
        settings.prewarm = value.count(256)? as usize;
    reveal, LibraryOnly,
        "Binds that may start or end inside a hidden directory",
        settings.reveal.extend(value.each(Bind::read)?);
};

/// Unlike other lists, it replaces what was there.
fn set_presets(settings: &mut Settings, value: Value) -> ValueResult<()> {
    let names = value.each(|name| Ok(name.text()?.to_string_lossy().trim().to_owned()))?;
    (settings.preset, settings.presets) =
        match Vec::from_iter(names.iter().map(|name| Value::Text(name.into()).choice()))[..] {
            [Ok(preset)] => (preset, Vec::new()),
            _ => (Preset::Classic, names),
        };
    Ok(())
}

fn choice_or_switch<T: Choice>(value: &Value, on: T, off: T) -> ValueResult<T> {
    value.choice().or_else(|error| {
        value
            .boolean()
            .map(|is_on| if is_on { on } else { off })
            .map_err(|_| error)
    })
}

/// YAML reads a bare `off` as false. True could mean either of the other two, so it is refused.
fn landlock(value: &Value) -> ValueResult<Landlock> {
    if *value == Value::Bool(false) {
        Ok(Landlock::Off)
    } else {
        value.choice()
    }
}

fn pattern(value: &Value) -> ValueResult<String> {
    value
        .path()?
        .into_os_string()
        .into_string()
        .map_err(|_| value.not("a pattern in UTF-8"))
}

fn root(value: &Value) -> ValueResult<Root> {
    Ok(match value.path()? {
        path if path.as_os_str().eq_ignore_ascii_case("host") => Root::Host,
        path if path.as_os_str().eq_ignore_ascii_case("minimal") => Root::Minimal,
        path => Root::Directory(path),
    })
}

fn specs<T>(
    value: Value,
    parse: fn(&OsStr) -> std::result::Result<T, SpecError>,
) -> ValueResult<Vec<T>> {
    value.each(|item| Ok(parse(&item.text()?)?))
}

fn nearest_key(name: &str) -> String {
    suggestion(name, KEYS.iter().map(|key| key.name))
        .unwrap_or("`bellglass run --help` lists them, as flags".into())
}

/// Why a key and its value were refused.
#[derive(Debug, thiserror::Error)]
pub(crate) enum BadSetting {
    #[error("unknown setting {0:?}; {help}", help = nearest_key(.0))]
    Unknown(String),
    #[error("bad `{key}`: {cause}")]
    Value {
        key: &'static str,
        #[source]
        cause: BadValue,
    },
}

impl Key {
    pub(crate) fn named(name: &str) -> std::result::Result<&'static Self, BadSetting> {
        KEYS.iter()
            .find(|key| key.name == name)
            .ok_or_else(|| BadSetting::Unknown(name.chars().take(200).collect()))
    }

    pub(crate) fn set(
        &self,
        settings: &mut Settings,
        value: Value,
    ) -> std::result::Result<(), BadSetting> {
        settings.given.0.insert(self.name);
        (self.apply)(settings, value).map_err(|cause| BadSetting::Value {
            key: self.name,
            cause,
        })
    }
}

impl Settings {
    /// Sets `key` as the config file would, for values whose types are known only at run time. A list is added to.
    /// Numbers, booleans and JSON lists are also accepted as text.
    ///
    /// ```
    /// use bellglass::{Settings, Value};
    ///
    /// let mut settings = Settings::default();
    /// settings.set("memory_mb", Value::Text("2G".into()))?;
    /// assert_eq!(settings, Settings::default().memory_mb(2048));
    /// # Ok::<(), bellglass::Error>(())
    /// ```
    pub fn set(&mut self, key: &str, value: Value) -> Result<()> {
        Key::named(key)
            .and_then(|key| key.set(self, value))
            .map_err(|cause| Error::new(ErrorKind::Settings, cause))
    }
}

/// Reads a table of keys, as [`Settings::set`] reads each.
impl<'de> Deserialize<'de> for Settings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let Value::Table(entries) = Value::deserialize(deserializer)? else {
            return Err(D::Error::custom("settings are a table of keys and values"));
        };
        let mut settings = Self::default();
        for (key, value) in entries {
            settings
                .set(&key.to_string_lossy(), value)
                .map_err(D::Error::custom)?;
        }
        Ok(settings)
    }
}
