//! Covers each hidden path that the view still shows with an empty file or directory.

use crate::policy::builder::PolicyBuilder;
use crate::policy::guards::masks;
use crate::policy::view::{Kind, Node};

impl PolicyBuilder<'_> {
    pub(crate) fn mask_hidden_paths(&mut self) {
        let view = &mut self.policy.view;
        let mut needed = masks(view, &self.policy.hidden);
        needed.sort_by(|left, right| left.0.as_os_str().cmp(right.0.as_os_str()));
        for (place, mut mask) in needed {
            // A mask further up may have covered this one since.
            if !matches!(
                view.nodes.nearest(&place),
                Some((
                    _,
                    Node {
                        kind: Kind::Host { .. } | Kind::Proc,
                        ..
                    }
                ))
            ) {
                continue;
            }
            // What is mounted below was named on purpose, and needs a mount point.
            if view.nodes.below(&place).next().is_some() {
                mask.kind = Kind::Private { writable: false };
            }
            view.insert(place, mask);
        }
    }
}
