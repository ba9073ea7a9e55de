//! Turns a failed step of the launch into a cause and a remedy.

use std::ffi::{CStr, OsStr};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use nix::errno::Errno;

use crate::error::{Error, ErrorKind};
use crate::host::kernel;
use crate::launch::{Failure, Step};
use crate::plan::mount::{Action, Mount};

/// Why a host refuses to make the sandbox's namespaces, or to let them be used.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Obstacle {
    AppArmor,
    ContainerProfile,
    DebianSysctl,
    NoNamespacesAllowed,
    NamespacesUsedUp,
    KernelWithout,
    Filter,
    NoProc,
    Initramfs,
    Unknown,
}

// These only choose the wording of a failure, so a file that cannot be read rules its cause out.
fn sysctl(name: &str) -> Option<u64> {
    kernel::sysctl(name).ok()
}

fn is_filtered() -> bool {
    kernel::has_seccomp_filter().unwrap_or(false)
}

fn is_confined_by(profile: &str) -> bool {
    kernel::security_label().is_ok_and(|label| label.starts_with(profile))
}

impl Obstacle {
    /// None if the failure is not the host's refusal.
    fn behind(failure: Failure) -> Option<Self> {
        let is_refusal = matches!(failure.cause, Errno::EPERM | Errno::EACCES | Errno::ENOSYS);
        let needs_privilege = matches!(
            failure.step,
            Step::Clone | Step::MapIds | Step::Stage | Step::Loopback | Step::EnterRoot
        );
        Some(match (failure.step, failure.cause) {
            (Step::Clone, Errno::ENOSPC) if sysctl("user/max_user_namespaces") == Some(0) => {
                Self::NoNamespacesAllowed
            }
            (Step::Clone, Errno::ENOSPC | Errno::EUSERS) => Self::NamespacesUsedUp,
            (Step::Clone, Errno::EINVAL) => Self::KernelWithout,
            (Step::MapIds, Errno::ENOENT) => Self::NoProc,
            (Step::EnterRoot, Errno::EINVAL) => Self::Initramfs,
            _ if !(is_refusal && needs_privilege) => return None,
            (Step::Clone, _) if sysctl("kernel/unprivileged_userns_clone") == Some(0) => {
                Self::DebianSysctl
            }
            (Step::Clone, _) if is_filtered() => Self::Filter,
            _ if is_confined_by("docker-default") => Self::ContainerProfile,
            _ if sysctl("kernel/apparmor_restrict_unprivileged_userns") == Some(1) => {
                Self::AppArmor
            }
            _ if is_filtered() => Self::Filter,
            _ => Self::Unknown,
        })
    }

    /// Whether `isolation = "landlock"` gets round it. A limit that is used up is no refusal, and will pass.
    pub(crate) fn allows_fallback(self) -> bool {
        !matches!(self, Self::NamespacesUsedUp | Self::NoProc)
    }

    pub(crate) fn cause(self) -> &'static str {
        match self {
            Self::AppArmor => "AppArmor lets only programs with a profile use user namespaces",
            Self::ContainerProfile => "the container's AppArmor profile refuses mounts",
            Self::DebianSysctl => "the sysctl kernel.unprivileged_userns_clone is 0",
            Self::NoNamespacesAllowed => "the sysctl user.max_user_namespaces is 0",
            Self::NamespacesUsedUp => {
                "a limit on namespaces is reached, or they are nested 32 deep"
            }
            Self::KernelWithout => "this kernel was built without some of the namespaces",
            Self::Filter => {
                "a seccomp filter refuses user namespaces here, as a container's or an outer sandbox's does"
            }
            Self::NoProc => "/proc is not mounted",
            Self::Initramfs => "the root is the kernel's initial file system, which cannot be left",
            Self::Unknown => "a chroot or a security module refuses user namespaces here",
        }
    }

    /// What follows the cure in a remedy.
    pub(crate) fn fallback(self) -> &'static str {
        let fallback = "; or set `isolation` to \"auto\" for a weaker sandbox without namespaces";
        if self.allows_fallback() { fallback } else { "" }
    }

    /// What gives the host its namespaces back.
    pub(crate) fn cure(self) -> &'static str {
        match self {
            Self::AppArmor => "install the AppArmor profile that `bellglass doctor` prints",
            Self::ContainerProfile => {
                "start the container with `--security-opt apparmor=unconfined`"
            }
            Self::DebianSysctl => {
                "run `sudo sysctl -w kernel.unprivileged_userns_clone=1`, and keep that in /etc/sysctl.d"
            }
            Self::NoNamespacesAllowed => {
                "run `sudo sysctl -w user.max_user_namespaces=15000`, and keep that in /etc/sysctl.d"
            }
            Self::NamespacesUsedUp => {
                "end some sandboxes, or raise the sysctls user.max_*_namespaces"
            }
            Self::KernelWithout => "use a kernel with CONFIG_USER_NS and the other namespaces",
            Self::Filter => {
                "start the container with `--security-opt seccomp=unconfined`, or the outer bellglass with `nested_userns`"
            }
            Self::NoProc => "mount it with `mount -t proc proc /proc`",
            Self::Initramfs => "move to a real root with `switch_root` first",
            Self::Unknown => "run outside the chroot, or look for the denial in the audit log",
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) struct LaunchError {
    step: Step,
    /// What was being done to which path, for a mount.
    mount: Option<(&'static str, PathBuf)>,
    #[source]
    cause: Errno,
    pub(crate) obstacle: Option<Obstacle>,
}

const DRAFTING: &str = "mount a draft's overlay on";
const RESTORING: &str = "guard again the replaced path";

fn path(text: &CStr) -> PathBuf {
    OsStr::from_bytes(text.to_bytes()).into()
}

impl LaunchError {
    pub(crate) fn in_plan(failure: Failure, mounts: &[Mount]) -> Self {
        let mount = match (failure.step, mounts.get(failure.index)) {
            (Step::Mount, Some(mount)) => Some(match &mount.action {
                Action::Bind { source, .. } => ("bind", path(&source.path)),
                Action::Draft { .. } => (DRAFTING, path(&mount.dest.path)),
                Action::Mask { .. } => ("hide", path(&mount.dest.path)),
                _ => ("set up", path(&mount.dest.path)),
            }),
            _ => None,
        };
        Self {
            step: failure.step,
            mount,
            cause: failure.cause,
            obstacle: Obstacle::behind(failure),
        }
    }

    pub(crate) fn in_restoring(failure: Failure, guarded: Option<&CStr>) -> Self {
        let mount = match (failure.step, guarded) {
            (Step::Mount, Some(guarded)) => Some((RESTORING, path(guarded))),
            _ => None,
        };
        Self {
            step: failure.step,
            mount,
            cause: failure.cause,
            obstacle: None,
        }
    }

    fn remedy(&self) -> &'static str {
        match (self.step, self.cause) {
            (_, Errno::EMFILE | Errno::ENFILE | Errno::ETOOMANYREFS) => {
                "raise the limit on open files (`ulimit -n`)"
            }
            (_, Errno::EAGAIN | Errno::ENOMEM) => {
                "the caller is out of processes or memory, so end some or raise its limits"
            }
            (Step::Mount, Errno::EACCES) => {
                "only the caller's own uid and gid count inside, even for root, so give them access to that path and those above it"
            }
            (Step::Mount, _) if matches!(self.mount, Some((DRAFTING, _))) => {
                "nothing may be mounted inside it, and XDG_STATE_HOME must be on a local disk with free space"
            }
            (Step::Mount, Errno::ENOSPC) => {
                "bind and hide fewer paths, or raise the sysctl fs.mount-max"
            }
            (Step::Mount, Errno::ELOOP) if matches!(self.mount, Some((RESTORING, _))) => {
                "it is now a symlink or lies behind one, so check where that leads, and start a new sandbox"
            }
            (Step::Mount, cause) if has_changed(cause) => {
                "the path keeps changing, so try again when it is at rest; with persistent caches, an earlier command may have left something else there, so remove `caches` from ~/.local/state/bellglass"
            }
            (Step::Seccomp, Errno::EBUSY) => {
                "`isolation` \"landlock\" needs a filter with a listener, and an outer sandbox has the only one; run outside it"
            }
            (Step::Notify, _) => {
                "a process can have only one, and an outer sandbox may have it; run outside that, or without `trace`"
            }
            (Step::Seccomp, _) => "use a kernel with seccomp filters, or set `seccomp` to false",
            (Step::Landlock, Errno::E2BIG) => {
                "Landlock is nested 16 deep already, so set `landlock` to \"off\""
            }
            (Step::Load, _) => {
                "`isolation` \"landlock\" needs one, so set the sysctl vm.memfd_noexec below 2"
            }
            (Step::Join, _) => "start a new sandbox",
            _ => {
                "run `bellglass doctor` with the same settings, and look for a denial in the audit log"
            }
        }
    }
}

/// Whether a mount fails this way when its path is no longer what the snapshot recorded.
pub(crate) fn has_changed(cause: Errno) -> bool {
    matches!(
        cause,
        Errno::ESTALE
            | Errno::ENOENT
            | Errno::ELOOP
            | Errno::ENOTDIR
            | Errno::EISDIR
            | Errno::EINVAL
    )
}

impl fmt::Display for LaunchError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.mount {
            Some((doing, path)) => write!(formatter, "cannot {doing} {path:?}: {}", self.cause)?,
            None => write!(formatter, "cannot {}: {}", self.step.doing(), self.cause)?,
        }
        match self.obstacle {
            Some(obstacle) => write!(
                formatter,
                "; {}; {}{}",
                obstacle.cause(),
                obstacle.cure(),
                obstacle.fallback()
            ),
            None => write!(formatter, "; {}", self.remedy()),
        }
    }
}

impl From<LaunchError> for Error {
    fn from(error: LaunchError) -> Self {
        let is_the_host = error.obstacle.is_some()
            || matches!(error.step, Step::Seccomp | Step::Notify | Step::Load);
        Self::new(
            if is_the_host {
                ErrorKind::Unavailable
            } else {
                ErrorKind::Setup
            },
            error,
        )
    }
}
