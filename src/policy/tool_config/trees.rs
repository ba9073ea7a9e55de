//! YAML and TOML, whose keys nest.

use toml::{Table, Value};
use yaml_rust2::{Yaml, YamlLoader};

use super::filter::Filter;

/// No tool's settings nest deeper.
const MAX_DEPTH: usize = 8;

pub(super) fn toml(text: &str, filter: &mut Filter) -> Option<String> {
    let table = filter_table("", text.parse().ok()?, filter);
    toml::to_string(&table).ok()
}

/// Writes JSON, which is also YAML.
pub(super) fn yaml(text: &str, filter: &mut Filter) -> Option<String> {
    // An alias is copied where it is used, so a small file could stand for gigabytes.
    let is_alias = |word: &str| {
        word.strip_prefix('*')
            .is_some_and(|name| name.starts_with(char::is_alphanumeric))
    };
    if text
        .split([' ', '\n', '\t', ',', '[', '{'])
        .filter(|word| is_alias(word))
        .count()
        > 8
    {
        return None;
    }
    let table = match YamlLoader::load_from_str(text).ok()?.first() {
        None | Some(Yaml::Null | Yaml::BadValue) => Table::new(),
        Some(document) => from_yaml(document, 0)?.try_into().ok()?,
    };
    serde_json::to_string_pretty(&filter_table("", table, filter)).ok()
}

fn from_yaml(node: &Yaml, depth: usize) -> Option<Value> {
    let below = |node| from_yaml(node, depth + 1);
    Some(match node {
        _ if depth > MAX_DEPTH => return None,
        Yaml::Boolean(value) => Value::Boolean(*value),
        Yaml::Integer(value) => Value::Integer(*value),
        Yaml::Real(text) | Yaml::String(text) => Value::String(text.clone()),
        Yaml::Array(items) => Value::Array(items.iter().filter_map(below).collect()),
        Yaml::Hash(entries) => {
            let entries = entries
                .iter()
                .filter_map(|(key, value)| Some((key.as_str()?.to_owned(), below(value)?)));
            Value::Table(entries.collect())
        }
        Yaml::Alias(_) | Yaml::Null | Yaml::BadValue => return None,
    })
}

fn filter_table(prefix: &str, table: Table, filter: &mut Filter) -> Table {
    let entries = table.into_iter().filter_map(|(key, value)| {
        let value = filter_value(&format!("{prefix}{key}"), value, filter)?;
        Some((key, value))
    });
    entries.collect()
}

fn filter_value(key: &str, value: Value, filter: &mut Filter) -> Option<Value> {
    match value {
        Value::Table(table) => {
            let table = filter_table(&format!("{key}."), table, filter);
            (!table.is_empty()).then_some(Value::Table(table))
        }
        Value::Array(items) => {
            let items: Vec<_> = items
                .into_iter()
                .filter_map(|item| filter_value(key, item, filter))
                .collect();
            (!items.is_empty()).then_some(Value::Array(items))
        }
        Value::String(text) => filter.pass(key, &text).map(Value::String),
        other => filter.pass(key, "").map(|_| other),
    }
}
