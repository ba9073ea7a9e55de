//! What the caller holds for as long as a sandbox runs, and the order in which it lets go.

use std::os::fd::OwnedFd;

use super::guard_watcher::GuardWatcher;
use crate::landlock_only::PrivateFiles;
use crate::limits::{Enforcer, Mechanism};
use crate::net::NetworkServer;
use crate::report::trace::Tracer;
use crate::storage::state_dir::StateDir;
use crate::sys::namespace::MountNamespace;

#[derive(Default)]
pub(super) struct Resources {
    pub(super) guard_watcher: Option<GuardWatcher>,
    pub(super) network: Option<NetworkServer>,
    pub(super) enforcer: Enforcer,
    pub(super) tracer: Option<Tracer>,
    pub(super) devpts: Option<OwnedFd>,
    pub(super) mounts: Option<MountNamespace>,
    pub(super) state_dir: StateDir,
    pub(super) private_files: PrivateFiles,
}

impl Resources {
    /// Whether `release` may have to wait for a network peer, the disk or the kernel.
    pub(super) fn are_slow_to_release(&self) -> bool {
        self.network.is_some()
            || self.state_dir.exists()
            || self.private_files.has_directories()
            || self.enforcer.mechanism() == Mechanism::Cgroup
    }

    /// Call it after init has been reaped, so that no command can still use any of these.
    pub(super) fn release(self) {
        // Its descriptor keeps the sandbox's mounts alive.
        drop(self.guard_watcher);
        drop(self.tracer);
        // Delivers what the commands had sent, and closes the published ports.
        drop(self.network);
        // Stops the watchdog or removes the cgroup. The watchdog's descriptors keep the sandbox's tmpfs mounts alive.
        drop(self.enforcer);
        drop(self.devpts);
        drop(self.mounts);
        // Directories go last, when no mount uses them.
        drop(self.state_dir);
        drop(self.private_files);
    }
}
