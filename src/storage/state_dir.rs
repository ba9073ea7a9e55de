//! A sandbox's directory on disk, which holds what is written to its private caches and the stand-ins for git.
//!
//! Its owner holds a lock on it. One without a lock was left by a caller that was killed, and the next one removes it.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use nix::errno::Errno;
use nix::sys::statfs::{
    FUSE_SUPER_MAGIC, NFS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC, TMPFS_MAGIC, statfs,
};

use super::locked_dir::{LockedDir, LockedDirSpec, Removal, sweep};
use crate::error::{Error, ErrorKind, Result};
use crate::host::{End, Host, own_files, parent};
use crate::policy::Policy;
use crate::policy::view::Rule;

const PREFIX: &str = "sandbox-";
const SPEC: LockedDirSpec = LockedDirSpec {
    mkdir: mkdir_unique,
    matches_name: |name| name.starts_with(PREFIX.as_bytes()),
    parent_is_shared: false,
    removal: Removal::Recursive,
};

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot keep the sandbox's private files in {path:?}: {cause}; point XDG_STATE_HOME to a directory of yours with free space"
)]
struct UnusableStateDir {
    path: PathBuf,
    cause: io::Error,
}

fn unusable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| {
        Error::new(
            ErrorKind::Unavailable,
            UnusableStateDir {
                path: path.into(),
                cause,
            },
        )
    }
}

/// Removed on drop.
#[derive(Default)]
pub(crate) struct StateDir(#[expect(dead_code, reason = "kept for its drop")] Option<LockedDir>);

impl StateDir {
    /// Makes what the policy's mounts need, and notes it there. None if bellglass's state directory had to be made
    /// first: the host must then be judged again, so that the sandbox hides it.
    pub(crate) fn backing_dirs(
        policy: &mut Policy,
        host: &Host,
        may_pool: bool,
    ) -> Result<Option<Self>> {
        let has_caches = policy
            .view
            .nodes
            .iter()
            .any(|(_, node)| node.rule == Rule::Cache);
        if !has_caches && policy.stand_ins.iter().next().is_none() {
            return Ok(Some(Self::default()));
        }
        let places = places(host);
        places
            .iter()
            .filter(|place| place.exists)
            .for_each(|place| sweep(&place.path, &SPEC));
        let mut failure = unusable("/var/tmp".as_ref())(Errno::EACCES.into());
        for Place { path, exists, .. } in places {
            let claimed = if exists {
                LockedDir::create(&path, &SPEC).map(Some)
            } else {
                make_directories(&path).map(|()| None)
            };
            match claimed {
                Ok(None) => return Ok(None),
                Ok(Some(locked)) => {
                    let dir = locked.path().to_owned();
                    let store = Self(Some(locked));
                    return super::fill::fill(&dir, policy, host, may_pool)
                        .map(|()| Some(store))
                        .map_err(unusable(&dir));
                }
                Err(cause) => failure = unusable(&path)(cause),
            }
        }
        Err(failure)
    }
}

struct Place {
    path: PathBuf,
    exists: bool,
    /// An overlay cannot write there, or the writes would take memory.
    is_unfit: bool,
    /// More than bellglass's own directory would have to be made.
    is_far: bool,
}

/// The real state directories that are the caller's own or could be, best first.
fn places(host: &Host) -> Vec<Place> {
    let judge = |dir: PathBuf| {
        let lookup = host.files.lookup(&dir);
        let nearest = match &lookup.end {
            End::Present(_) => &lookup.path,
            End::Missing { first } => parent(first)?,
            End::Blocked { .. } => return None,
        };
        let (status, exists) = (fs::symlink_metadata(nearest).ok()?, lookup.meta().is_some());
        // Anyone can take a name in a shared directory, and root must leave nothing of its own in a user's home.
        let is_usable = match (exists, status.uid() == host.caller.uid) {
            (true, is_owned) => is_owned && status.mode() & 0o022 == 0 && !dir.is_symlink(),
            (false, is_owned) => is_owned || status.mode() & libc::S_ISVTX != 0,
        };
        let kind = statfs(nearest).ok()?.filesystem_type();
        let is_unfit = [
            TMPFS_MAGIC,
            NFS_SUPER_MAGIC,
            OVERLAYFS_SUPER_MAGIC,
            FUSE_SUPER_MAGIC,
        ]
        .contains(&kind);
        let is_far = !exists && parent(&lookup.path) != Some(nearest);
        (status.is_dir() && is_usable).then(|| Place {
            path: lookup.path.clone(),
            exists,
            is_unfit,
            is_far,
        })
    };
    let mut places: Vec<_> = own_files::state_dirs(&host.caller)
        .into_iter()
        .filter_map(judge)
        .collect();
    places.sort_by_key(|place| (place.is_unfit, place.is_far));
    places
}

pub(super) fn make_directories(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn mkdir_unique(parent: &Path) -> io::Result<PathBuf> {
    static COUNTER: AtomicU64 = AtomicU64::new(0);
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_nanos();
    let number = COUNTER.fetch_add(1, Ordering::Relaxed);
    let path = parent.join(format!("{PREFIX}{}-{number}-{now:x}", std::process::id()));
    DirBuilder::new().mode(0o700).create(&path)?;
    Ok(path)
}
