//! What a launch has made on disk for a policy's caches and stand-ins.

use std::path::{Path, PathBuf};

use crate::host::{Meta, PathMap};

/// A real host path, and what is there.
pub(crate) type Found = (PathBuf, Meta);

#[derive(Debug, Default)]
pub(crate) struct BackingDirs {
    /// By the place of the node that it is for.
    pub(crate) items: PathMap<Backing>,
    pub(crate) pool: Option<Pool>,
}

#[derive(Debug)]
pub(crate) enum Backing {
    /// Mounted as it is.
    Plain(Found),
    Overlay(Writes),
    /// A directory of the pool.
    Pooled(PathBuf),
}

/// The directories in which an overlay writes.
#[derive(Debug)]
pub(crate) struct Writes {
    pub(crate) upper: Found,
    pub(crate) work: Found,
}

/// One overlay for the caches in HOME and the empty ones. Making and removing directories on disk is what a launch with
/// private caches spends its time on, and each overlay takes five.
#[derive(Debug)]
pub(crate) struct Pool {
    pub(crate) home: Option<Found>,
    pub(crate) writes: Writes,
}

impl BackingDirs {
    pub(crate) fn get(&self, place: &Path) -> Option<&Backing> {
        self.items.get(place)
    }
}
