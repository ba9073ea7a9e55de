//! The mounts that take something away: masks over hidden paths, protected paths, and the pins that hold both in place.

mod running;

use std::path::{Path, PathBuf};

use super::hidden::{Class, HiddenPaths};
use super::refusal::Refusal;
use super::view::{Kind, Mode, Node, Rule, View};
use super::{Policy, PolicyBuilder};
use crate::error::Result;
use crate::host::{End, Entry, PathMap, ancestors, parent};
pub(crate) use running::Guard;

/// The masks that `view` needs to keep `hidden` out of sight.
fn masks(view: &View, hidden: &HiddenPaths) -> Vec<(PathBuf, Node)> {
    let mut masks = Vec::new();
    for (path, hidden) in hidden.iter() {
        let Some(End::Present(meta)) = &hidden.end else {
            continue;
        };
        let mask = Node::new(
            Kind::Mask {
                is_dir: meta.is_dir(),
            },
            Rule::Hidden(hidden.holds),
        );
        for (place, node) in view.places(path) {
            let is_whole_node = view.nodes.get(&place).is_some();
            let stays_open = match (node.rule, hidden.class) {
                (rule, Class::Socket) => rule.opens_sockets() || node.changes_host(),
                // Only `reveal`, and what lies in it, gets as far as naming a hidden file.
                (Rule::Named(_), Class::ControlSocket | Class::Revealable) => is_whole_node,
                _ => false,
            };
            if !stays_open {
                masks.push((place, mask.clone()));
            }
        }
        if matches!(
            view.above(path),
            Some((
                _,
                Node {
                    kind: Kind::Proc,
                    ..
                }
            ))
        ) && hidden.class == Class::Revealable
        {
            masks.push((path.into(), mask));
        }
    }
    masks
}

/// The directories between `path` and the writable root that holds it.
fn unpinned_above<'a>(view: &'a View, path: &'a Path) -> impl Iterator<Item = &'a Path> {
    let root = view
        .above(path)
        .filter(|(_, node)| node.changes_host())
        .map(|(root, _)| root.as_os_str().len());
    ancestors(path)
        .skip(1)
        .take_while(move |dir| root.is_some_and(|root| dir.as_os_str().len() > root))
}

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
            // What is mounted below was named on purpose, and needs somewhere to stand.
            if view.nodes.below(&place).next().is_some() {
                mask.kind = Kind::Private { writable: false };
            }
            view.insert(place, mask);
        }
    }

    pub(crate) fn keep_protected_paths(&mut self) -> Result<()> {
        for path in &self.settings.protect {
            let lookup = self.lookup_configured("the `protect` path", path);
            lookup.found().map_err(|cause| Refusal::Unusable {
                key: "protect",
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
                    Node::host(path.into(), meta, Mode::ReadOnly, Rule::Protect),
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
            if let Some((source, root)) = view.origin(dir)
                && let Entry::Present(meta) = self.host.files.entry(&source)
            {
                let key = if let Rule::Named(key) = root.rule {
                    key
                } else {
                    "workdir"
                };
                pins.insert(
                    dir.into(),
                    Node::host(source, meta, Mode::Writable, Rule::Pin(key)),
                );
            }
        }
        pins.iter()
            .for_each(|(dir, pin)| view.insert(dir, pin.clone()));
    }
}
