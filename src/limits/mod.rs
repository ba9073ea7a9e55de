//! Limits on a sandbox's whole tree of processes: by a delegated cgroup v2 where there is one, else by a watchdog.

mod affinity;
mod cgroup;
mod enforcer;
mod error;
mod memory;
mod proc_scanner;
mod running;
#[cfg(test)]
mod tests;
mod tree;
mod watchdog;

pub(crate) use enforcer::{Enforcer, Mark, Mechanism, cgroup_available};
pub(crate) use running::RunningToken;
pub(crate) use tree::{Breach, Tree, TreeLimits};
