//! The settings resolved against the host: which path is hidden, read-only or writable, and why.
//!
//! `passes` builds a [`Policy`], whose core is the `view`. Nothing here changes the host, so `explain` and the launch
//! can both rely on it.

mod builder;
pub(crate) mod cache_dirs;
mod checks;
mod description;
pub(crate) mod explain;
pub(crate) mod gap;
pub(crate) mod git;
mod git_trust;
pub(crate) mod guards;
pub(crate) mod hidden;
mod homes;
pub(crate) mod lists;
mod mount_point;
pub(crate) mod origin;
mod passes;
pub(crate) mod programs;
pub(crate) mod protection;
pub(crate) mod refusal;
mod resolved;
pub(crate) mod tool_config;
pub(crate) mod variables;
pub(crate) mod view;
mod visible_secrets;
pub(crate) mod warning;

pub use description::Description;
pub use explain::{Access, Explanation};
pub(crate) use resolved::{GENERATED_DIR, Policy};
