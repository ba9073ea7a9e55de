//! Refuses the settings and the policies that Landlock alone cannot enforce.

use std::path::{Path, PathBuf};

use crate::error::{Error, ErrorKind};
use crate::host::{FileKind, ancestors};
use crate::policy::Policy;
use crate::policy::origin::Origin;
use crate::policy::view::{Kind, Node};
use crate::settings::{Landlock, Root, Settings};

#[derive(Debug, thiserror::Error)]
pub(super) enum Unsupported {
    #[error(
        "`{key}` cannot be honoured with `isolation` \"landlock\": {why}; do without it, or use \"namespaces\" (`bellglass doctor` says how to get them)"
    )]
    Setting {
        key: &'static str,
        why: &'static str,
    },
    #[error(
        "`{key}` cannot be honoured for {path:?} with `isolation` \"landlock\": {why}; do without it, or use \"namespaces\" (`bellglass doctor` says how to get them)"
    )]
    Path {
        key: &'static str,
        path: PathBuf,
        why: &'static str,
    },
    #[error(
        "{path:?} ({what}) lies in the writable root {root:?}, and `isolation` \"landlock\" cannot close a part of one; move it out, make less writable, or use \"namespaces\""
    )]
    InWritableRoot {
        path: PathBuf,
        what: String,
        root: PathBuf,
    },
}

impl From<Unsupported> for Error {
    fn from(unsupported: Unsupported) -> Self {
        Self::new(ErrorKind::Settings, unsupported)
    }
}

pub(super) fn check_settings(settings: &Settings) -> Result<(), Unsupported> {
    const ONLY_ADDS: &str = "Landlock cannot close a part of a writable root";
    const OWN_NETWORK: &str = "it needs a network namespace";
    let network = &settings.network;
    let usual_tmp_mb = Settings::default().preset(settings.preset).tmpfs_mb();
    let unsupported = [
        ("secrets", !network.secrets.is_empty(), OWN_NETWORK),
        ("deny_hosts", !network.deny_hosts.is_empty(), OWN_NETWORK),
        (
            "draft",
            settings.draft.is_some(),
            "it needs an overlay mount",
        ),
        ("undoable", settings.undoable, "it needs an overlay mount"),
        (
            "landlock",
            settings.landlock == Landlock::Off,
            "it is off, and nothing else would guard the files",
        ),
        (
            "seccomp",
            settings.no_seccomp,
            "it is off, and nothing else would guard sockets and IPC",
        ),
        (
            "nested_userns",
            settings.nested_userns,
            "Landlock's file rules forbid mounting",
        ),
        (
            "root",
            settings.root != Root::Host,
            "another root needs a mount namespace",
        ),
        (
            "hide_patterns",
            !settings.hide_patterns.is_empty(),
            ONLY_ADDS,
        ),
        ("protect_git", settings.protects_git(), ONLY_ADDS),
        (
            "caches",
            settings.has_private_caches(),
            "private caches need a mount namespace",
        ),
        (
            "tmp_mb",
            ![0, usual_tmp_mb].contains(&settings.tmpfs_mb()),
            "a tmpfs needs a mount namespace",
        ),
        (
            "trace",
            settings.trace,
            "the supervisor has the only seccomp listener",
        ),
        ("allow_hosts", network.allow_hosts.is_some(), OWN_NETWORK),
        ("relays", !network.relays.is_empty(), OWN_NETWORK),
        ("publish", !network.publish.is_empty(), OWN_NETWORK),
    ];
    unsupported
        .into_iter()
        .find(|&(_, is_set, _)| is_set)
        .map_or(Ok(()), |(key, _, why)| {
            Err(Unsupported::Setting { key, why })
        })
}

pub(super) fn check_policy(policy: &Policy, settings: &Settings) -> Result<(), Unsupported> {
    for (path, node) in policy.view.nodes.iter() {
        check_node(policy, path, node)?;
    }
    check_outputs(policy, settings)
}

fn check_node(policy: &Policy, path: &Path, node: &Node) -> Result<(), Unsupported> {
    let unsupported = |key, why| {
        Err(Unsupported::Path {
            key,
            path: path.into(),
            why,
        })
    };
    match (&node.kind, node.origin, policy.view.above(path)) {
        (Kind::Host { source, .. }, Origin::Named(key), _) if source != path => unsupported(
            key.key(),
            "without mounts a path shows only at its own, real place",
        ),
        (Kind::Host { meta, .. }, Origin::Named(key), _)
            if meta.kind == FileKind::Socket && !policy.protection.socket_rules =>
        {
            unsupported(
                key.key(),
                "before Landlock ABI 9 no Unix socket can be opened, since they cannot be told apart",
            )
        }
        (
            Kind::Mask { .. },
            _,
            Some((
                _,
                Node {
                    kind: Kind::Proc, ..
                },
            )),
        ) => unsupported("hide", "/proc is the host's"),
        (_, origin, Some((root, above))) if above.changes_host() && !node.changes_host() => {
            let what = match origin {
                Origin::Hidden(holds) => holds.into(),
                Origin::Protect => "named by `protect`".into(),
                Origin::Named(key) => format!("made read-only by `{key}`"),
                Origin::Home => "HOME, whose dot entries stay closed".into(),
                _ => "closed in every sandbox".into(),
            };
            let unpinned = policy
                .view
                .nodes
                .covering(root)
                .find(|(_, node)| !matches!(node.origin, Origin::Pin(_)));
            let root = unpinned.map_or(path, |(root, _)| root);
            Err(Unsupported::InWritableRoot {
                path: path.into(),
                what,
                root: root.into(),
            })
        }
        _ => Ok(()),
    }
}

fn check_outputs(policy: &Policy, settings: &Settings) -> Result<(), Unsupported> {
    let can_be_moved = |output: &&PathBuf| {
        ancestors(output)
            .skip(2)
            .any(|dir| policy.view.can_write(dir))
    };
    let why = "a command could replace the directory that holds it, unless that is the top of a writable root";
    let movable = settings.outputs.iter().find(can_be_moved);
    movable.map_or(Ok(()), |path| {
        Err(Unsupported::Path {
            key: "--report",
            path: path.clone(),
            why,
        })
    })
}
