//! A sandbox's directory in bellglass's state directory. It holds the writes to private caches, and the git stand-ins.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use nix::errno::Errno;

use super::fill::{fill, make_directories};
use super::lasting::Lock;
use super::locked_dir::{LockedDir, LockedDirSpec, Removal, sweep};
use crate::error::{Error, ErrorKind, Result};
use crate::host::{Host, state_dirs};
use crate::plan::backing_dirs::BackingDirs;
use crate::policy::Policy;
use crate::policy::origin::Origin;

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

/// Removed on drop. A sandbox that needs nothing on disk has the default, which holds no directory.
#[derive(Default)]
pub(crate) struct StateDir {
    dir: Option<LockedDir>,
    /// On the persistent caches, whose overlays cannot be mounted twice.
    cache_lock: Option<Lock>,
}

impl StateDir {
    pub(crate) fn exists(&self) -> bool {
        self.dir.is_some()
    }

    pub(crate) fn has_persistent_caches(&self) -> bool {
        self.cache_lock.is_some()
    }

    /// Makes what the policy's mounts need. None if bellglass's state directory had to be made first: the policy must
    /// then be resolved again, so that the sandbox hides it.
    pub(crate) fn create(
        policy: &Policy,
        host: &Host,
        may_share_overlay: bool,
        persistent: Option<&Path>,
    ) -> Result<Option<(Self, BackingDirs)>> {
        let has_caches = policy
            .view
            .nodes
            .iter()
            .any(|(_, node)| node.origin == Origin::Cache);
        if !has_caches && policy.stand_ins.iter().next().is_none() {
            return Ok(Some((Self::default(), BackingDirs::default())));
        }
        let cache_lock = persistent
            .map(|dir| Lock::try_for(dir).map_err(unusable(dir)))
            .transpose()?
            .flatten();
        let persistent = persistent.filter(|_| cache_lock.is_some());
        let candidates = state_dirs::candidates(&host.caller, &host.files);
        for candidate in &candidates {
            if candidate.exists {
                sweep(&candidate.path, &SPEC);
            }
        }
        let mut failure = unusable("/var/tmp".as_ref())(Errno::EACCES.into());
        for candidate in candidates {
            let cause = if candidate.exists {
                match LockedDir::create(&candidate.path, &SPEC) {
                    Ok(dir) => {
                        let backing_dirs =
                            fill(dir.path(), policy, host, may_share_overlay, persistent)
                                .map_err(unusable(dir.path()))?;
                        return Ok(Some((
                            Self {
                                dir: Some(dir),
                                cache_lock,
                            },
                            backing_dirs,
                        )));
                    }
                    Err(cause) => cause,
                }
            } else {
                match make_directories(&candidate.path) {
                    Ok(()) => return Ok(None),
                    Err(cause) => cause,
                }
            };
            failure = unusable(&candidate.path)(cause);
        }
        Err(failure)
    }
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
