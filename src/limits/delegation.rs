//! Finds a cgroup v2 in which the caller is entitled to make groups.

use std::fs;
use std::path::{Path, PathBuf};

use nix::sys::statfs::{CGROUP2_SUPER_MAGIC, statfs};
use nix::unistd::{AccessFlags, access, geteuid};

use crate::sys::xattr::has_attribute;

const MOUNT_POINT: &str = "/sys/fs/cgroup";

/// A delegated group whose children get the memory and pids controllers.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Parent {
    pub(super) path: PathBuf,
    pub(super) has_cpu: bool,
}

impl Parent {
    pub(super) fn find() -> Option<Self> {
        if statfs(MOUNT_POINT).ok()?.filesystem_type() != CGROUP2_SUPER_MAGIC {
            return None;
        }
        let membership = fs::read_to_string("/proc/self/cgroup").ok()?;
        let own = membership
            .lines()
            .find_map(|line| line.strip_prefix("0::/"))?;
        // A group outside the caller's cgroup namespace is not under the mount point.
        if own.split('/').any(|step| step == "..") {
            return None;
        }
        Self::nearest(&Path::new(MOUNT_POINT).join(own), is_delegated)
    }

    /// A group with processes cannot pass controllers on, so the parent is an ancestor of the caller's own group.
    pub(super) fn nearest(own: &Path, is_delegated: impl Fn(&Path) -> bool) -> Option<Self> {
        for group in own.ancestors().take_while(|group| is_delegated(group)) {
            let enabled = fs::read_to_string(group.join("cgroup.subtree_control")).ok()?;
            let has = |controller| enabled.split_whitespace().any(|name| name == controller);
            if has("memory") && has("pids") {
                return Some(Self {
                    path: group.to_owned(),
                    has_cpu: has("cpu"),
                });
            }
            // Going further up would take the sandbox out from under a limit that was put on the caller.
            if has_limit(group) {
                return None;
            }
        }
        None
    }
}

fn has_limit(group: &Path) -> bool {
    let is_set =
        |file| fs::read_to_string(group.join(file)).is_ok_and(|value| !value.starts_with("max"));
    ["memory.max", "memory.high", "cpu.max"]
        .into_iter()
        .any(is_set)
}

/// Root can write anywhere, so for root only the service manager's mark on a group or an ancestor counts.
fn is_delegated(group: &Path) -> bool {
    let is_marked = |group: &Path| {
        has_attribute(group, c"user.delegate") || has_attribute(group, c"trusted.delegate")
    };
    let mut lineage = group
        .ancestors()
        .take_while(|group| group.starts_with(MOUNT_POINT));
    (!geteuid().is_root() || lineage.any(is_marked))
        && access(&group.join("cgroup.procs"), AccessFlags::W_OK).is_ok()
}
