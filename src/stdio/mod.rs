//! A command's standard streams.

pub(crate) mod pty;
pub(crate) mod read_only_reopen;
pub(crate) mod streams;
pub(crate) mod tee;
