//! The layers that a sandbox without namespaces gets, and the gaps that it always has.

use crate::error::{Error, ErrorKind, Result};
use crate::host::{Host, kernel};
use crate::policy::gap::{Gap, describe_abi};
use crate::policy::protection::{Protection, ReadOnlyProc, SCOPES_ABI, SOCKET_RULES_ABI};
use crate::settings::Settings;

/// The first Landlock ABI that can keep a file from being truncated.
const OLDEST_ABI: u32 = 3;

#[derive(Debug, thiserror::Error)]
#[error(
    "`isolation` \"landlock\" needs Landlock ABI 3 to keep files from being truncated, and this kernel has {}; boot Linux 6.2 or newer with `landlock` in its `lsm=` list, or use \"namespaces\"",
    describe_abi(*.0)
)]
struct TooOld(u32);

pub(super) fn choose(settings: &Settings, host: &Host) -> Result<Protection> {
    let abi = kernel::landlock_abi()?;
    if abi < OLDEST_ABI {
        return Err(Error::new(ErrorKind::Unavailable, TooOld(abi)));
    }
    Ok(Protection {
        has_mounts: false,
        has_loopback: false,
        own_network: !settings.shares_host_network(),
        seccomp: true,
        nested_userns: false,
        nested_mounts: false,
        landlock_abi: abi,
        file_rules: true,
        scopes: abi >= SCOPES_ABI,
        socket_rules: abi >= SOCKET_RULES_ABI,
        is_machine_root: kernel::is_machine_root(host.caller.uid)?,
        masks_sockets: false,
        read_only_proc: Some(ReadOnlyProc::WithoutNamespaces),
        gaps: vec![
            Gap::FileNames,
            Gap::ProcessList,
            Gap::ListeningSockets,
            Gap::TmpSize,
            Gap::DeviceNodes,
        ],
    })
}
