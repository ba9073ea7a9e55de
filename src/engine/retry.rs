//! When the pipeline runs again, and what it then does differently.

use std::borrow::Cow;

use nix::errno::Errno;

use super::launch_error::{LaunchError, Obstacle, has_changed};
use super::warning::LaunchWarning;
use crate::error::Error;
use crate::launch::{Failure, Step};
use crate::plan::mount::Action;
use crate::plan::{Plan, Proc};
use crate::settings::{Isolation, Settings};

/// How often a launch starts over because the host changed between the snapshot and the mounts.
const MAX_HOST_CHANGES: usize = 15;

/// Why a step of the pipeline did not finish.
pub(super) enum Interruption {
    Retry(Retry),
    Error(Error),
}

impl From<Error> for Interruption {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

pub(super) enum Retry {
    /// A path is no longer what the snapshot recorded.
    HostChanged,
    /// bellglass's state directory had to be created, and the policy must hide it.
    StateDirCreated,
    /// The kernel refuses a `/proc` that shows more than the caller's, which a container may have masked in part.
    ProcRefused,
    /// The overlay for all caches failed, as it does with a mount in HOME. Each cache may still get its own.
    SharedOverlayRefused,
    /// An outer sandbox has the only seccomp listener, which a draft can do without.
    ListenerRefused,
    /// The host refuses namespaces, and `isolation` is "auto".
    NamespacesRefused(Obstacle),
}

/// What one run of the pipeline asks for.
pub(super) struct Attempt<'a> {
    pub(super) settings: Cow<'a, Settings>,
    pub(super) proc: Proc,
    pub(super) may_share_overlay: bool,
    pub(super) serves_renames: bool,
    /// Why `settings` now ask for the Landlock-only backend.
    pub(super) fallback: Option<Obstacle>,
    host_changes: usize,
}

impl<'a> Attempt<'a> {
    pub(super) fn first(settings: &'a Settings) -> Self {
        Self {
            settings: Cow::Borrowed(settings),
            proc: Proc::Whole,
            may_share_overlay: true,
            serves_renames: settings.has_draft(),
            fallback: None,
            host_changes: 0,
        }
    }

    pub(super) fn adjust(&mut self, retry: Retry) {
        match retry {
            Retry::HostChanged => self.host_changes += 1,
            Retry::StateDirCreated => {}
            Retry::ProcRefused if self.proc == Proc::Whole => self.proc = Proc::ProcessesOnly,
            Retry::ProcRefused => self.proc = Proc::Empty,
            Retry::SharedOverlayRefused => self.may_share_overlay = false,
            Retry::ListenerRefused => self.serves_renames = false,
            Retry::NamespacesRefused(obstacle) => {
                self.settings.to_mut().isolation = Isolation::Landlock;
                self.fallback = Some(obstacle);
            }
        }
    }

    /// Decides whether a failed launch of `plan` is worth another attempt.
    pub(super) fn classify(&self, failure: Failure, plan: &Plan) -> Interruption {
        if failure.step == Step::Mount
            && let Some(mount) = plan.mounts.get(failure.index)
        {
            if mount.is_proc && failure.cause == Errno::EPERM {
                return Interruption::Retry(Retry::ProcRefused);
            } else if matches!(
                mount.action,
                Action::SharedOverlay { .. } | Action::FromSharedOverlay { .. }
            ) {
                return Interruption::Retry(Retry::SharedOverlayRefused);
            } else if has_changed(failure.cause) && self.host_changes < MAX_HOST_CHANGES {
                return Interruption::Retry(Retry::HostChanged);
            }
        }
        if failure.step == Step::Notify && failure.cause == Errno::EBUSY && self.serves_renames {
            return Interruption::Retry(Retry::ListenerRefused);
        }
        let error = LaunchError::in_plan(failure, &plan.mounts);
        match error.obstacle {
            Some(obstacle) if self.falls_back_from(obstacle) => {
                Interruption::Retry(Retry::NamespacesRefused(obstacle))
            }
            _ => Interruption::Error(error.into()),
        }
    }

    pub(super) fn falls_back_from(&self, obstacle: Obstacle) -> bool {
        self.settings.isolation == Isolation::Auto && obstacle.allows_fallback()
    }

    /// What the user should know about the retries that led here.
    pub(super) fn warning(&self) -> Option<LaunchWarning> {
        match (self.fallback, self.proc) {
            (Some(obstacle), _) => Some(LaunchWarning::FellBack(obstacle)),
            _ if self.settings.has_draft() && !self.serves_renames => {
                Some(LaunchWarning::NoRenames)
            }
            (None, Proc::Whole) => None,
            (None, Proc::ProcessesOnly) => Some(LaunchWarning::ProcHasOnlyProcesses),
            (None, Proc::Empty) => Some(LaunchWarning::ProcIsEmpty),
        }
    }
}
