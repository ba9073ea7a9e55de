//! `trace`: watches a sandbox's file calls by seccomp notification, and records those that its policy denies.
//!
//! Every call is let through unchanged, so nothing here is part of the boundary.

mod call;
mod log;
mod tracer;
mod verdict;

pub(crate) use log::Trace;
pub(crate) use tracer::{BeforeRename, Tracer};
