//! The client side of the session socket.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags};

use super::command_handle::{CommandEvent, CommandHandle};
use super::error::SessionError;
use super::name::SessionName;
use super::peer;
use super::registry::{Registry, SessionRecord};
use super::wire;
use super::wire::{ClientMessage, DaemonMessage, ExecRequest, Stream};
use crate::api::outcome::Outcome;
use crate::error::{Error, Result};
use crate::sys::poll::poll_until;
use crate::sys::process::pidfd_signal;
use crate::sys::terminal::has_unread_output;

/// How long the daemon has after SIGTERM before it gets SIGKILL, which also ends the session.
const STOP_TIMEOUT: Duration = Duration::from_secs(20);
/// How long the daemon has to take a command, and after a signal or the timeout to take that.
const START_PATIENCE: Duration = Duration::from_secs(5);
const END_PATIENCE: Duration = Duration::from_secs(2);

/// The sessions that are ready, in order.
pub(crate) fn list() -> Result<Vec<(SessionName, SessionRecord)>> {
    let Some(registry) = Registry::find()? else {
        return Ok(Vec::new());
    };
    let names = registry.names_in_use()?.into_iter();
    Ok(names
        .filter_map(|name| registry.record(&name).map(|record| (name, record)))
        .collect())
}

/// A connection to a session daemon, for one command. Dropping it kills that command.
pub(crate) struct DaemonConn {
    pub(crate) record: SessionRecord,
    name: SessionName,
    socket: UnixStream,
    daemon: OwnedFd,
    /// When the daemon must have read all that was sent to it.
    answer_due: Option<Instant>,
    /// When the daemon must have enforced the timeout.
    end_due: Option<Instant>,
}

impl DaemonConn {
    pub(crate) fn to(name: &SessionName) -> Result<Self> {
        let unknown = || SessionError::Unknown(name.clone());
        let registry = Registry::find()?.ok_or_else(unknown)?;
        let socket = registry.connect(name)?;
        let record = registry.record(name).ok_or_else(unknown)?;
        let daemon = peer::trusted_pidfd(&socket)
            .map_err(Error::during("check the session's daemon"))?
            .ok_or_else(|| SessionError::UntrustedPeer(name.clone()))?;
        Ok(Self {
            record,
            name: name.clone(),
            socket,
            daemon,
            answer_due: None,
            end_due: None,
        })
    }

    /// Starts a command on this process's own streams. Returns the master of its terminal, if it is to have one.
    pub(crate) fn exec(
        &mut self,
        exec: ExecRequest,
        passed: &[OwnedFd],
    ) -> Result<Option<OwnedFd>> {
        if self.record.version != wire::VERSION || !(passed.is_empty() || self.record.passes_fds) {
            return Err(SessionError::OtherVersion(self.name.clone()).into());
        }
        let (stdin, stdout, stderr) = (io::stdin(), io::stdout(), io::stderr());
        let streams = [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()]
            .into_iter()
            .zip(exec.streams);
        let given: Vec<_> = streams
            .filter(|(_, stream)| *stream == Stream::Given)
            .map(|(fd, _)| fd)
            .chain(passed.iter().map(AsFd::as_fd))
            .collect();
        let (has_terminal, mut fds) = (exec.terminal.is_some(), Vec::new());
        let (now, timeout) = (Instant::now(), exec.timeout.unwrap_or(self.record.timeout));
        self.answer_due = Some(now + START_PATIENCE);
        self.end_due = now
            .checked_add(timeout + END_PATIENCE)
            .filter(|_| !timeout.is_zero());
        let request = ClientMessage::Exec(Box::new(exec));
        // Only a request that is larger than the socket's buffer can wait.
        let sent = self.socket.set_write_timeout(Some(START_PATIENCE));
        match sent
            .and_then(|()| wire::send_after(&self.record.secret, &self.socket, &request, &given))
        {
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => return Err(self.silent()),
            // A daemon that has hung up may have said why.
            Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => {}
            sent => sent.map_err(|cause| self.failed(cause))?,
        }
        if has_terminal {
            while !self.is_readable_by(self.next_check()) {
                self.check_daemon()?;
            }
            self.receive(&mut fds)?;
        }
        Ok(fds.pop())
    }

    fn is_readable_by(&self, deadline: Option<Instant>) -> bool {
        poll_until(
            &mut [PollFd::new(self.as_fd(), PollFlags::POLLIN)],
            deadline,
        ) != Ok(false)
    }

    /// Fails if the daemon has left a message unread for too long, as one that is stopped does.
    fn check_daemon(&mut self) -> Result<()> {
        let now = Instant::now();
        if self.answer_due.take_if(|due| *due <= now).is_some()
            && has_unread_output(self.socket.as_fd()) == Ok(true)
        {
            return Err(self.silent());
        }
        if let Some(due) = self.end_due.as_mut().filter(|due| **due <= now) {
            // The daemon's clock starts after its check of the host, so this only asks for a sign of life.
            *due = now + START_PATIENCE;
            self.signal(libc::SIGCONT)?;
            self.answer_due.get_or_insert(now + END_PATIENCE);
        }
        Ok(())
    }

    fn silent(&self) -> Error {
        SessionError::Silent(self.name.clone(), self.record.pid).into()
    }

    /// Stops the daemon, and returns when it and every process of the session have exited.
    pub(crate) fn stop(self) -> Result<()> {
        drop(self.socket);
        let daemon = self.daemon.as_fd();
        for signal in [libc::SIGTERM, libc::SIGKILL] {
            // Signalling fails only if the daemon has already exited.
            let _ = pidfd_signal(daemon, signal).and(pidfd_signal(daemon, libc::SIGCONT));
            let has_gone = poll_until(
                &mut [PollFd::new(daemon, PollFlags::POLLIN)],
                Some(Instant::now() + STOP_TIMEOUT),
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
            BrokenPipe | ConnectionReset | UnexpectedEof => {
                SessionError::Lost(self.name.clone()).into()
            }
            _ => Error::during("talk to the session")(cause),
        }
    }

    fn receive(&self, fds: &mut Vec<OwnedFd>) -> Result<Option<CommandEvent>> {
        match wire::receive(&self.socket, fds).map_err(|cause| self.failed(cause))? {
            DaemonMessage::Ended { outcome, .. } => Ok(Some(CommandEvent::Ended(outcome))),
            DaemonMessage::Stopped => Ok(Some(CommandEvent::Stopped)),
            DaemonMessage::Draining => Ok(Some(CommandEvent::Draining)),
            DaemonMessage::Refused { message } => Err(SessionError::Refused { message }.into()),
            DaemonMessage::Terminal | DaemonMessage::Ready { .. } => Ok(None),
        }
    }
}

impl AsFd for DaemonConn {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl CommandHandle for DaemonConn {
    fn poll_event(&mut self) -> Result<Option<CommandEvent>> {
        if self.is_readable_by(Some(Instant::now())) {
            self.receive(&mut Vec::new())
        } else {
            self.check_daemon().map(|()| None)
        }
    }

    fn next_check(&self) -> Option<Instant> {
        self.answer_due.into_iter().chain(self.end_due).min()
    }

    /// A failed send is ignored: if the daemon is gone, the next `poll_event` reports it.
    fn signal(&mut self, signal: i32) -> Result<()> {
        let _ = wire::send(&self.socket, &ClientMessage::Signal(signal), &[]);
        if ![libc::SIGWINCH, libc::SIGCONT, libc::SIGSTOP, libc::SIGTSTP].contains(&signal) {
            let due = Instant::now() + END_PATIENCE;
            self.answer_due = Some(self.answer_due.map_or(due, |earlier| earlier.min(due)));
        }
        Ok(())
    }

    fn outcome_with_hint(&mut self, output: &[u8]) -> Option<Outcome> {
        wire::send(
            &self.socket,
            &ClientMessage::HintFromOutput(output.into()),
            &[],
        )
        .ok()?;
        if !self.is_readable_by(Some(Instant::now() + END_PATIENCE)) {
            return None;
        }
        match self.receive(&mut Vec::new()) {
            Ok(Some(CommandEvent::Ended(outcome))) => Some(*outcome),
            _ => None,
        }
    }
}
