//! Mounts each directory between a writable root and a mount below it on itself, so that it cannot be renamed.

use std::path::PathBuf;

use crate::host::{Entry, PathMap, parent};
use crate::policy::builder::PolicyBuilder;
use crate::policy::guards::unpinned_above;
use crate::policy::origin::{Origin, Setting};
use crate::policy::view::{Mode, Node};

impl PolicyBuilder<'_> {
    /// Without pins a command could rename a directory above a mount, and the next run would look in the wrong place.
    pub(crate) fn pin_directories(&mut self) {
        let view = &mut self.policy.view;
        let mut held: Vec<PathBuf> = view.nodes.iter().map(|(dest, _)| dest.to_owned()).collect();
        for source in self
            .sources
            .iter()
            .map(|(source, ())| source)
            .chain(self.settings.outputs.iter().map(PathBuf::as_path))
        {
            let Some((dir, name)) = parent(source).zip(source.file_name()) else {
                continue;
            };
            held.extend(
                view.places(dir)
                    .into_iter()
                    .map(|(place, _)| place.join(name)),
            );
        }
        let mut pins = PathMap::default();
        for dir in held.iter().flat_map(|path| unpinned_above(view, path)) {
            if let Some((source, root)) = view.source_of(dir)
                && let Entry::Present(meta) = self.host.files.entry(&source)
            {
                let key = if let Origin::Named(key) = root.origin {
                    key
                } else {
                    Setting::Workdir
                };
                pins.insert(
                    dir.into(),
                    Node::host(source, meta, Mode::Writable, Origin::Pin(key)),
                );
            }
        }
        pins.iter()
            .for_each(|(dir, pin)| view.insert(dir, pin.clone()));
    }
}
