//! The mounts that take access away (masks, read-only mounts and pins), and those that a running sandbox must regain.

use std::path::{Path, PathBuf};

use super::hidden::{Class, HiddenPaths};
use super::origin::Origin;
use super::resolved::Policy;
use super::view::{Kind, Mode, Node, View};
use crate::host::{End, Meta, PathMap, ancestors, joined, parent, rest_below};

/// The masks that `view` needs to keep `hidden` out of sight.
pub(super) fn masks(view: &View, hidden: &HiddenPaths) -> Vec<(PathBuf, Node)> {
    let mut masks = Vec::new();
    for (path, hidden) in hidden.iter() {
        let Some(End::Present(meta)) = &hidden.end else {
            continue;
        };
        let mask = Node::new(
            Kind::Mask {
                is_dir: meta.is_dir(),
            },
            Origin::Hidden(hidden.holds),
        );
        for (place, node) in view.places(path) {
            let is_whole_node = view.nodes.get(&place).is_some();
            let stays_open = match (node.origin, hidden.class) {
                (origin, Class::Socket) => origin.opens_sockets() || node.changes_host(),
                // Only `reveal`, and what lies in it, gets as far as naming a hidden file.
                (Origin::Named(_), Class::ControlSocket | Class::Revealable) => is_whole_node,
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
pub(super) fn unpinned_above<'a>(view: &'a View, path: &'a Path) -> impl Iterator<Item = &'a Path> {
    let root = view
        .above(path)
        .filter(|(_, node)| node.changes_host())
        .map(|(root, _)| root.as_os_str().len());
    ancestors(path)
        .skip(1)
        .take_while(move |dir| root.is_some_and(|root| dir.as_os_str().len() > root))
}

/// A guard that a running sandbox needs at some path, and may have lost.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Guard {
    Mask,
    /// A mount of the sandbox's own over a host directory. If the kernel has detached it, a mask takes its place.
    Cover,
    ReadOnly,
    Pin,
}

impl Policy {
    /// A directory that the settings name, which `running` shows but which is no longer at its path on the host.
    pub(crate) fn replaced_since<'a>(&self, running: &'a Self) -> Option<&'a Path> {
        let mut named = running
            .view
            .nodes
            .iter()
            .filter(|(_, node)| matches!(node.origin, Origin::Named(_)));
        named
            .find(|(dest, node)| self.has_lost(dest, node))
            .map(|(dest, _)| dest)
    }

    /// A mount follows its directory wherever the host moves it, even into a credential store's place.
    fn has_lost(&self, dest: &Path, shown: &Node) -> bool {
        let Kind::Host { meta, .. } = &shown.kind else {
            return false;
        };
        let is_same = |now: &Meta| (now.device, now.inode) == (meta.device, meta.inode);
        meta.is_dir()
            && !matches!(self.view.nodes.get(dest), Some(Node { kind: Kind::Host { meta, .. }, .. }) if is_same(meta))
    }

    /// Whether a guard at `path` may be left out if the path cannot be reached, since then no command can reach it.
    pub(crate) fn may_skip_guard(&self, path: &Path) -> bool {
        !self.view.lies_in_writable_root(path)
    }

    /// The host path that would show at `place` without the mount there.
    pub(crate) fn host_path_under(&self, place: &Path) -> PathBuf {
        if let Some((dest, node)) = self.view.above(place)
            && let (Kind::Host { source, .. }, Some(rest)) = (&node.kind, rest_below(place, dest))
        {
            return joined(source, rest);
        }
        place.into()
    }

    /// The host paths that only a read-only mount of themselves keeps a command from writing.
    pub(crate) fn read_only_in_writable_roots(&self) -> impl Iterator<Item = (&Path, Meta)> {
        let nodes = self.view.nodes.iter();
        nodes.filter_map(|(dest, node)| match (&node.kind, node.origin) {
            (
                Kind::Host {
                    source,
                    meta,
                    mode: Mode::ReadOnly,
                },
                Origin::Protect | Origin::Named(_),
            ) if self.view.lies_in_writable_root(dest) && self.host_path_under(dest) == *source => {
                Some((source.as_path(), *meta))
            }
            _ => None,
        })
    }

    /// Every guard that a sandbox which was built as `running` must have for this newer policy to hold, parents first.
    pub(crate) fn guards_for(&self, running: &Self) -> PathMap<Guard> {
        let mut shown = running.view.clone();
        let mut guards = PathMap::default();
        for (dest, node) in running.view.nodes.iter() {
            let is_listed =
                running.view.lies_in_made_directory(dest) && self.view.lies_in_made_directory(dest);
            if is_listed && self.has_lost(dest, node) {
                guards.insert(dest.into(), Guard::Mask);
            }
            // The kernel detaches a mount on a host file when the host replaces that file, and what is below it shows again.
            if running
                .view
                .above(dest)
                .is_some_and(|(_, above)| matches!(above.kind, Kind::Host { .. }))
            {
                match (&node.kind, node.origin) {
                    (Kind::Mask { .. }, _) if running.stand_ins.get(dest).is_some() => {
                        guards.insert(dest.into(), Guard::Cover)
                    }
                    (Kind::Mask { .. }, _) => guards.insert(dest.into(), Guard::Mask),
                    (Kind::File { .. }, Origin::Hidden(_)) => {
                        guards.insert(dest.into(), Guard::Cover)
                    }
                    // Only the host's interfaces lie below it, and nothing can replace it.
                    (Kind::Private { .. }, _) if dest.starts_with("/sys") => {}
                    (Kind::Private { .. }, _) => guards.insert(dest.into(), Guard::Cover),
                    (
                        Kind::Host {
                            mode: Mode::ReadOnly,
                            ..
                        },
                        _,
                    ) => guards.insert(dest.into(), Guard::ReadOnly),
                    _ => {}
                }
                if matches!(node.origin, Origin::Pin(_)) {
                    guards.get_or_insert(dest.into(), Guard::Pin);
                    shown.nodes.remove(dest);
                }
            }
        }
        for (path, ()) in self.protected.iter() {
            let writable = shown
                .places(path)
                .into_iter()
                .filter(|(_, node)| node.changes_host());
            writable.for_each(|(place, _)| guards.insert(place, Guard::ReadOnly));
        }
        masks(&shown, &self.hidden)
            .into_iter()
            .for_each(|(place, _)| guards.insert(place, Guard::Mask));
        // The git audit looks for an absent file by its path, so the directories above it must stay where they are.
        let mut watched = Vec::new();
        for (_, absent) in self.git.absent.iter() {
            if let Some((dir, name)) = parent(&absent.first).zip(absent.first.file_name()) {
                watched.extend(shown.places(dir).iter().map(|(place, _)| place.join(name)));
            }
        }
        let held = guards.iter().map(|(path, _)| path);
        let pins: Vec<PathBuf> = held
            .chain(watched.iter().map(PathBuf::as_path))
            .flat_map(|path| unpinned_above(&shown, path))
            .map(Path::to_owned)
            .collect();
        for pin in pins {
            guards.get_or_insert(pin, Guard::Pin);
        }
        guards
    }
}
