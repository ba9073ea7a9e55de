//! What `--trace` prints at the end.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::api::outcome::{DeniedAccess, DeniedPath};
use crate::settings::keys::{Flag, KEYS};

/// Past these, a group's paths and the groups are only counted. The report has them all.
const MAX_PATHS: usize = 5;
const MAX_GROUPS: usize = 30;

/// The paths, grouped by the flag that would allow them, and then those flags as lines of a config file.
pub(super) fn summary(denied: &[DeniedPath]) -> String {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    denied
        .iter()
        .for_each(|path| groups.entry(path.allow.as_deref()).or_default().push(path));
    let mut text = String::from("the sandbox denied these paths:");
    for (allow, paths) in groups.iter().take(MAX_GROUPS) {
        let _ = match allow {
            Some(flag) => write!(text, "\n  allowed by {flag}"),
            None => write!(
                text,
                "\n  the command tried a credential store, which stays closed"
            ),
        };
        for DeniedPath { path, access, .. } in paths.iter().take(MAX_PATHS) {
            let access = if *access == DeniedAccess::Read {
                "read "
            } else {
                "write"
            };
            let _ = write!(text, "\n    {access}  {path:?}");
        }
        if paths.len() > MAX_PATHS {
            let _ = write!(text, "\n    and {} more", paths.len() - MAX_PATHS);
        }
    }
    if groups.len() > MAX_GROUPS {
        let _ = write!(text, "\n  and more, which `--report` lists");
    }
    let config = config_lines(groups.keys().take(MAX_GROUPS).flatten().copied()).to_string();
    if !config.is_empty() {
        text += "\nbellglass: to allow them, add to the config file:\n";
        config
            .lines()
            .for_each(|line| text += &format!("  {line}\n"));
    }
    text.trim_end().into()
}

fn config_lines<'a>(flags: impl Iterator<Item = &'a str>) -> toml::Table {
    let mut table = toml::Table::new();
    // A path with control characters is quoted in a way that only a shell reads.
    for words in flags
        .filter(|flag| !flag.contains("$'"))
        .filter_map(shlex::split)
    {
        let [given, value] = &words[..] else { continue };
        let is_given = |flag: &str| given.strip_prefix("--") == Some(flag);
        for key in KEYS {
            match key.flag {
                Flag::Many(flag, _) if is_given(flag) => {
                    let list = table
                        .entry(key.name)
                        .or_insert(toml::Value::Array(Vec::new()));
                    list.as_array_mut()
                        .into_iter()
                        .for_each(|list| list.push(value.as_str().into()));
                }
                Flag::One(flag, _) | Flag::Word(flag, _) if is_given(flag) => {
                    table.insert(
                        key.name.into(),
                        value
                            .parse()
                            .map_or(value.as_str().into(), toml::Value::Boolean),
                    );
                }
                _ => {}
            }
        }
    }
    table
}
