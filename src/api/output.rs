//! Collects a command's piped output.

use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, BorrowedFd};

use nix::fcntl::{FcntlArg, OFlag, fcntl};

use super::outcome::Outcome;
use crate::sys::terminal::unread_bytes;

/// What [`Command::output`](crate::Command::output) collected.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output {
    /// How the command ended.
    pub status: Outcome,
    /// What it wrote to stdout until then.
    pub stdout: Vec<u8>,
    /// What it wrote to stderr until then.
    pub stderr: Vec<u8>,
}

/// The pipes of stdout and stderr until they close, and what has been read from each.
pub(super) struct Capture {
    pipes: [Option<PipeReader>; 2],
    bytes: [Vec<u8>; 2],
}

impl Capture {
    pub(super) fn new(pipes: [Option<PipeReader>; 2]) -> io::Result<Self> {
        for pipe in pipes.iter().flatten() {
            fcntl(pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        }
        Ok(Self {
            pipes,
            bytes: Default::default(),
        })
    }

    pub(super) fn open_pipes(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.pipes.iter().flatten().map(AsFd::as_fd)
    }

    /// Reads no more than is there now, so a writer that never stops cannot hold the caller.
    pub(super) fn read_available(&mut self) -> io::Result<()> {
        for (pipe, bytes) in self.pipes.iter_mut().zip(&mut self.bytes) {
            let Some(reader) = pipe else { continue };
            // Asking for at least one byte shows the end of the file.
            let wanted = unread_bytes(reader.as_fd())?.max(1);
            match reader.take(wanted as u64).read_to_end(bytes) {
                Ok(0) => *pipe = None,
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// Stderr, or stdout if the errors may have gone there.
    pub(super) fn errors(&self) -> &[u8] {
        let [stdout, stderr] = &self.bytes;
        if stderr.is_empty() { stdout } else { stderr }
    }

    pub(super) fn into_output(self, status: Outcome) -> Output {
        let [stdout, stderr] = self.bytes;
        Output {
            status,
            stdout,
            stderr,
        }
    }
}
