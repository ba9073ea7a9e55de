//! The wording for what fails once the launch has begun.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;

use nix::errno::Errno;

use super::diagnostics::{Message, message};
use crate::bwrap::process::{Failure, StepFailure, Task};
use crate::plan::mount::{Action, Mount};

impl From<Failure> for Message {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Call(task, cause) => diagnosis(&task, cause)
                .map_or_else(|| name(task).because(cause), |text| message!(text)),
            Failure::FilterNotWholeInstructions => {
                message!("Invalid seccomp data, must be multiple of 8")
            }
            Failure::UserNamespacesStillAllowed => {
                message!("creation of new user namespaces was not disabled as requested")
            }
            Failure::Abandoned => message!(""),
        }
    }
}

/// For the failures whose cause can be told better than by its name.
fn diagnosis(task: &Task, cause: Errno) -> Option<&'static str> {
    Some(match (task, cause) {
        (Task::CreateNamespaces { with_user: true }, Errno::EPERM) => {
            "No permissions to create a new namespace, likely because the kernel does not allow non-privileged user \
             namespaces. `bellglass doctor` names the cause and the remedy."
        }
        (Task::CreateNamespaces { with_user: true }, Errno::EINVAL) => {
            "Creating new namespace failed, likely because the kernel does not support user namespaces."
        }
        (Task::CreateNamespaces { .. }, Errno::ENOSPC) => {
            "Creating new namespace failed: nesting depth or /proc/sys/user/max_*_namespaces exceeded (ENOSPC)"
        }
        (Task::JoinUserNamespace, Errno::EINVAL) => {
            "Joining the specified user namespace failed, it might not be a descendant of the current user namespace."
        }
        (Task::LoadFilter, Errno::EINVAL) => {
            "Unable to set up system call filtering as requested: prctl(PR_SET_SECCOMP) reported EINVAL. (Hint: this \
             requires a kernel configured with CONFIG_SECCOMP and CONFIG_SECCOMP_FILTER.)"
        }
        (Task::StopPropagation, Errno::ENOSYS) => {
            "Failed to make / slave: bellglass needs mount_setattr, which is in Linux 5.14 and newer unless a filter hides it"
        }
        _ => return None,
    })
}

fn name(task: Task) -> Message {
    match task {
        Task::ForbidNewPrivileges => message!("prctl(PR_SET_NO_NEW_PRIVS) failed"),
        Task::JoinUserNamespace => message!("Joining specified user namespace failed"),
        Task::JoinSecondUserNamespace => message!("Setting userns2 failed"),
        Task::JoinPidNamespace => message!("Setting pidns failed"),
        Task::MakePipe => message!("Can't make a pipe"),
        Task::CreateNamespaces { .. } => message!("Creating new namespace failed"),
        Task::WriteInfo => message!("Write to info_fd"),
        Task::Wait => message!("Can't wait for the sandbox"),
        Task::OpenProc => message!("Can't open /proc"),
        // The request that callers know this failure by, which is how AppArmor's refusal shows.
        Task::RaiseLoopback => message!("loopback: Failed RTM_NEWADDR"),
        Task::MapUser => message!("setting up uid map"),
        Task::DenyGroups => message!("error writing to setgroups"),
        Task::MapGroup => message!("setting up gid map"),
        Task::SwitchUser(uid) => message!(format!("unable to switch to uid {uid}")),
        Task::SwitchGroup(gid) => message!(format!("unable to switch to gid {gid}")),
        Task::StopPropagation => message!("Failed to make / slave"),
        Task::MakeRoot => message!("Creating newroot failed"),
        Task::EnterRoot => message!("pivot_root"),
        Task::SetHostname(name) => message!("Can't set hostname to ", name),
        Task::LimitUserNamespaces => message!("Can't set user.max_user_namespaces"),
        Task::NestUserNamespace => message!("unshare user ns"),
        Task::DropBoundingCapability(number) => {
            message!(format!("Dropping capability {number} from bounds"))
        }
        Task::SetCapabilities => message!("capset failed"),
        Task::RaiseAmbientCapability(number) => {
            message!(format!("Adding ambient capability {number}"))
        }
        Task::SetDumpable => message!("can't set dumpable"),
        Task::SetDeathSignal => message!("Can't set the parent-death signal"),
        Task::SetFileLabel(label) => message!("Can't set file label ", label),
        Task::SetExecLabel(label) => message!("Can't set exec label ", label),
        Task::ReadFilter => message!("Can't read seccomp data"),
        Task::LoadFilter => message!("prctl(PR_SET_SECCOMP)"),
        Task::ChangeDirectory(path) => message!("Can't chdir to ", path),
        Task::StartSession => message!("setsid"),
        Task::Fork => message!("Can't fork for pid 1"),
        Task::OpenLockFile(path) => message!("Unable to open lock file ", path),
        Task::Lock(path) => message!("Unable to lock file ", path),
        Task::Execute(name) => message!("execvp ", name),
    }
}

fn text(string: &CStr) -> &OsStr {
    OsStr::from_bytes(string.to_bytes())
}

pub(super) fn of_step(step: &Mount, failure: StepFailure) -> Message {
    let dest = text(&step.dest.path);
    let symlink = || message!("Can't make symlink at ", dest, ": ").0;
    match failure {
        StepFailure::OpenSource(Errno::ESTALE) => {
            message!("Race condition binding dirfd").because(Errno::ENOENT)
        }
        StepFailure::OpenSource(cause) => match &step.action {
            Action::Bind { source, .. } => {
                message!("Can't open source ", text(&source.path)).because(cause)
            }
            _ => message!("Can't open a source of the overlay on ", dest).because(cause),
        },
        StepFailure::MakeParents(cause) => {
            message!("Can't mkdir parents for ", dest).because(cause)
        }
        StepFailure::Create(cause) => message!("Can't create file ", dest).because(cause),
        StepFailure::Open(cause) => message!("Can't open ", dest).because(cause),
        StepFailure::Write(cause) => message!("Can't write data to file ", dest).because(cause),
        StepFailure::Act(cause) => of_action(&step.action, dest, cause),
        StepFailure::IsSymlink => message!("Can't mount on symlink destination ", dest),
        StepFailure::NotDirectory => message!("Destination is not a directory ", dest),
        StepFailure::NotFile => message!("Destination is not a file ", dest),
        StepFailure::NotSymlink => message!(symlink(), "destination exists and is not a symlink"),
        StepFailure::OtherTarget(target) => message!(symlink(), "existing destination is ", target),
        StepFailure::NotMountPoint(place) => {
            message!(
                "Can't remount readonly on ",
                dest,
                ": Unable to find \"",
                place,
                "\" in mount table"
            )
        }
        StepFailure::Overlay { options, cause } => {
            let attempt = message!(
                "Can't make overlay mount on ",
                dest,
                " with options ",
                options
            );
            match cause {
                Errno::ELOOP => message!(attempt.0, ": Overlay directories may not overlap"),
                _ => of_mount(attempt, cause),
            }
        }
    }
}

fn of_action(action: &Action, dest: &OsStr, cause: Errno) -> Message {
    let bind = |source| {
        message!(
            "Can't bind mount ",
            source,
            " on ",
            dest,
            ": Unable to mount source on destination"
        )
    };
    let attempt = match action {
        Action::Symlink { .. } => return message!("Can't make symlink at ", dest).because(cause),
        Action::Chmod { mode: 0 } => return message!("Can't chmod 0 ", dest).because(cause),
        Action::Chmod { mode } => {
            return message!(format!("Can't chmod 0{mode:o} "), dest).because(cause);
        }
        Action::Bind { source, .. } => bind(text(&source.path)),
        Action::Data { .. } => bind("tmpfile".as_ref()),
        Action::Fresh { kind, .. } => message!("Can't mount ", text(kind), " on ", dest),
        Action::Seal => message!("Can't remount readonly on ", dest),
        _ => bind(dest),
    };
    of_mount(attempt, cause)
}

fn of_mount(attempt: Message, cause: Errno) -> Message {
    let hint = ": Limit exceeded (ENOSPC). (Hint: Check that /proc/sys/fs/mount-max is sufficient, typically 100000)";
    if cause == Errno::ENOSPC {
        message!(attempt.0, hint)
    } else {
        attempt.because(cause)
    }
}
