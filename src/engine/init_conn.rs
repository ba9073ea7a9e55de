//! The caller's end of a socket to init or to a subreaper. What comes back is untrusted input.

use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags};
use nix::sys::socket::{AddressFamily, MsgFlags};

use crate::report::hints::StartFailure;
use crate::sys::poll::poll_until;
use crate::sys::protocol;
use crate::sys::socket::{receive_with_fds, send_all};
use crate::threads::lock;

const REPLY_BYTES: usize = size_of::<protocol::Reply>();

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Status {
    Code(u8),
    Signal(u8),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Usage {
    pub(crate) cpu: Duration,
    pub(crate) max_rss_kb: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum InitEvent {
    Exited {
        status: Status,
        usage: Usage,
        left_processes: bool,
    },
    Stopped,
    NotStarted(StartFailure),
    SocketMade(Errno),
    /// The other end has gone, or has said something that makes no sense.
    Lost,
}

impl InitEvent {
    pub(crate) fn decode(bytes: &[u8]) -> Self {
        let (&[kind, value, cpu_micros, max_rss_kb], []) = bytes.as_chunks() else {
            return Self::Lost;
        };
        let [kind, value, cpu_micros, max_rss_kb] =
            [kind, value, cpu_micros, max_rss_kb].map(u64::from_ne_bytes);
        let reply = protocol::Reply {
            kind,
            value,
            cpu_micros,
            max_rss_kb,
        };
        let Ok(value) = u16::try_from(reply.value) else {
            return Self::Lost;
        };
        let errno = Errno::from_raw(value.into());
        match reply.kind {
            protocol::EXITED | protocol::EXITED_LEAVING_PROCESSES => {
                let status = match (value & 0x7f) as u8 {
                    0 => Status::Code((value >> 8) as u8),
                    signal @ 1..=64 => Status::Signal(signal),
                    _ => return Self::Lost,
                };
                let usage = Usage {
                    cpu: Duration::from_micros(reply.cpu_micros),
                    max_rss_kb: reply.max_rss_kb,
                };
                Self::Exited {
                    status,
                    usage,
                    left_processes: reply.kind != protocol::EXITED,
                }
            }
            protocol::STOPPED => Self::Stopped,
            protocol::NO_DIRECTORY => Self::NotStarted(StartFailure::Chdir(errno)),
            protocol::NO_PROGRAM => Self::NotStarted(StartFailure::Exec(errno)),
            protocol::NO_PROCESS => Self::NotStarted(StartFailure::Fork(errno)),
            protocol::SOCKET_MADE => Self::SocketMade(errno),
            _ => Self::Lost,
        }
    }
}

#[derive(Debug)]
pub(crate) struct InitConn(UnixStream);

impl From<UnixStream> for InitConn {
    fn from(socket: UnixStream) -> Self {
        Self(socket)
    }
}

impl AsFd for InitConn {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl InitConn {
    pub(crate) fn send(
        &self,
        request: protocol::Request,
        body: &[u8],
        fds: &[BorrowedFd<'_>],
    ) -> nix::Result<()> {
        let protocol::Request {
            kind,
            argument,
            body_bytes,
            path_count,
            argument_count,
            variable_count,
            limits,
            passed,
        } = request;
        let words = [
            kind,
            argument,
            body_bytes,
            path_count,
            argument_count,
            variable_count,
        ]
        .into_iter()
        .chain(limits)
        .chain(passed);
        let mut bytes: Vec<u8> = words.flat_map(u64::to_ne_bytes).collect();
        bytes.extend_from_slice(body);
        send_all(self.as_fd(), &bytes, fds)
    }

    pub(crate) fn ask(&self, kind: u64, argument: u64, fds: &[BorrowedFd<'_>]) -> nix::Result<()> {
        self.send(
            protocol::Request {
                kind,
                argument,
                ..Default::default()
            },
            &[],
            fds,
        )
    }

    /// Waits for a message, or for `init` to end, which a forked caller that holds the socket open cannot hide.
    pub(crate) fn wait(&self, init: BorrowedFd<'_>, deadline: Option<Instant>) -> bool {
        poll_until(
            &mut [self.as_fd(), init].map(|fd| PollFd::new(fd, PollFlags::POLLIN)),
            deadline,
        )
        .unwrap_or(true)
    }

    /// The message that `wait` announced.
    pub(crate) fn take(&self, fds: &mut Vec<OwnedFd>) -> InitEvent {
        self.receive(fds, MsgFlags::MSG_DONTWAIT)
    }

    /// The same, left in place for whoever waits for the command.
    pub(crate) fn peek(&self) -> InitEvent {
        self.receive(&mut Vec::new(), MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_PEEK)
    }

    fn receive(&self, fds: &mut Vec<OwnedFd>, flags: MsgFlags) -> InitEvent {
        let mut bytes = [0; REPLY_BYTES];
        receive_with_fds(self.as_fd(), &mut bytes, fds, flags)
            .map_or(InitEvent::Lost, |count| InitEvent::decode(&bytes[..count]))
    }

    /// Closes it for every copy, those in forked callers too.
    pub(crate) fn hang_up(&self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

/// The connection to init for requests that any thread may make at any time.
pub(crate) struct ControlConn {
    conn: Mutex<InitConn>,
    /// A pidfd.
    init: Arc<OwnedFd>,
}

impl ControlConn {
    pub(super) fn new(socket: UnixStream, init: Arc<OwnedFd>) -> Self {
        Self {
            conn: Mutex::new(socket.into()),
            init,
        }
    }

    /// A new TCP socket of the sandbox's network namespace.
    pub(crate) fn socket_inside(&self, family: AddressFamily) -> nix::Result<OwnedFd> {
        let (conn, mut fds) = (lock(&self.conn), Vec::new());
        conn.ask(protocol::SOCKET, family as u64, &[])?;
        conn.wait(self.init.as_fd(), None);
        match conn.take(&mut fds) {
            InitEvent::SocketMade(cause) => fds.pop().ok_or(cause),
            _ => Err(Errno::EPIPE),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(words: [u64; 4]) -> InitEvent {
        InitEvent::decode(&words.map(u64::to_ne_bytes).concat())
    }

    #[test]
    fn nonsense_is_never_an_exit() {
        assert!(matches!(
            decode([protocol::EXITED, 3 << 8, 0, 0]),
            InitEvent::Exited {
                status: Status::Code(3),
                ..
            }
        ));
        assert_eq!(decode([protocol::EXITED, 1 << 32, 0, 0]), InitEvent::Lost);
        assert_eq!(decode([protocol::EXITED, 0x137f, 0, 0]), InitEvent::Lost);
        assert_eq!(decode([0; 4]), InitEvent::Lost);
        assert_eq!(
            InitEvent::decode(&protocol::EXITED.to_ne_bytes()),
            InitEvent::Lost
        );
    }
}
