//! The way to a holder from another process.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags};

use super::command_handle::{Job, News};
use super::error::Problem;
use super::name::Name;
use super::peer;
use super::registry::{Record, Registry};
use super::wire;
use super::wire::{Exec, Order, Reply, Stream};
use crate::api::outcome::Outcome;
use crate::error::{Error, Result};
use crate::sys::poll::poll_until;
use crate::sys::process::pidfd_signal;

/// How long a holder has to end its session before it is killed, which ends the session too.
const STOP_PATIENCE: Duration = Duration::from_secs(20);

/// The sessions that are ready, in order.
pub(crate) fn list() -> Result<Vec<(Name, Record)>> {
    let Some(registry) = Registry::find()? else {
        return Ok(Vec::new());
    };
    let names = registry.names_in_use()?.into_iter();
    Ok(names
        .filter_map(|name| registry.record(&name).map(|record| (name, record)))
        .collect())
}

/// It serves one command. Dropping it kills that command.
pub(crate) struct Connection {
    pub(crate) record: Record,
    name: Name,
    socket: UnixStream,
    daemon: OwnedFd,
}

impl Connection {
    pub(crate) fn to(name: &Name) -> Result<Self> {
        let unknown = || Problem::Unknown(name.clone());
        let registry = Registry::find()?.ok_or_else(unknown)?;
        let socket = registry.connect(name)?;
        let record = registry.record(name).ok_or_else(unknown)?;
        let daemon = peer::neighbour(&socket).ok_or_else(|| Problem::Stranger(name.clone()))?;
        Ok(Self {
            record,
            name: name.clone(),
            socket,
            daemon,
        })
    }

    /// Starts a command on this process's own streams. Returns the master of its terminal, if it is to have one.
    pub(crate) fn exec(&mut self, exec: Exec) -> Result<Option<OwnedFd>> {
        if self.record.version != wire::VERSION {
            return Err(Problem::OtherVersion(self.name.clone()).into());
        }
        let (stdin, stdout, stderr) = (io::stdin(), io::stdout(), io::stderr());
        let streams = [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()]
            .into_iter()
            .zip(exec.streams);
        let given: Vec<_> = streams
            .filter_map(|(fd, stream)| (stream == Stream::Given).then_some(fd))
            .collect();
        let (has_terminal, mut fds) = (exec.terminal.is_some(), Vec::new());
        wire::send_after(
            &self.record.secret,
            &self.socket,
            &Order::Exec(Box::new(exec)),
            &given,
        )
        .map_err(|cause| self.failed(cause))?;
        if has_terminal {
            self.receive(&mut fds)?;
        }
        Ok(fds.pop())
    }

    /// Returns when the holder and every process of the session are gone.
    pub(crate) fn stop(self) -> Result<()> {
        drop(self.socket);
        let daemon = self.daemon.as_fd();
        for signal in [libc::SIGTERM, libc::SIGKILL] {
            // Only a holder that has gone meanwhile refuses a signal.
            let _ = pidfd_signal(daemon, signal).and(pidfd_signal(daemon, libc::SIGCONT));
            let has_gone = poll_until(
                &mut [PollFd::new(daemon, PollFlags::POLLIN)],
                Some(Instant::now() + STOP_PATIENCE),
            );
            if has_gone.map_err(Error::during("wait for the session's end"))? {
                break;
            }
        }
        Ok(())
    }

    fn failed(&self, cause: io::Error) -> Error {
        use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
        match cause.kind() {
            BrokenPipe | ConnectionReset | UnexpectedEof => Problem::Lost(self.name.clone()).into(),
            _ => Error::during("talk to the session")(cause),
        }
    }

    fn receive(&self, fds: &mut Vec<OwnedFd>) -> Result<Option<News>> {
        match wire::receive(&self.socket, fds).map_err(|cause| self.failed(cause))? {
            Reply::Ended {
                outcome,
                hint_is_news,
            } => Ok(Some(News::Ended(Box::new(Outcome {
                hint_is_news,
                ..*outcome
            })))),
            Reply::Stopped => Ok(Some(News::Stopped)),
            Reply::Draining => Ok(Some(News::Draining)),
            Reply::Refused { message } => Err(Problem::Refused { message }.into()),
            Reply::Terminal | Reply::Ready { .. } => Ok(None),
        }
    }
}

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Job for Connection {
    fn news(&mut self) -> Result<Option<News>> {
        let has_news = poll_until(
            &mut [PollFd::new(self.as_fd(), PollFlags::POLLIN)],
            Some(Instant::now()),
        );
        if has_news == Ok(false) {
            Ok(None)
        } else {
            self.receive(&mut Vec::new())
        }
    }

    /// A holder that has gone is the next news.
    fn signal(&mut self, signal: i32) -> Result<()> {
        let _ = wire::send(&self.socket, &Order::Signal(signal), &[]);
        Ok(())
    }

    fn judge_again(&mut self, output: &[u8]) -> Option<Outcome> {
        wire::send(&self.socket, &Order::JudgeAgain(output.into()), &[]).ok()?;
        match self.receive(&mut Vec::new()) {
            Ok(Some(News::Ended(outcome))) => Some(*outcome),
            _ => None,
        }
    }
}
