//! The system-call filter: a deny list, and its translation into one short BPF program.

pub(crate) mod compile;
pub(crate) mod deny_list;
#[path = "../../../init/referred.rs"]
#[expect(dead_code, reason = "only the warden reads the arguments")]
pub(crate) mod referred;
pub(crate) mod rule;
#[cfg(test)]
mod tests;

pub(crate) use crate::landlock_only::seccomp::ExtraRules;
use compile::{Verdict, compile};

/// What the settings change about the filter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Options {
    /// Leaves the calls that make a user namespace.
    pub(crate) nested_userns: bool,
    /// Leaves those that make, enter or change a mount namespace.
    pub(crate) nested_mounts: bool,
}

/// The program for this machine's native and 32-bit calls.
pub(crate) fn filter(options: Options) -> Vec<libc::sock_filter> {
    compile(deny_list::rules(options), Verdict::Refuse)
}

/// The same for a sandbox without namespaces.
pub(crate) fn filter_on(host: ExtraRules) -> Vec<libc::sock_filter> {
    compile(
        deny_list::rules(Options::default()).chain(host.rules()),
        Verdict::Refuse,
    )
}

/// The second program of such a sandbox, which refers to its warden the calls that only their target can decide.
pub(crate) fn referrals_on(host: ExtraRules) -> Vec<libc::sock_filter> {
    compile(&host.referrals(), Verdict::Refer)
}
