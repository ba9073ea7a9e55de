//! What a launch had to do without, because the host refused it.

use std::fmt;

use super::launch_error::Obstacle;
use crate::policy::Policy;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum LaunchWarning {
    /// `isolation = "auto"` got the Landlock-only backend.
    FellBack(Obstacle),
    ProcHasOnlyProcesses,
    ProcIsEmpty,
    NoRenames,
    CachesInUse,
}

impl LaunchWarning {
    pub(crate) fn detail(self) -> String {
        const MASKED: &str = "because this container covers parts of its own";
        match self {
            Self::FellBack(obstacle) => format!(
                "{}, so `isolation` fell back to \"landlock\", which is weaker",
                obstacle.cause()
            ),
            Self::ProcHasOnlyProcesses => format!("/proc shows only processes inside, {MASKED}"),
            Self::NoRenames => "a directory that the host has cannot be renamed in this draft, since an outer sandbox has the only seccomp listener".into(),
            Self::CachesInUse => "another sandbox is using this project's persistent caches, so this one has private ones".into(),
            Self::ProcIsEmpty => {
                format!("/proc is empty inside, and /dev/stdout and /dev/fd lead nowhere, {MASKED}")
            }
        }
    }

    pub(crate) fn remedy(self) -> &'static str {
        match self {
            Self::FellBack(_) => "`bellglass doctor` says where, and how to get namespaces",
            Self::NoRenames => "copy it instead, as `mv` does",
            Self::CachesInUse => "to share them, run both commands in one session",
            Self::ProcHasOnlyProcesses | Self::ProcIsEmpty => {
                "for a whole one, start the container with `--security-opt systempaths=unconfined`"
            }
        }
    }
}

impl fmt::Display for LaunchWarning {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}; {}", self.detail(), self.remedy())
    }
}

/// All of a sandbox's warnings, as text.
pub(super) fn render(policy: &Policy, from_launch: Option<LaunchWarning>) -> Vec<String> {
    let from_policy = policy.warnings.iter().map(ToString::to_string);
    from_policy
        .chain(from_launch.map(|warning| warning.to_string()))
        .collect()
}
