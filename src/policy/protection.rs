//! Which layers these settings get on this host, and what they then lack.

use crate::error::{Error, ErrorKind, Result};
use crate::host::{Host, kernel};
use crate::settings::{Landlock, Settings};

use super::gap::{Gap, NoLandlock, describe_abi};
use super::refusal::Refusal;

/// The first Landlock ABI that can allow renames between directories, without which file rules break ordinary work.
const FILE_RULES_ABI: u32 = 2;
pub(crate) const SCOPES_ABI: u32 = 6;
pub(crate) const SOCKET_RULES_ABI: u32 = 9;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Protection {
    /// The view will be built from mounts, so it may hold files that the host does not have.
    pub(crate) has_mounts: bool,
    /// An offline sandbox has a loopback interface of its own.
    pub(crate) has_loopback: bool,
    pub(crate) own_network: bool,
    pub(crate) seccomp: bool,
    pub(crate) nested_userns: bool,
    /// A nested sandbox may also make a mount namespace, and mount.
    pub(crate) nested_mounts: bool,
    /// The kernel's ABI if Landlock is in force at all, else 0.
    pub(crate) landlock_abi: u32,
    /// Landlock limits writes to the writable roots.
    pub(crate) file_rules: bool,
    /// Landlock keeps signals and abstract sockets inside.
    pub(crate) scopes: bool,
    /// Landlock refuses the host's pathname sockets.
    pub(crate) socket_rules: bool,
    pub(crate) is_machine_root: bool,
    /// The host's sockets have to be found and masked one by one.
    pub(crate) masks_sockets: bool,
    pub(crate) read_only_proc: Option<ReadOnlyProc>,
    pub(crate) gaps: Vec<Gap>,
}

/// Why `/proc` is read-only inside.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum ReadOnlyProc {
    #[error("for root; run bellglass as an ordinary user")]
    ForRoot,
    #[error("without namespaces; use `isolation = \"namespaces\"` and an ordinary user")]
    WithoutNamespaces,
}

#[derive(Debug, thiserror::Error)]
#[error("`landlock` is \"required\", but this kernel has {}; boot Linux 5.19 or newer with `landlock` in its `lsm=` list, or set `landlock` to \"auto\"", describe_abi(*.0))]
struct LandlockRequired(u32);

impl Protection {
    pub(crate) fn with_namespaces(settings: &Settings, host: &Host) -> Result<Self> {
        let own_network = !settings.shares_host_network();
        let forwards_ports =
            !settings.network.relays.is_empty() || !settings.network.publish.is_empty();
        if forwards_ports && !own_network {
            return Err(Refusal::RelayOnHostNetwork.into());
        }
        let abi = if settings.landlock == Landlock::Off {
            0
        } else {
            kernel::landlock_abi()?
        };
        if settings.landlock == Landlock::Required {
            if settings.nested_userns {
                return Err(Refusal::LandlockWithNesting.into());
            } else if abi < FILE_RULES_ABI {
                return Err(Error::new(ErrorKind::Unavailable, LandlockRequired(abi)));
            }
        }
        let file_rules = abi >= FILE_RULES_ABI && !settings.nested_userns;
        let scopes = abi >= SCOPES_ABI;
        let socket_rules = own_network && file_rules && abi >= SOCKET_RULES_ABI;
        let is_machine_root = kernel::is_machine_root(host.caller.uid)?;
        let mut protection = Self {
            has_mounts: true,
            has_loopback: true,
            own_network,
            seccomp: !settings.no_seccomp,
            nested_userns: settings.nested_userns,
            nested_mounts: settings.nested_userns,
            landlock_abi: if file_rules || scopes { abi } else { 0 },
            file_rules,
            scopes,
            socket_rules,
            is_machine_root,
            masks_sockets: own_network && !socket_rules,
            read_only_proc: is_machine_root.then_some(ReadOnlyProc::ForRoot),
            gaps: Vec::new(),
        };
        protection.list_gaps(settings, abi);
        Ok(protection)
    }

    fn list_gaps(&mut self, settings: &Settings, abi: u32) {
        let why = |needed: u32| match settings.landlock {
            Landlock::Off => NoLandlock::Off,
            _ if abi < needed => NoLandlock::OldAbi { needed, found: abi },
            _ => NoLandlock::NestedUserns,
        };
        if !self.seccomp {
            self.gaps.push(Gap::Seccomp);
        }
        if !self.file_rules {
            self.gaps.push(Gap::LandlockFileRules(why(FILE_RULES_ABI)));
        }
        if !self.own_network && !self.scopes {
            self.gaps.push(Gap::AbstractSockets(why(SCOPES_ABI)));
        }
        if self.masks_sockets {
            self.gaps.push(Gap::HostSockets(why(SOCKET_RULES_ABI)));
        }
    }
}
