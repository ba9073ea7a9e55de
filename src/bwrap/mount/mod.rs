//! The file tree: options become mount operations (`layout`), which are carried out (`apply`) in a new root (`tree`).

mod apply;
mod failure;
mod layout;
mod op;
mod tree;

use self::tree::NewRoot;
use super::diagnostics::Diagnostic;
use super::invocation::Invocation;

/// Builds the tree that the options ask for, and makes it this process's root. The umask must be 0.
pub(super) fn build_and_enter(invocation: &Invocation) -> Result<(), Diagnostic> {
    let steps = layout::mounts(invocation)?;
    let mut tree = NewRoot::create()?;
    for (index, step) in steps.iter().enumerate() {
        apply::apply(&mut tree, index, step).map_err(|why| failure::describe(step, why))?;
    }
    Ok(tree.enter()?)
}
