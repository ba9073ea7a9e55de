//! The flags that several subcommands share, made from the table of settings.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::{PossibleValue, TypedValueParser};
use clap::{Arg, ArgAction, ArgMatches, Command, ValueHint, value_parser};

use super::default_config;
use crate::error::{Error, ErrorKind, Result};
use crate::settings::keys::{BadSetting, Flag, KEYS};
use crate::settings::{Settings, Value, absolute_path};

/// Lists the valid words for help and completion, but accepts anything: the settings validate it, more leniently than
/// clap.
#[derive(Clone)]
struct WordParser(&'static [&'static str]);

impl TypedValueParser for WordParser {
    type Value = OsString;

    fn parse_ref(
        &self,
        _: &Command,
        _: Option<&Arg>,
        value: &std::ffi::OsStr,
    ) -> std::result::Result<OsString, clap::Error> {
        Ok(value.into())
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(self.0.iter().map(PossibleValue::new)))
    }
}

pub(super) fn text_flag(id: &'static str, flag: &'static str, value_name: &'static str) -> Arg {
    let is_path = ["DIR", "FILE", "PATH", "SRC"]
        .iter()
        .any(|word| value_name.contains(word));
    let arg = Arg::new(id)
        .long(flag)
        .value_name(value_name)
        .value_parser(value_parser!(OsString))
        .allow_negative_numbers(true);
    arg.value_hint(if is_path {
        ValueHint::AnyPath
    } else {
        ValueHint::Other
    })
}

pub(super) fn json_flag() -> Arg {
    Arg::new("json")
        .long("json")
        .action(ArgAction::SetTrue)
        .help("Print JSON")
}

pub(super) fn path(matches: &ArgMatches, id: &str) -> Option<PathBuf> {
    matches.get_one::<OsString>(id).map(PathBuf::from)
}

/// Each group of the help, by its first key.
const HEADINGS: [(&str, &str); 5] = [
    ("workdir", "Files"),
    ("env", "Environment"),
    ("memory_mb", "Limits"),
    ("trace", "Layers"),
    ("allow_hosts", "Network"),
];

pub(super) fn with_settings(command: Command) -> Command {
    let mut heading = "Settings";
    let settings = KEYS.iter().filter_map(|key| {
        let arg = match key.flag {
            Flag::One(flag, value_name) => text_flag(key.name, flag, value_name),
            Flag::Word(flag, words) => {
                text_flag(key.name, flag, "WORD").value_parser(WordParser(words))
            }
            Flag::Many(flag, value_name) => {
                text_flag(key.name, flag, value_name).action(ArgAction::Append)
            }
            Flag::Switch(flag) => Arg::new(key.name).long(flag).action(ArgAction::SetTrue),
            Flag::LibraryOnly => return None,
        };
        if let Some((_, next)) = HEADINGS.iter().find(|(first, _)| *first == key.name) {
            heading = next;
        }
        Some(arg.help(key.help).help_heading(heading))
    });
    command
        .next_help_heading("Settings")
        .arg(
            text_flag("config", "config", "FILE")
                .help("Read settings from FILE [default: $XDG_CONFIG_HOME/bellglass/config.toml]"),
        )
        .arg(
            Arg::new("no_config")
                .long("no-config")
                .action(ArgAction::SetTrue)
                .conflicts_with("config")
                .help("Read no config file"),
        )
        .args(settings)
}

#[derive(Debug, thiserror::Error)]
#[error("--{flag}: {cause}")]
struct BadFlag {
    flag: &'static str,
    cause: BadSetting,
}

/// The config file's settings, with the flags' on top.
pub(super) fn settings(matches: &ArgMatches) -> Result<Settings> {
    let mut settings =
        config_file(matches)?.map_or_else(|| Ok(Settings::default()), Settings::from_file)?;
    let hidden_by_file = settings.hide.len();
    for key in KEYS {
        let texts = || {
            matches
                .get_many::<OsString>(key.name)
                .map(|texts| texts.cloned().map(Value::Text))
        };
        let (flag, value) = match key.flag {
            Flag::One(flag, _) | Flag::Word(flag, _) => (flag, texts().and_then(Iterator::last)),
            Flag::Many(flag, _) => (flag, texts().map(|texts| Value::List(texts.collect()))),
            Flag::Switch(flag) => (
                flag,
                matches.get_flag(key.name).then_some(Value::Bool(true)),
            ),
            Flag::LibraryOnly => continue,
        };
        if let Some(value) = value {
            key.set(&mut settings, value)
                .map_err(|cause| Error::new(ErrorKind::Settings, BadFlag { flag, cause }))?;
        }
    }
    // In a file a relative `hide` starts at HOME, but on a command line it is what the shell would complete.
    for path in &mut settings.hide[hidden_by_file..] {
        *path = absolute_path("hide", path)?;
    }
    Ok(settings)
}

fn config_file(matches: &ArgMatches) -> Result<Option<PathBuf>> {
    if matches.get_flag("no_config") {
        return Ok(None);
    }
    path(matches, "config").map_or_else(default_config::find, |file| Ok(Some(file)))
}
