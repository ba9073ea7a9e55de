//! `bellglass draft` and `bellglass undo`.

mod diff;
mod patch;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use serde_json::json;

use super::flags::{json_flag, path, text_flag};
use super::output::{print, print_json, print_message};
use super::progress::with_progress;
use crate::api::draft::{Draft, listed, real};
use crate::draft::history::History;
use crate::draft::scan::{Comparison, count};
use crate::draft::store::StoredDraft;
use crate::draft::{apply, undo};
use crate::error::{ErrorKind, Result};

fn switch(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name)
        .long(name)
        .action(ArgAction::SetTrue)
        .help(help)
}

pub(super) fn define(command: Command) -> Command {
    let named = |name, about| {
        Command::new(name)
            .about(about)
            .arg(Arg::new("name").value_name("NAME").required(true))
    };
    let paths = || {
        Arg::new("paths")
            .value_name("PATH")
            .num_args(0..)
            .value_parser(value_parser!(PathBuf))
            .help("Only these")
    };
    command
        .about("Review, apply or discard what commands did under --draft")
        .subcommand_required(true)
        .subcommands([
            Command::new("list")
                .about("List the drafts")
                .arg(json_flag()),
            named("diff", "Show a draft's changes").args([
                switch("stat", "Only list the paths").conflicts_with("json"),
                json_flag(),
                paths(),
            ]),
            named("apply", "Put a draft's changes on the host").args([
                switch("force", "Also what git would run, and set-user-ID bits"),
                paths(),
            ]),
            named("discard", "Throw a draft away"),
        ])
}

pub(super) fn run(matches: &ArgMatches) -> Result<u8> {
    let Some((action, matches)) = matches.subcommand() else {
        return Ok(super::output::FAILED);
    };
    if action == "list" {
        return list(matches.get_flag("json")).map(|()| 0);
    }
    let name = matches.get_one::<String>("name").map_or("", String::as_str);
    if action == "discard" {
        return with_progress("removing", || Draft::new(name).discard()).map(|()| 0);
    }
    let mut draft = StoredDraft::open(name)?;
    // As git does, start at the current directory if that is in the project.
    let start = std::env::current_dir()
        .ok()
        .filter(|dir| dir.starts_with(draft.workdir()))
        .unwrap_or(draft.workdir().into());
    let paths = Vec::from_iter(
        matches
            .get_many::<PathBuf>("paths")
            .into_iter()
            .flatten()
            .map(|path| from(start.clone(), path)),
    );
    if action == "apply" {
        let mut draft = draft.exclusive()?;
        return conflict_is_1(
            with_progress("applying", || {
                apply::apply(&mut draft, &paths, !matches.get_flag("force"))
            })
            .map(|applied| {
                print_message(format_args!("applied: {}", applied.counts));
                applied.held_back.iter().for_each(|(path, why)| {
                    print_message(format_args!("held back {path:?}: {why}"))
                });
                if !applied.held_back.is_empty() {
                    print_message(format_args!(
                        "that stays in the draft; `bellglass draft apply {name} --force` applies it"
                    ));
                }
            }),
        );
    }
    let comparison = with_progress("comparing", || apply::review(&mut draft, &paths))?;
    match matches.get_flag("json") {
        true => print_json(&json!({"changes": listed(&comparison)})),
        false => diff::print_diff(&comparison, &paths, matches.get_flag("stat")),
    }
    .map(|()| 0)
}

fn from(mut dir: PathBuf, path: &std::path::Path) -> PathBuf {
    for part in path.components() {
        match part {
            std::path::Component::ParentDir => drop(dir.pop()),
            part => dir.push(part),
        }
    }
    dir
}

fn conflict_is_1(result: Result<()>) -> Result<u8> {
    match result {
        Err(error) if error.kind() == ErrorKind::Conflict => {
            print_message(error);
            Ok(1)
        }
        result => result.map(|()| 0),
    }
}

fn list(as_json: bool) -> Result<()> {
    let (mut rows, mut text) = (Vec::new(), String::new());
    for name in StoredDraft::names()? {
        let workdir = match StoredDraft::open(&name) {
            Ok(draft) => draft.workdir().to_owned(),
            Err(error) => {
                print_message(error);
                continue;
            }
        };
        History::recover_if_any(&workdir)?;
        // The recovery may have completed its apply.
        let Ok(mut draft) = StoredDraft::open(&name) else {
            continue;
        };
        let is_in_use = draft.is_in_use();
        let counts =
            Comparison::of(&mut draft, is_in_use).map(|comparison| count(&comparison.changes));
        let state = counts
            .as_ref()
            .map_or_else(ToString::to_string, ToString::to_string);
        text += &format!(
            "{name}  {workdir:?}  {state}{}\n",
            if is_in_use { "  (in use)" } else { "" }
        );
        rows.push(json!({"name": name, "workdir": workdir.to_string_lossy(), "changes": counts.ok(), "in_use": is_in_use}));
    }
    if as_json {
        print_json(&json!({"drafts": rows}))
    } else {
        print(text)
    }
}

/// The drafts of `undoable` sandboxes that are running.
pub(super) fn running_undoable() -> Vec<String> {
    // Without a state directory there are none.
    let mut names = StoredDraft::names().unwrap_or_default();
    names.retain(|name| {
        StoredDraft::open(name).is_ok_and(|draft| draft.record.is_automatic && draft.is_in_use())
    });
    names
}

/// Says why any of those was kept when its sandbox ended, and returns the exit status.
pub(super) fn report_kept(names: &[String]) -> u8 {
    let kept = names
        .iter()
        .filter_map(|name| StoredDraft::open(name).ok()?.record.why_kept);
    kept.inspect(|why| print_message(why))
        .map(|why| u8::from(!why.starts_with("held back")))
        .max()
        .unwrap_or(0)
}

pub(super) fn define_undo(command: Command) -> Command {
    command
        .about("Take back the last apply in the working directory")
        .args([
            switch("list", "List what can be undone, newest first").conflicts_with("force"),
            switch("force", "Overwrite later edits"),
            text_flag("workdir", "workdir", "DIR")
                .help("The project [default: the current directory]"),
        ])
}

pub(super) fn run_undo(matches: &ArgMatches) -> Result<u8> {
    let workdir = real(&path(matches, "workdir").unwrap_or(OsString::from(".").into()))?;
    let line = |apply: undo::Undoable| {
        let age = (UNIX_EPOCH + Duration::from_nanos(apply.time as u64))
            .elapsed()
            .unwrap_or_default()
            .as_secs();
        let age = match age {
            ..120 => format!("{age} s"),
            120..7200 => format!("{} min", age / 60),
            _ => format!("{} h", age / 3600),
        };
        format!("{}, {age} ago: {}", apply.draft, apply.counts)
    };
    if matches.get_flag("list") {
        return print(
            undo::list(&workdir)?
                .into_iter()
                .map(|apply| line(apply) + "\n")
                .collect::<String>(),
        )
        .map(|()| 0);
    }
    let undone = with_progress("undoing", || {
        undo::undo(&workdir, matches.get_flag("force"))
    });
    conflict_is_1(undone.map(|apply| print_message(format_args!("took back {}", line(apply)))))
}
