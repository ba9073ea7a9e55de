//! What bellglass says about a command that has ended: hints, the git audit and the trace.

pub(crate) mod git_audit;
pub(crate) mod hints;
pub(crate) mod remedies;
pub(crate) mod trace;
