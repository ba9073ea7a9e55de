//! Which of bellglass's state directories the caller can use, and what their file systems support.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::sys::statfs::{
    FUSE_SUPER_MAGIC, NFS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC, TMPFS_MAGIC, statfs,
};

use super::entry::errno_of;
use super::{Caller, End, Entry, Snapshot, ancestors, kernel, own_files, parent};

/// A state directory that the caller owns, or may create.
pub(crate) struct StateDirCandidate {
    /// With no symlink in it.
    pub(crate) path: PathBuf,
    pub(crate) exists: bool,
    /// It is on a local disk. Elsewhere an overlay cannot write, or its writes would take memory.
    is_on_local_disk: bool,
    /// Directories above it would have to be created too.
    lacks_parent: bool,
}

/// The usable state directories, best first.
pub(crate) fn candidates(caller: &Caller, files: &Snapshot) -> Vec<StateDirCandidate> {
    let mut candidates: Vec<_> = own_files::state_dirs(caller)
        .iter()
        .filter_map(|dir| check(dir, caller, files))
        .collect();
    candidates.sort_by_key(|dir| (!dir.is_on_local_disk, dir.lacks_parent));
    candidates
}

/// The real path of the one in `$XDG_STATE_HOME`, if it is safe to use or to create.
pub(crate) fn lasting(caller: &Caller, files: &Snapshot) -> Option<PathBuf> {
    let dirs = own_files::state_dirs(caller);
    let [own, _shared] = &dirs[..] else {
        return None;
    };
    check(own, caller, files).map(|candidate| candidate.path)
}

/// None if `dir` is unsafe to use, or cannot be examined.
fn check(dir: &Path, caller: &Caller, files: &Snapshot) -> Option<StateDirCandidate> {
    let lookup = files.lookup(dir);
    let (nearest, exists) = match &lookup.end {
        End::Present(_) => (lookup.path.as_path(), true),
        End::Missing { first } => (parent(first)?, false),
        End::Blocked { .. } => return None,
    };
    if files.remote.block(nearest) {
        return None;
    }
    let status = fs::symlink_metadata(nearest)
        .map_err(|cause| files.note("examine", nearest, errno_of(cause)))
        .ok()?;
    let is_owned = status.uid() == caller.uid;
    let is_safe = if exists {
        // Anyone could have taken the name in a shared directory.
        is_owned && status.mode() & 0o022 == 0 && !is_link(dir, files)
    } else {
        // Root must leave nothing of its own in a user's home.
        is_owned || status.mode() & libc::S_ISVTX != 0
    };
    if !status.is_dir() || !is_safe {
        return None;
    }
    let file_system = statfs(nearest)
        .map_err(|cause| files.note("examine", nearest, cause))
        .ok()?
        .filesystem_type();
    Some(StateDirCandidate {
        path: lookup.path.clone(),
        exists,
        is_on_local_disk: !matches!(
            file_system,
            TMPFS_MAGIC | NFS_SUPER_MAGIC | OVERLAYFS_SUPER_MAGIC | FUSE_SUPER_MAGIC
        ),
        lacks_parent: !exists && parent(&lookup.path) != Some(nearest),
    })
}

fn is_link(path: &Path, files: &Snapshot) -> bool {
    path.parent()
        .zip(path.file_name())
        .is_some_and(|(dir, name)| {
            matches!(
                files.entry(&files.lookup(dir).path.join(name)),
                Entry::Link(_)
            )
        })
}

/// Whether an overlay's upper directory can lie in `dir`.
pub(crate) fn supports_overlay_upper(dir: &Path) -> bool {
    match statfs(dir).map(|status| status.filesystem_type()) {
        // An older tmpfs lacks the user xattrs that an overlay needs to remove a directory.
        Ok(TMPFS_MAGIC) => kernel::is_at_least(&kernel::release(), (6, 6)),
        Ok(NFS_SUPER_MAGIC | OVERLAYFS_SUPER_MAGIC) | Err(_) => false,
        Ok(_) => true,
    }
}

/// Whether an overlay on `lower` could copy up `dir`, which lies below it. That takes the caller's own uid and gid on
/// each directory between them, since no others are mapped in the sandbox.
pub(crate) fn can_copy_up(dir: &Path, lower: &Path, caller: &Caller) -> bool {
    ancestors(dir).take_while(|dir| *dir != lower).all(|dir| {
        dir.symlink_metadata()
            .is_ok_and(|status| (status.uid(), status.gid()) == (caller.uid, caller.gid))
    })
}
