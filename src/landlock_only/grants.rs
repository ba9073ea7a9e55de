//! Turns a view into Landlock's terms, for a sandbox that has no mounts of its own.
//!
//! A rule opens all that lies below it, and nothing can be taken back. So a directory that holds a closed path is
//! granted entry by entry.

use std::path::Path;

use crate::host::{End, Entry, Meta, PathMap, Snapshot, ancestors, parent};
use crate::policy::Policy;
use crate::policy::origin::Origin;
use crate::policy::view::{Kind, Mode, View};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach {
    /// Only the names.
    List,
    Read,
    Write,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Grant {
    pub(crate) meta: Meta,
    pub(crate) reach: Reach,
    pub(crate) opens_sockets: bool,
    /// A setting asks for this very path, so the launch must not go on without it.
    pub(crate) is_named: bool,
}

/// By real host path. A path gets what any grant at or above it gives.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Grants(pub(crate) PathMap<Grant>);

impl Grants {
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Path, &Grant)> {
        self.0.iter()
    }

    pub(crate) fn insert(&mut self, path: &Path, grant: Grant) {
        self.0.insert(path.into(), grant);
    }

    pub(crate) fn reach(&self, path: &Path) -> Option<Reach> {
        self.0.covering(path).map(|(_, grant)| grant.reach).max()
    }

    pub(crate) fn has_any_below(&self, dir: &Path) -> bool {
        self.0.below(dir).next().is_some()
    }
}

struct Granting<'a> {
    view: &'a View,
    files: &'a Snapshot,
    /// The paths that no grant may cover, each with whether it holds names that must not show.
    closed: PathMap<bool>,
    /// Those and the directories above them. A rule follows its inode, so none may be made on another name for one.
    split: Vec<(u64, u64)>,
    grants: PathMap<Grant>,
}

impl Granting<'_> {
    /// Grants all that lies at and below `path` but for the closed paths and the view's other nodes.
    fn open_around(&mut self, path: &Path, grant: Grant) {
        if self.closed.get(path).is_some() {
            return;
        }
        if self.closed.below(path).next().is_none() {
            if self
                .split
                .binary_search(&(grant.meta.device, grant.meta.inode))
                .is_err()
            {
                self.grants.insert(path.into(), grant);
            }
            return;
        }
        if self.closed.below(path).all(|(_, holds_names)| !holds_names) {
            self.grants.insert(
                path.into(),
                Grant {
                    reach: Reach::List,
                    opens_sockets: false,
                    ..grant
                },
            );
        }
        let listing = self.files.list(path);
        // A symlink needs no rule: its target's rule applies.
        for (name, _) in listing
            .as_deref()
            .unwrap_or_default()
            .iter()
            .filter(|(_, is_link)| !is_link)
        {
            let entry = path.join(name);
            if let (None, Entry::Present(meta)) =
                (self.view.nodes.get(&entry), self.files.entry(&entry))
            {
                self.open_around(
                    &entry,
                    Grant {
                        meta,
                        is_named: false,
                        ..grant
                    },
                );
            }
        }
    }
}

impl Grants {
    pub(super) fn for_policy(policy: &Policy, files: &Snapshot) -> Self {
        let view = &policy.view;
        let closed = closed_paths(policy);
        let identity = |dir| {
            if let Entry::Present(meta) = files.entry(dir) {
                Some((meta.device, meta.inode))
            } else {
                None
            }
        };
        let mut split: Vec<_> = closed
            .iter()
            .flat_map(|(path, _)| ancestors(path))
            .filter_map(identity)
            .collect();
        split.sort_unstable();
        split.dedup();
        let mut granting = Granting {
            view,
            files,
            closed,
            split,
            grants: PathMap::default(),
        };
        let is_online = !policy.protection.own_network;
        for (path, node) in view.nodes.iter() {
            let is_named = matches!(node.origin, Origin::Named(_));
            match (&node.kind, files.entry(path)) {
                (Kind::Host { source, meta, mode }, _) => {
                    let reach = if *mode == Mode::ReadOnly {
                        Reach::Read
                    } else {
                        Reach::Write
                    };
                    let opens_sockets = is_online
                        || node.changes_host()
                        || (node.origin.opens_sockets() && parent(path).is_some());
                    granting.open_around(
                        source,
                        Grant {
                            meta: *meta,
                            reach,
                            opens_sockets,
                            is_named,
                        },
                    );
                }
                (Kind::Proc, Entry::Present(meta)) => {
                    let grant = Grant {
                        meta,
                        reach: Reach::Read,
                        opens_sockets: false,
                        is_named,
                    };
                    granting.grants.insert(path.into(), grant);
                }
                _ => {}
            }
        }
        Grants(granting.grants)
    }
}

/// The paths that no grant may cover, each with whether it holds names that must not show.
fn closed_paths(policy: &Policy) -> PathMap<bool> {
    let mut closed = PathMap::default();
    for (path, node) in policy
        .view
        .nodes
        .iter()
        .filter(|(_, node)| !matches!(node.kind, Kind::Host { .. }))
    {
        closed.insert(path.into(), node.kind != Kind::Mask { is_dir: false });
    }
    // What cannot be looked at now might be there, and the permissions that stand in the way can change.
    for (path, hidden) in policy.hidden.files.iter() {
        if matches!(hidden.end, Some(End::Blocked { .. })) {
            closed.insert(path.into(), true);
        }
    }
    closed
}
