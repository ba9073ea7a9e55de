//! Turns a view into Landlock's terms, for a sandbox that has no mounts of its own.
//!
//! A rule opens all that lies below it, and nothing can be taken back. So a directory that holds a closed path is
//! granted entry by entry.

use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::shared_host::Unheld;
use crate::error::Result;
use crate::host::{End, Entry, FileKind, Meta, PathMap, Snapshot, ancestors, parent, rest_below};
use crate::policy::view::{Kind, Mode, Node, Rule, View};
use crate::policy::{Access, Draft, Explanation, Policy};

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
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
pub(crate) struct Grants(PathMap<Grant>);

impl Grants {
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Path, &Grant)> {
        self.0.iter()
    }

    fn reach(&self, path: &Path) -> Option<Reach> {
        self.0.covering(path).map(|(_, grant)| grant.reach).reduce(|most, next| if next > most { next } else { most })
    }

    /// A path that these grants open and `newer` would not, as far as the hidden paths of its policy go.
    fn first_exposed<'a>(&self, files: &Snapshot, newer: &'a Policy) -> Option<&'a Path> {
        let present = newer.hidden.iter().filter_map(|(path, hidden)| match hidden.end {
            Some(End::Present(meta)) => Some((path, meta.is_dir())),
            Some(End::Blocked { .. }) => Some((path, true)),
            _ => None,
        });
        let is_still_there = |(path, grant): &(&Path, &Grant)| matches!(files.entry(path), Entry::Present(now) if now.inode == grant.meta.inode);
        let allowed = |path| newer.protection.grants.as_ref().and_then(|grants| grants.reach(path));
        let is_exposed = |&(path, is_dir): &(&'a Path, bool)| {
            let mut given = self.0.covering(path).filter(is_still_there).map(|(_, grant)| grant.reach);
            given.any(|reach| Some(reach) > allowed(path) && (is_dir || reach > Reach::List))
        };
        present.into_iter().find(is_exposed).map(|(path, _)| path)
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
            if self.split.binary_search(&(grant.meta.device, grant.meta.inode)).is_err() {
                self.grants.insert(path.into(), grant);
            }
            return;
        }
        if self.closed.below(path).all(|(_, holds_names)| !holds_names) {
            self.grants.insert(path.into(), Grant { reach: Reach::List, opens_sockets: false, ..grant });
        }
        let listing = self.files.list(path);
        // A symlink needs no rule: it is judged where it leads.
        for (name, _) in listing.as_deref().unwrap_or_default().iter().filter(|(_, is_link)| !is_link) {
            let entry = path.join(name);
            if let (None, Entry::Present(meta)) = (self.view.nodes.get(&entry), self.files.entry(&entry)) {
                self.open_around(&entry, Grant { meta, is_named: false, ..grant });
            }
        }
    }
}

impl Draft<'_> {
    pub(in crate::policy) fn grant_in_place_of_mounts(&mut self) -> Result<()> {
        if self.policy.protection.grants.is_none() {
            return Ok(());
        }
        self.policy.view.nodes.iter().try_for_each(|(path, node)| self.check_node(path, node))?;
        self.check_outputs()?;
        self.policy.protection.grants = Some(self.grants());
        // The launch names the private directory instead.
        let (files, view) = (&self.host.files, &self.policy.view);
        let is_usable = |dir: &Path| dir.is_absolute() && view.can_write(&files.trace(dir).path);
        self.policy.environment.retain(|name, value| name != OsStr::new("TMPDIR") || is_usable(value.as_ref()));
        Ok(())
    }

    fn check_node(&self, path: &Path, node: &Node) -> std::result::Result<(), Unheld> {
        let unheld = |key, why| Err(Unheld::Path { key, path: path.into(), why });
        match (&node.kind, node.rule, self.policy.view.above(path)) {
            (Kind::Host { source, .. }, Rule::Named(key), _) if source != path => {
                unheld(key, "without mounts a path shows only at its own, real place")
            }
            (Kind::Host { meta, .. }, Rule::Named(key), _)
                if meta.kind == FileKind::Socket && !self.policy.protection.socket_rules =>
            {
                unheld(key, "before Landlock ABI 9 no Unix socket can be opened, since they cannot be told apart")
            }
            (Kind::Mask { .. }, _, Some((_, Node { kind: Kind::Proc, .. }))) => unheld("hide", "/proc is the host's"),
            (_, rule, Some((root, above))) if above.changes_host() && !node.changes_host() => {
                let what = match rule {
                    Rule::Hidden(holds) => holds.into(),
                    Rule::Protect => "named by `protect`".into(),
                    Rule::Named(key) => format!("made read-only by `{key}`"),
                    Rule::Home => "HOME, whose dot entries stay closed".into(),
                    _ => "closed in every sandbox".into(),
                };
                let root = self.policy.view.nodes.covering(root).filter(|(_, node)| !matches!(node.rule, Rule::Pin(_)));
                let root = root.map(|(root, _)| root).max_by_key(|root| root.as_os_str().len()).unwrap_or(path);
                Err(Unheld::InWritableRoot { path: path.into(), what, root: root.into() })
            }
            _ => Ok(()),
        }
    }

    fn check_outputs(&self) -> std::result::Result<(), Unheld> {
        let can_be_moved = |output: &&PathBuf| ancestors(output).skip(2).any(|dir| self.policy.view.can_write(dir));
        let why = "a command could replace the directory that holds it, unless that is the top of a writable root";
        let movable = self.settings.outputs.iter().find(can_be_moved);
        movable.map_or(Ok(()), |path| Err(Unheld::Path { key: "--report", path: path.clone(), why }))
    }

    fn grants(&self) -> Grants {
        let (view, files) = (&self.policy.view, &self.host.files);
        let closed = self.closed_paths();
        let identity =
            |dir| if let Entry::Present(meta) = files.entry(dir) { Some((meta.device, meta.inode)) } else { None };
        let mut split: Vec<_> = closed.iter().flat_map(|(path, _)| ancestors(path)).filter_map(identity).collect();
        split.sort_unstable();
        split.dedup();
        let mut granting = Granting { view, files, closed, split, grants: PathMap::default() };
        let is_online = !self.policy.protection.own_network;
        for (path, node) in view.nodes.iter() {
            let is_named = matches!(node.rule, Rule::Named(_));
            match (&node.kind, files.entry(path)) {
                (Kind::Host { source, meta, mode }, _) => {
                    let reach = if *mode == Mode::ReadOnly { Reach::Read } else { Reach::Write };
                    let opens_sockets =
                        is_online || node.changes_host() || (node.rule.opens_sockets() && parent(path).is_some());
                    granting.open_around(source, Grant { meta: *meta, reach, opens_sockets, is_named });
                }
                (Kind::Proc, Entry::Present(meta)) => {
                    granting
                        .grants
                        .insert(path.into(), Grant { meta, reach: Reach::Read, opens_sockets: false, is_named });
                }
                _ => {}
            }
        }
        Grants(granting.grants)
    }

    fn closed_paths(&self) -> PathMap<bool> {
        let mut closed = PathMap::default();
        for (path, node) in self.policy.view.nodes.iter().filter(|(_, node)| !matches!(node.kind, Kind::Host { .. })) {
            closed.insert(path.into(), node.kind != Kind::Mask { is_dir: false });
        }
        // What cannot be looked at now might be there, and the permissions that stand in the way can change.
        for (path, hidden) in self.policy.hidden.files.iter() {
            if matches!(hidden.end, Some(End::Blocked { .. })) {
                closed.insert(path.into(), true);
            }
        }
        closed
    }
}

/// How far below a hidden path a moved file is looked for. A browser's profile is too large to search whole.
const SEARCH_DEPTH: usize = 2;

/// The first path at or below `path` whose device and inode are among `wanted`.
fn find_inode(path: &Path, wanted: &[(u64, u64)], depth: usize) -> Option<PathBuf> {
    let status = path.symlink_metadata().ok()?;
    if wanted.contains(&(status.dev(), status.ino())) {
        return Some(path.into());
    }
    let depth = depth.checked_sub(1).filter(|_| status.is_dir())?;
    path.read_dir().ok()?.flatten().find_map(|entry| find_inode(&entry.path(), wanted, depth))
}

impl Grants {
    /// A rule follows its inode, so what the host has moved to a place that `newer` closes is still open there.
    fn first_moved_into_hiding(&self, files: &Snapshot, newer: &Policy) -> Option<PathBuf> {
        let has_left = |(path, grant): &(&Path, &Grant)| !matches!(files.entry(path), Entry::Present(now) if now.inode == grant.meta.inode);
        let moved: Vec<_> =
            self.iter().filter(has_left).map(|(_, grant)| (grant.meta.device, grant.meta.inode)).collect();
        let open = newer.protection.grants.as_ref().filter(|_| !moved.is_empty())?;
        let layouts = newer.view.nodes.iter().filter(|(_, node)| node.rule == Rule::Home && node.is_made_directory());
        let entries =
            layouts.flat_map(|(dir, _)| dir.read_dir().into_iter().flatten().flatten()).map(|entry| entry.path());
        let denied = entries.filter(|path| newer.view.nodes.get(path).is_none());
        let closed = newer.hidden.files.iter().map(|(path, _)| path.to_owned()).chain(denied);
        closed
            .filter_map(|path| find_inode(&path, &moved, SEARCH_DEPTH))
            .find(|path| open.reach(path) < Some(Reach::Read))
    }
}

impl Policy {
    /// A hidden path of the `newer` policy that this one's rules, which cannot be changed, leave open.
    pub(crate) fn first_exposed(&self, files: &Snapshot, newer: &Self) -> Option<PathBuf> {
        let grants = self.protection.grants.as_ref()?;
        grants.first_exposed(files, newer).map(Path::to_owned).or_else(|| grants.first_moved_into_hiding(files, newer))
    }

    /// The device and inode of the working directory.
    pub(crate) fn workdir_identity(&self) -> Option<(u64, u64)> {
        let Kind::Host { meta, .. } = &self.view.nodes.get(&self.workdir)?.kind else { return None };
        Some((meta.device, meta.inode))
    }

    pub(in crate::policy) fn explain_by_grants(&self, grants: &Grants, files: &Snapshot, path: &Path) -> Explanation {
        let trace = files.trace(path);
        let real = match &trace.end {
            End::Missing { first } if rest_below(&trace.path, first).is_none() => first,
            _ => &trace.path,
        };
        let with_mounts = self.explain_by_view(files, real);
        let node = self.view.nodes.nearest(real).map(|(_, node)| node);
        let is_stand_in = node.is_some_and(|node| {
            matches!(node.rule, Rule::Base | Rule::RuntimeDir) && !matches!(node.kind, Kind::Host { .. })
        });
        let (access, rule) = match (grants.reach(real), with_mounts.access) {
            (Some(Reach::Write), _) => (Access::Writable, with_mounts.rule),
            (Some(Reach::Read), _) if is_stand_in => (Access::ReadOnly, "the host's own, with its processes".into()),
            (Some(Reach::Read), _) => (Access::ReadOnly, with_mounts.rule),
            _ if is_stand_in => (Access::Hidden, "the host's own; TMPDIR names a private directory".into()),
            (_, Access::Hidden) => (Access::Hidden, with_mounts.rule),
            (Some(Reach::List), _) if trace.is_dir() => (Access::ReadOnly, with_mounts.rule),
            _ if trace.is_dir() && grants.0.below(real).next().is_some() => {
                (Access::ReadOnly, "its entries are judged one by one, and it cannot be listed".into())
            }
            _ if trace.meta().is_none() => (Access::ReadOnly, with_mounts.rule),
            _ => (Access::Hidden, "no Landlock rule can open it without opening a hidden path".into()),
        };
        let rule = if trace.steps.is_empty() { rule } else { format!("{rule} (it leads to {:?})", trace.path) };
        Explanation { path: path.into(), access, rule }
    }
}
