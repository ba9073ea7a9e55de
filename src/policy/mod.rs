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
use crate::host::{Environment, Host, Meta, PathMap, Trace};
use crate::settings::Settings;

#[derive(Debug)]
pub(crate) struct Policy {
    pub(crate) view: View,
    /// Where commands start, as a path inside.
    pub(crate) workdir: PathBuf,
    pub(crate) environment: Environment,
    pub(crate) protection: Protection,
    pub(crate) warnings: Vec<String>,
    /// The sandbox has no way out to any network.
    pub(crate) is_offline: bool,
    pub(crate) git: git::GitWatch,
    /// By the place of each mask that covers tracked files: what git is to find there.
    pub(crate) stand_ins: PathMap<Vec<git::StandIn>>,
    /// What was made on disk for the caches and those masks. Empty until the launch.
    pub(crate) stock: crate::plan::backing_dirs::Stock,
    pub(crate) homes: Homes,
    pub(crate) hidden: HiddenPaths,
    /// Real host paths that stay read-only.
    pub(crate) protected: PathMap<()>,
}

/// A policy while it is being worked out.
pub(crate) struct Draft<'a> {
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
    pub(crate) fn resolve(settings: &Settings, host: &Host) -> Result<Self> {
        let asked = settings.binds.len()
            + settings.reveal.len()
            + settings.hide.len()
            + settings.protect.len();
        within_mount_limit(asked)?;
        let policy = Self {
            view: View::default(),
            workdir: PathBuf::new(),
            environment: Environment::new(),
            protection: Protection::choose(settings, host)?,
            warnings: Vec::new(),
            is_offline: !settings.shares_host_network() && settings.network.allow_hosts.is_none(),
            git: git::GitWatch::default(),
            stand_ins: PathMap::default(),
            stock: crate::plan::backing_dirs::Stock::default(),
            homes: Homes::default(),
            hidden: HiddenPaths::default(),
            protected: PathMap::default(),
        };
        let mut draft = Draft {
            settings,
            host,
            policy,
            ways: Vec::new(),
            sources: PathMap::default(),
            scratch: None,
        };

        draft.find_homes();
        draft.find_hidden_paths()?;
        if settings.has_private_caches() {
            draft.hide_credentials_in_moved_caches();
        }
        draft.hide_matching_paths()?;
        draft.find_allowed_units();

        // Each of these wins over those before it.
        draft.show_base()?;
        if settings.protects_git() {
            draft.open_git_directory()?;
        }
        draft.show_named_paths()?;
        if settings.has_private_caches() {
            draft.show_private_caches();
        }
        draft.mask_hidden_paths();
        if settings.protects_git() {
            draft.keep_git_files()?;
        }
        draft.keep_protected_paths()?;
        draft.pin_directories();

        within_mount_limit(
            draft
                .policy
                .view
                .nodes
                .iter()
                .filter(|(_, node)| node.is_mount())
                .count(),
        )?;
        draft.check_that_nothing_can_be_planted()?;
        draft.limit_nesting()?;
        draft.compose_environment();
        draft.advise_tools();
        draft.keep_masks_from_git()?;
        draft.grant_in_place_of_mounts()?;
        Ok(draft.policy)
    }
}

fn within_mount_limit(count: usize) -> Result<()> {
    if count > MAX_MOUNTS {
        Err(Refusal::TooManyMounts { count }.into())
    } else {
        Ok(())
    }
}

/// The directory at the end of `trace`, or the error that entering it would give.
fn directory_at(trace: &Trace) -> std::result::Result<Meta, Errno> {
    trace.found().and_then(|meta| {
        if meta.is_dir() {
            Ok(meta)
        } else {
            Err(Errno::ENOTDIR)
        }
    })
}

impl Draft<'_> {
    fn warn(&mut self, warning: impl std::error::Error) {
        let text = warning.to_string();
        if !self.policy.warnings.contains(&text) {
            self.policy.warnings.push(text);
        }
    }

    /// The working directory on the host, if there is one. It is judged when it is shown.
    fn real_workdir(&self) -> Option<PathBuf> {
        let trace = self.host.files.trace(self.settings.workdir.as_ref()?);
        (trace.is_dir() && trace.path != Path::new("/")).then_some(trace.path)
    }

    /// Follows a host path that `what` names, and notes its way for the last checks.
    fn trace_named(&mut self, what: &'static str, path: &Path) -> Trace {
        let trace = self.host.files.trace(path);
        self.note_way(what, path, trace.steps.clone());
        trace
    }
}
