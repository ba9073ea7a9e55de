//! Says what the Landlock grants let a command do with a path.

use std::path::Path;

use super::grants::{Grants, Reach};
use crate::host::Snapshot;
use crate::policy::explain::decisive_path;
use crate::policy::origin::Origin;
use crate::policy::view::Kind;
use crate::policy::{Access, Explanation, Policy};

impl Grants {
    /// The verdict on an absolute path.
    pub(crate) fn explain(&self, policy: &Policy, files: &Snapshot, path: &Path) -> Explanation {
        let lookup = files.lookup(path);
        let real = decisive_path(&lookup);
        let with_mounts = policy.explain_by_view(files, real);
        let node = policy.view.nodes.nearest(real).map(|(_, node)| node);
        let is_private_with_mounts = node.is_some_and(|node| {
            matches!(node.origin, Origin::Base | Origin::RuntimeDir)
                && !matches!(node.kind, Kind::Host { .. })
        });
        let (access, rule) = match (self.reach(real), with_mounts.access) {
            (Some(Reach::Write), _) => (Access::Writable, with_mounts.rule),
            (Some(Reach::Read), _) if is_private_with_mounts => (
                Access::ReadOnly,
                "the host's own, with its processes".into(),
            ),
            (Some(Reach::Read), _) => (Access::ReadOnly, with_mounts.rule),
            _ if is_private_with_mounts => (
                Access::Hidden,
                "the host's own; TMPDIR names a private directory".into(),
            ),
            (_, Access::Hidden) => (Access::Hidden, with_mounts.rule),
            (Some(Reach::List), _) if lookup.is_dir() => (Access::ReadOnly, with_mounts.rule),
            _ if lookup.is_dir() && self.has_any_below(real) => (
                Access::ReadOnly,
                "its entries are allowed one by one, and it cannot be listed".into(),
            ),
            _ if lookup.meta().is_none() => (Access::ReadOnly, with_mounts.rule),
            _ => (
                Access::Hidden,
                "no Landlock rule can open it without opening a hidden path".into(),
            ),
        };
        Explanation::at_end_of(&lookup, path, access, rule)
    }
}
