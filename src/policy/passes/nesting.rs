//! Whether a sandbox inside the sandbox may have mounts of its own.
//!
//! The kernel keeps a file in place only while it is a mount point of the mount namespace that asks. From a namespace
//! of its own, a command could rename or replace whatever a mask, a pin or `protect` holds in a writable root.

use std::path::PathBuf;

use crate::error::{Error, ErrorKind, Result};
use crate::policy::builder::PolicyBuilder;
use crate::policy::gap::Gap;
use crate::policy::resolved::Policy;
use crate::policy::warning::Warning;

#[derive(Debug, thiserror::Error)]
#[error(
    "`nested_userns` with `seccomp` off would let a command replace {0:?}, which is guarded inside a writable root; set `seccomp` to true, or guard nothing there"
)]
struct Unguardable(PathBuf);

impl PolicyBuilder<'_> {
    pub(crate) fn limit_nesting(&mut self) -> Result<()> {
        let Policy {
            view,
            protection,
            warnings,
            ..
        } = &mut self.policy;
        if !protection.nested_userns && (protection.seccomp || protection.file_rules) {
            return Ok(());
        }
        let mut paths = view.nodes.iter().map(|(path, _)| path);
        let Some(path) = paths.find(|path| view.lies_in_writable_root(path)) else {
            return Ok(());
        };
        if !protection.nested_userns {
            protection.gaps.push(Gap::ReplaceableMount(path.into()));
        } else if protection.seccomp {
            protection.nested_mounts = false;
            warnings.push(Warning::NoNestedMounts(path.into()));
        } else {
            return Err(Error::new(ErrorKind::Settings, Unguardable(path.into())));
        }
        Ok(())
    }
}
