//! Looks, after a command, for what `protect_git` cannot stop with mounts: files that did not exist at the launch.
//!
//! It goes by ctimes, which no command can set, so nothing has to be listed beforehand.

mod audit;
mod finding;
mod search;
mod set_aside;
mod timestamp;

pub(crate) use audit::{GitAudit, set_aside_commondirs};
