//! An untyped value from a file, a flag or another language, and its lenient conversions.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

use super::choices::Choice;
use super::network::SpecError;

/// The value of a setting before its key gives it a type. See [`Settings::set`](crate::Settings::set).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// True or false.
    Bool(bool),
    /// Any number.
    Number(f64),
    /// A word, a path, or the text of any other kind of value.
    Text(OsString),
    /// Several values.
    List(Vec<Value>),
    /// Named values, in order.
    Table(Vec<(OsString, Value)>),
}

/// What is wrong with a value.
#[derive(Debug, thiserror::Error)]
pub(crate) enum BadValue {
    #[error("{given} is not {wanted}")]
    Not { given: Value, wanted: &'static str },
    #[error("{given} is not one of {}; {}", words.join(", "), suggestion_among(&given.to_string(), words))]
    NoSuchWord {
        given: Value,
        words: &'static [&'static str],
    },
    #[error("{given} is negative; use 0 to turn a limit off")]
    Negative { given: Value },
    #[error("{given} is over the maximum of {maximum}; use 0 to turn a limit off")]
    TooLarge { given: Value, maximum: f64 },
    #[error("{given:?} is not one of {}; {}", fields.join(", "), suggestion_among(&given.to_string_lossy(), fields))]
    NoSuchField {
        given: OsString,
        fields: &'static [&'static str],
    },
    #[error(transparent)]
    Network(#[from] SpecError),
}

pub(super) type ValueResult<T> = Result<T, BadValue>;

/// What people write for a word or a key, and what they mean.
#[rustfmt::skip]
const OTHER_NAMES: &[(&str, &str)] = &[
    ("readonly", "restricted"), ("read_only", "restricted"), ("ro", "restricted"), ("strict", "restricted"),
    ("offline", "workspace"), ("no_network", "workspace"), ("readonly", "profile"), ("read_only", "profile"),
    ("network", "profile"), ("net", "profile"), ("offline", "profile"), ("cwd", "workdir"), ("memory", "memory_mb"),
    ("mounts", "binds"), ("volumes", "binds"), ("hidden", "hide"), ("environment", "env"), ("cpu", "cpu_seconds"),
    ("allowed_hosts", "allow_hosts"), ("allowed_domains", "allow_hosts"),
];

/// Suggests a word only for a slip of the pen or a known other name: a looser guess could be the most open choice.
pub(super) fn suggestion<'a>(
    given: &str,
    words: impl IntoIterator<Item = &'a str>,
) -> Option<String> {
    let spelling = |word: &str| {
        word.trim_matches('"')
            .chars()
            .take(64)
            .collect::<String>()
            .to_lowercase()
            .replace('-', "_")
    };
    let given = spelling(given);
    let distance = |word: &str| match OTHER_NAMES.contains(&(given.as_str(), word)) {
        true => 0,
        false => strsim::damerau_levenshtein(&given, &spelling(word)),
    };
    let (distance, word) = words.into_iter().map(|word| (distance(word), word)).min()?;
    let is_negation = ["no", "un"]
        .iter()
        .any(|start| given.starts_with(start) && distance > 1);
    (distance <= (word.len() / 3).min(2) && !is_negation).then(|| format!("did you mean `{word}`?"))
}

fn suggestion_among(given: &str, words: &[&str]) -> String {
    suggestion(given, words.iter().copied()).unwrap_or("write one of those".into())
}

const SIZE_UNITS: &[(&[&str], f64)] = &[
    (&["", "m", "mb", "mib"], 1.0),
    (&["g", "gb", "gib"], 1024.0),
    (&["t", "tb", "tib"], 1024.0 * 1024.0),
];
const TIME_UNITS: &[(&[&str], f64)] = &[
    (&["ms"], 0.001),
    (&["", "s", "sec", "secs", "second", "seconds"], 1.0),
    (&["m", "min", "mins", "minute", "minutes"], 60.0),
    (&["h", "hour", "hours"], 3600.0),
];
const NO_UNITS: &[(&[&str], f64)] = &[(&[""], 1.0)];

impl Value {
    pub(super) fn not(&self, wanted: &'static str) -> BadValue {
        BadValue::Not {
            given: self.clone(),
            wanted,
        }
    }

    fn word(&self) -> Option<String> {
        match self {
            Self::Text(text) => Some(text.to_str()?.trim().to_lowercase()),
            _ => None,
        }
    }

    pub(super) fn boolean(&self) -> ValueResult<bool> {
        match (self, self.word().as_deref()) {
            (Self::Bool(value), _) => Ok(*value),
            (_, Some("true" | "yes" | "on" | "1")) => Ok(true),
            (_, Some("false" | "no" | "off" | "0")) => Ok(false),
            _ => Err(self.not("true or false")),
        }
    }

    pub(super) fn choice<T: Choice>(&self) -> ValueResult<T> {
        let word = self.word().unwrap_or_default().replace('_', "-");
        let index = T::WORDS.iter().position(|known| *known == word);
        index
            .map(|index| T::VALUES[index])
            .ok_or_else(|| BadValue::NoSuchWord {
                given: self.clone(),
                words: T::WORDS,
            })
    }

    /// A number from 0 to `maximum`, which may be text that ends in one of `units`.
    fn quantity(
        &self,
        units: &[(&[&str], f64)],
        maximum: f64,
        wanted: &'static str,
    ) -> ValueResult<f64> {
        let from_text = || {
            let word = self.word()?.replace('_', "");
            let (digits, unit) =
                word.split_at(word.find(char::is_alphabetic).unwrap_or(word.len()));
            let (_, scale) = units.iter().find(|(names, _)| names.contains(&unit))?;
            Some(digits.trim().parse::<f64>().ok()? * scale)
        };
        let number = if let Self::Number(number) = self {
            Some(*number)
        } else {
            from_text()
        };
        match number {
            Some(number) if number < 0.0 => Err(BadValue::Negative {
                given: self.clone(),
            }),
            Some(number) if number > maximum => Err(BadValue::TooLarge {
                given: self.clone(),
                maximum,
            }),
            Some(number) if number.is_finite() => Ok(number),
            _ => Err(self.not(wanted)),
        }
    }

    fn whole_number(
        &self,
        units: &[(&[&str], f64)],
        maximum: f64,
        wanted: &'static str,
    ) -> ValueResult<u64> {
        let number = self.quantity(units, maximum, wanted)?;
        // `0.3G` may be rounded. A bare `1.024` may be a thousand and twenty-four, so it may not.
        let has_unit = self
            .word()
            .is_some_and(|word| word.ends_with(char::is_alphabetic));
        if number.fract() == 0.0 || has_unit {
            Ok(number.ceil() as u64)
        } else {
            Err(self.not(wanted))
        }
    }

    pub(super) fn megabytes(&self) -> ValueResult<u64> {
        self.whole_number(
            SIZE_UNITS,
            1e12,
            "a size; write whole megabytes, such as 512, or \"512M\" or \"2G\"",
        )
    }

    pub(super) fn count(&self, maximum: u32) -> ValueResult<u64> {
        self.whole_number(NO_UNITS, maximum.into(), "a whole number, such as 64")
    }

    pub(super) fn fraction(&self) -> ValueResult<f64> {
        self.quantity(NO_UNITS, 1e6, "a number, such as 2 or 0.5")
    }

    pub(super) fn duration(&self) -> ValueResult<Duration> {
        self.quantity(
            TIME_UNITS,
            1e9,
            "a duration; write seconds, such as 90, or \"90s\" or \"5m\"",
        )
        .map(Duration::from_secs_f64)
    }

    /// Text that can be passed to the kernel. A number stands for its digits.
    pub(super) fn text(&self) -> ValueResult<OsString> {
        match self {
            Self::Text(text) if !text.as_bytes().contains(&0) => Ok(text.clone()),
            Self::Number(_) | Self::Bool(_) => Ok(self.to_string().into()),
            Self::Text(_) => Err(self.not("text without a NUL byte")),
            _ => Err(self.not("text; write one string, in quotes")),
        }
    }

    pub(super) fn path(&self) -> ValueResult<PathBuf> {
        match self {
            Self::Text(text) if !text.is_empty() && !text.as_bytes().contains(&0) => {
                Ok(text.into())
            }
            _ => Err(self.not("a path; write one as a string, such as \"/srv/data\"")),
        }
    }

    /// Decodes text that is a JSON list or table, which is how some embedding programs pass one.
    fn decode_json(self) -> ValueResult<Self> {
        let Self::Text(text) = &self else {
            return Ok(self);
        };
        let bytes = text.as_bytes().trim_ascii_start();
        let starts_json_list = bytes.strip_prefix(b"[").is_some_and(|rest| {
            rest.trim_ascii_start()
                .first()
                .is_none_or(|first| b"\"'{]".contains(first))
        });
        match serde_json::from_slice(bytes) {
            Ok(decoded @ (Self::List(_) | Self::Table(_))) => Ok(decoded),
            _ if starts_json_list || bytes.starts_with(b"{") => {
                Err(self.not("valid JSON, although it starts like it"))
            }
            _ => Ok(self),
        }
    }

    /// Reads each item of a list. Any other value is a list of one.
    pub(super) fn each<T>(self, read: impl Fn(&Self) -> ValueResult<T>) -> ValueResult<Vec<T>> {
        match self.decode_json()? {
            Self::List(items) => items.iter().map(read).collect(),
            single => Ok(vec![read(&single)?]),
        }
    }

    /// Like `each`, but rejects a bare string with a comma. `hide = "a,b"` would match no file and leave both visible.
    pub(super) fn each_without_commas<T>(
        self,
        read: impl Fn(&Self) -> ValueResult<T>,
    ) -> ValueResult<Vec<T>> {
        match self.decode_json()? {
            Self::Text(text) if text.as_bytes().contains(&b',') => Err(Self::Text(text).not(
                "a list; write [\"one\", \"another\"], or a list of one if the comma is in a name",
            )),
            value => value.each(read),
        }
    }

    pub(super) fn variable_name(&self) -> ValueResult<OsString> {
        match self {
            Self::Text(name) if is_variable_name(name) => Ok(name.clone()),
            _ => Err(self.not("the name of a variable")),
        }
    }

    /// `"A,B"` would match no variable, and leave both in place.
    pub(super) fn variable_pattern(&self) -> ValueResult<OsString> {
        match self.variable_name()? {
            name if name.as_bytes().iter().any(|byte| b", ".contains(byte)) => {
                Err(self.not("one name or glob; write a list, or repeat the flag"))
            }
            name => Ok(name),
        }
    }

    /// A table of variables, or `NAME=VALUE`.
    pub(super) fn variables(&self) -> ValueResult<Vec<(OsString, OsString)>> {
        let pair = |name: &OsStr, value: &Self| {
            Ok((Self::Text(name.into()).variable_name()?, value.text()?))
        };
        match self {
            Self::Table(table) => table
                .iter()
                .map(|(name, value)| pair(name, value))
                .collect(),
            Self::Text(text) => {
                let at = text
                    .as_bytes()
                    .iter()
                    .position(|&byte| byte == b'=')
                    .ok_or_else(|| self.not("NAME=VALUE"))?;
                let (name, value) = (&text.as_bytes()[..at], &text.as_bytes()[at + 1..]);
                Ok(vec![pair(
                    OsStr::from_bytes(name),
                    &Self::Text(OsStr::from_bytes(value).into()),
                )?])
            }
            _ => Err(self.not("a table of variables, or NAME=VALUE")),
        }
    }
}

pub(crate) fn is_variable_name(name: &OsStr) -> bool {
    !name.is_empty() && !name.as_bytes().iter().any(|byte| matches!(byte, 0 | b'='))
}

impl fmt::Display for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_SHOWN_BYTES: usize = 200;
        match self {
            Self::Bool(value) => value.fmt(formatter),
            Self::Number(value) => value.fmt(formatter),
            Self::Text(text) if text.len() > MAX_SHOWN_BYTES => {
                write!(
                    formatter,
                    "{:?}...",
                    OsStr::from_bytes(&text.as_bytes()[..MAX_SHOWN_BYTES])
                )
            }
            Self::Text(text) => write!(formatter, "{text:?}"),
            Self::List(_) => formatter.write_str("a list"),
            Self::Table(_) => formatter.write_str("a table"),
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValueVisitor)
    }
}

struct ValueVisitor;

impl<'de> Visitor<'de> for ValueVisitor {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a boolean, number, string, list or table")
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(Value::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        // Past 2^53 a float would change the digits, which matters where they stand for text.
        Ok(if value.unsigned_abs() < 1 << 53 {
            Value::Number(value as f64)
        } else {
            Value::Text(value.to_string().into())
        })
    }

    fn visit_u64<E: serde::de::Error>(self, value: u64) -> Result<Value, E> {
        value.try_into().map_or_else(
            |_| self.visit_str(&value.to_string()),
            |value| ValueVisitor.visit_i64(value),
        )
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(Value::Number(value))
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(Value::Text(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let entries = std::iter::from_fn(|| entries.next_entry::<String, Value>().transpose());
        entries
            .map(|entry| entry.map(|(name, value)| (name.into(), value)))
            .collect::<Result<_, _>>()
            .map(Value::Table)
    }
}
