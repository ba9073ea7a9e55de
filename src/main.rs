//! The `bellglass` command.
//!
//! It has C's `main`, since Rust's reads `/proc/self/maps` and maps a signal stack for every thread, all to put a name to
//! a stack overflow. That is a noticeable part of a launch.

#![no_main]
#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;

const PANICKED: c_int = 101;

// SAFETY: `no_main` leaves the name free, and this is the signature that the C library calls.
#[unsafe(no_mangle)]
extern "C" fn main(count: c_int, words: *const *const c_char) -> c_int {
    fill_closed_streams();
    // SAFETY: the C library passes `count` strings that end in NUL and last as long as the process.
    let word = |index| unsafe { CStr::from_ptr(*words.offset(index as isize)) };
    let args = (0..count)
        .map(|index| OsStr::from_bytes(word(index).to_bytes()).into())
        .collect();
    std::panic::catch_unwind(|| bellglass::cli::main(args)).map_or(PANICKED, c_int::from)
}

/// Keeps a file that is opened later from taking the place of a standard stream.
fn fill_closed_streams() {
    for stream in 0..3 {
        // SAFETY: neither call touches a descriptor that something owns, and the path ends in NUL.
        if unsafe {
            libc::fcntl(stream, libc::F_GETFD) < 0
                && libc::open(c"/dev/null".as_ptr(), libc::O_RDWR) < 0
        } {
            std::process::abort();
        }
    }
}
