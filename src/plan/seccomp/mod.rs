//! The system-call filter: a deny list, and its translation into one short BPF program.

pub(crate) mod compile;
pub(crate) mod deny_list;
pub(crate) mod file_calls;
#[path = "../../../init/supervisor/notified.rs"]
#[expect(dead_code, reason = "only the supervisor reads the arguments")]
pub(crate) mod notified;
pub(crate) mod rule;
#[path = "../../../init/syscalls.rs"]
pub(crate) mod syscalls;
#[cfg(test)]
mod tests;

use compile::{FilterAction, compile};
pub(crate) use deny_list::FilterOptions;

/// The program for this machine's native and 32-bit calls.
pub(crate) fn filter(options: FilterOptions) -> Vec<libc::sock_filter> {
    compile(deny_list::rules(options), FilterAction::Errno)
}
