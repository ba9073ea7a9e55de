//! Makes protected paths read-only wherever they lie in a writable root.

use crate::error::Result;
use crate::host::Entry;
use crate::policy::builder::PolicyBuilder;
use crate::policy::origin::{Origin, Setting};
use crate::policy::refusal::Refusal;
use crate::policy::resolved::Policy;
use crate::policy::view::{Kind, Mode, Node};

impl PolicyBuilder<'_> {
    pub(crate) fn protect_paths(&mut self) -> Result<()> {
        for path in &self.settings.protect {
            let lookup = self.lookup_configured("the `protect` path", path);
            lookup.found().map_err(|cause| Refusal::Unusable {
                key: Setting::Protect,
                path: path.clone(),
                cause,
            })?;
            self.policy.protected.insert(lookup.path, ());
        }
        let Policy {
            view, protected, ..
        } = &mut self.policy;
        for (path, ()) in protected.iter() {
            let Entry::Present(meta) = self.host.files.entry(path) else {
                continue;
            };
            let writable = view
                .places(path)
                .into_iter()
                .filter(|(_, node)| node.changes_host())
                .map(|(place, _)| place);
            for place in writable.collect::<Vec<_>>() {
                view.insert(
                    place,
                    Node::host(path.into(), meta, Mode::ReadOnly, Origin::Protect),
                );
            }
        }
        for (dest, node) in view.nodes.iter_mut() {
            if let Kind::Host {
                source,
                mode: mode @ Mode::Writable,
                ..
            } = &mut node.kind
                && protected
                    .nearest(source)
                    .or(protected.nearest(dest))
                    .is_some()
            {
                *mode = Mode::ReadOnly;
            }
        }
        Ok(())
    }
}
