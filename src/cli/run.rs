//! `bellglass run`.

use std::ffi::OsString;
use std::path::Path;

use clap::{Arg, ArgMatches, ValueHint, value_parser};

use super::output::print_message;
use super::report::{ReportFile, WritablePaths};
use super::{flags, foreground};
use crate::api::outcome::Outcome;
use crate::api::sandbox::Sandbox;
use crate::error::{Error, Result};
use crate::settings::Settings;

pub(super) fn define(command: clap::Command) -> clap::Command {
    flags::with_settings(with_command(
        command.about("Run a command in a new sandbox"),
    ))
}

/// Adds the command to run, and the flags that are about it alone.
pub(super) fn with_command(command: clap::Command) -> clap::Command {
    let words = Arg::new("command")
        .value_name("COMMAND")
        .help("The program and its arguments")
        .value_parser(value_parser!(OsString));
    command
        .arg(
            flags::text_flag("chdir", "chdir", "DIR")
                .help("Start the command in DIR; what is writable stays the same"),
        )
        .arg(
            flags::text_flag("report", "report", "FILE")
                .help("Write how the command ended to FILE, as JSON"),
        )
        .arg(
            words
                .required(true)
                .num_args(1..)
                .trailing_var_arg(true)
                .value_hint(ValueHint::CommandWithArguments),
        )
}

pub(super) fn run(matches: &ArgMatches) -> Result<u8> {
    let report = flags::path(matches, "report");
    let mut settings = match flags::settings(matches) {
        Ok(settings) => settings,
        Err(error) => return report_early_error(&error, report.as_deref()),
    };
    let report = report
        .map(|path| ReportFile::prepare(&path, &WritablePaths::under(&settings)))
        .transpose()?;
    settings
        .outputs
        .extend(report.as_ref().and_then(ReportFile::path).map(Into::into));
    let outcome = run_command(matches, settings, report.is_some());
    finish(
        &outcome.unwrap_or_else(|error| Outcome::of_error(&error)),
        report,
    )
}

/// Reports an error that occurred before the writable paths were known.
pub(super) fn report_early_error(error: &Error, report: Option<&Path>) -> Result<u8> {
    let outcome = Outcome::of_error(error);
    let status = finish(&outcome, None)?;
    if let Some(path) = report {
        ReportFile::prepare(path, &WritablePaths::Unknown)?.write(&outcome)?;
    }
    Ok(status)
}

fn run_command(matches: &ArgMatches, settings: Settings, has_report: bool) -> Result<Outcome> {
    let mut words = matches
        .get_many::<OsString>("command")
        .into_iter()
        .flatten();
    let mut command =
        Sandbox::unchecked(settings)?.command(words.next().cloned().unwrap_or_default());
    command.args(words);
    if let Some(dir) = flags::path(matches, "chdir") {
        command.current_dir(dir);
    }
    command.spec.reads_errors =
        foreground::should_read_errors(command.spec.limits.memory_mb, has_report);
    foreground::run_to_end(&mut command)
}

/// Prints the hint unless the command's output already says it, writes the report, and returns the exit status.
pub(super) fn finish(outcome: &Outcome, report: Option<ReportFile>) -> Result<u8> {
    if outcome.hint_is_news
        && let Some(hint) = &outcome.hint
    {
        print_message(hint);
    }
    if let Some(report) = report {
        report.write(outcome)?;
    }
    Ok(outcome.exit_code as u8)
}
