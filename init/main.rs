//! The sandbox's pid 1. It starts commands on request, reaps, relays signals and reports exits.
//!
//! It has no libc and no heap, so it is a few kilobytes and needs no file of the host. The launch starts it with every
//! signal blocked and three descriptors: the caller's socket, the caller's pidfd, and a side socket for requests that
//! must not mix with a command's replies.
//!
//! It is built a second time with `--cfg supervisor`, for a sandbox without a pid namespace. That one first puts a supervisor
//! above itself, and no other sandbox pays for its pages.

#![no_std]
#![no_main]
#![deny(clippy::undocumented_unsafe_blocks)]

mod arch;
mod channel;
mod descendants;
mod inherited;
mod memory;
mod protocol;
mod server;
mod spawn;
mod supervisor;
mod sys;
mod syscalls;

extern "C" fn main() -> ! {
    // A command has init's uid; this alone keeps it from tracing init or opening its descriptors.
    if sys::prctl(sys::PR_SET_DUMPABLE, 0).is_err() {
        sys::exit(1);
    }
    // The C library keeps two signals out of every mask that it sets.
    if sys::set_blocked_signals(u64::MAX).is_err() {
        sys::exit(1);
    }
    // Ignored signals survive exec, and commands must not inherit the caller's.
    for signal in 1..=64 {
        sys::restore_default_action(signal);
    }
    let nesting = cfg!(supervisor).then(supervisor::fork_init);
    server::Server::run_as_init(nesting)
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    sys::exit(1)
}
