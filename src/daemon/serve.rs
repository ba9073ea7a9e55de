//! The daemon's side of one `session exec`.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Instant;

use nix::poll::{PollFd, PollFlags};

use super::command_handle::{CommandEvent, CommandHandle};
use super::error::SessionError;
use super::peer;
use super::wire;
use super::wire::{ClientMessage, DaemonMessage, ExecRequest, Secret, Stream};
use crate::api::child::Child;
use crate::api::outcome::Outcome;
use crate::api::session::Session;
use crate::engine::command_spec::Waiting;
use crate::error::Result;
use crate::stdio::streams::Route;
use crate::sys::poll::poll_until;

/// Serves one client. An untrusted peer gets no reply. If the client disconnects, its command is killed.
pub(super) fn serve(client: &UnixStream, session: &Session, secret: Secret) -> io::Result<()> {
    let mut fds = Vec::new();
    let mut receive = || -> io::Result<_> {
        if peer::trusted_pidfd(client)?.is_none()
            || !wire::receive_secret(client, secret, &mut fds)?
        {
            return Ok(None);
        }
        wire::receive(client, &mut fds).map(Some)
    };
    let started = match receive() {
        // A client that gave up on a stopped daemon has said that its command did not start.
        Ok(Some(ClientMessage::Exec(_))) if has_hung_up(client) => return Ok(()),
        Ok(Some(ClientMessage::Exec(exec))) => start(session, *exec, fds),
        Ok(_) => return Ok(()),
        Err(cause) => Err(SessionError::Strained(cause).into()),
    };
    match started {
        Ok(child) => serve_command(client, session, child),
        Err(error) => wire::send(client, &DaemonMessage::refused(&error), &[]),
    }
}

fn has_hung_up(client: &UnixStream) -> bool {
    poll_until(
        &mut [PollFd::new(client.as_fd(), PollFlags::empty())],
        Some(Instant::now()),
    ) == Ok(true)
}

fn start(session: &Session, exec: ExecRequest, fds: Vec<OwnedFd>) -> Result<Child> {
    let (mut words, mut fds) = (exec.words.into_iter(), fds.into_iter());
    let mut command = session.command(words.next().unwrap_or_default());
    command.args(words).envs(exec.variables);
    let request = &mut command.spec;
    request.directory = exec.directory.map(Into::into);
    request.limits.timeout = exec.timeout.unwrap_or(request.limits.timeout);
    (request.terminal, request.reads_errors) = (exec.terminal.map(Into::into), exec.reads_errors);
    let routes = exec.streams.map(|stream| match stream {
        Stream::Closed => Route::Null,
        Stream::Given => fds.next().map_or(Route::Null, |fd| Route::Fd(Arc::new(fd))),
        Stream::Terminal => Route::Terminal,
    });
    let passed = exec
        .passed
        .into_iter()
        .zip(fds)
        .filter(|(number, _)| *number > 2);
    command
        .passed_fds
        .extend(passed.map(|(number, fd)| (number, Ok(Arc::new(fd)))));
    command.start(routes, Waiting::Polling, |_| Ok(()))
}

fn serve_command(client: &UnixStream, session: &Session, mut child: Child) -> io::Result<()> {
    if let Some(pty) = child.pty.take() {
        wire::send(client, &DaemonMessage::Terminal, &[pty.as_fd()])?;
    }
    let (mut is_running, mut is_draining) = (true, false);
    loop {
        let mut ready =
            [client.as_fd(), child.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let watched = if is_running { 2 } else { 1 };
        // While output drains, the child has to be polled again without waiting.
        let deadline = match (is_running, is_draining) {
            (true, true) => Some(Instant::now()),
            (true, false) => child.next_check(),
            (false, _) => None,
        };
        poll_until(&mut ready[..watched], deadline)?;
        let reply = if ready[0].any() != Some(false) {
            handle_message(&mut child, wire::receive(client, &mut Vec::new())?)
        } else {
            match child.poll_event() {
                Ok(None) => None,
                Ok(Some(CommandEvent::Stopped)) => Some(DaemonMessage::Stopped),
                Ok(Some(CommandEvent::Draining)) if is_draining => None,
                Ok(Some(CommandEvent::Draining)) => Some(DaemonMessage::Draining),
                Ok(Some(CommandEvent::Ended(outcome))) => {
                    Some(DaemonMessage::ended(with_stop_hint(*outcome, session)))
                }
                Err(error) => Some(DaemonMessage::refused(&error)),
            }
        };
        if let Some(reply) = reply {
            is_draining |= matches!(reply, DaemonMessage::Draining);
            is_running &= matches!(reply, DaemonMessage::Stopped | DaemonMessage::Draining);
            wire::send(client, &reply, &[])?;
        }
    }
}

fn handle_message(child: &mut Child, message: ClientMessage) -> Option<DaemonMessage> {
    match message {
        ClientMessage::Signal(signal) => Child::signal(child, signal)
            .err()
            .map(|error| DaemonMessage::refused(&error)),
        ClientMessage::HintFromOutput(output) => {
            child.outcome_with_hint(&output).map(DaemonMessage::ended)
        }
        ClientMessage::Exec(_) => None,
    }
}

fn with_stop_hint(mut outcome: Outcome, session: &Session) -> Outcome {
    if outcome.signal == Some(libc::SIGKILL)
        && outcome.hint.is_none()
        && session.0.instance.was_ended()
    {
        outcome.hint = Some("the session was stopped, and the command with it".into());
    }
    outcome
}
