//! Collects a command's piped output.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};

use super::outcome::Outcome;

/// The largest pipe that a command can usually make. Reading no more at once covers all that an ended command has left, and
/// a writer that never stops cannot hold the caller.
const PIPE_LIMIT: u64 = 1 << 20;

/// What [`Command::output`](crate::Command::output) collected.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output {
    /// How the command ended.
    pub status: Outcome,
    /// What it wrote to stdout, or to its terminal, until then.
    pub stdout: Vec<u8>,
    /// What it wrote to stderr until then.
    pub stderr: Vec<u8>,
    /// Whether [`max_output`](crate::Command::max_output) left out the middle of either.
    pub truncated: bool,
}

/// The first and the last bytes of a stream.
struct HeadAndTail {
    limit: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    left_out: u64,
}

impl Write for HeadAndTail {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (head, rest) =
            bytes.split_at(bytes.len().min(self.limit.div_ceil(2) - self.head.len()));
        self.head.try_reserve(head.len())?;
        self.head.extend_from_slice(head);
        let excess = (self.tail.len() + rest.len()).saturating_sub(self.limit / 2);
        let from_tail = excess.min(self.tail.len());
        self.tail.drain(..from_tail);
        self.tail.extend(&rest[excess - from_tail..]);
        self.left_out += excess as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Stdout and stderr until they close, and what has been read from each.
pub(super) struct Capture {
    pipes: [Option<File>; 2],
    kept: [HeadAndTail; 2],
    /// Watches the pipes and the command, for an event loop.
    epoll: Option<Epoll>,
}

impl Capture {
    pub(super) fn new(pipes: [Option<OwnedFd>; 2], limit: usize) -> io::Result<Self> {
        for pipe in pipes.iter().flatten() {
            fcntl(pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        }
        let empty = |_| HeadAndTail {
            limit,
            head: Vec::new(),
            tail: VecDeque::new(),
            left_out: 0,
        };
        Ok(Self {
            pipes: pipes.map(|pipe| pipe.map(File::from)),
            kept: std::array::from_fn(empty),
            epoll: None,
        })
    }

    pub(super) fn open_pipes(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.pipes.iter().flatten().map(AsFd::as_fd)
    }

    /// One descriptor that is readable when a pipe or `command` is.
    pub(super) fn watch(&mut self, command: BorrowedFd<'_>) -> io::Result<OwnedFd> {
        let epoll = match self.epoll.take() {
            Some(epoll) => epoll,
            None => {
                let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
                for fd in self.open_pipes().chain([command]) {
                    epoll.add(fd, EpollEvent::new(EpollFlags::EPOLLIN, 0))?;
                }
                epoll
            }
        };
        self.epoll.insert(epoll).0.try_clone()
    }

    pub(super) fn read_available(&mut self) -> io::Result<()> {
        for (pipe, kept) in self.pipes.iter_mut().zip(&mut self.kept) {
            let Some(reader) = pipe else { continue };
            match io::copy(&mut reader.take(PIPE_LIMIT), kept) {
                Ok(PIPE_LIMIT) => continue,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => continue,
                // A terminal ends with EIO.
                Err(error) if error.raw_os_error() != Some(libc::EIO) => return Err(error),
                _ => {}
            }
            // Closing alone would leave it watched for as long as a fork of the caller holds a copy.
            if let (Some(epoll), Some(ended)) = (&self.epoll, pipe.take()) {
                epoll.delete(ended)?;
            }
        }
        Ok(())
    }

    /// `status` gets the errors, which are stdout if they may have gone there.
    pub(super) fn into_output(self, status: impl FnOnce(&[u8]) -> Outcome) -> Output {
        let left_out: u64 = self.kept.iter().map(|kept| kept.left_out).sum();
        let [stdout, stderr] = self.kept.map(|mut kept| {
            kept.head.extend(kept.tail);
            kept.head
        });
        let mut status = status(if stderr.is_empty() { &stdout } else { &stderr });
        if left_out > 0 {
            status.warnings.push(format!(
                "`max_output` left out {left_out} bytes from the middle of the output"
            ));
        }
        Output {
            status,
            stdout,
            stderr,
            truncated: left_out > 0,
        }
    }
}
