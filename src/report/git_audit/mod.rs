//! Looks, after a command, for what `protect_git` cannot stop with mounts: new files, and what it
//! has written in a git directory.
//!
//! It goes by ctimes, which no command can set, so nothing has to be listed beforehand.

mod audit;
mod finding;
mod inspect;
mod nested;
pub(crate) mod rules;
mod search;
mod set_aside;
mod timestamp;

pub(crate) use audit::{GitAudit, set_aside_at_close};
