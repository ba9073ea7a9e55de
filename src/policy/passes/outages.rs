//! Mounts that are stalled or dead: refuses those that the command needs, and covers those that a pass looked into.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::policy::builder::PolicyBuilder;
use crate::policy::hidden::Class;
use crate::policy::origin::Setting;
use crate::policy::warning::Warning;
use crate::settings::Root;

const FAILED_MOUNT: &str = "a mount that is stalled or dead";

impl PolicyBuilder<'_> {
    pub(crate) fn require_needed_mounts(&self) -> Result<()> {
        let (settings, files) = (self.settings, &self.host.files);
        if files.remote.is_empty() {
            return Ok(());
        }
        let root = match &settings.root {
            Root::Directory(dir) => Some(dir),
            Root::Host | Root::Minimal => None,
        };
        let directories = [
            (Setting::Workdir, settings.workdir.as_ref()),
            (Setting::Scratch, settings.scratch.as_ref()),
            (Setting::Root, root),
        ];
        let binds = settings
            .binds
            .iter()
            .map(|bind| (Setting::Binds, &bind.src));
        let revealed = settings
            .reveal
            .iter()
            .map(|bind| (Setting::Reveal, &bind.src));
        let named = directories
            .into_iter()
            .filter_map(|(key, path)| Some((key, path?)))
            .chain(binds)
            .chain(revealed);
        for (key, path) in named {
            files.require(path, &format!("change `{key}`"))?;
        }
        // The credential stores are found from it, wherever their symlinks lead.
        let home = self.host.caller.path_var("HOME");
        home.map_or(Ok(()), |home| {
            files.require(home, "set HOME to another directory")
        })
    }

    /// Covers the mounts that have been found to fail so far.
    pub(crate) fn hide_failed_mounts(&mut self) {
        for point in self.host.files.remote.unneeded() {
            self.policy.unneeded_mounts.insert(point.into(), ());
        }
        for (point, outage) in self.host.files.remote.outages() {
            self.hide(Path::new("/"), point, Class::Sealed, FAILED_MOUNT);
            let point = point.into();
            self.warn(Warning::MountCovered { point, outage });
        }
    }

    /// The search for a program would wait there, and without namespaces no cover prevents that.
    pub(crate) fn drop_failed_mounts_from_path(&mut self) -> Result<()> {
        let files = &self.host.files;
        let Some(value) = self.policy.environment.get_mut(OsStr::new("PATH")) else {
            return Ok(());
        };
        let is_blocked = |dir: &PathBuf| dir.is_absolute() && files.leads_to_outage(dir);
        if !files.remote.is_empty() && std::env::split_paths(value).any(|dir| is_blocked(&dir)) {
            let kept = std::env::split_paths(value).filter(|dir| !is_blocked(dir));
            *value = std::env::join_paths(kept)
                .map_err(std::io::Error::other)
                .map_err(Error::during("rebuild PATH"))?;
            // An empty PATH would name the working directory.
            if value.is_empty() {
                *value = "/nonexistent".into();
            }
        }
        Ok(())
    }
}
