//! `bellglass run`.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use clap::{Arg, ArgAction, ArgMatches, ValueHint, value_parser};

use super::launch_watch::LaunchWatch;
use super::output::print_message;
use super::passed_fds::PassedFds;
use super::report::{ReportFile, WritablePaths};
use super::{flags, foreground};
use crate::api::command::Command;
use crate::api::sandbox::Sandbox;
use crate::error::{Error, ErrorKind, Result};
use crate::policy::variables::matches_glob;
use crate::settings::Settings;

const EXAMPLES: &str = "\
Examples:
  bellglass run -- ./script.sh                        Write only the current directory
  bellglass run --profile restricted -- python3 x.py  No writes and no network
  bellglass run --preset build -- npm ci              For compilers and package managers
  bellglass run --allow-host pypi.org -- ./fetch.sh   Reach only this host
  bellglass run --trace -- make                       List what the sandbox denied";

#[derive(Debug, thiserror::Error)]
#[error("a command is needed; write it after the flags, as in `bellglass run -- ls`")]
struct NoCommand;

pub(super) fn define(command: clap::Command) -> clap::Command {
    flags::with_settings(with_command(
        command
            .about("Run a command in a new sandbox")
            .override_usage("bellglass run [OPTIONS] [--] <COMMAND>...")
            .after_help(EXAMPLES),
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
            flags::text_flag("pass_fd", "pass-fd", "N")
                .action(ArgAction::Append)
                .help("Let the command inherit descriptor N"),
        )
        .arg(
            words
                .num_args(1..)
                .trailing_var_arg(true)
                .value_hint(ValueHint::CommandWithArguments),
        )
}

/// Checked after the settings, since a flag that takes a value may have taken the command for it.
pub(super) fn words(matches: &ArgMatches) -> Result<Vec<OsString>> {
    let words = matches.get_many::<OsString>("command");
    Ok(words
        .ok_or(Error::new(ErrorKind::Settings, NoCommand))?
        .cloned()
        .collect())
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
    Ok(match command_of(matches, settings) {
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

fn command_of(matches: &ArgMatches, settings: Settings) -> Result<Command> {
    let words = words(matches)?;
    let inherits_make_flags = !settings.clear_env
        && !settings
            .env_remove
            .iter()
            .any(|pattern| matches_glob(pattern, "MAKEFLAGS".as_ref()));
    let passed = PassedFds::find(matches, &words, inherits_make_flags)?;
    let mut command = Sandbox::unchecked(settings)?.command(&words[0]);
    command.args(&words[1..]).envs(passed.variables);
    command.passed_fds.extend(
        passed
            .fds
            .into_iter()
            .map(|(number, fd)| (number, Ok(Arc::new(fd)))),
    );
    if let Some(dir) = flags::path(matches, "chdir") {
        command.current_dir(dir);
    }
    command.spec.reads_errors = true;
    Ok(command)
}
