//! Finds a cgroup v2 in which the caller may create cgroups.

use std::fs;
use std::path::{Path, PathBuf};

use nix::sys::statfs::{CGROUP2_SUPER_MAGIC, statfs};
use nix::unistd::{AccessFlags, access, geteuid};

use crate::sys::xattr::has_attribute;

const MOUNT_POINT: &str = "/sys/fs/cgroup";

/// A delegated cgroup whose children get the memory and pids controllers.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct DelegatedCgroup {
    pub(crate) path: PathBuf,
    pub(crate) has_cpu: bool,
}

impl DelegatedCgroup {
    pub(crate) fn find() -> Option<Self> {
        if statfs(MOUNT_POINT).ok()?.filesystem_type() != CGROUP2_SUPER_MAGIC {
            return None;
        }
        let membership = fs::read_to_string("/proc/self/cgroup").ok()?;
        let own = membership
            .lines()
            .find_map(|line| line.strip_prefix("0::/"))?;
        // A group outside the caller's cgroup namespace is not under the mount point.
        if own.split('/').any(|component| component == "..") {
            return None;
        }
        Self::nearest(&Path::new(MOUNT_POINT).join(own), is_delegated)
    }

    /// A group with processes cannot pass controllers on, so this looks at the ancestors of the caller's own group.
    pub(crate) fn nearest(own: &Path, is_delegated: impl Fn(&Path) -> bool) -> Option<Self> {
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

/// A limit that cannot be read counts as set.
fn has_limit(group: &Path) -> bool {
    let is_set = |file| match fs::read_to_string(group.join(file)) {
        Ok(value) => !value.starts_with("max"),
        Err(cause) => cause.kind() != std::io::ErrorKind::NotFound,
    };
    ["memory.max", "memory.high", "cpu.max"]
        .into_iter()
        .any(is_set)
}

/// Root can write anywhere, so for root only the `delegate` xattr that systemd sets on a group or an ancestor counts.
fn is_delegated(group: &Path) -> bool {
    let has_xattr = |group: &Path| {
        has_attribute(group, c"user.delegate") || has_attribute(group, c"trusted.delegate")
    };
    let mut ancestors = group
        .ancestors()
        .take_while(|group| group.starts_with(MOUNT_POINT));
    (!geteuid().is_root() || ancestors.any(has_xattr))
        && access(&group.join("cgroup.procs"), AccessFlags::W_OK).is_ok()
}
