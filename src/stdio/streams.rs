//! Turns the requested standard streams into the descriptors that init passes to a command.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Duration;

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::stat::{FileStat, fstat, makedev};
use nix::sys::statfs::fstatfs;

use super::read_only_reopen::{ReadOnlyReopen, could_be_modified};
use super::tee::{OutputLoss, TAIL_BYTES, Tee};
use crate::error::{Error, ErrorKind, Result};
use crate::sys::protocol;
use crate::threads::spawn_without_signals;

const NAMES: [&str; 3] = ["standard input", "standard output", "standard error"];
const PASSED: &str = "a passed descriptor";

/// Where the caller asks a stream to lead.
#[derive(Clone, Debug)]
pub(crate) enum Route {
    Inherit,
    Null,
    Piped,
    Stdout,
    Fd(Arc<OwnedFd>),
    /// The command's own terminal.
    Terminal,
    /// A pipe that gives these bytes.
    Input(Arc<[u8]>),
}

#[derive(Debug, thiserror::Error)]
enum StreamError {
    #[error(
        "{0} is a directory, through which a command could walk out of the sandbox; redirect it to a file or a pipe"
    )]
    Directory(&'static str),
    #[error("only standard error can be joined to standard output, and {0} asks for it")]
    NotStderr(&'static str),
    #[error(
        "{0} is a file that cannot be reopened read-only, and without Landlock's file rules the command could write to it; use a pipe instead"
    )]
    Modifiable(&'static str),
    #[error(
        "a passed descriptor was opened with O_PATH, through which a command could reach the host's own mount; open it for reading or writing"
    )]
    OnlyPath,
    #[error("a command can be passed at most {} descriptors", protocol::MAX_PASSED)]
    TooMany,
}

/// What init is given for one stream.
#[derive(Clone)]
enum ChildStream {
    /// The sandbox's own `/dev/null`, which unlike the host's cannot be changed through its descriptor.
    Null,
    Terminal,
    /// A pipe of ours, or a file that has been opened again.
    Ours(Arc<OwnedFd>),
    /// The caller's descriptor.
    Callers(Arc<OwnedFd>, FileStat),
}

/// The streams of a command that is about to start.
pub(crate) struct Streams {
    child_streams: [ChildStream; 3],
    /// Further descriptors, by their numbers inside, in rising order.
    passed: Vec<(RawFd, ChildStream)>,
    pub(crate) stdin: Option<PipeWriter>,
    pub(crate) readers: [Option<PipeReader>; 2],
}

/// The tees on a command's output, and where the end of its stderr can be read afterwards.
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

fn from_caller(fd: Arc<OwnedFd>, name: &'static str) -> Result<ChildStream> {
    let status = fstat(&fd).map_err(Error::during("look at a standard stream"))?;
    match kind(&status) {
        libc::S_IFDIR => Err(Error::new(
            ErrorKind::Settings,
            StreamError::Directory(name),
        )),
        libc::S_IFCHR if status.st_rdev == makedev(1, 3) => Ok(ChildStream::Null),
        _ => Ok(ChildStream::Callers(fd, status)),
    }
}

fn inherited(stream: usize) -> Result<ChildStream> {
    let copy = match stream {
        0 => io::stdin().as_fd().try_clone_to_owned(),
        1 => io::stdout().as_fd().try_clone_to_owned(),
        _ => io::stderr().as_fd().try_clone_to_owned(),
    };
    match copy {
        Err(error) if error.raw_os_error() == Some(libc::EBADF) => Ok(ChildStream::Null),
        copy => from_caller(
            Arc::new(copy.map_err(Error::during("copy a standard stream"))?),
            NAMES[stream],
        ),
    }
}

impl Streams {
    pub(crate) fn open(routes: [&Route; 3]) -> Result<Self> {
        let mut streams = Self {
            child_streams: [ChildStream::Null, ChildStream::Null, ChildStream::Null],
            stdin: None,
            passed: Vec::new(),
            readers: [None, None],
        };
        // Before any pipe is made, which could otherwise take the number of a stream that the caller has closed.
        let is_closed = [0, 1, 2].map(|stream| {
            matches!(routes[stream], Route::Inherit) && !crate::sys::fd::is_open(stream as i32)
        });
        for (stream, route) in routes.into_iter().enumerate() {
            streams.child_streams[stream] = match route {
                Route::Null => ChildStream::Null,
                Route::Inherit if is_closed[stream] => ChildStream::Null,
                Route::Inherit => inherited(stream)?,
                Route::Terminal => ChildStream::Terminal,
                Route::Fd(fd) => from_caller(Arc::clone(fd), NAMES[stream])?,
                Route::Input(bytes) => ChildStream::Ours(Arc::new(
                    feeding_pipe(bytes).map_err(Error::during("feed a pipe"))?,
                )),
                Route::Stdout if stream == 2 => streams.child_streams[1].clone(),
                Route::Stdout => {
                    return Err(Error::new(
                        ErrorKind::Settings,
                        StreamError::NotStderr(NAMES[stream]),
                    ));
                }
                Route::Piped => {
                    let (reader, writer) = io::pipe().map_err(Error::during("make a pipe"))?;
                    let child_end: OwnedFd = if stream == 0 {
                        streams.stdin = Some(writer);
                        reader.into()
                    } else {
                        streams.readers[stream - 1] = Some(reader);
                        writer.into()
                    };
                    ChildStream::Ours(Arc::new(child_end))
                }
            };
        }
        Ok(streams)
    }

    /// Adds a descriptor beside the standard streams. Call it in the order of the numbers.
    pub(crate) fn pass(&mut self, number: RawFd, fd: Arc<OwnedFd>) -> Result<()> {
        let flags = fcntl(&fd, FcntlArg::F_GETFL).map_err(Error::during("look at a descriptor"))?;
        let stream = match from_caller(fd, PASSED)? {
            _ if flags & libc::O_PATH != 0 => {
                return Err(Error::new(ErrorKind::Settings, StreamError::OnlyPath));
            }
            _ if self.passed.len() == protocol::MAX_PASSED => {
                return Err(Error::new(ErrorKind::Settings, StreamError::TooMany));
            }
            // Root could change the mode of the host's `/dev/null`. An empty pipe reads the same.
            ChildStream::Null if flags & libc::O_ACCMODE == libc::O_RDONLY => ChildStream::Ours(
                Arc::new(io::pipe().map_err(Error::during("make a pipe"))?.0.into()),
            ),
            ChildStream::Null => ChildStream::Ours(Arc::new(
                discarding_pipe().map_err(Error::during("make a pipe"))?,
            )),
            stream => stream,
        };
        self.passed.push((number, stream));
        Ok(())
    }

    pub(crate) fn passed_numbers(&self) -> [u64; protocol::MAX_PASSED] {
        std::array::from_fn(|index| {
            self.passed
                .get(index)
                .map_or(0, |(number, _)| *number as u64)
        })
    }

    /// Replaces each file that is open only for reading with the same file on a read-only mount. Where that fails,
    /// Landlock's file rules have to protect it.
    pub(crate) fn reopen_read_only(&mut self, has_file_rules: bool) -> Result<Vec<ReadOnlyReopen>> {
        let mut reopened = Vec::new();
        let passed = self.passed.iter_mut().map(|(_, stream)| (stream, PASSED));
        for (child_stream, name) in self.child_streams.iter_mut().zip(NAMES).chain(passed) {
            let ChildStream::Callers(fd, status) = child_stream else {
                continue;
            };
            let failed = Error::during("reopen a stream read-only");
            if !could_be_modified(fd, status).map_err(&failed)? {
                continue;
            }
            match ReadOnlyReopen::new(Arc::clone(fd)).map_err(failed)? {
                Some(file) => {
                    *child_stream = ChildStream::Ours(Arc::clone(&file.reopened));
                    reopened.push(file);
                }
                None if has_file_rules => {}
                None => {
                    return Err(Error::new(
                        ErrorKind::Unavailable,
                        StreamError::Modifiable(name),
                    ));
                }
            }
        }
        Ok(reopened)
    }

    /// The caller's files that the command will write to.
    pub(crate) fn given_outputs(&self) -> Vec<BorrowedFd<'_>> {
        let mut outputs = Vec::new();
        for stream in self.child_streams[1..]
            .iter()
            .chain(self.passed.iter().map(|(_, stream)| stream))
        {
            if let ChildStream::Callers(fd, _) = stream {
                outputs.push(fd.as_fd());
            }
        }
        outputs
    }

    /// Puts a [`Tee`] before each output that hints should see, or that Landlock would not let the command open again as
    /// `/dev/stdout` because its rules were fixed before the file was known.
    pub(crate) fn interpose(
        &mut self,
        reads_errors: bool,
        rules_are_fixed: bool,
    ) -> Result<Transcript> {
        let mut transcript = Transcript::default();
        let identity = |child_stream: &ChildStream| {
            if let ChildStream::Callers(_, status) = child_stream {
                Some((status.st_dev, status.st_ino))
            } else {
                None
            }
        };
        let is_same_file = identity(&self.child_streams[1]).is_some()
            && identity(&self.child_streams[1]) == identity(&self.child_streams[2]);
        for stream in [1, 2] {
            let ChildStream::Callers(fd, status) = self.child_streams[stream].clone() else {
                continue;
            };
            let carries_errors = stream == 2 || is_same_file;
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
                let last = if is_same_file { 2 } else { stream };
                self.child_streams[stream..=last].fill(ChildStream::Ours(Arc::new(writer.into())));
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
        let passed = self.passed.iter().map(|(_, stream)| stream);
        for (stream, child_stream) in self.child_streams.iter().chain(passed).enumerate() {
            match (child_stream, terminal) {
                (ChildStream::Ours(fd) | ChildStream::Callers(fd, _), _) => fds.push(fd.as_fd()),
                (ChildStream::Terminal, Some(terminal)) => fds.push(terminal),
                _ => flags |= protocol::NULL_STREAM << stream,
            }
        }
        if let Some(terminal) = terminal {
            fds.push(terminal);
            flags |= protocol::TERMINAL;
        }
        (flags, fds)
    }
}

/// The reading end of a pipe that gives `bytes`. What may not fit in it takes a thread.
fn feeding_pipe(bytes: &Arc<[u8]>) -> io::Result<OwnedFd> {
    let ((reader, mut writer), bytes) = (io::pipe()?, Arc::clone(bytes));
    if bytes.len() <= libc::PIPE_BUF {
        writer.write_all(&bytes)?;
    } else {
        // It fails only if the command does not read all its input.
        spawn_without_signals("bellglass-input", move || drop(writer.write_all(&bytes)))?;
    }
    Ok(reader.into())
}

/// The writing end of a pipe that a thread empties.
fn discarding_pipe() -> io::Result<OwnedFd> {
    let (reader, writer) = io::pipe()?;
    discard(reader).map(|()| writer.into())
}

/// Has a thread read `reader` to its end.
pub(crate) fn discard(mut reader: impl io::Read + Send + 'static) -> io::Result<()> {
    spawn_without_signals("bellglass-null", move || {
        drop(io::copy(&mut reader, &mut io::sink()))
    })
    .map(drop)
}

fn is_named_pipe(fd: BorrowedFd<'_>) -> bool {
    const PIPEFS_MAGIC: u64 = 0x5049_5045;
    fstatfs(fd).is_ok_and(|file_system| file_system.filesystem_type().0 as u64 != PIPEFS_MAGIC)
}

impl Transcript {
    pub(crate) fn start(&self) -> io::Result<()> {
        self.tees.iter().try_for_each(Tee::start)
    }

    /// False if a reader has not taken all within `timeout`. Each gets that long, whatever the others do.
    pub(crate) fn flush(&mut self, timeout: Duration) -> bool {
        let mut all_flushed = true;
        for tee in &mut self.tees {
            all_flushed &= tee.flush(timeout);
        }
        all_flushed
    }

    pub(crate) fn loss(&self) -> Option<OutputLoss> {
        self.tees.iter().find_map(Tee::loss)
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
