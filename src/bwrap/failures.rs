//! The wording for what fails once the launch has begun.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;

use nix::errno::Errno;

use super::diagnostics::{Diagnostic, diagnostic};
use crate::bwrap::process::{MountFailure, Phase, SetupFailure};
use crate::plan::mount::{Action, Mount};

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

fn text(string: &CStr) -> &OsStr {
    OsStr::from_bytes(string.to_bytes())
}

pub(super) fn of_step(step: &Mount, failure: MountFailure) -> Diagnostic {
    let dest = text(&step.dest.path);
    let symlink = || diagnostic!("Can't make symlink at ", dest, ": ").0;
    match failure {
        MountFailure::OpenSource(Errno::ESTALE) => {
            diagnostic!("Race condition binding dirfd").because(Errno::ENOENT)
        }
        MountFailure::OpenSource(cause) => match &step.action {
            Action::Bind { source, .. } => {
                diagnostic!("Can't open source ", text(&source.path)).because(cause)
            }
            _ => diagnostic!("Can't open a source of the overlay on ", dest).because(cause),
        },
        MountFailure::MakeParents(cause) => {
            diagnostic!("Can't mkdir parents for ", dest).because(cause)
        }
        MountFailure::Create(cause) => diagnostic!("Can't create file ", dest).because(cause),
        MountFailure::Open(cause) => diagnostic!("Can't open ", dest).because(cause),
        MountFailure::Write(cause) => diagnostic!("Can't write data to file ", dest).because(cause),
        MountFailure::Act(cause) => of_action(&step.action, dest, cause),
        MountFailure::IsSymlink => diagnostic!("Can't mount on symlink destination ", dest),
        MountFailure::NotDirectory => diagnostic!("Destination is not a directory ", dest),
        MountFailure::NotFile => diagnostic!("Destination is not a file ", dest),
        MountFailure::NotSymlink => {
            diagnostic!(symlink(), "destination exists and is not a symlink")
        }
        MountFailure::OtherTarget(target) => {
            diagnostic!(symlink(), "existing destination is ", target)
        }
        MountFailure::NotMountPoint(place) => {
            diagnostic!(
                "Can't remount readonly on ",
                dest,
                ": Unable to find \"",
                place,
                "\" in mount table"
            )
        }
        MountFailure::Overlay { options, cause } => {
            let attempt = diagnostic!(
                "Can't make overlay mount on ",
                dest,
                " with options ",
                options
            );
            match cause {
                Errno::ELOOP => diagnostic!(attempt.0, ": Overlay directories may not overlap"),
                _ => of_mount(attempt, cause),
            }
        }
    }
}

fn of_action(action: &Action, dest: &OsStr, cause: Errno) -> Diagnostic {
    let bind = |source| {
        diagnostic!(
            "Can't bind mount ",
            source,
            " on ",
            dest,
            ": Unable to mount source on destination"
        )
    };
    let attempt = match action {
        Action::Symlink { .. } => {
            return diagnostic!("Can't make symlink at ", dest).because(cause);
        }
        Action::Chmod { mode: 0 } => return diagnostic!("Can't chmod 0 ", dest).because(cause),
        Action::Chmod { mode } => {
            return diagnostic!(format!("Can't chmod 0{mode:o} "), dest).because(cause);
        }
        Action::Bind { source, .. } => bind(text(&source.path)),
        Action::Data { .. } => bind("tmpfile".as_ref()),
        Action::Fresh { kind, .. } => diagnostic!("Can't mount ", text(kind), " on ", dest),
        Action::Seal => diagnostic!("Can't remount readonly on ", dest),
        _ => bind(dest),
    };
    of_mount(attempt, cause)
}

fn of_mount(attempt: Diagnostic, cause: Errno) -> Diagnostic {
    let hint = ": Limit exceeded (ENOSPC). (Hint: Check that /proc/sys/fs/mount-max is sufficient, typically 100000)";
    if cause == Errno::ENOSPC {
        diagnostic!(attempt.0, hint)
    } else {
        attempt.because(cause)
    }
}
