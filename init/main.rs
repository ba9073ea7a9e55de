//! The sandbox's pid 1. It starts commands on request, reaps, forwards signals and reports exits.
//!
//! It has no libc and no heap, so it is a few kilobytes and needs no file of the host. It starts with every signal
//! blocked, and with the descriptors that `startup` lists.
//!
//! It is built a second time with `--cfg supervisor`, for the Landlock-only mode, which has no pid namespace. That
//! image becomes the supervisor and forks init, so no other sandbox has to load the supervisor's code.

#![no_std]
#![no_main]
#![deny(clippy::undocumented_unsafe_blocks)]

mod abi;
mod arch;
mod channel;
mod descendants;
mod inherited;
mod memory;
mod procfs;
mod protocol;
mod server;
mod spawn;
mod startup;
mod supervisor;
mod sys;
mod syscalls;

arch::entry_point!(main);

extern "C" fn main() -> ! {
    // A command has init's uid; this alone keeps it from tracing init or opening its descriptors.
    if sys::prctl(abi::PR_SET_DUMPABLE, 0).is_err() {
        sys::exit(1);
    }
    // The C library keeps two signals out of every mask that it sets.
    if sys::set_blocked_signals(abi::Sigset::MAX).is_err() {
        sys::exit(1);
    }
    // Ignored signals survive exec, and commands must not inherit the caller's.
    for signal in 1..=abi::_NSIG {
        sys::restore_default_action(signal);
    }
    if cfg!(supervisor) {
        let (nested_ruleset, supervisor) = supervisor::fork_init();
        server::Server::run_as_init(Some(nested_ruleset), supervisor)
    } else {
        server::Server::run_as_init(None, sys::NO_FD)
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    sys::exit(1)
}
