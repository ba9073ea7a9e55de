//! The system-call filter: a deny list, and its translation into one short BPF program.

mod compile;
mod deny_list;
#[path = "../../../init/supervisor/notified.rs"]
#[expect(dead_code, reason = "only the supervisor reads the arguments")]
mod notified;
mod rule;
mod shared_host;
#[path = "../../../init/syscalls.rs"]
mod syscalls;
#[cfg(test)]
mod tests;

use compile::{FilterAction, compile};
pub(crate) use shared_host::SharedHost;

/// What the settings change about the filter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct FilterOptions {
    /// Leaves the calls that make a user namespace.
    pub(crate) nested_userns: bool,
    /// Leaves those that make, enter or change a mount namespace.
    pub(crate) nested_mounts: bool,
}

/// The program for this machine's native and 32-bit calls.
pub(crate) fn filter(options: FilterOptions) -> Vec<libc::sock_filter> {
    compile(deny_list::rules(options), FilterAction::Errno)
}

/// The same for a sandbox without namespaces.
pub(crate) fn filter_on(host: SharedHost) -> Vec<libc::sock_filter> {
    compile(
        deny_list::rules(FilterOptions::default()).chain(host.rules()),
        FilterAction::Errno,
    )
}

/// The second program of such a sandbox, which refers to its supervisor the calls that only their target can decide.
pub(crate) fn referrals_on(host: SharedHost) -> Vec<libc::sock_filter> {
    compile(&host.referrals(), FilterAction::Notify)
}
