//! A holder's side of one `session exec`.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Instant;

use nix::poll::{PollFd, PollFlags};

use super::command_handle::{Job, News};
use super::peer;
use super::wire;
use super::wire::{Exec, Order, Reply, Secret, Stream};
use crate::api::child::Child;
use crate::api::outcome::Outcome;
use crate::api::session::Session;
use crate::error::{Error, Result};
use crate::stdio::streams::Route;
use crate::sys::poll::poll_until;

/// A stranger is told nothing. When the client goes, its command is killed.
pub(super) fn serve(client: &UnixStream, session: &Session, secret: Secret) -> io::Result<()> {
    let mut fds = Vec::new();
    if peer::neighbour(client).is_none() || !wire::receive_secret(client, secret, &mut fds)? {
        return Ok(());
    }
    let started = match wire::receive(client, &mut fds) {
        Ok(Order::Exec(exec)) => start(session, *exec, fds),
        Ok(_) => return Ok(()),
        Err(cause) => Err(Error::during("pass the command to the session")(cause)),
    };
    match started {
        Ok(child) => attend(client, session, child),
        Err(error) => wire::send(client, &Reply::refused(&error), &[]),
    }
}

fn start(session: &Session, exec: Exec, fds: Vec<OwnedFd>) -> Result<Child> {
    let (mut words, mut fds) = (exec.words.into_iter(), fds.into_iter());
    let mut command = session.command(words.next().unwrap_or_default());
    command.args(words).envs(exec.variables);
    let request = &mut command.request;
    request.directory = exec.directory.map(Into::into);
    request.limits.timeout = exec.timeout.unwrap_or(request.limits.timeout);
    (request.terminal, request.reads_errors) = (exec.terminal.map(Into::into), exec.reads_errors);
    let routes = exec.streams.map(|stream| match stream {
        Stream::Closed => Route::Null,
        Stream::Given => fds.next().map_or(Route::Null, |fd| Route::Fd(Arc::new(fd))),
        Stream::Terminal => Route::Terminal,
    });
    command.start(routes, |_| {})
}

fn attend(client: &UnixStream, session: &Session, mut child: Child) -> io::Result<()> {
    if let Some(pty) = child.pty.take() {
        wire::send(client, &Reply::Terminal, &[pty.master.as_fd()])?;
    }
    let (mut is_running, mut is_draining) = (true, false);
    loop {
        let mut news = [client.as_fd(), child.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        poll_until(
            &mut news[..if is_running { 2 } else { 1 }],
            (is_running && is_draining).then(Instant::now),
        )?;
        let reply = if news[0].any() != Some(false) {
            obey(&mut child, wire::receive(client, &mut Vec::new())?)
        } else {
            match child.news() {
                Ok(None) => None,
                Ok(Some(News::Stopped)) => Some(Reply::Stopped),
                Ok(Some(News::Draining)) => (!is_draining).then_some(Reply::Draining),
                Ok(Some(News::Ended(outcome))) => Some(Reply::ended(explained(*outcome, session))),
                Err(error) => Some(Reply::refused(&error)),
            }
        };
        if let Some(reply) = reply {
            is_draining |= matches!(reply, Reply::Draining);
            is_running &= matches!(reply, Reply::Stopped | Reply::Draining);
            wire::send(client, &reply, &[])?;
        }
    }
}

fn obey(child: &mut Child, order: Order) -> Option<Reply> {
    match order {
        Order::Signal(signal) => Child::signal(child, signal)
            .err()
            .map(|error| Reply::refused(&error)),
        Order::JudgeAgain(output) => child.judge_again(&output).map(Reply::ended),
        Order::Exec(_) => None,
    }
}

fn explained(mut outcome: Outcome, session: &Session) -> Outcome {
    if outcome.signal == Some(libc::SIGKILL)
        && outcome.hint.is_none()
        && session.0.instance.was_ended()
    {
        (outcome.hint, outcome.hint_is_news) = (
            Some("the session was stopped, and the command with it".into()),
            true,
        );
    }
    outcome
}
