//! The private caches that a launch could not make warm or writable.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use nix::errno::Errno;

use crate::launch::Failure;
use crate::plan::Plan;
use crate::plan::backing_dirs::{Backing, BackingDirs};
use crate::policy::Policy;
use crate::policy::origin::Origin;

const MOVE_STATE: &str = "point XDG_STATE_HOME to a local disk with free space";

#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum CacheWarning {
    #[error(
        "private caches are read-only, since the disk of bellglass's state directory is full or refuses an overlay's files; {MOVE_STATE}"
    )]
    ReadOnly,
    #[error(
        "private caches start empty, since the file system of bellglass's state directory cannot hold an overlay; {MOVE_STATE}"
    )]
    NoOverlays,
    #[error("the private cache {path:?} starts empty, since its overlay failed: {}; unmount what is mounted inside it, or {MOVE_STATE}", .cause.desc())]
    OverlayFailed { path: PathBuf, cause: Errno },
}

pub(super) fn cache_warnings(
    policy: &Policy,
    backing_dirs: &BackingDirs,
    plan: &Plan,
    overlay_faults: &[Failure],
) -> Vec<CacheWarning> {
    let mut warnings = Vec::new();
    let lacks_overlay = backing_dirs.items.iter().any(|(path, backing)| {
        matches!(backing, Backing::Plain(_))
            && policy
                .view
                .nodes
                .get(path)
                .is_some_and(|node| node.origin == Origin::Cache && !node.is_made_directory())
    });
    if lacks_overlay {
        warnings.push(CacheWarning::NoOverlays);
    }
    for fault in overlay_faults {
        let warning = match (fault.cause, plan.mounts.get(fault.index)) {
            (Errno::EROFS, _) | (_, None) => CacheWarning::ReadOnly,
            (cause, Some(mount)) => CacheWarning::OverlayFailed {
                path: OsStr::from_bytes(mount.dest.path.to_bytes()).into(),
                cause,
            },
        };
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }
    warnings
}
