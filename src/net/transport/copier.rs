//! One direction of a connection. It moves in small steps that never block, so one thread can drive both directions.

use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, SpliceFFlags, fcntl, splice};
use nix::poll::{PollFd, PollFlags};
use nix::unistd::pipe2;

use super::socket::Socket;

/// Pipes count against the caller's descriptors and its user's pipe memory, so only so many flows have one at a time.
const MAX_PIPES: usize = 8;
const PIPE_SIZE: usize = 1 << 20;
static PIPES: AtomicUsize = AtomicUsize::new(0);

/// Rewrites a stream on its way through.
pub(in crate::net) trait Filter {
    /// Takes the next bytes of the stream and appends what is to be sent on.
    fn feed(&mut self, input: &[u8], output: &mut Vec<u8>) -> Next;
}

/// What becomes of the rest of a filtered stream.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::net) enum Next {
    Filtered,
    Unchanged,
    Cut,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Open,
    /// The source has ended, and what is left of its bytes is being written.
    Ending,
    /// Everything is written, but some of it has not left yet. Closing now would lose that, if the peer sent anything.
    Flushing,
    /// The destination is gone. The source is still read, so that it does not stall before it has read its own share.
    Discarding,
    Done,
}

pub(in crate::net) struct Flow<'a> {
    from: &'a Socket,
    to: &'a Socket,
    state: State,
    filter: Option<Box<dyn Filter>>,
    pending: Vec<u8>,
    pipe: Option<Pipe>,
}

impl<'a> Flow<'a> {
    pub(in crate::net) fn new(
        from: &'a Socket,
        to: &'a Socket,
        filter: Option<Box<dyn Filter>>,
    ) -> Self {
        let mut flow = Self {
            from,
            to,
            state: State::Open,
            filter,
            pending: Vec::new(),
            pipe: None,
        };
        flow.take_in(&from.read_ahead);
        flow
    }

    /// Does the next thing that is possible without waiting, and says whether that got the flow any further.
    pub(in crate::net) fn step(&mut self, buffer: &mut [u8]) -> bool {
        match self.state {
            State::Open | State::Ending if self.holds_bytes() => return self.send(),
            State::Open => return self.receive(buffer),
            State::Ending => {
                self.to.watch_unsent();
                self.state = State::Flushing;
            }
            State::Flushing if self.to.is_writable() => {
                self.to.finish_sending();
                self.state = State::Done;
            }
            State::Discarding
                if !matches!(self.from.receive(buffer), Ok(1..) | Err(Errno::EAGAIN)) =>
            {
                self.state = State::Done;
            }
            State::Flushing | State::Discarding | State::Done => return false,
        }
        true
    }

    /// What must become ready before a step can do more.
    pub(in crate::net) fn awaits(&self) -> Option<PollFd<'a>> {
        match self.state {
            State::Done => None,
            _ if self.is_delivering() => Some(self.to.poll_for(PollFlags::POLLOUT)),
            _ => Some(self.from.poll_for(PollFlags::POLLIN)),
        }
    }

    /// Whether it is the destination that the flow is waiting for.
    pub(in crate::net) fn is_delivering(&self) -> bool {
        self.holds_bytes() || matches!(self.state, State::Ending | State::Flushing)
    }

    pub(in crate::net) fn is_over(&self) -> bool {
        matches!(self.state, State::Discarding | State::Done)
    }

    /// Gives the destination up for lost.
    pub(in crate::net) fn abandon(&mut self) {
        if !self.is_over() {
            (self.state, self.pending, self.pipe) = (State::Discarding, Vec::new(), None);
        }
    }

    /// Leaves an empty pipe to a busier flow.
    pub(in crate::net) fn release_pipe(&mut self) {
        self.pipe.take_if(|pipe| pipe.held == 0);
    }

    fn holds_bytes(&self) -> bool {
        !self.pending.is_empty() || self.pipe.as_ref().is_some_and(|pipe| pipe.held > 0)
    }

    fn receive(&mut self, buffer: &mut [u8]) -> bool {
        // Splicing also yields nothing at an urgent byte, so only a plain read can tell that the source is dry.
        if self.pipe.as_mut().is_some_and(|pipe| pipe.fill(self.from)) {
            return true;
        }
        match self.from.receive(buffer) {
            Err(Errno::EAGAIN) => return false,
            Ok(0) | Err(_) => self.state = State::Ending,
            Ok(length) => {
                self.take_in(&buffer[..length]);
                if length == buffer.len() && self.filter.is_none() && self.pipe.is_none() {
                    self.pipe = Pipe::new();
                }
            }
        }
        true
    }

    fn take_in(&mut self, bytes: &[u8]) {
        match self
            .filter
            .as_mut()
            .map(|filter| filter.feed(bytes, &mut self.pending))
        {
            None => self.pending.extend_from_slice(bytes),
            Some(Next::Filtered) => {}
            Some(Next::Unchanged) => self.filter = None,
            Some(Next::Cut) => self.state = State::Ending,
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
            Err(_) => self.abandon(),
        }
        true
    }
}

/// Carries a bulk transfer from socket to socket without copying it.
struct Pipe {
    reader: OwnedFd,
    writer: OwnedFd,
    held: usize,
}

impl Pipe {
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
            held: 0,
        })
    }

    fn fill(&mut self, from: &Socket) -> bool {
        self.held = splice(
            from,
            None,
            &self.writer,
            None,
            PIPE_SIZE,
            SpliceFFlags::SPLICE_F_NONBLOCK,
        )
        .unwrap_or(0);
        self.held > 0
    }

    /// A peer that is gone raises SIGPIPE here. It is aimed at this thread, where it stays blocked for good.
    fn drain(&mut self, to: &Socket) -> nix::Result<()> {
        self.held -= splice(
            &self.reader,
            None,
            to,
            None,
            self.held,
            SpliceFFlags::SPLICE_F_NONBLOCK,
        )?;
        Ok(())
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        PIPES.fetch_sub(1, Relaxed);
    }
}
