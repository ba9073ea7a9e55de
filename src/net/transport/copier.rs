//! Copies one direction of a connection, in small non-blocking steps, so that one thread can drive both directions.

use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, SpliceFFlags, fcntl, splice};
use nix::poll::{PollFd, PollFlags};
use nix::unistd::pipe2;

use super::socket::Socket;

/// Pipes count against the caller's descriptor limit and the user's pipe memory, so only this many exist at a time.
const MAX_PIPES: usize = 8;
const PIPE_SIZE: usize = 1 << 20;
static PIPES: AtomicUsize = AtomicUsize::new(0);

/// Rewrites a stream on its way through.
pub(in crate::net) trait StreamFilter {
    /// Takes the next bytes of the stream and appends what is to be sent on.
    fn feed(&mut self, input: &[u8], output: &mut Vec<u8>) -> FilterResult;

    /// The stream has ended while it was still being filtered.
    fn finish(&mut self, _output: &mut Vec<u8>) {}
}

/// What to do with the rest of a filtered stream.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::net) enum FilterResult {
    Continue,
    PassThrough,
    Close,
}

#[derive(Clone, Copy, PartialEq)]
enum CopyState {
    Open,
    /// The source has ended, and what is left of its bytes is being written.
    Ending,
    /// Everything is written, but some is still in the send queue. Closing with unread input would send a reset and
    /// lose it.
    Flushing,
    /// The destination is gone. The source is still read, so that it does not block on a write before reading its
    /// input.
    Discarding,
    Done,
}

pub(in crate::net) struct Copier<'a> {
    from: &'a Socket,
    to: &'a Socket,
    state: CopyState,
    filter: Option<Box<dyn StreamFilter>>,
    pending: Vec<u8>,
    pipe: Option<SplicePipe>,
}

impl<'a> Copier<'a> {
    pub(in crate::net) fn new(
        from: &'a Socket,
        to: &'a Socket,
        filter: Option<Box<dyn StreamFilter>>,
    ) -> Self {
        let mut copier = Self {
            from,
            to,
            state: CopyState::Open,
            filter,
            pending: Vec::new(),
            pipe: None,
        };
        copier.enqueue(&from.read_ahead);
        copier
    }

    /// Does one non-blocking step, and returns whether it made progress.
    pub(in crate::net) fn step(&mut self, buffer: &mut [u8]) -> bool {
        match self.state {
            CopyState::Open | CopyState::Ending if self.has_buffered() => return self.send(),
            CopyState::Open => return self.receive(buffer),
            CopyState::Ending => {
                self.to.watch_unsent();
                self.state = CopyState::Flushing;
            }
            CopyState::Flushing if self.to.is_writable() => {
                self.to.shutdown_write();
                self.state = CopyState::Done;
            }
            CopyState::Discarding
                if !matches!(self.from.receive(buffer), Ok(1..) | Err(Errno::EAGAIN)) =>
            {
                self.state = CopyState::Done;
            }
            CopyState::Flushing | CopyState::Discarding | CopyState::Done => return false,
        }
        true
    }

    /// What must become ready before a step can do more.
    pub(in crate::net) fn poll_fd(&self) -> Option<PollFd<'a>> {
        match self.state {
            CopyState::Done => None,
            _ if self.is_delivering() => Some(self.to.poll_for(PollFlags::POLLOUT)),
            _ => Some(self.from.poll_for(PollFlags::POLLIN)),
        }
    }

    /// Whether the copier is waiting for the destination.
    pub(in crate::net) fn is_delivering(&self) -> bool {
        self.has_buffered() || matches!(self.state, CopyState::Ending | CopyState::Flushing)
    }

    pub(in crate::net) fn is_finished(&self) -> bool {
        matches!(self.state, CopyState::Discarding | CopyState::Done)
    }

    /// Drops buffered data, and discards all further input.
    pub(in crate::net) fn discard_rest(&mut self) {
        if !self.is_finished() {
            (self.state, self.pending, self.pipe) = (CopyState::Discarding, Vec::new(), None);
        }
    }

    /// Closes the pipe if it is empty, so that another connection can have one.
    pub(in crate::net) fn release_pipe(&mut self) {
        if self.pipe.as_ref().is_some_and(|pipe| pipe.buffered == 0) {
            self.pipe = None;
        }
    }

    fn has_buffered(&self) -> bool {
        !self.pending.is_empty() || self.pipe.as_ref().is_some_and(|pipe| pipe.buffered > 0)
    }

    fn receive(&mut self, buffer: &mut [u8]) -> bool {
        // `splice` also returns nothing at TCP urgent data, so only `recv` can tell that the source has no more input.
        if self.pipe.as_mut().is_some_and(|pipe| pipe.fill(self.from)) {
            return true;
        }
        match self.from.receive(buffer) {
            Err(Errno::EAGAIN) => return false,
            Ok(0) | Err(_) => {
                if let Some(filter) = &mut self.filter {
                    filter.finish(&mut self.pending);
                }
                self.state = CopyState::Ending;
            }
            Ok(length) => {
                self.enqueue(&buffer[..length]);
                if length == buffer.len() && self.filter.is_none() && self.pipe.is_none() {
                    self.pipe = SplicePipe::new();
                }
            }
        }
        true
    }

    fn enqueue(&mut self, bytes: &[u8]) {
        match self
            .filter
            .as_mut()
            .map(|filter| filter.feed(bytes, &mut self.pending))
        {
            None => self.pending.extend_from_slice(bytes),
            Some(FilterResult::Continue) => {}
            Some(FilterResult::PassThrough) => self.filter = None,
            Some(FilterResult::Close) => self.state = CopyState::Ending,
        }
    }

    fn send(&mut self) -> bool {
        let sent = match &mut self.pipe {
            Some(pipe) if self.pending.is_empty() => pipe.drain(self.to),
            _ => self
                .to
                .send(&self.pending)
                .map(|length| drop(self.pending.drain(..length))),
        };
        match sent {
            Ok(()) => {}
            Err(Errno::EAGAIN) => return false,
            Err(_) => self.discard_rest(),
        }
        true
    }
}

/// Carries a bulk transfer from socket to socket without copying it.
struct SplicePipe {
    reader: OwnedFd,
    writer: OwnedFd,
    buffered: usize,
}

impl SplicePipe {
    fn new() -> Option<Self> {
        PIPES
            .fetch_update(Relaxed, Relaxed, |count| {
                (count < MAX_PIPES).then_some(count + 1)
            })
            .ok()?;
        let Ok((reader, writer)) = pipe2(OFlag::O_CLOEXEC | OFlag::O_NONBLOCK) else {
            PIPES.fetch_sub(1, Relaxed);
            return None;
        };
        // A pipe of the usual size works too, with more calls.
        let _ = fcntl(&writer, FcntlArg::F_SETPIPE_SZ(PIPE_SIZE as libc::c_int));
        Some(Self {
            reader,
            writer,
            buffered: 0,
        })
    }

    fn fill(&mut self, from: &Socket) -> bool {
        self.buffered = splice(
            from,
            None,
            &self.writer,
            None,
            PIPE_SIZE,
            SpliceFFlags::SPLICE_F_NONBLOCK,
        )
        .unwrap_or(0);
        self.buffered > 0
    }

    /// A closed peer raises SIGPIPE here. The signal is directed at this thread, which always blocks it.
    fn drain(&mut self, to: &Socket) -> nix::Result<()> {
        self.buffered -= splice(
            &self.reader,
            None,
            to,
            None,
            self.buffered,
            SpliceFFlags::SPLICE_F_NONBLOCK,
        )?;
        Ok(())
    }
}

impl Drop for SplicePipe {
    fn drop(&mut self) {
        PIPES.fetch_sub(1, Relaxed);
    }
}
