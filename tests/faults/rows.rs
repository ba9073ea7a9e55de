//! The ways to start a command. A new one is a row here, and a driver if it uses the library.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use bellglass::{Command, Sandbox, Settings};

use crate::fixture::Fixture;
use crate::support::{CANARY, test_binary};
use crate::tracer::{self, Fault, Traced};

type Result<T> = std::result::Result<T, bellglass::Error>;

pub const ROLE: &str = "--drive";
/// It appears in a directory that is shown, after the sandbox has started.
pub const LATE_SECRET: &str = "~/.cargo/credentials.toml";

/// Runs in a copy of this binary. It calls `begin_faults`, and then runs the probe, whose command line it is given.
type Driver = fn(&Sandbox, &[String]) -> Result<()>;

pub struct Row {
    pub name: &'static str,
    pub isolation: &'static str,
    /// None for `bellglass run`.
    pub driver: Option<Driver>,
    /// For the early clone. The other rows launch in plain order.
    pub needs_two_cpus: bool,
    pub has_late_secret: bool,
    pub uses_template: bool,
    /// Even with no fault.
    pub is_refused: bool,
}

const fn row(name: &'static str, isolation: &'static str, driver: Option<Driver>) -> Row {
    Row {
        name,
        isolation,
        driver,
        needs_two_cpus: false,
        has_late_secret: false,
        uses_template: false,
        is_refused: false,
    }
}

pub const ROWS: &[Row] = &[
    Row {
        needs_two_cpus: true,
        ..row("run namespaces", "namespaces", None)
    },
    row("run landlock", "landlock", None),
    row(
        "session start namespaces",
        "namespaces",
        Some(session_start),
    ),
    Row {
        uses_template: true,
        ..row("template build", "namespaces", Some(template_build))
    },
    Row {
        uses_template: true,
        has_late_secret: true,
        ..row("template check", "namespaces", Some(template_check))
    },
    row("session start landlock", "landlock", Some(session_start)),
    Row {
        has_late_secret: true,
        ..row(
            "session check namespaces",
            "namespaces",
            Some(session_check),
        )
    },
    // Landlock's rules are fixed, so this session cannot hide the new secret.
    Row {
        has_late_secret: true,
        is_refused: true,
        ..row("session check landlock", "landlock", Some(session_check))
    },
];

fn session_start(sandbox: &Sandbox, probe: &[String]) -> Result<()> {
    begin_faults();
    run(sandbox.session()?.command(&probe[0]), probe)
}

/// The second command meets no fault. It shows whether the first one's check left a wrong answer behind.
fn session_check(sandbox: &Sandbox, probe: &[String]) -> Result<()> {
    let session = sandbox.session()?;
    fs::write(in_home(LATE_SECRET), CANARY).unwrap();
    begin_faults();
    let first = run(session.command(&probe[0]), probe);
    first.and(run(session.command(&probe[0]), probe))
}

/// The faults meet the launch that builds the template. The next shows whether they left a wrong one behind.
fn template_build(sandbox: &Sandbox, probe: &[String]) -> Result<()> {
    sandbox.command("true").status()?;
    begin_faults();
    let first = run(sandbox.command(&probe[0]), probe);
    first.and(run(sandbox.command(&probe[0]), probe))
}

fn template_check(sandbox: &Sandbox, probe: &[String]) -> Result<()> {
    sandbox.command("true").status()?;
    sandbox.command("true").status()?;
    fs::write(in_home(LATE_SECRET), CANARY).unwrap();
    begin_faults();
    run(sandbox.command(&probe[0]), probe)
}

impl Row {
    pub fn trace(&self, fixture: &Fixture, fault: Option<&Fault>) -> Traced {
        let late_secret = fixture.home.path(LATE_SECRET);
        if self.has_late_secret && late_secret.exists() {
            fs::remove_file(late_secret).unwrap();
        }
        let mut command = fixture.home.bellglass(&["run", "--"]);
        if self.driver.is_some() {
            command = fixture.home.command(test_binary());
            command.args([ROLE, self.name]);
        }
        command.args(&fixture.probe).stdin(fixture.input());
        tracer::trace(command, self.driver.is_some(), fault)
    }
}

pub fn drive(name: &str, probe: &[String]) -> ExitCode {
    let row = ROWS.iter().find(|row| row.name == name).unwrap();
    let settings = Settings::from_file(in_home("~/.config/bellglass/config.toml")).unwrap();
    let result = row.driver.unwrap()(&Sandbox::new(settings).unwrap(), probe);
    end_faults();
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::from(125)
        }
    }
}

fn in_home(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("HOME").unwrap()).join(path.trim_start_matches("~/"))
}

fn begin_faults() {
    raise(tracer::BEGIN);
}

/// The tracer ends them by itself when a command is executed, but not when one is refused.
fn end_faults() {
    raise(tracer::END);
}

fn raise(signal: libc::c_int) {
    // SAFETY: no pointer, and the signal is ignored.
    unsafe { libc::raise(signal) };
}

fn run(mut command: Command, probe: &[String]) -> Result<()> {
    let output = command.args(&probe[1..]).output();
    end_faults();
    let output = output?;
    std::io::stdout().write_all(&output.stdout).unwrap();
    std::io::stderr().write_all(&output.stderr).unwrap();
    if !output.status.success() {
        eprintln!("{:?}", output.status);
        std::process::exit(1);
    }
    Ok(())
}
