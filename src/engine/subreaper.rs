//! A session's subreaper between two commands. Using it again saves a fork.
//!
//! Any command can kill a subreaper or change its limits. One that was killed may take a while to show it, and a subreaper
//! looks for changes only as its own command ends. So none is used again if another command has ended since it was taken.

use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use nix::poll::{PollFd, PollFlags};

use super::init_conn::InitConn;
use super::instance::Instance;
use crate::error::Result;
use crate::sys::poll::poll_until;
use crate::threads::lock;

#[derive(Default)]
pub(crate) struct IdleSubreaper(Arc<Mutex<IdleState>>);

#[derive(Default)]
struct IdleState {
    conn: Option<Arc<InitConn>>,
    commands_ended: u64,
}

/// One command's use of a subreaper.
pub(crate) struct SubreaperTicket {
    state: Arc<Mutex<IdleState>>,
    ended_before: u64,
}

impl IdleSubreaper {
    /// The connection to the subreaper that idles, or else to a new one.
    pub(crate) fn take(&self, instance: &Instance) -> Result<(Arc<InitConn>, SubreaperTicket)> {
        let mut state = lock(&self.0);
        let (idle, ticket) = (
            state.conn.take(),
            SubreaperTicket {
                state: Arc::clone(&self.0),
                ended_before: state.commands_ended,
            },
        );
        drop(state);
        match idle.filter(|conn| is_quiet(conn, instance)) {
            Some(conn) => Ok((conn, ticket)),
            None => Ok((Arc::new(instance.new_subreaper()?), ticket)),
        }
    }
}

/// An idle subreaper sends nothing, so a readable socket means that it or init has been killed.
fn is_quiet(subreaper: &InitConn, instance: &Instance) -> bool {
    let mut fds =
        [subreaper.as_fd(), instance.conn.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
    poll_until(&mut fds, Some(Instant::now())) == Ok(false)
}

impl SubreaperTicket {
    /// To be called once, before the command's outcome is returned.
    pub(crate) fn note_end(&self) {
        let mut state = lock(&self.state);
        state.commands_ended += 1;
        if let Some(other) = state.conn.take() {
            other.hang_up();
        }
    }

    /// For a subreaper whose command has ended and left nothing behind.
    pub(crate) fn give_back(&self, conn: &Arc<InitConn>) {
        let mut state = lock(&self.state);
        if state.commands_ended == self.ended_before + 1 {
            state.conn = Some(Arc::clone(conn));
        } else {
            conn.hang_up();
        }
    }
}
