//! A policy turned into kernel steps. A plan holds every string and buffer that the launch will need.

pub(crate) mod backing_dirs;
pub(crate) mod landlock;
pub(crate) mod mount;
mod mounts;
mod needs;
pub(crate) mod seccomp;
pub(crate) mod template;

use std::borrow::Cow;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::OnceLock;

use nix::sched::CloneFlags;

use crate::error::Result;
use crate::host::Caller;
use crate::policy::Policy;
use crate::policy::protection::Protection;
use backing_dirs::BackingDirs;
use mount::{Action, Dest, Mount};
pub(crate) use mounts::usual_file_systems;
pub(crate) use needs::{Export, Needs, Proc};
use seccomp::file_calls;

pub(crate) struct Plan {
    pub(crate) mode: LaunchMode,
    pub(crate) mounts: Vec<Mount>,
    /// What each mount with `export` set is for, in order.
    pub(crate) exports: Vec<Export>,
    /// TCP listeners to create in the new network namespace and hand to the caller.
    pub(crate) listeners: Vec<SocketAddr>,
    pub(crate) landlock: Option<landlock::Ruleset>,
    pub(crate) seccomp: Option<Cow<'static, [libc::sock_filter]>>,
    /// A second filter, whose listener is handed to the caller.
    pub(crate) notify_filter: Option<Vec<libc::sock_filter>>,
}

/// What the first process of a sandbox becomes.
pub(crate) enum LaunchMode {
    /// Init, as pid 1 of new namespaces.
    Namespaces(NamespaceSpec),
    /// The supervisor, in the caller's namespaces. It finds these at descriptors 3 and 4.
    LandlockOnly { supervisor_fds: [OwnedFd; 2] },
}

/// The part of a plan that is known before the policy is resolved.
#[derive(PartialEq)]
pub(crate) struct NamespaceSpec {
    namespaces: CloneFlags,
    /// One line each: the caller's ids stay what they are, and no others exist.
    pub(crate) uid_map: String,
    pub(crate) gid_map: String,
}

impl NamespaceSpec {
    pub(crate) fn new(caller: &Caller, own_network: bool) -> Self {
        let mut namespaces = CloneFlags::CLONE_NEWUSER
            | CloneFlags::CLONE_NEWNS
            | CloneFlags::CLONE_NEWPID
            | CloneFlags::CLONE_NEWIPC
            | CloneFlags::CLONE_NEWUTS
            | CloneFlags::CLONE_NEWCGROUP;
        namespaces.set(CloneFlags::CLONE_NEWNET, own_network);
        Self {
            namespaces,
            uid_map: format!("{0} {0} 1", caller.uid),
            gid_map: format!("{0} {0} 1", caller.gid),
        }
    }

    /// The first and the last group that exist inside.
    pub(crate) fn gid_range(&self) -> &str {
        self.gid_map.trim_end_matches('1').trim_end()
    }

    /// The `CLONE_NEW*` flags, and no others.
    pub(crate) fn namespaces(&self) -> CloneFlags {
        self.namespaces
    }
}

impl Plan {
    pub(crate) fn new(
        policy: &Policy,
        backing_dirs: &BackingDirs,
        caller: &Caller,
        needs: &Needs,
        in_template: Option<&template::PrivateMounts>,
    ) -> Result<Self> {
        let protection = &policy.protection;
        let landlock = landlock::Ruleset::new(protection)?;
        let handled = landlock.as_ref().map_or(0, landlock::Ruleset::handled);
        let (mounts, exports) = match in_template {
            Some(private) => private.with_exports(&needs.exports),
            None => mounts::of(policy, backing_dirs, needs, handled)?,
        };
        Ok(Self {
            mounts,
            exports,
            listeners: needs.listeners.clone(),
            landlock,
            seccomp: protection
                .seccomp
                .then(|| compiled_filter(protection).into()),
            notify_filter: (needs.trace || needs.renames).then(|| {
                file_calls::filter(file_calls::RENAMES.iter().chain(if needs.trace {
                    file_calls::OTHERS
                } else {
                    &[]
                }))
            }),
            ..Self::empty(LaunchMode::Namespaces(NamespaceSpec::new(
                caller,
                protection.own_network,
            )))
        })
    }

    /// The least that shows whether this host lets a sandbox have its namespaces: an empty root.
    pub(crate) fn trial(caller: &Caller, own_network: bool) -> Self {
        let root = Action::Fresh {
            kind: c"tmpfs",
            options: Vec::new(),
            flags: 0,
        };
        let mounts = vec![Mount::new(Dest::existing("/".as_ref()), root)];
        Self {
            mounts,
            ..Self::empty(LaunchMode::Namespaces(NamespaceSpec::new(
                caller,
                own_network,
            )))
        }
    }

    /// The Landlock ruleset, if it restricts files.
    pub(crate) fn file_rules(&self) -> Option<&landlock::Ruleset> {
        self.landlock
            .as_ref()
            .filter(|ruleset| ruleset.has_file_rules())
    }

    pub(crate) fn empty(mode: LaunchMode) -> Self {
        Self {
            mode,
            mounts: Vec::new(),
            exports: Vec::new(),
            listeners: Vec::new(),
            landlock: None,
            seccomp: None,
            notify_filter: None,
        }
    }
}

fn compiled_filter(
    &Protection {
        nested_userns,
        nested_mounts,
        ..
    }: &Protection,
) -> &'static [libc::sock_filter] {
    static FILTERS: [OnceLock<Vec<libc::sock_filter>>; 3] = [const { OnceLock::new() }; 3];
    let slot = &FILTERS[usize::from(nested_userns) + usize::from(nested_userns && nested_mounts)];
    if slot.get().is_none() {
        // Compiled outside the lock, so that a `fork` in another thread cannot copy it held.
        let _ = slot.set(seccomp::filter(seccomp::FilterOptions {
            nested_userns,
            nested_mounts,
        }));
    }
    slot.wait()
}
