//! The public types that run commands.

pub(crate) mod child;
pub(crate) mod command;
pub(crate) mod draft;
pub(crate) mod handle;
pub(crate) mod outcome;
pub(crate) mod output;
pub(crate) mod sandbox;
pub(crate) mod session;
pub(crate) mod stdio;
