//! The host directories that a launch has made for a policy's private caches and git stand-ins.

use std::path::{Path, PathBuf};

use crate::host::{Meta, PathMap};

/// A host directory's real path, and its identity, which the mount checks.
pub(crate) type HostDir = (PathBuf, Meta);

#[derive(Debug, Default)]
pub(crate) struct BackingDirs {
    /// By mount point in the sandbox.
    pub(crate) items: PathMap<Backing>,
    pub(crate) shared_overlay: Option<SharedOverlay>,
    pub(crate) draft: Option<DraftDirs>,
}

/// The overlay on the working directory, `lower`.
#[derive(Debug)]
pub(crate) struct DraftDirs {
    pub(crate) lower: HostDir,
    pub(crate) overlay: OverlayDirs,
}

/// What is mounted at one mount point.
#[derive(Debug)]
pub(crate) enum Backing {
    /// A directory, bound as it is.
    Plain(HostDir),
    /// An overlay of its own.
    Overlay(OverlayDirs),
    /// This relative path in the [`SharedOverlay`].
    InSharedOverlay(PathBuf),
}

/// An overlay's `upperdir` and `workdir`.
#[derive(Debug)]
pub(crate) struct OverlayDirs {
    pub(crate) upper: HostDir,
    pub(crate) work: HostDir,
}

/// One overlay for the caches in HOME and the empty ones. A launch with private caches spends its time making and
/// removing directories on disk, and each overlay takes five.
#[derive(Debug)]
pub(crate) struct SharedOverlay {
    /// The lower directory. None if all of the caches start empty.
    pub(crate) home: Option<HostDir>,
    pub(crate) dirs: OverlayDirs,
}

impl BackingDirs {
    pub(crate) fn get(&self, mount_point: &Path) -> Option<&Backing> {
        self.items.get(mount_point)
    }
}
