//! The FUSE and network mounts, whose servers may stall or die. Each is probed once, before the first read in it.
//!
//! What lies in one that fails reads as absent. The policy makes that true by covering the mount, since it may recover.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use nix::errno::Errno;

use super::liveness::{Outage, probe};
use super::path_map::rest_below;

/// How long a server gets before its mount is covered.
const PATIENCE: Duration = Duration::from_secs(1);
/// The same before a launch is refused, or a session loses a mount that it had.
const LONG_PATIENCE: Duration = Duration::from_secs(5);

/// Types that can describe a mount point without their server, as they obey `AT_STATX_DONT_SYNC`.
const CACHING_TYPES: &[&str] = &[
    "fuse", "fuseblk", "virtiofs", "nfs", "nfs4", "cifs", "smb3", "ceph",
];
const OTHER_TYPES: &[&str] = &[
    "9p", "afs", "beegfs", "coda", "gpfs", "lustre", "pvfs2", "vboxsf",
];

pub(super) struct RemoteMount {
    point: PathBuf,
    device: String,
    caches_status: bool,
    /// A path that the command needs lies in it.
    is_needed: AtomicBool,
    /// An error means that no helper could be started.
    verdict: OnceLock<nix::Result<Option<Outage>>>,
}

impl RemoteMount {
    /// None for a local file system. `point` is only called for the others.
    pub(super) fn new(kind: &[u8], device: &[u8], point: impl FnOnce() -> PathBuf) -> Option<Self> {
        let kind = kind.split(|&byte| byte == b'.').next()?;
        let is_among = |types: &[&str]| types.iter().any(|name| name.as_bytes() == kind);
        let caches_status = is_among(CACHING_TYPES);
        (caches_status || is_among(OTHER_TYPES)).then(|| Self {
            point: point(),
            device: String::from_utf8_lossy(device).into(),
            caches_status,
            is_needed: AtomicBool::new(false),
            verdict: OnceLock::new(),
        })
    }

    pub(super) fn point(&self) -> &Path {
        &self.point
    }
}

/// Each mount comes before those below it. Clones share their verdicts.
#[derive(Clone, Default)]
pub(crate) struct RemoteMounts(Arc<[RemoteMount]>);

impl RemoteMounts {
    pub(super) fn new(mut mounts: Vec<RemoteMount>) -> Self {
        mounts.sort_by(|left, right| left.point.cmp(&right.point));
        Self(mounts.into())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn has_same_mounts(&self, other: &Self) -> bool {
        let [ours, theirs] =
            [self, other].map(|all| all.0.iter().map(|mount| (&mount.point, &mount.device)));
        ours.eq(theirs)
    }

    fn holding<'a>(&'a self, path: &Path) -> impl Iterator<Item = &'a RemoteMount> {
        let holds = move |mount: &&RemoteMount| rest_below(path, &mount.point).is_some();
        self.0.iter().filter(holds)
    }

    /// Whether the real `path` is at or below one of the mounts. It asks no server.
    pub(super) fn hold(&self, path: &Path) -> bool {
        self.holding(path).next().is_some()
    }

    fn fails(&self, mount: &RemoteMount, patience: Duration) -> bool {
        let verdict = *mount
            .verdict
            .get_or_init(|| probe(&mount.point, &mount.device, patience));
        if verdict == Ok(None) {
            return false;
        }
        // What could not be found here may show at a second mount of the same file system.
        for other in self.0.iter().filter(|other| other.device == mount.device) {
            other.verdict.get_or_init(|| verdict);
        }
        true
    }

    /// Whether the real `path` is at or below a mount that fails, and so must not be touched.
    pub(crate) fn block(&self, path: &Path) -> bool {
        self.holding(path).any(|mount| self.fails(mount, PATIENCE))
    }

    /// The same for a path that the command needs, whose servers get longer.
    pub(super) fn block_needed(&self, path: &Path) -> bool {
        self.holding(path).any(|mount| {
            mount.is_needed.store(true, Ordering::Relaxed);
            self.fails(mount, LONG_PATIENCE)
        })
    }

    /// The points of the mounts that hold no such path.
    pub(crate) fn unneeded(&self) -> impl Iterator<Item = &Path> {
        let is_unneeded = |mount: &&RemoteMount| !mount.is_needed.load(Ordering::Relaxed);
        self.0.iter().filter(is_unneeded).map(RemoteMount::point)
    }

    /// Whether the kernel can describe `path` by itself, as it is the point of such a mount.
    pub(super) fn has_cached_status(&self, path: &Path) -> bool {
        self.holding(path)
            .last()
            .is_some_and(|mount| mount.caches_status && mount.point == path)
    }

    /// The mounts that have been found to fail.
    pub(crate) fn outages(&self) -> impl Iterator<Item = (&Path, Outage)> {
        self.0
            .iter()
            .filter_map(|mount| Some((mount.point(), (*mount.verdict.get()?).ok()??)))
    }

    /// The outermost of them at or above the real `path`.
    pub(crate) fn outage_at(&self, path: &Path) -> Option<(&Path, Outage)> {
        self.outages()
            .find(|(point, _)| rest_below(path, point).is_some())
    }

    /// Fails if a mount could not be probed, so that nothing is known of it.
    pub(crate) fn check_probes(&self) -> Result<(), Errno> {
        let mut verdicts = self.0.iter().filter_map(|mount| mount.verdict.get());
        verdicts.try_for_each(|verdict| verdict.map(drop))
    }

    /// Probes again the mounts that answered. Those that failed are covered, which stays safe.
    pub(super) fn still_answer(&self) -> bool {
        self.0
            .iter()
            .filter(|mount| mount.verdict.get() == Some(&Ok(None)))
            .all(|mount| probe(&mount.point, &mount.device, LONG_PATIENCE) == Ok(None))
    }
}
