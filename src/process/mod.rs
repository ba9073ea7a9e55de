//! A sandbox that runs, the commands in it, and how they end.

mod child;
mod hints;
mod idle_keeper;
pub(crate) mod instance;
pub(crate) mod launch_error;
mod lease;
pub(crate) mod limits;
pub(crate) mod line;
mod outcome;
mod planted;
#[path = "../../init/protocol.rs"]
mod protocol;
mod remove;
pub(crate) mod request;
mod run;
mod shield;
mod store;
pub(crate) mod streams;
mod tap;

use std::time::Instant;

use nix::errno::Errno;
use nix::poll::{PollFd, ppoll};

pub use child::{Child, Output};
pub(crate) use idle_keeper::IdleKeeper;
pub(crate) use lease::{Lease, Release};
pub use outcome::{Layers, Outcome, Reason, TreeLimits};
pub use streams::Stdio;
#[cfg(feature = "cli")]
pub(crate) use tap::keep_tail;

/// Waits until one of `fds` is ready. False if `deadline` came first.
pub(crate) fn poll_until(fds: &mut [PollFd<'_>], deadline: Option<Instant>) -> nix::Result<bool> {
    loop {
        let timeout =
            deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()).into());
        match ppoll(fds, timeout, None) {
            Err(Errno::EINTR) => {}
            ready => return ready.map(|count| count > 0),
        }
    }
}
