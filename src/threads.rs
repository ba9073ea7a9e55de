//! Helpers for the library's own threads, which must not disturb the program that embeds it.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{Builder, JoinHandle};

use nix::sys::signal::{SigSet, SigmaskHow};

/// Starts a thread with every signal blocked, so that it never takes one that is meant for the caller's own threads.
pub(crate) fn spawn_without_signals(
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    spawn_builder_without_signals(Builder::new().name(name.into()), work)
}

pub(crate) fn spawn_builder_without_signals<T: Send + 'static>(
    builder: Builder,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let thread = builder.spawn(work);
    // Fails only for an invalid first argument.
    let _ = mask.thread_set_mask();
    thread
}

/// Locks a mutex and ignores poisoning. Use it only for data that stays valid if a thread panics while holding the
/// lock.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
