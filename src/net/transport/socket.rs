//! A connected, non-blocking stream socket, TCP or Unix.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{MsgFlags, Shutdown, recv, send, setsockopt, shutdown, sockopt};
use nix::{setsockopt_impl, sockopt_impl};

use super::stop::Deadline;

sockopt_impl!(
    /// A socket counts as writable only while fewer than this many bytes are still unsent.
    UnsentLimit,
    SetOnly,
    libc::IPPROTO_TCP,
    libc::TCP_NOTSENT_LOWAT,
    usize
);

/// A parser's result: a message and its length in bytes, or `None` if it needs more input.
pub(in crate::net) type Parsed<T, E> = Result<Option<(T, usize)>, E>;

pub(in crate::net) struct Socket {
    fd: OwnedFd,
    /// Bytes that were read past the end of a handshake message.
    pub(in crate::net) read_ahead: Vec<u8>,
}

impl Socket {
    pub(in crate::net) fn new(fd: OwnedFd) -> io::Result<Self> {
        fcntl(&fd, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        // The sender has already chosen how to batch its writes. A Unix socket lacks the option and the delay.
        let _ = setsockopt(&fd, sockopt::TcpNoDelay, &true);
        Ok(Self {
            fd,
            read_ahead: Vec::new(),
        })
    }

    pub(in crate::net) fn receive(&self, buffer: &mut [u8]) -> nix::Result<usize> {
        recv(self.fd.as_raw_fd(), buffer, MsgFlags::empty())
    }

    pub(in crate::net) fn send(&self, bytes: &[u8]) -> nix::Result<usize> {
        send(self.fd.as_raw_fd(), bytes, MsgFlags::MSG_NOSIGNAL)
    }

    /// Half-closes the connection. It fails only if the peer is gone, which is harmless.
    pub(in crate::net) fn shutdown_write(&self) {
        let _ = shutdown(self.fd.as_raw_fd(), Shutdown::Write);
    }

    /// Makes the socket poll as writable only once its send queue is empty. A Unix socket has no such queue.
    pub(in crate::net) fn watch_unsent(&self) {
        let _ = setsockopt(&self.fd, UnsentLimit, &1);
    }

    /// Whether the socket is writable or has failed.
    pub(in crate::net) fn is_writable(&self) -> bool {
        poll(&mut [self.poll_for(PollFlags::POLLOUT)], PollTimeout::ZERO) == Ok(1)
    }

    pub(in crate::net) fn poll_for(&self, events: PollFlags) -> PollFd<'_> {
        PollFd::new(self.fd.as_fd(), events)
    }

    /// Reads until `parse` has a whole message. It is up to `parse` to refuse one that grows too long.
    pub(in crate::net) fn read_message<T, E: From<io::Error>>(
        &mut self,
        parse: impl Fn(&[u8]) -> Parsed<T, E>,
        deadline: Deadline<'_>,
    ) -> Result<T, E> {
        loop {
            if let Some((message, length)) = parse(&self.read_ahead)? {
                self.read_ahead = self.read_ahead.split_off(length);
                return Ok(message);
            }
            self.read_more(deadline)?;
        }
    }

    pub(in crate::net) fn read_more(&mut self, deadline: Deadline<'_>) -> io::Result<()> {
        let mut buffer = [0; 4096];
        loop {
            match self.receive(&mut buffer) {
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Ok(length) => {
                    self.read_ahead.extend_from_slice(&buffer[..length]);
                    return Ok(());
                }
                Err(Errno::EAGAIN) => {
                    deadline.wait(vec![self.poll_for(PollFlags::POLLIN)], None)?
                }
                Err(errno) => return Err(errno.into()),
            }
        }
    }

    pub(in crate::net) fn write_all(
        &self,
        mut bytes: &[u8],
        deadline: Deadline<'_>,
    ) -> io::Result<()> {
        while !bytes.is_empty() {
            match self.send(bytes) {
                Ok(length) => bytes = &bytes[length..],
                Err(Errno::EAGAIN) => {
                    deadline.wait(vec![self.poll_for(PollFlags::POLLOUT)], None)?
                }
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(())
    }

    /// Sends a last message and waits for the peer to close. Closing first would reset a peer that is still sending,
    /// and it would report that instead of the message.
    pub(in crate::net) fn send_and_close(
        mut self,
        message: &[u8],
        deadline: Deadline<'_>,
    ) -> io::Result<()> {
        self.write_all(message, deadline)?;
        self.shutdown_write();
        while self
            .read_more(deadline)
            .and_then(|()| deadline.check())
            .is_ok()
        {
            self.read_ahead.clear();
        }
        Ok(())
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

impl Drop for Socket {
    /// Shuts down explicitly: a child that the caller forked may hold the descriptor too, and then `close` sends no
    /// FIN.
    fn drop(&mut self) {
        self.shutdown_write();
    }
}
