//! A sandbox that runs, the commands in it, and how they end.

mod child;
mod hints;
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

use std::io;
use std::thread::{Builder, JoinHandle};
use std::time::Instant;

use nix::errno::Errno;
use nix::poll::{PollFd, ppoll};
use nix::sys::signal::{SigSet, SigmaskHow};

pub use child::{Child, Output};
pub(crate) use lease::{Lease, Release};
pub use outcome::{Layers, Outcome, Reason, TreeLimits};
pub use streams::Stdio;
#[cfg(feature = "cli")]
pub(crate) use tap::keep_tail;

/// Starts a thread with every signal blocked, so that it never takes one that is meant for the caller's own threads.
pub(crate) fn quiet_thread(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    spawn_quietly(Builder::new().name(name.into()), work)
}

fn spawn_quietly(builder: Builder, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let thread = builder.spawn(work);
    mask.thread_set_mask()?;
    thread
}

/// Waits until one of `fds` is ready. False if `deadline` came first.
pub(crate) fn poll_until(fds: &mut [PollFd<'_>], deadline: Option<Instant>) -> nix::Result<bool> {
    loop {
        let timeout = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()).into());
        match ppoll(fds, timeout, None) {
            Err(Errno::EINTR) => {}
            ready => return ready.map(|count| count > 0),
        }
    }
}

/// Locks a mutex whose data stays sound even if another thread panicked while it held it.
pub(crate) fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
