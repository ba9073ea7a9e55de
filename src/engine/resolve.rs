//! The first step of the pipeline, which `explain` also uses on its own: settings become a policy and a backend.

use std::path::Path;

use super::launch_error::{LaunchError, Obstacle};
use super::retry::{Attempt, Retry};
use crate::backend::Backend;
use crate::error::{Error, Result};
use crate::host::Host;
use crate::launch::launch;
use crate::plan::Plan;
use crate::policy::programs::with_programs;
use crate::policy::{Description, Explanation, Policy};
use crate::settings::{Isolation, Settings};
use crate::storage::lasting;

#[derive(Debug, thiserror::Error)]
#[error("{}, so `isolation` \"auto\" fell back to \"landlock\": {error}", .obstacle.cause())]
struct FallbackFailed {
    obstacle: Obstacle,
    error: Error,
}

pub(super) fn resolve(attempt: &Attempt<'_>, host: &Host) -> Result<(Policy, Backend)> {
    Backend::resolve(&attempt.settings, host).map_err(|error| match attempt.fallback {
        Some(obstacle) => Error::new(error.kind(), FallbackFailed { obstacle, error }),
        None => error,
    })
}

/// Why this host would refuse a sandbox its namespaces. It launches an empty one to find out.
pub(crate) fn refusal_of_namespaces(settings: &Settings, host: &Host) -> Option<Obstacle> {
    let plan = Plan::trial(&host.caller, !settings.shares_host_network());
    LaunchError::in_plan(launch(&plan).err()?, &plan.mounts).obstacle
}

/// What a sandbox would get if it started now.
pub(crate) struct DryRun<'a> {
    attempt: Attempt<'a>,
    pub(crate) host: Host,
    policy: Policy,
    backend: Backend,
}

impl<'a> DryRun<'a> {
    pub(crate) fn new(settings: &'a Settings) -> Result<Self> {
        let (mut attempt, host) = (Attempt::first(settings), Host::now());
        if settings.isolation == Isolation::Auto
            && let Some(obstacle) = refusal_of_namespaces(settings, &host)
            && attempt.falls_back_from(obstacle)
        {
            attempt.adjust(Retry::NamespacesRefused(obstacle));
        }
        let (policy, backend) = resolve(&attempt, &host)?;
        Ok(Self {
            attempt,
            host,
            policy,
            backend,
        })
    }

    /// `path` is absolute.
    pub(crate) fn explain(&self, path: &Path) -> Result<Explanation> {
        let files = &self.host.files;
        let mut explanation = self.backend.explain(&self.policy, files, path);
        if let Some(preset) = self.attempt.settings.preset_naming(path) {
            explanation.rule += &format!(" (from {preset})");
        }
        files.if_known(Ok(explanation))
    }

    pub(crate) fn describe(&self) -> Result<Description> {
        let mut description =
            self.backend
                .describe(&self.policy, &self.attempt.settings, &self.host);
        description.warnings = self.warnings();
        let rules = self.attempt.settings.preset_rules.iter();
        description.presets = rules
            .map(|rule| format!("`{}` from {}", rule.key, rule.origin))
            .collect();
        self.host.files.if_known(Ok(description))
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        super::warning::render(&self.policy, self.attempt.warning())
    }
}

/// What is done once for all the sandboxes that have these settings.
pub(crate) fn prepare(settings: Settings) -> Result<Settings> {
    lasting::make_dirs_for(with_programs(settings.completed()?)?)
}
