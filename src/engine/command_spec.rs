//! One command as it was asked for, and its encoding for init.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::instance::Instance;
use crate::error::{Error, ErrorKind, Result};
use crate::settings::{CommandLimits, is_variable_name};
use crate::stdio::pty::TerminalSetup;
use crate::sys::protocol;

/// Searched when the command's environment has no PATH.
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin";
/// More than `execve` takes with any stack limit.
const MAX_BODY_BYTES: usize = 16 << 20;

#[derive(Clone, Debug)]
pub(crate) struct CommandSpec {
    /// The program, then its arguments.
    pub(crate) words: Vec<OsString>,
    /// Changes to the sandbox's environment; none removes a variable.
    pub(crate) variables: std::collections::BTreeMap<OsString, Option<OsString>>,
    /// An absolute path inside, if not the working directory.
    pub(crate) directory: Option<PathBuf>,
    pub(crate) limits: CommandLimits,
    /// Gives the command a terminal of its own, for the streams that ask for it and as `/dev/tty`.
    pub(crate) terminal: Option<TerminalSetup>,
    /// Passes stderr through the caller, so that hints can use its end.
    pub(crate) reads_errors: bool,
    pub(crate) waiting: Waiting,
}

/// How the caller learns of a command's end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Waiting {
    /// It waits from the start, and wakes at `Waiter::watcher_due`. So a short command needs no thread.
    Blocking,
    /// It polls, and passes on the last output itself.
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    Polling,
    /// It may be an event loop, so a thread does all that could block.
    Background,
}

#[derive(Debug, thiserror::Error)]
enum Unpassable {
    #[error(
        "the argument {0:?} holds a NUL byte, which no program can be given; pass such data on standard input"
    )]
    Argument(OsString),
    #[error(
        "cannot set the variable {0:?}: a name is not empty and has no `=`, and neither name nor value has a NUL byte"
    )]
    Variable(OsString),
    #[error(
        "the arguments and environment are over 16 MiB, which no program can be given; pass the data in a file"
    )]
    TooLong,
}

impl CommandSpec {
    /// Refuses what `execve` could not be given.
    pub(crate) fn check(&self) -> Result<()> {
        let has_nul = |text: &OsStr| text.as_bytes().contains(&0);
        let bad_variable = |(name, value): &(&OsString, &Option<OsString>)| {
            !is_variable_name(name) || value.as_deref().is_some_and(has_nul)
        };
        let texts = self.words.iter().chain(self.variables.values().flatten());
        let problem = if let Some(word) = self.words.iter().find(|word| has_nul(word)) {
            Unpassable::Argument(word.clone())
        } else if let Some((name, _)) = self.variables.iter().find(bad_variable) {
            Unpassable::Variable(name.clone())
        } else if texts.map(|text| text.len() + 1).sum::<usize>() > MAX_BODY_BYTES {
            Unpassable::TooLong
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Settings, problem))
    }

    pub(crate) fn start_directory<'a>(&'a self, instance: &'a Instance) -> &'a Path {
        self.directory
            .as_deref()
            .unwrap_or(&instance.policy.workdir)
    }

    /// The paths inside at which the program is looked for, in order.
    pub(crate) fn program_paths(&self, instance: &Instance) -> Vec<PathBuf> {
        let program = &self.words[0];
        if program.is_empty() || program.as_bytes().contains(&b'/') {
            return vec![program.into()];
        }
        let name = OsStr::new("PATH");
        let search = self
            .variables
            .get(name)
            .map_or(instance.environment.get(name), Option::as_ref);
        let dirs = std::env::split_paths(search.map_or(DEFAULT_PATH.as_ref(), OsString::as_os_str));
        dirs.map(|dir| {
            if dir.as_os_str().is_empty() {
                Path::new(".").join(program)
            } else {
                dir.join(program)
            }
        })
        .collect()
    }

    /// `other_tasks` is how many processes of bellglass's own count against the command's process limit.
    pub(crate) fn encode(
        &self,
        instance: &Instance,
        flags: u64,
        other_tasks: u64,
    ) -> (protocol::Request, Vec<u8>) {
        let mut body = Vec::with_capacity(4096);
        let mut push = |parts: &[&OsStr]| {
            parts
                .iter()
                .for_each(|part| body.extend_from_slice(part.as_bytes()));
            body.push(0);
        };
        let (directory, paths) = (self.start_directory(instance), self.program_paths(instance));
        push(&[directory.as_ref()]);
        paths.iter().for_each(|path| push(&[path.as_ref()]));
        self.words.iter().for_each(|word| push(&[word]));

        let inherited = instance
            .environment
            .iter()
            .filter(|(name, _)| !self.variables.contains_key(*name));
        let inherited = inherited.map(|(name, value)| {
            (
                name,
                if name == "PWD" {
                    directory.as_os_str()
                } else {
                    value
                },
            )
        });
        let given = self
            .variables
            .iter()
            .filter_map(|(name, value)| Some((name, value.as_deref()?)));
        let variable_count = inherited
            .chain(given)
            .map(|(name, value)| push(&[name, "=".as_ref(), value]))
            .count();

        let CommandLimits {
            memory_mb,
            cpu_seconds,
            max_procs,
            ..
        } = self.limits;
        let tasks = if max_procs == 0 {
            0
        } else {
            instance.nproc_rlimit(max_procs.saturating_add(1 + other_tasks))
        };
        let wanted = [memory_mb.saturating_mul(1 << 20), cpu_seconds, tasks];
        let request = protocol::Request {
            kind: protocol::SPAWN,
            argument: flags,
            body_bytes: body.len() as u64,
            path_count: paths.len() as u64,
            argument_count: self.words.len() as u64,
            variable_count: variable_count as u64,
            limits: std::array::from_fn(|index| wanted[index].min(instance.hard_limits[index])),
            passed: Default::default(),
        };
        (request, body)
    }
}
