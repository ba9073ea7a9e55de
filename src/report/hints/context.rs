//! What a hint is worked out from.

use std::ffi::OsString;
use std::path::Path;

use crate::backend::Backend;
use crate::host::Environment;
use crate::limits::TreeLimits;
use crate::policy::Policy;
use crate::report::remedies::Remedies;
use crate::settings::CommandLimits;

/// One command and the sandbox that it ran in.
pub(crate) struct HintContext<'a> {
    pub(crate) policy: &'a Policy,
    pub(crate) backend: &'a Backend,
    pub(crate) environment: &'a Environment,
    pub(crate) tree_limits: &'a TreeLimits,
    /// The caller's own hard limit.
    pub(crate) hard_cpu_seconds: u64,
    /// The program, then its arguments.
    pub(crate) words: &'a [OsString],
    pub(crate) limits: &'a CommandLimits,
    /// Where the command started.
    pub(crate) directory: &'a Path,
}

impl HintContext<'_> {
    pub(super) fn is_landlock_only(&self) -> bool {
        matches!(self.backend, Backend::LandlockOnly(_))
    }

    pub(super) fn remedies(&self) -> Remedies<'_> {
        Remedies {
            policy: self.policy,
            backend: self.backend,
            environment: self.environment,
        }
    }
}
