//! Why setting up the sandbox failed, in the words that bwrap's callers match on.

use std::ffi::OsString;
use std::io;

use nix::errno::Errno;

use super::diagnostics::{Diagnostic, diagnostic};

#[derive(Debug)]
pub(super) enum SetupFailure {
    Call(Phase, Errno),
    FilterNotWholeInstructions,
    UserNamespacesStillAllowed,
    /// The monitor has failed and said why, or is gone.
    MonitorGone,
    NotSingleThreaded(io::Error),
}

#[derive(Debug)]
pub(super) enum Phase {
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

impl From<SetupFailure> for Diagnostic {
    fn from(failure: SetupFailure) -> Self {
        match failure {
            SetupFailure::Call(phase, cause) => diagnosis(&phase, cause)
                .map_or_else(|| name(phase).because(cause), |text| diagnostic!(text)),
            SetupFailure::FilterNotWholeInstructions => {
                diagnostic!("Invalid seccomp data, must be multiple of 8")
            }
            SetupFailure::UserNamespacesStillAllowed => {
                diagnostic!("creation of new user namespaces was not disabled as requested")
            }
            SetupFailure::MonitorGone => diagnostic!(""),
            SetupFailure::NotSingleThreaded(cause) => diagnostic!(cause.to_string()),
        }
    }
}

/// For the failures whose cause can be told better than by its name.
fn diagnosis(phase: &Phase, cause: Errno) -> Option<&'static str> {
    Some(match (phase, cause) {
        (Phase::CreateNamespaces { with_user: true }, Errno::EPERM) => {
            "No permissions to create a new namespace, likely because the kernel does not allow non-privileged user \
             namespaces. `bellglass doctor` names the cause and the remedy."
        }
        (Phase::CreateNamespaces { with_user: true }, Errno::EINVAL) => {
            "Creating new namespace failed, likely because the kernel does not support user namespaces."
        }
        (Phase::CreateNamespaces { .. }, Errno::ENOSPC) => {
            "Creating new namespace failed: nesting depth or /proc/sys/user/max_*_namespaces exceeded (ENOSPC)"
        }
        (Phase::JoinUserNamespace, Errno::EINVAL) => {
            "Joining the specified user namespace failed, it might not be a descendant of the current user namespace."
        }
        (Phase::LoadFilter, Errno::EINVAL) => {
            "Unable to set up system call filtering as requested: prctl(PR_SET_SECCOMP) reported EINVAL. (Hint: this \
             requires a kernel configured with CONFIG_SECCOMP and CONFIG_SECCOMP_FILTER.)"
        }
        (Phase::StopPropagation, Errno::ENOSYS) => {
            "Failed to make / slave: bellglass needs mount_setattr, which is in Linux 5.14 and newer unless a filter hides it"
        }
        _ => return None,
    })
}

fn name(phase: Phase) -> Diagnostic {
    match phase {
        Phase::ForbidNewPrivileges => diagnostic!("prctl(PR_SET_NO_NEW_PRIVS) failed"),
        Phase::JoinUserNamespace => diagnostic!("Joining specified user namespace failed"),
        Phase::JoinSecondUserNamespace => diagnostic!("Setting userns2 failed"),
        Phase::JoinPidNamespace => diagnostic!("Setting pidns failed"),
        Phase::MakePipe => diagnostic!("Can't make a pipe"),
        Phase::CreateNamespaces { .. } => diagnostic!("Creating new namespace failed"),
        Phase::WriteInfo => diagnostic!("Write to info_fd"),
        Phase::Wait => diagnostic!("Can't wait for the sandbox"),
        Phase::OpenProc => diagnostic!("Can't open /proc"),
        // The request that callers know this failure by, which is how AppArmor's refusal shows.
        Phase::RaiseLoopback => diagnostic!("loopback: Failed RTM_NEWADDR"),
        Phase::MapUser => diagnostic!("setting up uid map"),
        Phase::DenyGroups => diagnostic!("error writing to setgroups"),
        Phase::MapGroup => diagnostic!("setting up gid map"),
        Phase::SwitchUser(uid) => diagnostic!(format!("unable to switch to uid {uid}")),
        Phase::SwitchGroup(gid) => diagnostic!(format!("unable to switch to gid {gid}")),
        Phase::StopPropagation => diagnostic!("Failed to make / slave"),
        Phase::MakeRoot => diagnostic!("Creating newroot failed"),
        Phase::EnterRoot => diagnostic!("pivot_root"),
        Phase::SetHostname(name) => diagnostic!("Can't set hostname to ", name),
        Phase::LimitUserNamespaces => diagnostic!("Can't set user.max_user_namespaces"),
        Phase::NestUserNamespace => diagnostic!("unshare user ns"),
        Phase::DropBoundingCapability(number) => {
            diagnostic!(format!("Dropping capability {number} from bounds"))
        }
        Phase::SetCapabilities => diagnostic!("capset failed"),
        Phase::RaiseAmbientCapability(number) => {
            diagnostic!(format!("Adding ambient capability {number}"))
        }
        Phase::SetDumpable => diagnostic!("can't set dumpable"),
        Phase::SetDeathSignal => diagnostic!("Can't set the parent-death signal"),
        Phase::SetFileLabel(label) => diagnostic!("Can't set file label ", label),
        Phase::SetExecLabel(label) => diagnostic!("Can't set exec label ", label),
        Phase::ReadFilter => diagnostic!("Can't read seccomp data"),
        Phase::LoadFilter => diagnostic!("prctl(PR_SET_SECCOMP)"),
        Phase::ChangeDirectory(path) => diagnostic!("Can't chdir to ", path),
        Phase::StartSession => diagnostic!("setsid"),
        Phase::Fork => diagnostic!("Can't fork for pid 1"),
        Phase::OpenLockFile(path) => diagnostic!("Unable to open lock file ", path),
        Phase::Lock(path) => diagnostic!("Unable to lock file ", path),
        Phase::Execute(name) => diagnostic!("execvp ", name),
    }
}
