//! Shows on a terminal that long work on a draft goes on.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::Ordering;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use crate::draft::tree::ENTRIES_HANDLED;

/// Runs `work`, and shows a line that starts with `doing` if it takes long.
pub(super) fn with_progress<T>(doing: &str, work: impl FnOnce() -> T) -> T {
    if !io::stderr().is_terminal() {
        return work();
    }
    let ((done, has_ended), start) = (channel::<()>(), Instant::now());
    std::thread::scope(|scope| {
        let show = move || {
            let mut erase = "";
            while has_ended.recv_timeout(Duration::from_millis(300))
                == Err(RecvTimeoutError::Timeout)
            {
                let (entries, seconds) = (
                    ENTRIES_HANDLED.load(Ordering::Relaxed),
                    start.elapsed().as_secs(),
                );
                erase = "\r\x1b[K";
                let _ = write!(
                    io::stderr(),
                    "{erase}bellglass: {doing}: {entries} steps, {seconds} s"
                );
            }
            let _ = io::stderr().write_all(erase.as_bytes());
        };
        // The work does as well without.
        let _ = std::thread::Builder::new().spawn_scoped(scope, show);
        let result = work();
        drop(done);
        result
    })
}
