//! `bellglass session`.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::SystemTime;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use serde_json::json;

use super::foreground::{Foreground, fail};
use super::launch_watch::LaunchWatch;
use super::output::{FAILED, print, print_json, warn};
use super::passed_fds::PassedFds;
use super::report::{ReportFile, WritablePaths};
use super::{flags, run};
use crate::daemon;
use crate::daemon::{DaemonConn, ExecRequest, SessionName, Stream};
use crate::error::Result;
use crate::settings::{Settings, Value, absolute_path};
use crate::sys::fd::is_open;

pub(super) fn define(command: Command) -> Command {
    // `defer` defines a subcommand's flags only when it is used, so `exec` does not pay for the settings' flags.
    let start = Command::new("start").about("Start a sandbox that runs until it is stopped");
    let exec = Command::new("exec")
        .about("Run a command in a session")
        .override_usage("bellglass session exec [OPTIONS] <NAME> [--] <COMMAND>...");
    command
        .about("Keep one sandbox running for many commands")
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommand(start.defer(|start| flags::with_settings(start.arg(name_argument()))))
        .subcommand(exec.defer(define_exec))
        .subcommand(
            Command::new("list")
                .about("List your sessions")
                .arg(flags::json_flag()),
        )
        .subcommand(
            Command::new("stop")
                .about("End a session and every process in it")
                .arg(name_argument()),
        )
}

fn name_argument() -> Arg {
    Arg::new("name")
        .value_name("NAME")
        .required(true)
        .help("The session's name")
        .value_parser(value_parser!(OsString))
}

fn define_exec(exec: Command) -> Command {
    run::with_command(exec.arg(name_argument()))
        .arg(
            flags::text_flag("env", "env", "K=V")
                .action(ArgAction::Append)
                .help("Set a variable for this command"),
        )
        .arg(
            flags::text_flag("timeout", "timeout", "TIME")
                .help("End this command after TIME; 0 is off"),
        )
}

pub(super) fn run(matches: &ArgMatches) -> Result<u8> {
    match matches.subcommand() {
        Some(("start", matches)) => {
            warn(&daemon::start(&name(matches)?, flags::settings(matches)?)?)
        }
        Some(("exec", matches)) => return exec(matches),
        Some(("stop", matches)) => {
            let (daemon, undoable) = (
                DaemonConn::to(&name(matches)?)?,
                super::draft::running_undoable(),
            );
            daemon.stop()?;
            return Ok(super::draft::report_kept(&undoable));
        }
        Some((_, matches)) => list(matches.get_flag("json"))?,
        None => return Ok(FAILED),
    }
    Ok(0)
}

fn name(matches: &ArgMatches) -> Result<SessionName> {
    SessionName::parse(
        matches
            .get_one::<OsString>("name")
            .map_or("".as_ref(), OsString::as_os_str),
    )
}

fn exec(matches: &ArgMatches) -> Result<u8> {
    // Before anything is opened, which could take the number of a stream that is closed.
    let streams = [0, 1, 2].map(|stream| {
        if is_open(stream) {
            Stream::Given
        } else {
            Stream::Closed
        }
    });
    let report = flags::path(matches, "report");
    let connection = match name(matches).and_then(|name| DaemonConn::to(&name)) {
        Ok(connection) => connection,
        Err(error) => return run::report_early_error(&error, report.as_deref()),
    };
    let roots = || {
        WritablePaths::Roots(
            connection
                .record
                .writable_roots
                .iter()
                .map(Into::into)
                .collect(),
        )
    };
    let report = report
        .map(|path| ReportFile::prepare(&path, &roots()))
        .transpose()?;
    let watch = LaunchWatch::new(report);
    let status = exec_request(matches, streams, connection.record.passes_fds)
        .and_then(|(exec, passed)| run_command(connection, exec, &passed, &watch));
    Ok(status.unwrap_or_else(|error| fail(&error, watch.end())))
}

fn run_command(
    mut connection: DaemonConn,
    mut exec: ExecRequest,
    passed: &[OwnedFd],
    watch: &LaunchWatch,
) -> Result<u8> {
    let mut foreground = Foreground::new(watch, exec.timeout.unwrap_or(connection.record.timeout))?;
    let streams = exec.streams;
    if let Some(terminal) = foreground.terminal() {
        exec.terminal = Some(terminal.setup.into());
        exec.streams = [0, 1, 2].map(|stream| {
            if terminal.streams[stream] {
                Stream::Terminal
            } else {
                streams[stream]
            }
        });
        // The session may have been started from another kind of terminal, or from none.
        exec.variables.splice(
            ..0,
            std::env::var_os("TERM").map(|kind| ("TERM".into(), kind)),
        );
    }
    // Only the start of a command with a terminal is waited for, and a signal must be able to end that wait.
    let taken_over = match exec.terminal {
        None => foreground.take_over(watch),
        Some(_) => foreground.defer_stop(),
    };
    let started = taken_over.and_then(|()| connection.exec(exec, passed));
    let master = match started.and_then(|master| foreground.take_over(watch).map(|()| master)) {
        Ok(master) => master,
        Err(error) => return Ok(foreground.fail(&error, watch)),
    };
    let warnings_printed = connection.record.warnings_printed;
    Ok(foreground.wait(&mut connection, master, warnings_printed))
}

/// Builds the request. `--env` and `--timeout` are parsed like the settings of the same names.
fn exec_request(
    matches: &ArgMatches,
    streams: [Stream; 3],
    with_jobserver: bool,
) -> Result<(ExecRequest, Vec<OwnedFd>)> {
    let texts = |id| {
        matches
            .get_many::<OsString>(id)
            .into_iter()
            .flatten()
            .cloned()
    };
    let mut given = Settings::default();
    given.set("env", Value::List(texts("env").map(Value::Text).collect()))?;
    let timeout = texts("timeout")
        .next_back()
        .map(|text| given.set("timeout", Value::Text(text)))
        .transpose()?;
    let directory = flags::path(matches, "chdir")
        .map(|dir| absolute_path("chdir", &dir))
        .transpose()?;
    let words = run::words(matches)?;
    let passed = PassedFds::find(matches, &words, with_jobserver)?;
    let exec = ExecRequest {
        words,
        timeout: timeout.map(|()| given.timeout),
        variables: [passed.variables, given.env].concat(),
        directory: directory.map(Into::into),
        streams,
        terminal: None,
        reads_errors: true,
        passed: passed.fds.keys().copied().collect(),
    };
    Ok((exec, passed.fds.into_values().collect()))
}

fn list(as_json: bool) -> Result<()> {
    let sessions = daemon::list()?;
    if as_json {
        let described = sessions.iter().map(|(name, record)| {
            let (name, workdir) = (name.to_string(), record.workdir.to_string_lossy());
            json!({"name": name, "pid": record.pid, "started": record.started, "workdir": workdir})
        });
        return print_json(&json!({"sessions": described.collect::<Vec<_>>()}));
    }
    let now = SystemTime::UNIX_EPOCH
        .elapsed()
        .map_or(0, |since| since.as_secs());
    let width = sessions
        .iter()
        .map(|(name, _)| name.to_string().len())
        .max()
        .unwrap_or(0);
    let lines = sessions.iter().map(|(name, record)| {
        let (age, workdir) = (
            age(now.saturating_sub(record.started)),
            Path::new(&record.workdir),
        );
        format!(
            "{name:width$}  pid {:<7}  up {age:<4}  {workdir:?}\n",
            record.pid
        )
    });
    print(lines.collect::<String>())
}

fn age(seconds: u64) -> String {
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let (length, unit) = units
        .into_iter()
        .find(|(length, _)| seconds >= *length)
        .unwrap_or((1, 's'));
    format!("{}{unit}", seconds / length)
}
