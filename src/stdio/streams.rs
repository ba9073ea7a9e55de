//! A command's standard streams.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::stat::{FileStat, fstat, makedev};
use nix::sys::statfs::fstatfs;
use nix::sys::termios::{SetArg, tcsetattr};

use super::read_only_reopen::{ReadOnlyReopen, is_exposed};
use super::tee::{TAIL_BYTES, Tee};
use crate::engine::command_spec::TerminalSetup;
use crate::error::{Error, ErrorKind, Result};
use crate::sys::protocol;
use crate::sys::terminal::set_window_size;

const NAMES: [&str; 3] = ["standard input", "standard output", "standard error"];

/// Where one of a command's standard streams leads.
#[derive(Clone, Debug)]
pub struct Stdio(pub(crate) Route);

#[derive(Clone, Debug)]
pub(crate) enum Route {
    Inherit,
    Null,
    Piped,
    Stdout,
    Fd(Arc<OwnedFd>),
    /// The command's own terminal.
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    Terminal,
}

impl Stdio {
    /// The caller's own stream.
    pub fn inherit() -> Self {
        Self(Route::Inherit)
    }

    /// `/dev/null`.
    pub fn null() -> Self {
        Self(Route::Null)
    }

    /// A new pipe, whose other end is in the [`Child`](crate::Child).
    pub fn piped() -> Self {
        Self(Route::Piped)
    }

    /// For stderr: wherever stdout leads, as `2>&1` does.
    pub fn stdout() -> Self {
        Self(Route::Stdout)
    }
}

impl From<OwnedFd> for Stdio {
    fn from(fd: OwnedFd) -> Self {
        Self(Route::Fd(Arc::new(fd)))
    }
}

impl From<File> for Stdio {
    fn from(file: File) -> Self {
        OwnedFd::from(file).into()
    }
}

#[derive(Debug, thiserror::Error)]
enum BadStream {
    #[error(
        "{0} is a directory, through which a command could walk out of the sandbox; redirect it to a file or a pipe"
    )]
    Directory(&'static str),
    #[error("only standard error can be joined to standard output, and {0} asks for it")]
    NotStderr(&'static str),
    #[error(
        "{0} is a file that cannot be reopened read-only, and without Landlock's file rules the command could write to it; use a pipe instead"
    )]
    Exposed(&'static str),
}

/// What init is given for one stream.
#[derive(Clone)]
enum Inner {
    /// The sandbox's own `/dev/null`, which unlike the host's cannot be changed through its descriptor.
    Null,
    Terminal,
    /// A pipe of ours, or a file that has been opened again.
    Own(Arc<OwnedFd>),
    /// The caller's descriptor.
    Given(Arc<OwnedFd>, FileStat),
}

/// The streams of a command that is about to start.
pub(crate) struct Streams {
    inner: [Inner; 3],
    pub(crate) stdin: Option<PipeWriter>,
    pub(crate) readers: [Option<PipeReader>; 2],
}

/// Where the end of a command's errors can be read afterwards.
#[derive(Default)]
pub(crate) struct Transcript {
    /// The last one carries stderr, if any does.
    tees: Vec<Tee>,
    tees_stderr: bool,
    /// Stderr's file, and its length when the command started.
    file: Option<(Arc<OwnedFd>, u64)>,
}

fn kind(status: &FileStat) -> u32 {
    status.st_mode & libc::S_IFMT
}

fn given(fd: Arc<OwnedFd>, name: &'static str) -> Result<Inner> {
    let status = fstat(&fd).map_err(Error::during("look at a standard stream"))?;
    match kind(&status) {
        libc::S_IFDIR => Err(Error::new(ErrorKind::Settings, BadStream::Directory(name))),
        libc::S_IFCHR if status.st_rdev == makedev(1, 3) => Ok(Inner::Null),
        _ => Ok(Inner::Given(fd, status)),
    }
}

fn inherited(stream: usize) -> Result<Inner> {
    let copy = match stream {
        0 => io::stdin().as_fd().try_clone_to_owned(),
        1 => io::stdout().as_fd().try_clone_to_owned(),
        _ => io::stderr().as_fd().try_clone_to_owned(),
    };
    match copy {
        Err(error) if error.raw_os_error() == Some(libc::EBADF) => Ok(Inner::Null),
        copy => given(
            Arc::new(copy.map_err(Error::during("copy a standard stream"))?),
            NAMES[stream],
        ),
    }
}

impl Streams {
    pub(crate) fn open(routes: [&Route; 3]) -> Result<Self> {
        let mut streams = Self {
            inner: [Inner::Null, Inner::Null, Inner::Null],
            stdin: None,
            readers: [None, None],
        };
        // Before any pipe is made, which could otherwise take the number of a stream that the caller has closed.
        let is_closed = [0, 1, 2].map(|stream| {
            matches!(routes[stream], Route::Inherit) && !crate::sys::fd::is_open(stream as i32)
        });
        for (stream, route) in routes.into_iter().enumerate() {
            streams.inner[stream] = match route {
                Route::Null => Inner::Null,
                Route::Inherit if is_closed[stream] => Inner::Null,
                Route::Inherit => inherited(stream)?,
                Route::Terminal => Inner::Terminal,
                Route::Fd(fd) => given(Arc::clone(fd), NAMES[stream])?,
                Route::Stdout if stream == 2 => streams.inner[1].clone(),
                Route::Stdout => {
                    return Err(Error::new(
                        ErrorKind::Settings,
                        BadStream::NotStderr(NAMES[stream]),
                    ));
                }
                Route::Piped => {
                    let (reader, writer) = io::pipe().map_err(Error::during("make a pipe"))?;
                    Inner::Own(Arc::new(if stream == 0 {
                        streams.stdin = Some(writer);
                        reader.into()
                    } else {
                        streams.readers[stream - 1] = Some(reader);
                        writer.into()
                    }))
                }
            };
        }
        Ok(streams)
    }

    /// Replaces each file that is open only for reading with the same file on a read-only mount. Where that fails,
    /// Landlock has to do.
    pub(crate) fn reopen_read_only(&mut self, has_file_rules: bool) -> Result<Vec<ReadOnlyReopen>> {
        let mut reopened = Vec::new();
        for (inner, name) in self.inner.iter_mut().zip(NAMES) {
            let Inner::Given(fd, status) = inner else {
                continue;
            };
            if !is_exposed(fd, status) {
                continue;
            }
            match ReadOnlyReopen::new(Arc::clone(fd)) {
                Some(file) => {
                    *inner = Inner::Own(Arc::clone(&file.given));
                    reopened.push(file);
                }
                None if has_file_rules => {}
                None => return Err(Error::new(ErrorKind::Unavailable, BadStream::Exposed(name))),
            }
        }
        Ok(reopened)
    }

    /// The caller's files that the command will write to.
    pub(crate) fn given_outputs(&self) -> Vec<BorrowedFd<'_>> {
        let given = self.inner[1..].iter().filter_map(|inner| {
            if let Inner::Given(fd, _) = inner {
                Some(fd.as_fd())
            } else {
                None
            }
        });
        given.collect()
    }

    /// Puts a pipe before each output that hints should see, or that Landlock would not let the command open again as
    /// `/dev/stdout` because its rules were fixed before the file was known.
    pub(crate) fn interpose(
        &mut self,
        reads_errors: bool,
        rules_are_fixed: bool,
    ) -> Result<Transcript> {
        let mut transcript = Transcript::default();
        let identity = |inner: &Inner| {
            if let Inner::Given(_, status) = inner {
                Some((status.st_dev, status.st_ino))
            } else {
                None
            }
        };
        let is_shared = identity(&self.inner[1]).is_some()
            && identity(&self.inner[1]) == identity(&self.inner[2]);
        for stream in [1, 2] {
            let Inner::Given(fd, status) = self.inner[stream].clone() else {
                continue;
            };
            let carries_errors = stream == 2 || is_shared;
            let needs_tee = match kind(&status) {
                libc::S_IFREG => rules_are_fixed,
                libc::S_IFIFO => {
                    (reads_errors && carries_errors)
                        || (rules_are_fixed && is_named_pipe(fd.as_fd()))
                }
                _ => false,
            };
            if needs_tee {
                let (tee, writer) = Tee::new(fd).map_err(Error::during("make a pipe"))?;
                self.inner[stream..=if is_shared { 2 } else { stream }]
                    .fill(Inner::Own(Arc::new(writer.into())));
                transcript.tees.push(tee);
                transcript.tees_stderr = carries_errors;
            } else if carries_errors && kind(&status) == libc::S_IFREG {
                transcript.file = Some((fd, status.st_size as u64));
            }
        }
        Ok(transcript)
    }

    /// The flags and descriptors of the request to init.
    pub(crate) fn carried<'a>(
        &'a self,
        terminal: Option<BorrowedFd<'a>>,
    ) -> (u64, Vec<BorrowedFd<'a>>) {
        let (mut flags, mut fds) = (0, Vec::new());
        for (stream, inner) in self.inner.iter().enumerate() {
            match (inner, terminal) {
                (Inner::Own(fd) | Inner::Given(fd, _), _) => fds.push(fd.as_fd()),
                (Inner::Terminal, Some(terminal)) => fds.push(terminal),
                _ => flags |= protocol::NULL_STREAM << stream,
            }
        }
        fds.extend(terminal);
        (
            flags
                | if terminal.is_some() {
                    protocol::TERMINAL
                } else {
                    0
                },
            fds,
        )
    }
}

fn is_named_pipe(fd: BorrowedFd<'_>) -> bool {
    const PIPEFS_MAGIC: u64 = 0x5049_5045;
    fstatfs(fd).is_ok_and(|file_system| file_system.filesystem_type().0 as u64 != PIPEFS_MAGIC)
}

impl Transcript {
    pub(crate) fn start(&self) -> io::Result<()> {
        self.tees.iter().try_for_each(Tee::start)
    }

    /// False if a reader has not taken all within `patience`. Each gets that long, whatever the others do.
    pub(crate) fn flush(&mut self, patience: Duration) -> bool {
        self.tees
            .iter_mut()
            .map(|tee| tee.flush(patience))
            .filter(|is_flushed| !is_flushed)
            .count()
            == 0
    }

    /// The end of what the command wrote to stderr, as far as that can be known.
    pub(crate) fn errors(&self) -> Vec<u8> {
        match (self.tees.last(), &self.file) {
            (Some(tee), _) if self.tees_stderr => tee.tail(),
            (_, Some((fd, start))) => tail_of_file(fd, *start).unwrap_or_default(),
            _ => Vec::new(),
        }
    }
}

fn tail_of_file(fd: &OwnedFd, start: u64) -> io::Result<Vec<u8>> {
    let file = File::open(format!(
        "/proc/thread-self/fd/{}",
        std::os::fd::AsRawFd::as_raw_fd(fd)
    ))?;
    let mut tail = vec![0; TAIL_BYTES];
    let count = file.read_at(
        &mut tail,
        start.max(file.metadata()?.len().saturating_sub(TAIL_BYTES as u64)),
    )?;
    tail.truncate(count);
    Ok(tail)
}

/// A terminal of the sandbox's own devpts.
#[derive(Debug)]
pub(crate) struct Pty {
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    pub(crate) master: OwnedFd,
    pub(crate) slave: OwnedFd,
}

impl Pty {
    pub(crate) fn set_up(
        (master, slave): (OwnedFd, OwnedFd),
        setup: &TerminalSetup,
    ) -> nix::Result<Self> {
        tcsetattr(&slave, SetArg::TCSANOW, &setup.modes.into())?;
        set_window_size(master.as_fd(), &setup.size)?;
        Ok(Self { master, slave })
    }
}
