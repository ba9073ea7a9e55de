//! What bellglass says about a command that has ended: hints, and the git audit.

pub(crate) mod git_audit;
pub(crate) mod hints;
pub(crate) mod remedies;
