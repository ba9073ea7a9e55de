//! What the options ask of the sandbox's processes.

use std::ffi::OsString;

use nix::sched::CloneFlags;

use super::environment::Environment;
use super::fd::Inherited;

/// All that a launch is asked for, apart from its file tree.
#[derive(Default)]
pub(super) struct Setup {
    pub(super) new: NewNamespaces,
    pub(super) user_namespace: Option<Inherited>,
    /// Joined once the tree is built.
    pub(super) second_user_namespace: Option<Inherited>,
    pub(super) pid_namespace: Option<Inherited>,
    pub(super) disable_userns: bool,
    pub(super) assert_userns_disabled: bool,
    pub(super) uid: Option<u32>,
    pub(super) gid: Option<u32>,
    /// Build the tree as root of the new user namespace, and run the command in a second one below it.
    pub(super) build_as_root: bool,
    pub(super) hostname: Option<OsString>,
    /// The capabilities that the command may have, a bit for each.
    pub(super) capabilities: u64,
    /// Give the command exactly those. Otherwise it has what its uid gives it.
    pub(super) set_capabilities: bool,
    pub(super) filters: Vec<Inherited>,
    pub(super) exec_label: Option<OsString>,
    pub(super) file_label: Option<OsString>,
    pub(super) info_fd: Option<Inherited>,
    pub(super) status_fd: Option<Inherited>,
    pub(super) userns_block_fd: Option<Inherited>,
    pub(super) block_fd: Option<Inherited>,
    pub(super) sync_fd: Option<Inherited>,
    pub(super) lock_files: Vec<OsString>,
    pub(super) new_session: bool,
    pub(super) die_with_parent: bool,
    pub(super) as_pid_1: bool,
    pub(super) directory: Option<OsString>,
    pub(super) environment: Environment,
    pub(super) argv0: Option<OsString>,
    pub(super) command: Vec<OsString>,
}

/// The namespaces to make, beside the one for mounts.
#[derive(Default)]
pub(super) struct NewNamespaces {
    pub(super) user: bool,
    pub(super) ipc: bool,
    pub(super) pid: bool,
    pub(super) net: bool,
    pub(super) uts: bool,
    pub(super) cgroup: bool,
}

impl NewNamespaces {
    /// Each by its name under `/proc/PID/ns`.
    pub(super) fn each(&self) -> impl Iterator<Item = (&'static str, CloneFlags)> {
        [
            (self.cgroup, "cgroup", CloneFlags::CLONE_NEWCGROUP),
            (self.ipc, "ipc", CloneFlags::CLONE_NEWIPC),
            (true, "mnt", CloneFlags::CLONE_NEWNS),
            (self.net, "net", CloneFlags::CLONE_NEWNET),
            (self.pid, "pid", CloneFlags::CLONE_NEWPID),
            (self.user, "user", CloneFlags::CLONE_NEWUSER),
            (self.uts, "uts", CloneFlags::CLONE_NEWUTS),
        ]
        .into_iter()
        .filter_map(|(is_new, name, flag)| is_new.then_some((name, flag)))
    }
}
