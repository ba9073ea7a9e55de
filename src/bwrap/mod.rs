//! A drop-in for the `bwrap` command line. Its arguments become mount operations directly, with no policy between.

mod diagnostics;
mod environment;
mod failure;
mod fd;
#[cfg(any(test, bellglass_test_hooks))]
mod fuzz;
mod invocation;
mod misuse;
mod mount;
mod options;
mod parse;
mod process;
mod setup;
mod values;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ffi::OsString;
use std::io::{stderr, stdout};
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::sys::signal::Signal;
use nix::sys::statfs::{SELINUX_MAGIC, statfs};
use nix::unistd::{geteuid, getuid};

use self::diagnostics::{Diagnostic, FAILED, Printer};
use self::environment::Environment;
use self::fd::{Inherited, write_all};
#[cfg(any(test, bellglass_test_hooks))]
pub(crate) use self::fuzz::fuzz;
use self::invocation::Invocation;
use self::misuse::{Misuse, NoLaunch};
use self::options::{DEBUG_OPTION, Effect};
use self::parse::{Parser, ParserIo};
use self::process::{FirstProcess, Forked, fork_sandbox};
use crate::sys::capabilities::Capabilities;
use crate::sys::process::exit_at_once;
use crate::sys::{inherited, signal};

/// The release whose options and behaviour this matches. Programs read it as the second word of `--version`.
const VERSION: &str = concat!(
    "bubblewrap 0.12.0 (bellglass ",
    env!("CARGO_PKG_VERSION"),
    ")\n"
);

/// Where the arguments for [`main`] begin, if this command line is meant for it.
pub(crate) fn first_argument(command_line: &[OsString]) -> Option<usize> {
    match command_line {
        [program, ..] if is_named_bwrap(program) => Some(1),
        [_, subcommand, ..] if subcommand == "bwrap" => Some(2),
        [program, first, ..] if is_meant_under_another_name(program, first) => Some(1),
        _ => None,
    }
}

/// Flatpak, for one, may install its copy as `flatpak-bwrap`.
fn is_named_bwrap(program: &OsString) -> bool {
    let name = Path::new(program)
        .file_name()
        .and_then(|name| name.to_str());
    name.is_some_and(|name| name == "bwrap" || name.ends_with("-bwrap"))
}

/// A sandbox nests by running `/proc/self/exe`, and a caller may run a descriptor or a renamed copy. bellglass takes no
/// option before its subcommand, so one of bubblewrap's in that place tells what is meant.
fn is_meant_under_another_name(program: &OsString, first: &OsString) -> bool {
    let path = Path::new(program);
    let is_option = options::find(first).is_some_and(|spec| match spec.effect {
        Effect::Help | Effect::Version => path.starts_with("/proc"),
        _ => true,
    });
    (is_option || first.as_bytes().starts_with(DEBUG_OPTION)) && !path.ends_with("bellglass")
}

/// The subcommand's entry in the help, the manual and the completions. clap never parses its arguments.
pub(crate) fn define(command: clap::Command) -> clap::Command {
    let arguments = clap::Arg::new("arguments")
        .value_name("BWRAP-ARGUMENTS")
        .num_args(0..)
        .allow_hyphen_values(true);
    command
        .about("Take bubblewrap's arguments, as when this program is named bwrap")
        .arg(arguments.help("See `bellglass bwrap --help`"))
}

/// Takes a command line whose arguments begin at `start`. Once the sandbox has started, it exits with its status.
pub(crate) fn main(
    mut command_line: Vec<OsString>,
    start: usize,
    inherits_ignored_sigpipe: bool,
) -> u8 {
    let args = command_line.split_off(start);
    // The caller's spelling, if that alone would run this again.
    let own_name = command_line
        .into_iter()
        .next()
        .filter(is_named_bwrap)
        .unwrap_or_else(|| "bwrap".into());
    let mut caller = RealIo::default();
    let mut parser = match default_invocation() {
        Ok(invocation) => Parser::new(invocation, &mut caller),
        Err(misuse) => return Printer::default().fail(misuse.into()),
    };
    let parsed = parser.parse(args);
    let (printer, mut invocation) = (parser.printer, parser.invocation);
    match parsed.and_then(|()| invocation.complete()) {
        Ok(()) => launch(&invocation, printer, inherits_ignored_sigpipe),
        Err(NoLaunch::Misuse(misuse)) => printer.fail(misuse.into()),
        Err(NoLaunch::NoCommand) => {
            let _ = write_all(stderr(), &options::help(&own_name));
            FAILED
        }
        Err(NoLaunch::Help) => {
            write_all(stdout(), &options::help(&own_name)).map_or(FAILED, |()| 0)
        }
        Err(NoLaunch::Version) => write_all(stdout(), VERSION.as_bytes()).map_or(FAILED, |()| 0),
    }
}

/// What no option at all asks for. Privilege that the caller did not bring is refused before anything is read.
fn default_invocation() -> Result<Invocation, Misuse> {
    let uid = getuid();
    if uid != geteuid() {
        return Err(Misuse::Setuid);
    }
    let is_root = uid.is_root();
    let held = Capabilities::current().map_err(Misuse::UnknownCapabilities)?;
    if !is_root && held.permitted != 0 {
        return Err(Misuse::UnexpectedCapabilities);
    }
    let mut invocation = Invocation::default();
    invocation.setup.environment = Environment::inherited();
    invocation.setup.capabilities = held.effective;
    invocation.setup.set_capabilities = !is_root;
    Ok(invocation)
}

/// Returns only if the sandbox could not be started.
fn launch(invocation: &Invocation, printer: Printer, inherits_ignored_sigpipe: bool) -> u8 {
    if !inherits_ignored_sigpipe {
        signal::reset_to_default(Signal::SIGPIPE);
    }
    // While SIGCHLD is ignored, the kernel keeps no child's status.
    signal::reset_to_default(Signal::SIGCHLD);
    let Err(failure) = match fork_sandbox(&invocation.setup) {
        Ok(Forked::Monitor(monitor)) => monitor.run(printer),
        Ok(Forked::FirstProcess(sandbox)) => {
            let Err(why) = run_inside(sandbox, invocation, printer);
            // A copy must not run the program's exit handlers, least of all under the caller's filter.
            exit_at_once(printer.fail(why).into())
        }
        Err(failure) => Err(failure),
    };
    printer.fail(failure.into())
}

fn run_inside(
    sandbox: FirstProcess<'_>,
    invocation: &Invocation,
    printer: Printer,
) -> Result<Infallible, Diagnostic> {
    let sandbox = sandbox.prepare()?;
    mount::build_and_enter(invocation)?;
    Ok(sandbox.start(printer)?)
}

#[derive(Default)]
struct RealIo {
    descriptors: BTreeMap<RawFd, Inherited>,
}

impl ParserIo for RealIo {
    fn descriptor(&mut self, number: RawFd) -> Inherited {
        self.descriptors
            .entry(number)
            .or_insert_with(|| Inherited::new(inherited::take(number)))
            .clone()
    }

    fn read(&mut self, number: RawFd, limit: usize) -> nix::Result<Vec<u8>> {
        self.descriptor(number).drain(limit)
    }

    fn has_selinux(&self) -> bool {
        let is_mounted = statfs("/sys/fs/selinux")
            .is_ok_and(|mounted| mounted.filesystem_type() == SELINUX_MAGIC);
        is_mounted && Path::new("/etc/selinux/config").exists()
    }

    fn warn(&mut self, line: &[u8]) {
        let _ = write_all(stderr(), line);
    }
}
