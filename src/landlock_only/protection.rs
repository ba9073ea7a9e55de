//! `isolation = "landlock"`: which settings a sandbox without namespaces can hold, and where it is weaker.

use std::path::PathBuf;

use super::grants::Grants;
use crate::error::{Error, ErrorKind, Result};
use crate::host::{Host, kernel};
use crate::policy::layers::{Protection, SCOPES_ABI, SOCKET_RULES_ABI, describe};
use crate::settings::{Landlock, Root, Settings};

/// The first Landlock ABI that can keep a file from being truncated.
const SOLE_WALL_ABI: u32 = 3;

/// Each line starts with its subject, by which `doctor` sorts it.
const ALWAYS_WEAKER: &[&str] = &[
    "file names: hidden directories cannot be listed, but a path that is known can be looked up or watched",
    "process list: /proc is the host's, so its processes' command lines and status show, and to root the kernel's statistics",
    "listening sockets: where Unix sockets are allowed, a command can listen on an abstract name of the host's, offline too",
    "tmp_mb: TMPDIR is a private directory on the host's /tmp, whose size has no limit of its own",
    "device nodes: one that lies outside /dev can be opened like any file",
];

#[derive(Debug, thiserror::Error)]
pub(crate) enum Unheld {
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

impl From<Unheld> for Error {
    fn from(unheld: Unheld) -> Self {
        Self::new(ErrorKind::Settings, unheld)
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "`isolation` \"landlock\" needs Landlock ABI 3 to keep files from being truncated, and this kernel has {}; boot Linux 6.2 or newer with `landlock` in its `lsm=` list, or use \"namespaces\"",
    describe(*.0)
)]
struct TooOld(u32);

fn refuse_unheld_settings(settings: &Settings) -> std::result::Result<(), Unheld> {
    const ONLY_ADDS: &str = "Landlock cannot close a part of a writable root";
    const OWN_NETWORK: &str = "it needs a network namespace";
    let network = &settings.network;
    let usual_tmp_mb = Settings::default().preset(settings.preset).tmpfs_mb();
    let unheld = [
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
        ("allow_hosts", network.allow_hosts.is_some(), OWN_NETWORK),
        ("relays", !network.relays.is_empty(), OWN_NETWORK),
        ("publish", !network.publish.is_empty(), OWN_NETWORK),
    ];
    unheld
        .into_iter()
        .find(|&(_, is_set, _)| is_set)
        .map_or(Ok(()), |(key, _, why)| Err(Unheld::Setting { key, why }))
}

impl Protection {
    pub(crate) fn on_shared_host(settings: &Settings, host: &Host) -> Result<Self> {
        refuse_unheld_settings(settings)?;
        let abi = kernel::landlock_abi();
        if abi < SOLE_WALL_ABI {
            return Err(Error::new(ErrorKind::Unavailable, TooOld(abi)));
        }
        Ok(Self {
            // Nothing is open until the view has been turned into grants.
            grants: Some(Grants::default()),
            own_network: !settings.shares_host_network(),
            seccomp: true,
            nested_userns: false,
            nested_mounts: false,
            landlock_abi: abi,
            file_rules: true,
            scopes: abi >= SCOPES_ABI,
            socket_rules: abi >= SOCKET_RULES_ABI,
            is_machine_root: kernel::is_machine_root(host.caller.uid),
            not_enforced: ALWAYS_WEAKER.iter().map(ToString::to_string).collect(),
        })
    }
}
