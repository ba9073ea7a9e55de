//! The last steps: the caller's system-call filters, and `execvp` as glibc has it.

use std::convert::Infallible;
use std::ffi::{CString, OsStr};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::errno::Errno;
use nix::sys::signal::{SigSet, Signal};

use super::pipes::events;
use crate::bwrap::failure::{During, Phase, SetupFailure};
use crate::bwrap::fd::{Inherited, write_all};
use crate::bwrap::setup::Setup;
use crate::plan::mount::c_path;
use crate::sys::exec::{StringList, execve};
use crate::sys::restrict::load_filter;

/// The kernel takes 4096 instructions, so reading on would only delay its refusal.
const MAX_FILTER_BYTES: usize = 8 << 16;

pub(super) struct Filters(Vec<Vec<u8>>);

impl Filters {
    pub(super) fn read(sources: &[Inherited]) -> Result<Self, SetupFailure> {
        let read =
            |source: &Inherited| match source.drain(MAX_FILTER_BYTES).during(Phase::ReadFilter)? {
                filter if filter.len() % 8 == 0 => Ok(filter),
                _ => Err(SetupFailure::FilterNotWholeInstructions),
            };
        sources.iter().map(read).collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn load(&self) -> Result<(), SetupFailure> {
        self.0
            .iter()
            .try_for_each(|filter| load_filter(filter.as_chunks().0))
            .during(Phase::LoadFilter)
    }
}

pub(super) struct Program<'setup> {
    name: &'setup OsStr,
    /// Where it may be, in order.
    paths: Vec<CString>,
    arguments: Vec<CString>,
    environment: Vec<CString>,
    tells_monitor: bool,
}

impl<'setup> Program<'setup> {
    pub(super) fn new(setup: &'setup Setup, directory: &OsStr) -> Self {
        let name = setup
            .command
            .first()
            .map_or("".as_ref(), |name| name.as_os_str());
        let argv0 = setup.argv0.as_deref().unwrap_or(name);
        let arguments = [argv0]
            .into_iter()
            .chain(setup.command.iter().skip(1).map(AsRef::as_ref));
        let mut environment = setup.environment.clone();
        environment.set("PWD".as_ref(), directory);
        Self {
            name,
            paths: search(
                name,
                environment.get("PATH").unwrap_or("/bin:/usr/bin".as_ref()),
            ),
            arguments: arguments
                .map(|argument| c_path(argument.as_ref()))
                .collect(),
            environment: environment.entries(),
            tells_monitor: setup.status_fd.is_some(),
        }
    }

    pub(super) fn execute(
        &self,
        filters: &Filters,
        monitor: &OwnedFd,
    ) -> Result<Infallible, SetupFailure> {
        let tell = |kind| {
            if self.tells_monitor {
                let _ = write_all(monitor, &[kind, 0]);
            }
        };
        let arguments = self.arguments.iter().map(AsRef::as_ref).collect();
        let environment = self.environment.iter().map(AsRef::as_ref).collect();
        let _ = SigSet::from(Signal::SIGCHLD).thread_unblock();
        tell(events::EXECUTING);
        let failure = match filters.load() {
            Ok(()) => {
                let cause = self.try_each_path(&arguments, &environment);
                SetupFailure::Call(Phase::Execute(self.name.into()), cause)
            }
            Err(failure) => failure,
        };
        tell(events::NOT_EXECUTED);
        Err(failure)
    }

    fn try_each_path(&self, arguments: &StringList<'_>, environment: &StringList<'_>) -> Errno {
        let (mut cause, mut was_denied) = (Errno::ENOENT, false);
        for path in &self.paths {
            cause = execve(path, arguments, environment);
            if cause == Errno::ENOEXEC {
                let script = [c"/bin/sh", path]
                    .into_iter()
                    .chain(self.arguments[1..].iter().map(AsRef::as_ref));
                cause = execve(c"/bin/sh", &script.collect(), environment);
            }
            match cause {
                Errno::EACCES => was_denied = true,
                Errno::ENOENT
                | Errno::ENOTDIR
                | Errno::ESTALE
                | Errno::ENODEV
                | Errno::ETIMEDOUT => {}
                _ => return cause,
            }
        }
        if was_denied { Errno::EACCES } else { cause }
    }
}

fn search(name: &OsStr, directories: &OsStr) -> Vec<CString> {
    if name.is_empty() || name.as_bytes().contains(&b'/') {
        return vec![c_path(Path::new(name))];
    }
    std::env::split_paths(directories)
        .map(|directory| c_path(&directory.join(name)))
        .collect()
}
