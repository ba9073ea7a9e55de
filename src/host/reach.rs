//! Follows a path to see whether it leads to a mount that is stalled or dead.

use std::path::{Path, PathBuf};

use super::entry::Entry;
use super::liveness::Outage;
use super::lookup::lookup;
use super::snapshot::Snapshot;
use crate::error::{Error, ErrorKind, Result};

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot use {path:?}: the mount at {point:?} {outage}; reconnect or unmount it, or {remedy}"
)]
struct NeededMount {
    path: PathBuf,
    point: PathBuf,
    outage: Outage,
    remedy: String,
}

impl Snapshot {
    /// Fails if the absolute `path` leads to or through such a mount. `remedy` says how to do without the path.
    pub(crate) fn require(&self, path: &Path, remedy: &str) -> Result<()> {
        let failed = std::cell::OnceCell::new();
        lookup(Path::new("/"), path, |step| {
            if self.remote.block_needed(step) {
                failed.get_or_init(|| step.to_owned());
            }
            self.entry(step)
        });
        self.check_probes()?;
        let Some((point, outage)) = failed.get().and_then(|step| self.remote.outage_at(step))
        else {
            return Ok(());
        };
        let refusal = NeededMount {
            path: path.into(),
            point: point.into(),
            outage,
            remedy: remedy.into(),
        };
        Err(Error::new(ErrorKind::Setup, refusal))
    }

    pub(crate) fn check_probes(&self) -> Result<()> {
        self.remote
            .check_probes()
            .map_err(Error::during("probe a FUSE or network mount"))
    }

    /// Whether the absolute `path` leads to such a mount. Symlinks in a remote mount are not followed, since each would
    /// cost a round trip.
    pub(crate) fn leads_to_outage(&self, path: &Path) -> bool {
        let reached = lookup(Path::new("/"), path, |step| {
            if self.remote.hold(step) {
                Entry::Missing
            } else {
                self.entry(step)
            }
        });
        self.remote.block(&reached.path)
    }
}
