//! Presets: TOML files of settings that lie under the user's own. They never come from a project.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::absolute::check_name;
use super::choices::{Preset, Profile};
use super::data::{PresetRule, Settings};
use super::file::{self, ConfigError};
use super::keys::{BadSetting, Key};
use super::value::{Value, ValueResult, suggestion};
use crate::error::{Error, ErrorKind, Result};

macro_rules! built_in {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!($name, ".toml")))),*] };
}
const BUILT_IN: &[(&str, &str)] = built_in!(
    "classic", "build", "claude", "codex", "gemini", "mcp", "github"
);
/// The keys that only a preset has.
const OWN_KEYS: &[&str] = &[
    "description",
    "extends",
    "empty_home",
    "programs",
    "protect_tool_files",
    "state_files",
];
const MAX_LOADED: usize = 100;

#[derive(Debug, thiserror::Error)]
enum PresetError {
    #[error("bad `preset`: {name:?} is not one of {}, or a file in {dir:?}; {help}", .known.join(", "))]
    Unknown {
        name: String,
        known: Vec<String>,
        dir: PathBuf,
        help: String,
    },
    #[error("presets extend each other in a circle: {}; take one `extends` out", .0.join(" -> "))]
    Circle(Vec<String>),
    #[error("the presets extend more than {MAX_LOADED} others; merge some")]
    TooMany,
}

pub(crate) struct PresetFile {
    /// None if it is built in.
    pub(crate) path: Option<PathBuf>,
    pub(crate) content: Vec<u8>,
}

fn user_dir() -> PathBuf {
    let base = env::var_os("XDG_CONFIG_HOME")
        .map(PathBuf::from)
        .filter(|dir| dir.is_absolute());
    let home = || {
        env::home_dir()
            .filter(|dir| dir.is_absolute())
            .unwrap_or("/nonexistent".into())
            .join(".config")
    };
    base.unwrap_or_else(home).join("bellglass/presets")
}

/// Ours, and then the user's.
pub(crate) fn names() -> Vec<String> {
    let files = fs::read_dir(user_dir()).into_iter().flatten().flatten();
    let mut own = Vec::from_iter(
        files.filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".toml")?.to_owned())),
    );
    own.retain(|name| built_in(name).is_none());
    own.sort();
    BUILT_IN
        .iter()
        .map(|(name, _)| name.to_string())
        .chain(own)
        .collect()
}

fn built_in(name: &str) -> Option<&'static (&'static str, &'static str)> {
    BUILT_IN
        .iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(name))
}

impl PresetFile {
    pub(crate) fn named(name: &str) -> Result<Self> {
        if let Some((_, text)) = built_in(name) {
            return Ok(Self {
                path: None,
                content: text.as_bytes().into(),
            });
        }
        check_name("preset", name)?;
        let (path, mut content) = (user_dir().join(format!("{name}.toml")), Vec::new());
        match fs::File::open(&path)
            .and_then(|file| file.take(file::MAX_BYTES + 1).read_to_end(&mut content))
        {
            Ok(_) => Ok(Self {
                path: Some(path),
                content,
            }),
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => {
                let known = names();
                let help = suggestion(name, known.iter().map(String::as_str))
                    .unwrap_or("write one of those".into());
                Err(Error::new(
                    ErrorKind::Settings,
                    PresetError::Unknown {
                        name: name.into(),
                        known,
                        dir: user_dir(),
                        help,
                    },
                ))
            }
            Err(cause) => Err(file::error_in(path, ConfigError::Unreadable(cause))),
        }
    }

    fn entries(&self) -> Result<Vec<file::Entry>> {
        file::entries(&self.content, OWN_KEYS).map_err(|problem| self.error(problem))
    }

    #[cfg(feature = "cli")]
    pub(crate) fn description(&self) -> Result<String> {
        let entry = self
            .entries()?
            .into_iter()
            .find(|entry| entry.key == "description");
        Ok(entry
            .and_then(|entry| entry.value.text().ok())
            .unwrap_or_default()
            .to_string_lossy()
            .escape_debug()
            .to_string())
    }

    fn error(&self, problem: ConfigError) -> Error {
        file::error_in(self.path.clone().unwrap_or_default(), problem)
    }
}

impl Settings {
    /// The presets in their order, and these settings on top.
    pub(super) fn with_presets(mut self) -> Result<Self> {
        if self.presets.is_empty() {
            return Ok(self);
        }
        let mut stacked = Self {
            config_files: std::mem::take(&mut self.config_files),
            outputs: std::mem::take(&mut self.outputs),
            ..Self::default()
        };
        let mut loaded = Vec::new();
        for name in std::mem::take(&mut self.presets) {
            stacked.add_preset(&name, &mut Vec::new(), &mut loaded)?;
        }
        if self.network.allow_hosts.is_some()
            || (self.given.has("profile") && self.profile != Profile::Network)
        {
            stacked.drop_any_host();
        }
        for (key, value) in self
            .given_values()
            .into_iter()
            .filter(|(key, _)| *key != "preset")
        {
            stacked
                .preset_rules
                .retain(|rule| rule.key != key || matches!(value, Value::List(_)));
            stacked.set(key, value)?;
        }
        Ok(stacked)
    }

    /// A later list of hosts, or an offline profile, replaces a preset's `*`.
    fn drop_any_host(&mut self) {
        if let Some(hosts) = &mut self.network.allow_hosts {
            hosts.retain(|host| !host.is_any());
        }
    }

    /// `chain` has the presets that extend this one, and `loaded` all so far.
    fn add_preset(
        &mut self,
        name: &str,
        chain: &mut Vec<String>,
        loaded: &mut Vec<String>,
    ) -> Result<()> {
        let is_circle = chain.iter().any(|outer| outer == name);
        chain.push(name.into());
        loaded.push(name.into());
        if is_circle || loaded.len() > MAX_LOADED {
            return Err(Error::new(
                ErrorKind::Settings,
                if is_circle {
                    PresetError::Circle(chain.clone())
                } else {
                    PresetError::TooMany
                },
            ));
        }
        let file = PresetFile::named(name)?;
        let mut entries = file.entries()?;
        entries.sort_by_key(|entry| entry.key != "extends");
        let origin = file
            .path
            .as_ref()
            .map_or(format!("preset {name}"), |path| format!("{path:?}"));
        let [sets_hosts, sets_profile] =
            ["allow_hosts", "profile"].map(|key| entries.iter().any(|entry| entry.key == key));
        for file::Entry { line, key, value } in entries {
            if key == "allow_hosts" {
                self.drop_any_host();
            }
            let bad = |cause| file.error(ConfigError::Setting { line, cause });
            let before = self.listed_paths(key).len();
            match key {
                "extends" | "preset" => {
                    for other in value
                        .each(Value::text)
                        .map_err(|cause| bad(BadSetting::Value { key, cause }))?
                    {
                        self.add_preset(&other.to_string_lossy(), chain, loaded)?;
                    }
                    continue;
                }
                "description" => continue,
                _ if OWN_KEYS.contains(&key) => self
                    .set_own(key, &value)
                    .map_err(|cause| bad(BadSetting::Value { key, cause }))?,
                _ => Key::named(key)
                    .and_then(|key| key.set(self, value.clone()))
                    .map_err(bad)?,
            }
            let paths = self.listed_paths(key).split_off(before);
            self.preset_rules.retain(|rule| {
                rule.key != key
                    || (rule.origin != origin && matches!(value, Value::List(_) | Value::Table(_)))
            });
            self.preset_rules.push(PresetRule {
                key,
                origin: origin.clone(),
                paths,
            });
        }
        if sets_hosts != sets_profile && self.profile != Profile::Network {
            self.drop_any_host();
        }
        if let Ok(preset) = Value::Text(name.into()).choice::<Preset>() {
            (self.preset, self.total_memory_mb) = (preset, None);
        }
        self.config_files.extend(file.path);
        chain.pop();
        Ok(())
    }

    fn set_own(&mut self, key: &str, value: &Value) -> ValueResult<()> {
        match key {
            "protect_tool_files" => self.protect_tool_files = Some(value.boolean()?),
            "empty_home" => self.empty_home = value.boolean()?,
            "programs" => self.programs.extend(value.clone().each(Value::path)?),
            _ => {
                for (name, content) in value.variables()? {
                    if Path::new(&name).file_name() != Some(&name) {
                        return Err(Value::Text(name).not("a file's name"));
                    }
                    self.state_files.push((name, content));
                }
            }
        }
        Ok(())
    }

    fn listed_paths(&self, key: &str) -> Vec<PathBuf> {
        let in_home = |paths: &[PathBuf]| {
            paths
                .iter()
                .map(|path| {
                    if path.starts_with("~") {
                        path.clone()
                    } else {
                        Path::new("~").join(path)
                    }
                })
                .collect()
        };
        match key {
            "binds" => self
                .binds
                .iter()
                .map(|bind| bind.dest.as_ref().unwrap_or(&bind.src).clone())
                .collect(),
            "hide" => in_home(&self.hide),
            "home_allow" => in_home(&self.home_allow),
            "protect" => self.protect.clone(),
            _ => Vec::new(),
        }
    }

    /// The preset that named the absolute `path`, or a directory above it.
    pub(crate) fn preset_naming(&self, path: &Path) -> Option<&str> {
        let names = |named: &PathBuf| {
            super::absolute::absolute_path("path", named).is_ok_and(|named| path.starts_with(named))
        };
        self.preset_rules
            .iter()
            .rfind(|rule| rule.paths.iter().any(names))
            .map(|rule| rule.origin.as_str())
    }
}

#[test]
fn the_files_of_classic_and_build_say_what_the_defaults_are() {
    for preset in [Preset::Classic, Preset::Build] {
        let from_file = Settings {
            presets: vec!["mcp".into(), preset.to_string()],
            ..Settings::default()
        }
        .with_presets()
        .unwrap();
        let key = |settings: Settings| {
            (
                settings.command_limits(),
                settings.tmpfs_mb(),
                settings.tree_memory_mb(8),
                settings.has_private_caches(),
                settings.protects_git(),
            )
        };
        assert_eq!(key(from_file), key(Settings::default().preset(preset)));
    }
}
