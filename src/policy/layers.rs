//! Which layers these settings get on this host, and what they then lack.

mod nesting;

use crate::landlock_only::grants::Grants;

use crate::error::{Error, ErrorKind, Result};
use crate::host::{Host, kernel};
use crate::settings::{Isolation, Landlock, Settings};

use super::refusal::Refusal;

/// The first Landlock ABI that can allow renames between directories, without which file rules break ordinary work.
const FILE_RULES_ABI: u32 = 2;
pub(crate) const SCOPES_ABI: u32 = 6;
pub(crate) const SOCKET_RULES_ABI: u32 = 9;

#[derive(Debug, PartialEq)]
pub(crate) struct Protection {
    /// Without namespaces: the host paths that Landlock opens. All else is closed.
    pub(crate) grants: Option<Grants>,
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
    pub(crate) not_enforced: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
enum Lacking {
    #[error("Linux {0} is too old; bellglass needs 5.14 or newer, so upgrade the kernel")]
    OldKernel(String),
    #[error("`landlock` is \"required\", but this kernel has {}; boot Linux 5.19 or newer with `landlock` in its `lsm=` list, or set `landlock` to \"auto\"", describe(*.0))]
    Landlock(u32),
}

pub(crate) fn describe(abi: u32) -> String {
    if abi == 0 {
        "no Landlock".into()
    } else {
        format!("Landlock ABI {abi}")
    }
}

impl Protection {
    pub(crate) fn choose(settings: &Settings, host: &Host) -> Result<Self> {
        let release = kernel::release();
        if !kernel::is_supported(&release) {
            return Err(Error::new(
                ErrorKind::Unavailable,
                Lacking::OldKernel(release),
            ));
        }
        if settings.isolation == Isolation::Landlock {
            return Self::on_shared_host(settings, host);
        }
        let own_network = !settings.shares_host_network();
        let forwards_ports =
            !settings.network.relays.is_empty() || !settings.network.publish.is_empty();
        if forwards_ports && !own_network {
            return Err(Refusal::RelayOnHostNetwork.into());
        }
        let abi = if settings.landlock == Landlock::Off {
            0
        } else {
            kernel::landlock_abi()
        };
        if settings.landlock == Landlock::Required {
            if settings.nested_userns {
                return Err(Refusal::LandlockWithNesting.into());
            } else if abi < FILE_RULES_ABI {
                return Err(Error::new(ErrorKind::Unavailable, Lacking::Landlock(abi)));
            }
        }
        let file_rules = abi >= FILE_RULES_ABI && !settings.nested_userns;
        let scopes = abi >= SCOPES_ABI;
        let mut protection = Self {
            grants: None,
            own_network,
            seccomp: !settings.no_seccomp,
            nested_userns: settings.nested_userns,
            nested_mounts: settings.nested_userns,
            landlock_abi: if file_rules || scopes { abi } else { 0 },
            file_rules,
            scopes,
            socket_rules: own_network && file_rules && abi >= SOCKET_RULES_ABI,
            is_machine_root: kernel::is_machine_root(host.caller.uid),
            not_enforced: Vec::new(),
        };
        protection.list_gaps(settings, abi);
        Ok(protection)
    }

    /// Whether the host's sockets have to be found and masked one by one.
    pub(crate) fn masks_sockets(&self) -> bool {
        self.own_network && !self.socket_rules && self.grants.is_none()
    }

    fn list_gaps(&mut self, settings: &Settings, abi: u32) {
        let why = |needed: u32| match settings.landlock {
            Landlock::Off => "`landlock` is off".into(),
            _ if abi < needed => format!(
                "this needs Landlock ABI {needed}, and the kernel has {}",
                describe(abi)
            ),
            _ => "Landlock's file rules would forbid what `nested_userns` allows".to_owned(),
        };
        if !self.seccomp {
            self.not_enforced.push("seccomp: `seccomp` is off".into());
        }
        if !self.file_rules {
            self.not_enforced
                .push(format!("landlock file rules: {}", why(FILE_RULES_ABI)));
        }
        if !self.own_network && !self.scopes {
            self.not_enforced.push(format!(
                "abstract sockets: the host's stay reachable; {}",
                why(SCOPES_ABI)
            ));
        }
        if self.masks_sockets() {
            let gap = "host sockets: only those bound to an absolute path at launch are masked";
            self.not_enforced
                .push(format!("{gap}; {}", why(SOCKET_RULES_ABI)));
        }
    }
}
