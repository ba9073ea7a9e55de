//! The descriptors that the command line passes: those of `--pass-fd`, pipes that an argument names, and make's jobserver.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

use clap::ArgMatches;
use nix::fcntl::{OFlag, open};
use nix::sys::stat::{Mode, fstat, stat};

use crate::error::{Error, ErrorKind, Result};
use crate::sys::fd::copy_inherited;

const JOBSERVER_FLAGS: [&str; 2] = ["--jobserver-auth=", "--jobserver-fds="];

#[derive(Debug, thiserror::Error)]
#[error("--pass-fd {0:?} is not the number of an open descriptor; open it first, as with `3<FILE`")]
struct NotOpen(OsString);

#[derive(Default)]
pub(super) struct PassedFds {
    /// By the number that each has inside.
    pub(super) fds: BTreeMap<RawFd, OwnedFd>,
    /// Those that tell the command of the jobserver.
    pub(super) variables: Vec<(OsString, OsString)>,
}

impl PassedFds {
    pub(super) fn find(
        matches: &ArgMatches,
        words: &[OsString],
        with_jobserver: bool,
    ) -> Result<Self> {
        let mut passed = Self::default();
        for text in matches
            .get_many::<OsString>("pass_fd")
            .into_iter()
            .flatten()
        {
            let not_open = || Error::new(ErrorKind::Settings, NotOpen(text.clone()));
            let number = text
                .to_str()
                .and_then(|text| text.trim().parse().ok())
                .ok_or_else(not_open)?;
            passed
                .fds
                .insert(number, inherited(number)?.ok_or_else(not_open)?);
        }
        for number in words.iter().filter_map(|word| named_descriptor(word)) {
            passed
                .fds
                .extend(inherited(number)?.filter(is_pipe).map(|fd| (number, fd)));
        }
        if with_jobserver {
            passed.add_jobserver()?;
        }
        // A command has its standard streams anyway.
        passed.fds.retain(|number, _| *number > 2);
        Ok(passed)
    }

    fn add_jobserver(&mut self) -> Result<()> {
        let Ok(flags) = std::env::var("MAKEFLAGS") else {
            return Ok(());
        };
        let options = flags.split(' ').take_while(|word| *word != "--");
        let last = options
            .filter_map(|word| {
                JOBSERVER_FLAGS
                    .iter()
                    .find_map(|flag| word.strip_prefix(flag))
            })
            .last();
        let Some(server) = last else { return Ok(()) };
        let ends = match (server.strip_prefix("fifo:"), server.split_once(',')) {
            (Some(path), _) => [open_fifo(path), open_fifo(path)],
            (None, Some((read, write))) => {
                let pipe = |number: &str| match number.parse() {
                    Ok(number) => Ok(inherited(number)?.filter(is_pipe).map(|fd| (number, fd))),
                    Err(_) => Result::Ok(None),
                };
                [pipe(read)?, pipe(write)?]
            }
            (None, None) => [None, None],
        };
        // Make keeps its pipe from a recipe that it does not take for a sub-make, which then runs serially outside too.
        if let [Some(read), Some(write)] = ends {
            let flags = flags.replace(&format!("={server}"), &format!("={},{}", read.0, write.0));
            self.variables.push(("MAKEFLAGS".into(), flags.into()));
            self.fds.extend([read, write]);
        }
        Ok(())
    }
}

fn inherited(number: RawFd) -> Result<Option<OwnedFd>> {
    copy_inherited(number).map_err(Error::during("copy a descriptor"))
}

/// From 4.4 make uses a named pipe in `/tmp`, which is private inside. Its sub-makes still take descriptors.
fn open_fifo(path: &str) -> Option<(RawFd, OwnedFd)> {
    stat(path)
        .ok()
        .filter(|status| status.st_mode & libc::S_IFMT == libc::S_IFIFO)?;
    let fifo = open(path, OFlag::O_RDWR | OFlag::O_CLOEXEC, Mode::empty())
        .ok()
        .filter(is_pipe)?;
    Some((fifo.as_raw_fd(), fifo))
}

fn is_pipe(fd: &OwnedFd) -> bool {
    fstat(fd).is_ok_and(|status| status.st_mode & libc::S_IFMT == libc::S_IFIFO)
}

/// The number in what a shell makes of `<(…)`, alone or after `=` or `@`.
fn named_descriptor(word: &OsStr) -> Option<RawFd> {
    let path = word.to_str()?.rsplit(['=', '@']).next()?;
    path.strip_prefix("/dev/fd/")
        .or(path.strip_prefix("/proc/self/fd/"))?
        .parse()
        .ok()
}
