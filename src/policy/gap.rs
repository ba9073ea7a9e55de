//! The protections that a sandbox lacks. The report lists them as `not_enforced`.

use std::fmt;
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Gap {
    Seccomp,
    LandlockFileRules(NoLandlock),
    AbstractSockets(NoLandlock),
    HostSockets(NoLandlock),
    /// This masked or protected path could be renamed from a nested mount namespace.
    ReplaceableMount(PathBuf),
    /// `cpus` is only an affinity mask.
    CpuQuota,
    // Every Landlock-only sandbox has the rest.
    FileNames,
    ProcessList,
    ListeningSockets,
    TmpSize,
    DeviceNodes,
}

/// Why Landlock does not close a gap.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum NoLandlock {
    #[error("`landlock` is off")]
    Off,
    #[error("this needs Landlock ABI {needed}, and the kernel has {}", describe_abi(*.found))]
    OldAbi { needed: u32, found: u32 },
    #[error("Landlock's file rules would forbid what `nested_userns` allows")]
    NestedUserns,
}

pub(crate) fn describe_abi(abi: u32) -> String {
    match abi {
        0 => "no Landlock".into(),
        _ => format!("Landlock ABI {abi}"),
    }
}

impl Gap {
    pub(crate) fn subject(&self) -> &'static str {
        match self {
            Self::Seccomp => "seccomp",
            Self::LandlockFileRules(_) => "landlock file rules",
            Self::AbstractSockets(_) => "abstract sockets",
            Self::HostSockets(_) => "host sockets",
            Self::ReplaceableMount(_) => "guards in writable roots",
            Self::CpuQuota => "cpus",
            Self::FileNames => "file names",
            Self::ProcessList => "process list",
            Self::ListeningSockets => "listening sockets",
            Self::TmpSize => "tmp_mb",
            Self::DeviceNodes => "device nodes",
        }
    }

    pub(crate) fn detail(&self) -> String {
        match self {
            Self::Seccomp => "`seccomp` is off".into(),
            Self::LandlockFileRules(why) => why.to_string(),
            Self::AbstractSockets(why) => format!("the host's stay reachable; {why}"),
            Self::HostSockets(why) => {
                format!("only those bound to an absolute path at launch are masked; {why}")
            }
            Self::ReplaceableMount(path) => format!(
                "without seccomp and Landlock, a command with mounts of its own can replace {path:?}"
            ),
            Self::CpuQuota => "without a delegated cpu controller it is an affinity for whole \
                CPUs, which a command can widen"
                .into(),
            Self::FileNames => "hidden directories cannot be listed, but a path that is known can \
                be looked up or watched"
                .into(),
            Self::ProcessList => "/proc is the host's, so its processes' command lines and status \
                show, and to root the kernel's statistics"
                .into(),
            Self::ListeningSockets => "where Unix sockets are allowed, a command can listen on an \
                abstract name of the host's, offline too"
                .into(),
            Self::TmpSize => "TMPDIR is a private directory on the host's /tmp, whose size has no \
                limit of its own"
                .into(),
            Self::DeviceNodes => "one that lies outside /dev can be opened like any file".into(),
        }
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.subject(), self.detail())
    }
}
