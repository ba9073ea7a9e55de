//! `bellglass doctor`.

use std::fmt::Write;

use clap::ArgMatches;

use super::flags;
use super::output::{print, print_json};
use crate::doctor::{CheckStatus, Diagnosis, doctor};
use crate::error::Result;

pub(super) fn define(command: clap::Command) -> clap::Command {
    flags::with_settings(
        command
            .about("Start a sandbox, test its boundary, and say what this host lacks")
            .arg(flags::json_flag()),
    )
}

pub(super) fn run(matches: &ArgMatches) -> Result<u8> {
    let diagnosis = flags::settings(matches)
        .map_or_else(|error| vec![crate::Check::of_error(&error)].into(), doctor);
    if matches.get_flag("json") {
        print_json(&diagnosis)
    } else {
        print(table(&diagnosis))
    }?;
    Ok(u8::from(!diagnosis.ok))
}

fn table(diagnosis: &Diagnosis) -> String {
    let width = diagnosis
        .checks
        .iter()
        .map(|check| check.name.len())
        .max()
        .unwrap_or(0);
    let mut text = String::new();
    for check in &diagnosis.checks {
        let status = match check.status {
            CheckStatus::Ok => "ok",
            CheckStatus::Warn => "warn",
            CheckStatus::Fail => "fail",
        };
        let _ = writeln!(text, "{status:4}  {:width$}  {}", check.name, check.detail);
        if let Some(fix) = &check.fix {
            // Any further lines are commands, which stay flush left so that they can be pasted.
            let _ = writeln!(text, "{:4}  {:width$}  fix: {fix}", "", "");
        }
    }
    text
}
