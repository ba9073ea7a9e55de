//! What a running sandbox keeps on disk.

mod fill;
pub(crate) mod locked_dir;
mod remove_tree;
pub(crate) mod state_dir;
