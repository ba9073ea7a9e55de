//! bwrap's processes: a monitor outside, the sandbox's first process, and a reaper where the command needs one.
//!
//! Unlike the library's launch, this owns its whole process. The child is a copy, so it may allocate and change its
//! ids, and the monitor runs meanwhile, which the descriptor protocols need.

mod fork;
mod identity;
mod monitor;
mod pipes;
mod program;
mod reaper;
mod sandbox;

pub(super) use fork::{Forked, fork_sandbox};
pub(super) use sandbox::FirstProcess;
