//! A handle that signals a command from any thread.

use std::sync::{Arc, Weak};

use crate::engine::running::RunningCommand;
use crate::error::{Error, ErrorKind, Result};

/// Signals a command while another thread or task waits for its [`Child`](crate::Child). No call blocks, and none has any
/// effect once the `Child` has been dropped.
#[derive(Clone, Debug)]
pub struct Handle(Weak<RunningCommand>);

#[derive(Debug, thiserror::Error)]
#[error("{0} is not a signal; give a number from 1 to 64")]
struct NoSuchSignal(i32);

impl Handle {
    pub(super) fn new(command: &Arc<RunningCommand>) -> Self {
        Self(Arc::downgrade(command))
    }

    /// Sends a signal to the command's process group.
    pub fn signal(&self, signal: i32) -> Result<()> {
        if !(1..=64).contains(&signal) {
            return Err(Error::new(ErrorKind::Settings, NoSuchSignal(signal)));
        }
        if let Some(command) = self.0.upgrade() {
            command.slot.instance.check_owner()?;
            match signal {
                libc::SIGKILL => command.send_kill(),
                _ => command.signal(signal),
            }
        }
        Ok(())
    }

    /// Has the command and everything that it started killed.
    pub fn kill(&self) -> Result<()> {
        self.signal(libc::SIGKILL)
    }
}
