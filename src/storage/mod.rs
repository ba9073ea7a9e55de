//! What bellglass keeps on disk, for a running sandbox and between runs.

mod fill;
pub(crate) mod lasting;
pub(crate) mod locked_dir;
mod remove_tree;
pub(crate) mod state_dir;
