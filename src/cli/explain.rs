//! `bellglass explain`.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use clap::{Arg, ArgMatches, value_parser};

use super::flags;
use super::output::{print, print_json, warn};
use crate::engine::resolve::{DryRun, prepare};
use crate::error::Result;
use crate::policy::{Description, Explanation};
use crate::settings::absolute_path;

/// The path column is at most this wide. A longer path shifts only its own row.
const MAX_PATH_WIDTH: usize = 44;

pub(super) fn define(command: clap::Command) -> clap::Command {
    let paths = Arg::new("paths")
        .value_name("PATH")
        .num_args(0..)
        .value_parser(value_parser!(PathBuf));
    let command = command
        .about("Show what a command could see and change, and why")
        .arg(flags::json_flag());
    flags::with_settings(command.arg(paths.help("Explain only these paths")))
}

pub(super) fn run(matches: &ArgMatches) -> Result<u8> {
    let settings = prepare(flags::settings(matches)?)?;
    let dry_run = DryRun::new(&settings)?;
    let home = dry_run
        .host
        .caller
        .path_var("HOME")
        .filter(|home| home.parent().is_some());
    let explain = |path: &PathBuf| dry_run.explain(&absolute_path("PATH", path)?);
    let paths = matches
        .get_many("paths")
        .map(|paths| paths.map(explain).collect::<Result<Vec<_>>>())
        .transpose()?;
    warn(&dry_run.warnings());
    match (paths, matches.get_flag("json")) {
        (Some(paths), true) => print_json(&serde_json::json!({ "paths": paths })),
        (Some(paths), false) => print(table(&paths, home)),
        (None, true) => print_json(&dry_run.describe()?),
        (None, false) => print(overview(&dry_run.describe()?, home)),
    }?;
    Ok(0)
}

/// With `~` for HOME, and quoted if it holds anything that a terminal would act on.
fn display_path(path: &Path, home: Option<&Path>) -> String {
    let in_home = home
        .and_then(|home| path.strip_prefix(home).ok())
        .map(|rest| crate::host::joined("~".as_ref(), rest));
    let path = in_home.as_deref().unwrap_or(path);
    path.to_str()
        .filter(|text| !text.contains(char::is_control))
        .map_or_else(|| format!("{path:?}"), str::to_owned)
}

fn table(rows: &[Explanation], home: Option<&Path>) -> String {
    let paths: Vec<_> = rows
        .iter()
        .map(|row| display_path(&row.path, home))
        .collect();
    let width = paths
        .iter()
        .map(|path| path.chars().count())
        .max()
        .unwrap_or(0)
        .clamp(4, MAX_PATH_WIDTH);
    let mut text = format!("{:9}  {:width$}  WHY\n", "ACCESS", "PATH");
    for (row, path) in rows.iter().zip(paths) {
        let _ = writeln!(text, "{:9}  {path:width$}  {}", row.access, row.rule);
    }
    text
}

fn overview(policy: &Description, home: Option<&Path>) -> String {
    let limits = &policy.limits;
    let limits = [
        ("memory_mb", limits.memory_mb as f64),
        ("cpu_seconds", limits.cpu_seconds as f64),
        ("max_procs", limits.max_procs as f64),
        ("total_memory_mb", limits.total_memory_mb as f64),
        ("cpus", limits.cpus),
        ("tmp_mb", limits.tmp_mb as f64),
        ("timeout", limits.timeout),
    ];
    let limits: Vec<_> = limits
        .iter()
        .filter(|(_, value)| *value != 0.0)
        .map(|(name, value)| format!("{name} {value}"))
        .collect();
    let removed: Vec<_> = policy
        .env_removed
        .iter()
        .map(|name| name.escape_debug().to_string())
        .collect();
    let facts = [
        ("profile", policy.profile.clone()),
        ("workdir", display_path(&policy.workdir, home)),
        ("network", policy.network.clone()),
        ("limits", limits.join(", ")),
        ("env removed", removed.join(", ")),
    ];
    let facts = facts.into_iter().chain(
        policy
            .not_enforced
            .iter()
            .map(|gap| ("not enforced", gap.clone())),
    );
    let secrets = policy.visible_secrets.iter();
    let facts = facts.chain(secrets.map(|secret| ("not hidden", secret.clone())));
    let facts = facts.chain(policy.presets.iter().map(|rule| ("setting", rule.clone())));
    let mut text = String::new();
    for (name, value) in facts.filter(|(_, value)| !value.is_empty()) {
        let _ = writeln!(text, "{name:12}  {value}");
    }
    text + "\n" + &table(&policy.paths, home)
}
