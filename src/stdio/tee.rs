//! A pipe whose bytes a thread copies to another descriptor, keeping the last of them for hints.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags};
use nix::unistd::{read, write};

use crate::sys::poll::poll_until;
use crate::sys::terminal::unread_bytes;
use crate::threads::{lock, spawn_without_signals};

pub(crate) const TAIL_BYTES: usize = 8192;

#[derive(Debug, thiserror::Error)]
pub(crate) enum OutputLoss {
    #[error("the command ran, but some of its output was lost: {}; check the file that it goes to", .0.desc())]
    Failed(Errno),
    #[error("the end of the command's output was lost, since nothing was reading it")]
    Unread,
}

pub(crate) struct Tee {
    copier: Arc<Copier>,
    /// How many bytes had been written to the pipe at the first flush.
    flush_target: Option<usize>,
}

/// What a `Tee` shares with its thread.
struct Copier {
    state: Mutex<CopyProgress>,
    progressed: Condvar,
}

struct CopyProgress {
    /// The pipe and the destination, until the copying has ended.
    ends: Option<(Arc<PipeReader>, Arc<OwnedFd>)>,
    read: usize,
    written: usize,
    /// Why the copying ended early.
    failure: Option<Errno>,
    tail: Vec<u8>,
}

/// Appends `bytes` to `tail`, and keeps its last [`TAIL_BYTES`].
pub(crate) fn keep_tail(tail: &mut Vec<u8>, bytes: &[u8]) {
    tail.extend_from_slice(&bytes[bytes.len().saturating_sub(TAIL_BYTES)..]);
    tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
}

impl Tee {
    pub(crate) fn new(dest: Arc<OwnedFd>) -> io::Result<(Self, PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        fcntl(&reader, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let state = CopyProgress {
            ends: Some((Arc::new(reader), dest)),
            read: 0,
            written: 0,
            failure: None,
            tail: Vec::new(),
        };
        let copier = Arc::new(Copier {
            state: Mutex::new(state),
            progressed: Condvar::new(),
        });
        Ok((
            Self {
                copier,
                flush_target: None,
            },
            writer,
        ))
    }

    /// The thread lasts until every writer has closed the pipe, which in a session may be long after the command.
    pub(crate) fn start(&self) -> io::Result<()> {
        let copier = Arc::clone(&self.copier);
        let copy = move || {
            // On a failure the pipe closes, so the command learns of it as it would from the real destination.
            let failure = copier.copy().err();
            let mut state = lock(&copier.state);
            (state.ends, state.failure) = (None, failure);
            copier.progressed.notify_all();
        };
        spawn_without_signals("bellglass-tee", copy).map(drop)
    }

    /// Waits until all that was written before the first call has been copied. False if `timeout` runs out.
    pub(crate) fn flush(&mut self, timeout: Duration) -> bool {
        let state = lock(&self.copier.state);
        let Some((reader, _)) = &state.ends else {
            return true;
        };
        let flush_target = *self
            .flush_target
            .get_or_insert_with(|| state.read + unread_bytes(reader.as_fd()).unwrap_or(0));
        let is_behind =
            |state: &mut CopyProgress| state.ends.is_some() && state.written < flush_target;
        let waited = self
            .copier
            .progressed
            .wait_timeout_while(state, timeout, is_behind);
        !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()
    }

    /// What has kept output from its destination, as of the last flush. A reader that has left wants no more.
    pub(crate) fn loss(&self) -> Option<OutputLoss> {
        let state = lock(&self.copier.state);
        match state.failure {
            Some(Errno::EPIPE) => None,
            Some(cause) => Some(OutputLoss::Failed(cause)),
            None => (Some(state.written) < self.flush_target).then_some(OutputLoss::Unread),
        }
    }

    pub(crate) fn tail(&self) -> Vec<u8> {
        lock(&self.copier.state).tail.clone()
    }
}

impl Copier {
    fn copy(&self) -> nix::Result<()> {
        let Some((reader, dest)) = lock(&self.state).ends.clone() else {
            return Ok(());
        };
        let mut buffer = vec![0; 64 << 10];
        loop {
            let mut state = lock(&self.state);
            let count = match read(&reader, &mut buffer) {
                Ok(0) => return Ok(()),
                Err(Errno::EAGAIN) => {
                    drop(state);
                    poll_until(&mut [PollFd::new(reader.as_fd(), PollFlags::POLLIN)], None)?;
                    continue;
                }
                count => count?,
            };
            state.read += count;
            keep_tail(&mut state.tail, &buffer[..count]);
            drop(state);
            write_all(dest.as_fd(), &buffer[..count])?;
            lock(&self.state).written += count;
            self.progressed.notify_all();
        }
    }
}

fn write_all(dest: BorrowedFd<'_>, mut bytes: &[u8]) -> nix::Result<()> {
    while !bytes.is_empty() {
        match write(dest, bytes) {
            Err(Errno::EAGAIN | Errno::EINTR) => drop(poll_until(
                &mut [PollFd::new(dest, PollFlags::POLLOUT)],
                None,
            )?),
            count => bytes = &bytes[count?..],
        }
    }
    Ok(())
}
