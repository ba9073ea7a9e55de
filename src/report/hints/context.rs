//! What a hint is worked out from.

use crate::engine::command_spec::CommandSpec;
use crate::engine::instance::Instance;

/// One command and the sandbox that it ran in.
pub(crate) struct Case<'a> {
    pub(crate) instance: &'a Instance,
    pub(crate) request: &'a CommandSpec,
}

impl Case<'_> {
    pub(super) fn is_landlock_only(&self) -> bool {
        self.instance.policy.protection.grants.is_some()
    }
}
