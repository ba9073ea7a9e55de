//! The settings resolved against the host: which path is hidden, read-only or writable, and by which rule.
//!
//! Nothing here changes the host, so `explain` and the launch can both rely on it.

pub(crate) mod base;
pub(crate) mod caches;
pub(crate) mod checks;
pub(crate) mod description;
pub(crate) mod devices;
pub(crate) mod environment;
pub(crate) mod explain;
pub(crate) mod gap;
pub(crate) mod git;
pub(crate) mod guards;
pub(crate) mod hidden;
pub(crate) mod home;
pub(crate) mod layers;
pub(crate) mod lists;
pub(crate) mod patterns;
pub(crate) mod place;
pub(crate) mod refusal;
pub(crate) mod shown;
pub(crate) mod view;

use std::path::{Path, PathBuf};

use nix::errno::Errno;

pub use description::Description;
pub use explain::{Access, Explanation};
use hidden::HiddenPaths;
use home::Homes;
use layers::Protection;
use refusal::{MAX_MOUNTS, Refusal};
use view::View;

use crate::error::Result;
use crate::host::{Environment, Host, Lookup, Meta, PathMap};
use crate::settings::Settings;

#[derive(Debug)]
pub(crate) struct Policy {
    pub(crate) view: View,
    pub(crate) caller_uid: u32,
    /// Where commands start, as a path inside.
    pub(crate) workdir: PathBuf,
    pub(crate) environment: Environment,
    pub(crate) protection: Protection,
    pub(crate) warnings: Vec<String>,
    /// The sandbox has no way out to any network.
    pub(crate) is_offline: bool,
    pub(crate) git: git::ProtectedGit,
    /// By the place of each mask that covers tracked files: what git is to find there.
    pub(crate) stand_ins: PathMap<Vec<git::StandIn>>,
    pub(crate) homes: Homes,
    pub(crate) hidden: HiddenPaths,
    /// Real host paths that stay read-only.
    pub(crate) protected: PathMap<()>,
}

/// A policy while it is being worked out.
pub(crate) struct PolicyBuilder<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) host: &'a Host,
    pub(crate) policy: Policy,
    /// Paths whose way must not be changeable, which only the finished view can tell.
    ways: Vec<checks::Way>,
    /// Real host paths that the settings show.
    sources: PathMap<()>,
    /// Where `scratch` is inside.
    scratch: Option<PathBuf>,
}

impl Policy {
    /// Judges anchored settings against the host.
    pub(crate) fn resolve(
        settings: &Settings,
        host: &Host,
        protection: Protection,
    ) -> Result<Self> {
        let has_mounts = protection.has_mounts;
        let asked = settings.binds.len()
            + settings.reveal.len()
            + settings.hide.len()
            + settings.protect.len();
        within_mount_limit(asked)?;
        let policy = Self {
            view: View::default(),
            caller_uid: host.caller.uid,
            workdir: PathBuf::new(),
            environment: Environment::new(),
            protection,
            warnings: Vec::new(),
            is_offline: !settings.shares_host_network() && settings.network.allow_hosts.is_none(),
            git: git::ProtectedGit::default(),
            stand_ins: PathMap::default(),
            homes: Homes::default(),
            hidden: HiddenPaths::default(),
            protected: PathMap::default(),
        };
        let mut builder = PolicyBuilder {
            settings,
            host,
            policy,
            ways: Vec::new(),
            sources: PathMap::default(),
            scratch: None,
        };

        builder.find_homes();
        builder.find_hidden_paths()?;
        if settings.has_private_caches() {
            builder.hide_credentials_in_moved_caches();
        }
        builder.hide_matching_paths()?;
        builder.find_allowed_units();

        // Each of these wins over those before it.
        builder.show_base()?;
        if has_mounts {
            builder.copy_ssh_drop_ins();
        }
        if settings.protects_git() {
            builder.open_git_directory()?;
        }
        builder.show_named_paths()?;
        if settings.has_private_caches() {
            builder.show_private_caches();
        }
        builder.mask_hidden_paths();
        if settings.protects_git() {
            builder.keep_git_files()?;
        }
        builder.keep_protected_paths()?;
        builder.pin_directories();

        within_mount_limit(
            builder
                .policy
                .view
                .nodes
                .iter()
                .filter(|(_, node)| node.is_mount())
                .count(),
        )?;
        builder.check_that_nothing_can_be_planted()?;
        builder.limit_nesting()?;
        builder.compose_environment();
        builder.advise_tools();
        if has_mounts {
            builder.keep_masks_from_git()?;
        }
        Ok(builder.policy)
    }
}

fn within_mount_limit(count: usize) -> Result<()> {
    if count > MAX_MOUNTS {
        Err(Refusal::TooManyMounts { count }.into())
    } else {
        Ok(())
    }
}

/// The directory at the end of `lookup`, or the error that entering it would give.
fn directory_at(lookup: &Lookup) -> std::result::Result<Meta, Errno> {
    lookup.found().and_then(|meta| {
        if meta.is_dir() {
            Ok(meta)
        } else {
            Err(Errno::ENOTDIR)
        }
    })
}

impl PolicyBuilder<'_> {
    fn warn(&mut self, warning: impl std::error::Error) {
        let text = warning.to_string();
        if !self.policy.warnings.contains(&text) {
            self.policy.warnings.push(text);
        }
    }

    /// The working directory on the host, if there is one. It is judged when it is shown.
    fn real_workdir(&self) -> Option<PathBuf> {
        let lookup = self.host.files.lookup(self.settings.workdir.as_ref()?);
        (lookup.is_dir() && lookup.path != Path::new("/")).then_some(lookup.path)
    }

    /// Follows a host path that `what` names, and notes its way for the last checks.
    fn lookup_configured(&mut self, what: &'static str, path: &Path) -> Lookup {
        let lookup = self.host.files.lookup(path);
        self.note_way(what, path, lookup.steps.clone());
        lookup
    }
}
