//! `bellglass run`.

use std::ffi::OsString;
use std::path::Path;

use clap::{Arg, ArgMatches, ValueHint, value_parser};

use super::launch_watch::LaunchWatch;
use super::output::print_message;
use super::report::{ReportFile, WritablePaths};
use super::{flags, foreground};
use crate::api::command::Command;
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
    Ok(match command_of(matches, settings, report.is_some()) {
        Ok(mut command) => foreground::run_to_end(&mut command, LaunchWatch::new(report)),
        Err(error) => foreground::fail(&error, report),
    })
}

/// Reports an error that occurred before the writable paths were known.
pub(super) fn report_early_error(error: &Error, report: Option<&Path>) -> Result<u8> {
    match report
        .map(|path| ReportFile::prepare(path, &WritablePaths::Unknown))
        .transpose()
    {
        Ok(report) => Ok(foreground::fail(error, report)),
        Err(unwritable) => {
            print_message(error);
            Err(unwritable)
        }
    }
}

fn command_of(matches: &ArgMatches, settings: Settings, has_report: bool) -> Result<Command> {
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
    Ok(command)
}
