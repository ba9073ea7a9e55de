//! Opens files in a process that has used up its descriptors.

use std::io;
use std::os::fd::RawFd;
use std::thread;

use nix::errno::Errno;

/// Runs `work` on a thread with a copy of the descriptor table, in which one number is free. The limit on descriptors
/// applies to each table alone, so no other thread can take that number.
///
/// `work` may use no descriptor but `kept` and those that it opens, and must close only the latter, all of them.
pub(crate) fn with_spare_fd<T: Send>(
    kept: &[RawFd],
    work: impl FnOnce() -> io::Result<T> + Send,
) -> io::Result<T> {
    let spare = (0..).find(|fd| !kept.contains(fd)).ok_or(Errno::EMFILE)?;
    let in_own_table = || {
        // SAFETY: no argument is a pointer. The descriptor is closed only in this thread's new table, where nothing
        // uses it.
        Errno::result(unsafe {
            libc::syscall(
                libc::SYS_close_range,
                spare,
                spare,
                libc::CLOSE_RANGE_UNSHARE,
            )
        })?;
        work()
    };
    thread::scope(|scope| {
        let thread = thread::Builder::new().spawn_scoped(scope, in_own_table)?;
        thread
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
