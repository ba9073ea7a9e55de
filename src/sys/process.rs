//! Processes by descriptor, and the last calls before a program is executed.

use std::ffi::{CStr, c_int};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::ptr;

use nix::errno::Errno;
use nix::unistd::Pid;

use super::fd::new_fd;

pub(crate) fn pidfd_open(pid: Pid) -> nix::Result<OwnedFd> {
    // SAFETY: no argument is a pointer, and the result is a new descriptor.
    unsafe { new_fd(libc::syscall(libc::SYS_pidfd_open, pid.as_raw(), 0)) }
}

pub(crate) fn pidfd_signal(pidfd: BorrowedFd<'_>, signal: c_int) -> nix::Result<()> {
    // SAFETY: a null siginfo is allowed, and asks for what `kill` would send.
    let result = unsafe {
        libc::syscall(
            libc::SYS_pidfd_send_signal,
            pidfd.as_raw_fd(),
            signal,
            ptr::null::<u8>(),
            0,
        )
    };
    Errno::result(result).map(drop)
}

/// Executes the open file `program` with no environment, and returns only the reason why it could not.
pub(crate) fn execute(program: BorrowedFd<'_>, name: &CStr) -> Errno {
    let arguments = [name.as_ptr(), ptr::null()];
    let environment = arguments[1..].as_ptr();
    // SAFETY: both lists end in null, and the one string ends in NUL.
    unsafe {
        libc::syscall(
            libc::SYS_execveat,
            program.as_raw_fd(),
            c"".as_ptr(),
            arguments.as_ptr(),
            environment,
            libc::AT_EMPTY_PATH,
        )
    };
    Errno::last()
}

/// Ends this process without running anything of the C library's or Rust's.
pub(crate) fn exit_at_once(status: c_int) -> ! {
    // SAFETY: `_exit` touches no memory of the process.
    unsafe { libc::_exit(status) }
}

/// Makes all threads allocate from one heap. glibc would reserve 64 MiB of address space for each.
#[cfg(feature = "cli")]
pub(crate) fn share_heap_between_threads() {
    // SAFETY: it only sets a number in the allocator.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

/// Makes static glibc use only its built-in name services. It crashes when `nsswitch.conf` makes it load a module.
#[cfg(feature = "cli")]
pub(crate) fn use_builtin_name_services() {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    {
        unsafe extern "C" {
            fn __nss_configure_lookup(
                database: *const std::ffi::c_char,
                services: *const std::ffi::c_char,
            ) -> c_int;
        }
        for (database, services) in [
            (c"passwd", c"files"),
            (c"group", c"files"),
            (c"hosts", c"files dns"),
        ] {
            // SAFETY: both strings are static and end in NUL, and the command line calls this before any thread.
            unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
        }
    }
}

/// Whether this process owns its files in `/proc`, which it does not after changing its ids.
pub(crate) fn is_dumpable() -> bool {
    // SAFETY: PR_GET_DUMPABLE takes no argument.
    unsafe { libc::prctl(libc::PR_GET_DUMPABLE) == 1 }
}

pub(crate) fn has_seccomp_filter() -> bool {
    // SAFETY: PR_GET_SECCOMP takes no argument.
    unsafe { libc::prctl(libc::PR_GET_SECCOMP) != 0 }
}

/// Has the kernel supply in one call the heap that a launch will use, and not by one page fault after another.
#[cfg(feature = "cli")]
pub(crate) fn prefault_heap() {
    const BYTES: usize = 120 << 10;
    const MADV_POPULATE_WRITE: c_int = 23;
    const PAGE: usize = 4096;
    let mut block = Vec::<u8>::with_capacity(BYTES);
    let start = block
        .as_mut_ptr()
        .map_addr(|address| address.next_multiple_of(PAGE));
    // SAFETY: the range lies within `block`, and populating it changes none of its content. A failure costs nothing.
    unsafe { libc::madvise(start.cast(), BYTES - 2 * PAGE, MADV_POPULATE_WRITE) };
}
