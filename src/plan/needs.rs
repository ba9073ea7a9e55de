//! What a launch asks of a plan besides the policy.

use std::net::SocketAddr;

/// A mount that the caller wants a descriptor of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Export {
    Proc,
    Terminals,
    Tmpfs,
}

/// How much of `/proc` a sandbox gets. A container that covers parts of its own allows less.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Proc {
    #[default]
    Whole,
    ProcessesOnly,
    Empty,
}

/// What a plan needs besides the policy.
#[derive(Default)]
pub(crate) struct Needs {
    pub(crate) tmp_mb: u64,
    pub(crate) proc: Proc,
    pub(crate) exports: Vec<Export>,
    pub(crate) listeners: Vec<SocketAddr>,
    /// More files for the sandbox's `/dev`, by their paths.
    pub(crate) files: Vec<(&'static str, Vec<u8>)>,
    pub(crate) trace: bool,
    /// A draft's directories have to be prepared for each rename.
    pub(crate) renames: bool,
}
