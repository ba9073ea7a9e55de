//! The builder of one command.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::child::Child;
use super::outcome::Outcome;
use super::output::Output;
use super::stdio::Stdio;
use crate::engine::command_spec::{CommandSpec, Waiting};
use crate::engine::slot::Slot;
use crate::engine::spawn::spawn;
use crate::error::{Error, Result};
use crate::settings::{CommandLimits, absolute_path};
use crate::stdio::pty::TerminalSetup;
use crate::stdio::streams::{Route, Streams, discard};
use crate::sys::fd::duplicate_from;

const INHERITED: [Route; 3] = [Route::Inherit, Route::Inherit, Route::Inherit];

/// Finds a sandbox for a command that is about to start.
type Target = dyn Fn(&CommandSpec, &Streams) -> Result<Slot> + Send + Sync;

/// A command to run in a [`Sandbox`](crate::Sandbox) or a [`Session`](crate::Session). It reads like
/// [`std::process::Command`].
///
/// An `Err` means that no sandbox could be had. A program or directory that is missing inside is an [`Outcome`] whose
/// reason is [`NotStarted`](crate::Reason::NotStarted), with the status that a shell would give.
pub struct Command {
    target: Box<Target>,
    pub(crate) spec: CommandSpec,
    streams: [Option<Stdio>; 3],
    max_output: usize,
    /// Copies, by the number that each has inside.
    pub(crate) passed_fds: BTreeMap<RawFd, nix::Result<Arc<OwnedFd>>>,
}

impl Command {
    pub(crate) fn new(target: Box<Target>, limits: CommandLimits, program: &OsStr) -> Self {
        let spec = CommandSpec {
            words: vec![program.into()],
            variables: Default::default(),
            directory: None,
            limits,
            terminal: None,
            reads_errors: false,
            waiting: Waiting::Blocking,
        };
        Self {
            target,
            spec,
            streams: [None, None, None],
            max_output: usize::MAX,
            passed_fds: BTreeMap::new(),
        }
    }

    /// Adds an argument.
    pub fn arg(&mut self, argument: impl AsRef<OsStr>) -> &mut Self {
        self.args([argument])
    }

    /// Adds arguments.
    pub fn args(&mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        self.spec.words.extend(
            arguments
                .into_iter()
                .map(|argument| argument.as_ref().into()),
        );
        self
    }

    /// Sets a variable, on top of the sandbox's environment. It is never stripped as a secret.
    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
        self.envs([(name, value)])
    }

    /// Sets variables.
    pub fn envs(
        &mut self,
        variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> &mut Self {
        self.spec.variables.extend(
            variables
                .into_iter()
                .map(|(name, value)| (name.as_ref().into(), Some(value.as_ref().into()))),
        );
        self
    }

    /// Leaves out a variable of the sandbox's environment.
    pub fn env_remove(&mut self, name: impl AsRef<OsStr>) -> &mut Self {
        self.spec.variables.insert(name.as_ref().into(), None);
        self
    }

    /// Starts the command here and not in the working directory. It does not change what is writable. A relative path
    /// starts at the caller's current directory.
    pub fn current_dir(&mut self, dir: impl AsRef<Path>) -> &mut Self {
        self.spec.directory = Some(dir.as_ref().into());
        self
    }

    /// Sets the input. The default is the caller's, and for [`output`](Self::output) it is empty.
    pub fn stdin(&mut self, stream: impl Into<Stdio>) -> &mut Self {
        self.streams[0] = Some(stream.into());
        self
    }

    /// Sets the output. The default is the caller's, and for [`output`](Self::output) a pipe.
    pub fn stdout(&mut self, stream: impl Into<Stdio>) -> &mut Self {
        self.streams[1] = Some(stream.into());
        self
    }

    /// Sets where errors go. The default is the caller's, and for [`output`](Self::output) a pipe.
    pub fn stderr(&mut self, stream: impl Into<Stdio>) -> &mut Self {
        self.streams[2] = Some(stream.into());
        self
    }

    /// Gives the command these bytes as its input. It need not read them all.
    pub fn input(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.stdin(Stdio(Route::Input(bytes.as_ref().into())))
    }

    /// Collects at most this many bytes of stdout, and as many of stderr: the first half and the last. The command runs on,
    /// and [`Output::truncated`] and a warning say that the middle is missing.
    pub fn max_output(&mut self, bytes: usize) -> &mut Self {
        self.max_output = bytes;
        self
    }

    /// Gives the command a controlling terminal of 24 rows and 80 columns, whose master is [`Child::pty`]. Each stream that
    /// is not set leads to it.
    pub fn pty(&mut self, on: bool) -> &mut Self {
        self.spec.terminal = on.then(TerminalSetup::default);
        self
    }

    /// Lets the command inherit these descriptors, each under the number that it has now. A directory is refused.
    pub fn pass_fds(&mut self, fds: impl IntoIterator<Item = impl AsFd>) -> &mut Self {
        for fd in fds.into_iter().filter(|fd| fd.as_fd().as_raw_fd() > 2) {
            self.passed_fds.insert(
                fd.as_fd().as_raw_fd(),
                duplicate_from(fd.as_fd(), 3).map(Arc::new),
            );
        }
        self
    }

    /// Replaces the `timeout` setting for this command. Zero is off.
    pub fn timeout(&mut self, limit: Duration) -> &mut Self {
        self.spec.limits.timeout = limit;
        self
    }

    /// Replaces the `memory_mb` setting for this command.
    pub fn memory_mb(&mut self, limit: u64) -> &mut Self {
        self.spec.limits.memory_mb = limit;
        self
    }

    /// Replaces the `cpu_seconds` setting for this command.
    pub fn cpu_seconds(&mut self, limit: u64) -> &mut Self {
        self.spec.limits.cpu_seconds = limit;
        self
    }

    /// Replaces the `max_procs` setting for this command. In a session, the other commands' processes count too.
    pub fn max_procs(&mut self, limit: u64) -> &mut Self {
        self.spec.limits.max_procs = limit;
        self
    }

    /// Starts the command.
    pub fn spawn(&mut self) -> Result<Child> {
        self.start(self.defaults(INHERITED), Waiting::Background, |_| Ok(()))
    }

    /// Runs the command to its end.
    pub fn status(&mut self) -> Result<Outcome> {
        let mut child = self.start(self.defaults(INHERITED), Waiting::Blocking, |_| Ok(()))?;
        // A terminal that nobody reads would block the command.
        child
            .pty
            .take()
            .map(discard)
            .transpose()
            .map_err(Error::during("start a thread"))?;
        child.wait()
    }

    /// Runs the command to its end, and collects its output.
    pub fn output(&mut self) -> Result<Output> {
        self.start_collecting()?.wait_with_output()
    }

    /// Like [`output`](Self::output), and calls `goes_on` at least every 50 ms. Once that returns false, the command is killed.
    pub fn output_while(&mut self, mut goes_on: impl FnMut() -> bool) -> Result<Output> {
        let mut child = self.start_collecting()?;
        loop {
            if let Some(output) = child.output_timeout(Duration::from_millis(50))? {
                return Ok(output);
            } else if !goes_on() {
                child.kill()?;
                return child.wait_with_output();
            }
        }
    }

    fn start_collecting(&self) -> Result<Child> {
        self.start(
            self.defaults([Route::Null, Route::Piped, Route::Piped]),
            Waiting::Blocking,
            |_| Ok(()),
        )
    }

    fn defaults(&self, without_terminal: [Route; 3]) -> [Route; 3] {
        match self.spec.terminal {
            Some(_) => [Route::Terminal, Route::Terminal, Route::Terminal],
            None => without_terminal,
        }
    }

    /// `announce` sees the sandbox's warnings before the command can write anything.
    pub(crate) fn start(
        &self,
        defaults: [Route; 3],
        waiting: Waiting,
        announce: impl FnOnce(&[String]) -> Result<()>,
    ) -> Result<Child> {
        let mut spec = CommandSpec {
            waiting,
            ..self.spec.clone()
        };
        spec.check()?;
        spec.directory = spec
            .directory
            .map(|dir| absolute_path("chdir", &dir))
            .transpose()?;
        let mut streams = Streams::open(std::array::from_fn(|stream| {
            self.streams[stream]
                .as_ref()
                .map_or(&defaults[stream], |set| &set.0)
        }))?;
        for (number, fd) in &self.passed_fds {
            streams.pass(
                *number,
                fd.clone().map_err(Error::during("copy a descriptor"))?,
            )?;
        }
        let slot = (self.target)(&spec, &streams)?;
        announce(&slot.instance.warnings())?;
        spawn(slot, spec, streams).map(|spawned| Child::new(spawned, self.max_output))
    }
}

impl std::fmt::Debug for Command {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_tuple("Command")
            .field(&self.spec.words)
            .finish()
    }
}
