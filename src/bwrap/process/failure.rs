//! Why a launch stopped. The wording is the command line's business.

use std::ffi::OsString;

use nix::errno::Errno;

#[derive(Debug)]
pub(crate) enum SetupFailure {
    Call(Phase, Errno),
    FilterNotWholeInstructions,
    UserNamespacesStillAllowed,
    /// The monitor has failed and said why, or is gone.
    MonitorGone,
}

#[derive(Debug)]
pub(crate) enum Phase {
    ForbidNewPrivileges,
    JoinUserNamespace,
    JoinSecondUserNamespace,
    JoinPidNamespace,
    MakePipe,
    CreateNamespaces { with_user: bool },
    WriteInfo,
    Wait,
    OpenProc,
    RaiseLoopback,
    MapUser,
    DenyGroups,
    MapGroup,
    SwitchUser(u32),
    SwitchGroup(u32),
    StopPropagation,
    MakeRoot,
    EnterRoot,
    SetHostname(OsString),
    LimitUserNamespaces,
    NestUserNamespace,
    DropBoundingCapability(u8),
    SetCapabilities,
    RaiseAmbientCapability(u8),
    SetDumpable,
    SetDeathSignal,
    SetFileLabel(OsString),
    SetExecLabel(OsString),
    ReadFilter,
    LoadFilter,
    ChangeDirectory(OsString),
    StartSession,
    Fork,
    OpenLockFile(OsString),
    Lock(OsString),
    Execute(OsString),
}

pub(super) trait During<T> {
    fn during(self, phase: Phase) -> Result<T, SetupFailure>;
}

impl<T> During<T> for nix::Result<T> {
    fn during(self, phase: Phase) -> Result<T, SetupFailure> {
        self.map_err(|cause| SetupFailure::Call(phase, cause))
    }
}
