//! Drafts and undo. A draft is the upper directory of an overlay on the working directory.
//!
//! `store` keeps drafts, `scan` compares one with the host, and `apply` puts its changes there through a `journal`, which keeps
//! what they displace for `undo`. A command wrote the draft and may be changing the host, so all paths go through `tree`.

pub(crate) mod apply;
mod copy;
pub(crate) mod error;
mod held_back;
pub(crate) mod history;
mod journal;
pub(crate) mod mounted;
pub(crate) mod rename;
pub(crate) mod repository;
pub(crate) mod scan;
pub(crate) mod store;
pub(crate) mod tree;
pub(crate) mod undo;
