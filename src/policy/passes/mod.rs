//! The passes that build a policy, one in each file, and their order.
//!
//! A new rule about what is mounted where goes into the pass that it belongs to, or becomes a pass that `resolve` calls.
//! A path that only has to be hidden or shown is an entry in `lists`.

mod base;
mod caches;
mod devices;
mod environment;
mod git_masks;
mod git_protect;
mod hidden_paths;
mod homes;
mod linked;
mod masks;
mod named_paths;
mod nesting;
mod optional_stores;
mod outages;
mod own_network;
mod patterns;
mod pins;
mod protect;
mod tool_settings;

use super::builder::PolicyBuilder;
use super::protection::Protection;
use super::refusal::{MAX_MOUNTS, Refusal};
use super::resolved::Policy;
use crate::error::Result;
use crate::host::Host;
use crate::settings::Settings;

impl Policy {
    /// Resolves `settings`, whose paths are absolute, against the host. Fails if any read of it gave no answer.
    pub(crate) fn resolve(
        settings: &Settings,
        host: &Host,
        protection: Protection,
    ) -> Result<Self> {
        // A pass that meets a stalled or dead mount finds it empty. That holds only once it is covered, so they start over.
        loop {
            let outages = host.files.remote.outages().count();
            let policy = Self::run_passes(settings, host, protection.clone());
            host.files.check_probes()?;
            if host.files.remote.outages().count() == outages {
                return host.files.if_known(policy);
            }
        }
    }

    fn run_passes(settings: &Settings, host: &Host, protection: Protection) -> Result<Self> {
        let named = settings.binds.len()
            + settings.reveal.len()
            + settings.hide.len()
            + settings.protect.len();
        within_mount_limit(named)?;
        let has_mounts = protection.has_mounts;
        let mut builder = PolicyBuilder::new(settings, host, protection);

        // 1. Find what must stay hidden, so that no later pass shows it.
        builder.require_needed_mounts()?;
        builder.find_homes();
        builder.hide_failed_mounts();
        builder.find_hidden_paths()?;
        if settings.has_private_caches() {
            builder.hide_credentials_in_moved_caches();
        }
        builder.hide_matching_paths()?;
        builder.hide_optional_stores();
        builder.find_allowed_home_entries();

        // 2. Show paths. Each pass wins over those before it.
        builder.show_base()?;
        if has_mounts {
            builder.copy_ssh_drop_ins();
        }
        if settings.protects_git() {
            builder.open_git_directory()?;
        }
        builder.show_named_paths()?;
        let mut tool_files = Vec::new();
        if builder.has_host_root() {
            builder.show_linked_and_moved_entries();
            builder.show_gits_lists();
            tool_files = builder.read_tool_files();
        }
        if settings.has_private_caches() {
            builder.show_private_caches();
        }
        builder.show_state()?;

        // 3. Take away again, wherever step 2 showed too much. Pins come last, since they hold all other mounts.
        builder.mask_hidden_paths();
        // A draft is audited when it is applied.
        if settings.protects_git() && !settings.has_draft() {
            builder.protect_git_files()?;
        }
        if settings.guards_tool_files() && !settings.has_draft() {
            builder.protect_tool_files()?;
        }
        builder.protect_paths()?;
        builder.pin_directories();

        // 4. Check the finished view.
        builder.check_mount_count()?;
        builder.check_view()?;
        builder.limit_nesting()?;

        // 5. Tell the command's tools about it. This adds only variables and generated files.
        builder.compose_environment();
        builder.set_tool_defaults();
        builder.drop_failed_mounts_from_path()?;
        if has_mounts {
            builder.hide_masks_from_git()?;
            builder.describe_own_network();
        }
        if builder.has_host_root() {
            builder.carry_tool_settings(tool_files);
        }
        // Under a build any program may run.
        let is_build = settings.has_private_caches();
        let for_all = builder
            .policy
            .tool_warnings
            .extract_if(.., |found| is_build || found.programs.is_empty());
        for found in for_all.collect::<Vec<_>>() {
            builder.warn(found.warning);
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
