//! The state that the passes share while they build a policy.

use std::path::{Path, PathBuf};

use nix::errno::Errno;

use super::git::ProtectedGit;
use super::hidden::HiddenPaths;
use super::homes::Homes;
use super::protection::Protection;
use super::resolved::Policy;
use super::view::View;
use super::warning::Warning;
use crate::git::config::Config;
use crate::host::{Environment, Host, Lookup, Meta, PathMap, rest_below};
use crate::settings::Settings;

/// A policy while it is being worked out.
pub(crate) struct PolicyBuilder<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) host: &'a Host,
    pub(crate) policy: Policy,
    /// Symlinks crossed while resolving configured paths. Checked last: none may be writable from inside.
    pub(super) symlink_chains: Vec<SymlinkChain>,
    /// Real host paths that the settings show.
    pub(super) sources: PathMap<()>,
    /// Where `scratch` is inside.
    pub(super) scratch: Option<PathBuf>,
    /// The caches that tools' config files name.
    pub(super) named_caches: Vec<PathBuf>,
    /// The user's own, between the two passes that use it.
    pub(super) git_config: Option<Config>,
}

/// The symlinks through which a path that shapes the sandbox was reached.
pub(crate) struct SymlinkChain {
    pub(super) what: &'static str,
    pub(super) path: PathBuf,
    pub(super) steps: Vec<PathBuf>,
}

/// The directory at the end of `lookup`, or the error that entering it would give.
pub(super) fn directory_at(lookup: &Lookup) -> std::result::Result<Meta, Errno> {
    lookup.found().and_then(|meta| {
        if meta.is_dir() {
            Ok(meta)
        } else {
            Err(Errno::ENOTDIR)
        }
    })
}

impl<'a> PolicyBuilder<'a> {
    pub(super) fn new(settings: &'a Settings, host: &'a Host, protection: Protection) -> Self {
        let policy = Policy {
            view: View::default(),
            caller_uid: host.caller.uid,
            workdir: PathBuf::new(),
            environment: Environment::new(),
            protection,
            warnings: Vec::new(),
            tool_warnings: Vec::new(),
            generated: Vec::new(),
            stripped: Vec::new(),
            is_offline: !settings.shares_host_network() && settings.network.allow_hosts.is_none(),
            denies_hosts: !settings.network.deny_hosts.is_empty(),
            git: ProtectedGit::default(),
            stand_ins: PathMap::default(),
            homes: Homes::default(),
            hidden: HiddenPaths::default(),
            protected: PathMap::default(),
            unneeded_mounts: PathMap::default(),
        };
        Self {
            settings,
            host,
            policy,
            symlink_chains: Vec::new(),
            sources: PathMap::default(),
            scratch: None,
            named_caches: Vec::new(),
            git_config: None,
        }
    }

    pub(crate) fn note_symlinks(&mut self, what: &'static str, path: &Path, steps: Vec<PathBuf>) {
        if !steps.is_empty() {
            self.symlink_chains.push(SymlinkChain {
                what,
                path: path.into(),
                steps,
            });
        }
    }

    pub(crate) fn holds_home(&self, path: &Path) -> bool {
        path == Path::new("/")
            || self
                .policy
                .homes
                .all
                .iter()
                .any(|home| rest_below(home, path).is_some())
    }

    pub(super) fn warn(&mut self, warning: Warning) {
        if !self.policy.warnings.contains(&warning) {
            self.policy.warnings.push(warning);
        }
    }

    /// The working directory on the host, if there is one. It is checked when it is shown.
    pub(super) fn real_workdir(&self) -> Option<PathBuf> {
        let lookup = self.host.files.lookup(self.settings.workdir.as_ref()?);
        (lookup.is_dir() && lookup.path != Path::new("/")).then_some(lookup.path)
    }

    /// Follows a host path that `what` names, and records the symlinks that it crosses for the last checks.
    pub(super) fn lookup_configured(&mut self, what: &'static str, path: &Path) -> Lookup {
        let lookup = self.host.files.lookup(path);
        self.note_symlinks(what, path, lookup.steps.clone());
        lookup
    }
}
