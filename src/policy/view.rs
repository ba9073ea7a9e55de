//! The file tree as a command will see it: a map from paths inside to what is mounted or made there.

use std::path::{Path, PathBuf};

use super::origin::Origin;
use crate::host::{Entry, Lookup, Meta, PathMap, Snapshot, joined, lookup, parent, rest_below};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Node {
    pub(crate) kind: Kind,
    pub(crate) origin: Origin,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Kind {
    /// A host path with all that lies below it.
    Host {
        source: PathBuf,
        meta: Meta,
        mode: Mode,
    },
    /// A tmpfs. A read-only one holds nothing but the nodes below it.
    Private {
        writable: bool,
    },
    /// A directory, file or symlink made on a tmpfs.
    Dir,
    File {
        content: Vec<u8>,
    },
    Link {
        target: PathBuf,
    },
    /// An empty read-only directory or file that covers a host path.
    Mask {
        is_dir: bool,
    },
    Proc,
    Terminals,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mode {
    ReadOnly,
    Writable,
    /// A device node that may be opened.
    Device,
    /// Writable through an overlay, so that the host's copy never changes.
    Cache,
}

impl Mode {
    pub(crate) fn writable_if(writable: bool) -> Self {
        if writable {
            Self::Writable
        } else {
            Self::ReadOnly
        }
    }
}

impl Node {
    pub(crate) fn new(kind: Kind, origin: Origin) -> Self {
        Self { kind, origin }
    }

    pub(crate) fn host(source: PathBuf, meta: Meta, mode: Mode, origin: Origin) -> Self {
        Self {
            kind: Kind::Host { source, meta, mode },
            origin,
        }
    }

    /// Whether a write here reaches the host.
    pub(crate) fn changes_host(&self) -> bool {
        matches!(
            self.kind,
            Kind::Host {
                mode: Mode::Writable,
                ..
            }
        )
    }

    /// Whether entries directly below are made, and not found.
    pub(crate) fn is_made_directory(&self) -> bool {
        matches!(self.kind, Kind::Private { .. } | Kind::Dir)
    }

    pub(crate) fn is_mount(&self) -> bool {
        !matches!(self.kind, Kind::Dir | Kind::File { .. } | Kind::Link { .. })
    }
}

/// The deepest node at or above a path decides what is there.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct View {
    pub(crate) nodes: PathMap<Node>,
    /// For each host path that was shown at other paths, those paths. Some may have been covered since.
    elsewhere: PathMap<Vec<PathBuf>>,
}

impl View {
    pub(crate) fn insert(&mut self, dest: impl Into<PathBuf>, node: Node) {
        self.nodes.insert(dest.into(), node);
    }

    /// Mounts `node` at `dest`, which drops the nodes below.
    pub(crate) fn cover(&mut self, dest: &Path, node: Node) {
        self.cover_except(dest, node, |_, _| false);
    }

    /// Like `cover`, but the nodes that `stays` picks remain, with those below them.
    pub(crate) fn cover_except(
        &mut self,
        dest: &Path,
        node: Node,
        stays: impl Fn(&Path, &Node) -> bool,
    ) {
        let mut kept = PathMap::default();
        let mut covered = Vec::new();
        for (path, node) in self.nodes.below(dest) {
            if stays(path, node) {
                kept.insert(path.into(), ());
            } else if kept.nearest(path).is_none() {
                covered.push(path.to_owned());
            }
        }
        covered.iter().for_each(|path| self.nodes.remove(path));
        if let Kind::Host { source, .. } = &node.kind
            && source != dest
        {
            self.elsewhere
                .get_or_insert(source.clone(), Vec::new())
                .push(dest.into());
        }
        self.insert(dest, node);
    }

    /// The node that holds the mount point or entry `path`, and where that node is.
    pub(crate) fn above(&self, path: &Path) -> Option<(&Path, &Node)> {
        self.nodes.nearest(parent(path)?)
    }

    /// Whether the entry `path` is in a host directory that a command can change.
    pub(crate) fn lies_in_writable_root(&self, path: &Path) -> bool {
        self.above(path)
            .is_some_and(|(_, above)| above.changes_host())
    }

    /// Whether the entry `path` is on a tmpfs of the sandbox's own.
    pub(crate) fn lies_in_made_directory(&self, path: &Path) -> bool {
        self.above(path)
            .is_some_and(|(_, above)| above.is_made_directory())
    }

    /// The host path that shows at `path`, and the node that shows it.
    pub(crate) fn source_of(&self, path: &Path) -> Option<(PathBuf, &Node)> {
        let (dest, node) = self.nodes.nearest(path)?;
        let Kind::Host { source, .. } = &node.kind else {
            return None;
        };
        Some((joined(source, rest_below(path, dest)?), node))
    }

    /// The host path that shows at `path`, or else the one that is left out there.
    pub(crate) fn host_path(&self, path: &Path) -> PathBuf {
        self.source_of(path)
            .map_or_else(|| path.into(), |(host_path, _)| host_path)
    }

    /// Every path inside at which the real host path `host_path` shows, each with the node that shows it.
    pub(crate) fn places(&self, host_path: &Path) -> Vec<(PathBuf, &Node)> {
        let moved = self
            .elsewhere
            .covering(host_path)
            .flat_map(|(source, dests)| {
                dests
                    .iter()
                    .filter_map(move |dest| Some(joined(dest, rest_below(host_path, source)?)))
            });
        let shown_at = |place: PathBuf| {
            let (found, node) = self.source_of(&place)?;
            (found.as_os_str() == host_path.as_os_str()).then_some((place, node))
        };
        std::iter::once(host_path.to_owned())
            .chain(moved)
            .filter_map(shown_at)
            .collect()
    }

    /// Whether a command can write the host file, or add to the host directory, `host_path`.
    pub(crate) fn can_write(&self, host_path: &Path) -> bool {
        self.places(host_path)
            .iter()
            .any(|(_, node)| node.changes_host())
    }

    /// Whether a command can create, rename or remove the host's directory entry `host_path`.
    pub(crate) fn can_replace(&self, host_path: &Path) -> bool {
        let Some((dir, name)) = parent(host_path).zip(host_path.file_name()) else {
            return false;
        };
        let places = self.places(dir);
        // The kernel keeps an entry in place if it is a mount point under any of its paths.
        places.iter().any(|(_, node)| node.changes_host())
            && places
                .iter()
                .all(|(place, _)| self.nodes.get(&place.join(name)).is_none())
    }

    /// What a command finds at `path`, with no symlink followed.
    pub(crate) fn entry(&self, files: &Snapshot, path: &Path) -> Entry {
        let Some((dest, node)) = self.nodes.nearest(path) else {
            return Entry::Missing;
        };
        let rest = rest_below(path, dest).filter(|rest| !rest.as_os_str().is_empty());
        match (&node.kind, rest) {
            (Kind::Host { meta, .. }, None) => Entry::Present(*meta),
            (Kind::Host { source, .. }, Some(rest)) => files.entry(&source.join(rest)),
            (Kind::Link { target }, None) => Entry::Link(target.clone()),
            (Kind::File { .. } | Kind::Mask { is_dir: false }, None) => {
                Entry::Present(Meta::MADE_FILE)
            }
            (_, None) => Entry::Present(Meta::MADE_DIRECTORY),
            (_, Some(_)) if self.nodes.below(path).next().is_some() => {
                Entry::Present(Meta::MADE_DIRECTORY)
            }
            (_, Some(_)) => Entry::Missing,
        }
    }

    /// Follows an absolute path as a command would.
    pub(crate) fn lookup(&self, files: &Snapshot, path: &Path) -> Lookup {
        lookup(Path::new("/"), path, |path| self.entry(files, path))
    }
}
