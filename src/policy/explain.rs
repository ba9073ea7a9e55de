//! Says what a command can do with a path, and why, from the view that the launch uses.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};

use super::origin::{Origin, Setting};
use super::resolved::Policy;
use super::view::{Kind, Mode, Node};
use crate::host::{End, FileKind, Lookup, PathMap, Snapshot, rest_below};

/// What a command can do with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Access {
    /// What the host has there is absent or masked.
    Hidden,
    /// It can be read, as far as its permissions allow, and not changed or created.
    ReadOnly,
    /// It can be changed or created, as far as its permissions allow.
    Writable,
}

impl fmt::Display for Access {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Hidden => "hidden",
            Self::ReadOnly => "read-only",
            Self::Writable => "writable",
        })
    }
}

/// The verdict on one path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// The path, made absolute.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    /// What a command can do with it.
    pub access: Access,
    /// Why, in prose.
    pub rule: String,
}

pub(crate) fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}

impl Explanation {
    pub(crate) fn at_end_of(lookup: &Lookup, path: &Path, access: Access, rule: String) -> Self {
        let is_direct = lookup.steps.is_empty() || lookup.path == path;
        let rule = if is_direct {
            rule
        } else {
            format!("{rule} (it leads to {:?})", lookup.path)
        };
        Self {
            path: path.into(),
            access,
            rule,
        }
    }
}

/// Whatever lies past a gap cannot be reached, even by `..`, so there the gap decides.
pub(crate) fn decisive_path(lookup: &Lookup) -> &Path {
    match &lookup.end {
        End::Missing { first } if rest_below(&lookup.path, first).is_none() => first,
        _ => &lookup.path,
    }
}

fn verdict_of(node: &Node) -> (Access, String) {
    let named = |key| match key {
        Setting::Workdir => "the working directory".to_owned(),
        key => format!("named by `{key}`"),
    };
    let access = match node.kind {
        Kind::Host {
            mode: Mode::Writable | Mode::Device | Mode::Cache,
            ..
        }
        | Kind::Private { writable: true }
        | Kind::Terminals => Access::Writable,
        _ if matches!(node.origin, Origin::Hidden(_)) => Access::Hidden,
        _ => Access::ReadOnly,
    };
    let rule = match (&node.kind, node.origin) {
        (_, Origin::Hidden(holds)) => holds.into(),
        (Kind::Private { writable: true }, _) => {
            "private and empty; gone when the sandbox ends".into()
        }
        (_, Origin::Cache) => {
            "a private cache: the host's files show, and writes never reach them".into()
        }
        (
            Kind::Host {
                mode: Mode::Device, ..
            },
            _,
        ) => "a device".into(),
        (Kind::Proc, _) => "shows only the sandbox's processes".into(),
        (_, Origin::Base | Origin::RuntimeDir) => "the sandbox's own".into(),
        (_, Origin::Root | Origin::Rebuilt) => "the root file system is read-only".into(),
        (
            Kind::Host {
                mode: Mode::Writable,
                ..
            },
            Origin::Home,
        ) => "HOME lies in a writable root".into(),
        (Kind::Private { .. } | Kind::Dir, Origin::Home) => {
            "shows only the entries that are allowed".into()
        }
        (_, Origin::Home) => "shown from HOME".into(),
        (_, Origin::Named(key)) => named(key),
        (_, Origin::Pin(key)) => format!("{}; cannot be renamed", named(key)),
        (_, Origin::Protect) => "protected".into(),
    };
    (access, rule)
}

/// For a path in `/proc/self/fd`, which is where `/dev/stdout` and its like lead.
fn verdict_on_descriptor(path: &Path) -> Option<(Access, &'static str)> {
    let number: u32 = rest_below(path, "/proc/self/fd".as_ref())?
        .to_str()?
        .parse()
        .ok()?;
    Some(match number {
        0 => (Access::ReadOnly, "the command's standard input"),
        1 => (Access::Writable, "the command's standard output"),
        2 => (Access::Writable, "the command's standard error"),
        _ => (Access::Hidden, "a command inherits no descriptor above 2"),
    })
}

impl Policy {
    /// Corrects `verdict` for what the policy does not control: a command's descriptors, and the host's read-only mounts.
    pub(crate) fn explain_among(
        &self,
        read_only: &PathMap<bool>,
        files: &Snapshot,
        verdict: Explanation,
    ) -> Explanation {
        let path = &verdict.path;
        let lookup = self.view.lookup(files, path);
        if let Some((access, rule)) = verdict_on_descriptor(&lookup.path) {
            return Explanation::at_end_of(&lookup, path, access, rule.into());
        }
        // A read-only mount does not stop a write to a pipe, a socket or a device.
        let is_stored = lookup
            .meta()
            .is_none_or(|meta| matches!(meta.kind, FileKind::Directory | FileKind::Regular));
        if verdict.access == Access::Writable
            && is_stored
            && let Some((host_path, _)) = self
                .view
                .source_of(&lookup.path)
                .filter(|(_, node)| node.changes_host())
            && let Some((mount, true)) = read_only.nearest(&host_path)
        {
            let rule = format!("the host has mounted {mount:?} read-only");
            return Explanation::at_end_of(&lookup, path, Access::ReadOnly, rule);
        }
        verdict
    }

    /// The verdict on an absolute path, with symlinks followed as they would be inside.
    pub(crate) fn explain_by_view(&self, files: &Snapshot, path: &Path) -> Explanation {
        let lookup = self.view.lookup(files, path);
        let decisive = decisive_path(&lookup);
        let (access, rule) = match self.view.nodes.nearest(decisive) {
            Some((_, node)) if lookup.meta().is_some() => verdict_of(node),
            Some((_, node)) => self.verdict_on_absent(files, decisive, node),
            None => (Access::Hidden, "outside the root".into()),
        };
        Explanation::at_end_of(&lookup, path, access, rule)
    }

    /// `path` does not exist inside, and `node` is the nearest above it.
    fn verdict_on_absent(&self, files: &Snapshot, path: &Path, node: &Node) -> (Access, String) {
        let is_opened = |hidden: &Path| match &node.kind {
            Kind::Host { source, mode, .. } => {
                *mode == Mode::Writable || rest_below(source, hidden).is_some()
            }
            _ => false,
        };
        let on_host = files.lookup(path).meta().is_some();
        let is_private = node.kind == Kind::Private { writable: true };
        let host_path = self.view.host_path(path);
        if let Some((_, hidden)) = self
            .hidden
            .covering(&host_path)
            .find(|(hidden, _)| !is_opened(hidden) && (on_host || !is_private))
        {
            return (Access::Hidden, hidden.holds.into());
        }
        let is_layout = node.origin == Origin::Home && node.is_made_directory() && !is_private;
        if is_layout && let Some(home_entry) = self.homes.denied_entry(path) {
            return (
                Access::Hidden,
                format!("not an allowed entry of HOME; `home_allow` {home_entry:?} would show it"),
            );
        }
        match node.kind {
            Kind::Host { .. } | Kind::Proc => verdict_of(node),
            _ if on_host && is_private => (
                Access::Hidden,
                "the sandbox has a private, empty directory there".into(),
            ),
            _ if on_host && !matches!(node.origin, Origin::Hidden(_)) => {
                (Access::Hidden, "the sandbox does not show it".into())
            }
            _ => verdict_of(node),
        }
    }
}
