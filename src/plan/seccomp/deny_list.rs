//! The system calls that a command is denied, and why.
//!
//! Only what ordinary work never needs belongs here. An optional feature answers as a kernel built without it would,
//! so that programs fall back; a privileged operation answers as it does for any ordinary user.

use nix::errno::Errno::{EAFNOSUPPORT, ENOSYS, EPERM};

use super::rule::Arg::{HasBits, Is, IsNot, NotNull};
use super::rule::{Arg, SyscallRule, deny, deny_if};
use super::syscalls::nr;

/// What the settings change about the filter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct FilterOptions {
    /// Allows the calls that make a user namespace.
    pub(crate) nested_userns: bool,
    /// Allows those that make, enter or change a mount namespace.
    pub(crate) nested_mounts: bool,
}

pub(crate) fn rules(options: FilterOptions) -> impl Iterator<Item = &'static SyscallRule<'static>> {
    let namespaces = match options {
        FilterOptions {
            nested_userns: false,
            ..
        } => USER_NAMESPACES,
        FilterOptions {
            nested_mounts: false,
            ..
        } => MOUNT_NAMESPACES,
        _ => &[],
    };
    let mounts = if namespaces.is_empty() { &[] } else { MOUNTS };
    [KERNEL_SURFACE, TERMINAL, SOCKETS, INIT, namespaces, mounts]
        .into_iter()
        .flatten()
}

const KERNEL_SURFACE: &[SyscallRule] = &[
    deny(
        nr::ADD_KEY,
        ENOSYS,
        "the caller's keyrings are inherited, and no namespace hides them",
    ),
    deny(
        nr::REQUEST_KEY,
        ENOSYS,
        "finds the caller's keys, and can start a helper on the host",
    ),
    deny(nr::KEYCTL, ENOSYS, "reads and changes the caller's keys"),
    deny(nr::BPF, ENOSYS, "runs programs in the kernel"),
    deny(
        nr::PERF_EVENT_OPEN,
        ENOSYS,
        "a large interface that can also observe the host",
    ),
    deny(
        nr::USERFAULTFD,
        ENOSYS,
        "pauses the kernel at will, which makes its races easy to win",
    ),
    deny(
        nr::IO_URING_SETUP,
        ENOSYS,
        "a ring's operations, such as opening sockets, never pass this filter",
    ),
    deny(nr::IO_URING_ENTER, ENOSYS, "would drive an inherited ring"),
    deny(
        nr::IO_URING_REGISTER,
        ENOSYS,
        "would configure an inherited ring",
    ),
    deny(
        nr::CLONE3,
        ENOSYS,
        "its flags lie in memory, where a filter cannot look; libc falls back to clone",
    ),
    deny(nr::INIT_MODULE, EPERM, "loads kernel code"),
    deny(nr::FINIT_MODULE, EPERM, "loads kernel code from a file"),
    deny(nr::DELETE_MODULE, EPERM, "unloads kernel code"),
    deny(nr::KEXEC_LOAD, EPERM, "replaces the kernel"),
    deny(
        nr::KEXEC_FILE_LOAD,
        EPERM,
        "replaces the kernel from a file",
    ),
    deny(
        nr::OPEN_BY_HANDLE_AT,
        EPERM,
        "opens a file without a path, which bypasses every mask",
    ),
    deny(
        nr::SYSLOG,
        EPERM,
        "the kernel's log reveals the host's activity and kernel addresses",
    ),
];

const TERMINAL: &[SyscallRule] = &[
    deny_if(
        nr::IOCTL,
        &[Is(1, libc::TIOCSTI as u32)],
        EPERM,
        "types into a terminal, for the caller's shell to run",
    ),
    deny_if(
        nr::IOCTL,
        &[Is(1, libc::TIOCLINUX as u32)],
        EPERM,
        "pastes into a virtual console, with the same effect",
    ),
    deny_if(
        nr::IOCTL,
        &[Is(1, libc::TIOCSETD as u32)],
        EPERM,
        "loads rarely used line disciplines",
    ),
];

const RARE_FAMILY: &[Arg] = &[
    IsNot(0, libc::AF_UNIX as u32),
    IsNot(0, libc::AF_INET as u32),
    IsNot(0, libc::AF_INET6 as u32),
    IsNot(0, libc::AF_NETLINK as u32),
];
const SOCKETCALL_SOCKET: u32 = 1;
const SOCKETCALL_SOCKETPAIR: u32 = 8;

const SOCKETS: &[SyscallRule] = &[
    deny_if(
        nr::SOCKET,
        RARE_FAMILY,
        EAFNOSUPPORT,
        "vsock leaves any network namespace; the rest is little-tested code",
    ),
    deny_if(
        nr::SOCKETPAIR,
        RARE_FAMILY,
        EAFNOSUPPORT,
        "reaches the same families",
    ),
    deny_if(
        nr::SOCKETCALL,
        &[Is(0, SOCKETCALL_SOCKET)],
        ENOSYS,
        "its family lies in memory, where a filter cannot look",
    ),
    deny_if(
        nr::SOCKETCALL,
        &[Is(0, SOCKETCALL_SOCKETPAIR)],
        ENOSYS,
        "its family lies in memory too",
    ),
];

const INIT_PID: u32 = 1;
const PRIO_PGRP: u32 = 1;
const PRIO_USER: u32 = 2;
const IOPRIO_WHO_PGRP: u32 = 2;
const IOPRIO_WHO_USER: u32 = 3;

/// Init shares the command's uid, which is all that the kernel checks for these calls.
const INIT: &[SyscallRule] = &[
    deny_if(
        nr::PRLIMIT64,
        &[Is(0, INIT_PID), NotNull(2)],
        EPERM,
        "would starve init of descriptors, memory or time",
    ),
    deny_if(
        nr::SETPRIORITY,
        &[Is(1, INIT_PID)],
        EPERM,
        "would slow init, and every later command with it",
    ),
    deny_if(
        nr::SETPRIORITY,
        &[Is(0, PRIO_USER)],
        EPERM,
        "the user's processes include init",
    ),
    deny_if(
        nr::SETPRIORITY,
        &[Is(0, PRIO_PGRP), Is(1, 0)],
        EPERM,
        "a command starts in init's process group",
    ),
    deny_if(
        nr::IOPRIO_SET,
        &[Is(0, IOPRIO_WHO_PGRP), Is(1, 0)],
        EPERM,
        "a command starts in init's process group",
    ),
    deny_if(
        nr::IOPRIO_SET,
        &[Is(1, INIT_PID)],
        EPERM,
        "would slow the disk access of every later command",
    ),
    deny_if(
        nr::IOPRIO_SET,
        &[Is(0, IOPRIO_WHO_USER)],
        EPERM,
        "the user's processes include init",
    ),
    deny_if(
        nr::SCHED_SETAFFINITY,
        &[Is(0, INIT_PID)],
        EPERM,
        "would choose the CPUs of every later command",
    ),
    deny_if(
        nr::SCHED_SETSCHEDULER,
        &[Is(0, INIT_PID)],
        EPERM,
        "would let init run only when the machine is idle",
    ),
    deny_if(
        nr::SCHED_SETPARAM,
        &[Is(0, INIT_PID)],
        EPERM,
        "would lower init's real-time priority",
    ),
    deny_if(
        nr::SCHED_SETATTR,
        &[Is(0, INIT_PID)],
        EPERM,
        "sets policy and priority at once",
    ),
];

const NEW_USER_NAMESPACE: &[Arg] = &[HasBits(0, libc::CLONE_NEWUSER as u32)];

/// What a sandbox inside the sandbox needs, and nothing else does.
const USER_NAMESPACES: &[SyscallRule] = &[
    deny_if(
        nr::CLONE,
        NEW_USER_NAMESPACE,
        EPERM,
        "a new user namespace has capabilities, which open much kernel code",
    ),
    deny_if(
        nr::UNSHARE,
        NEW_USER_NAMESPACE,
        EPERM,
        "the other way to a new user namespace",
    ),
];

const NEW_MOUNT_NAMESPACE: &[Arg] = &[HasBits(0, libc::CLONE_NEWNS as u32)];

/// Without a new user namespace the kernel refuses these itself.
const MOUNT_NAMESPACES: &[SyscallRule] = &[
    deny_if(
        nr::CLONE,
        NEW_MOUNT_NAMESPACE,
        EPERM,
        "from another mount namespace, a protected path can be renamed",
    ),
    deny_if(
        nr::UNSHARE,
        NEW_MOUNT_NAMESPACE,
        EPERM,
        "the other way to a new mount namespace",
    ),
];

const MOUNTS: &[SyscallRule] = &[
    deny(nr::SETNS, EPERM, "enters another namespace"),
    deny(nr::MOUNT, EPERM, "changes what the sandbox shows"),
    deny(nr::UMOUNT, EPERM, "unmounts a mask (the old call)"),
    deny(nr::UMOUNT2, EPERM, "unmounts a mask"),
    deny(nr::PIVOT_ROOT, EPERM, "changes the root"),
    deny(
        nr::OPEN_TREE,
        ENOSYS,
        "copies a mount without the masks on it",
    ),
    deny(
        nr::OPEN_TREE_ATTR,
        ENOSYS,
        "copies a mount and changes its flags",
    ),
    deny(nr::MOVE_MOUNT, ENOSYS, "attaches or moves a mount"),
    deny(nr::FSOPEN, ENOSYS, "reaches file system drivers"),
    deny(
        nr::FSCONFIG,
        ENOSYS,
        "feeds options to a file system driver",
    ),
    deny(nr::FSMOUNT, ENOSYS, "makes a new mount"),
    deny(nr::FSPICK, ENOSYS, "reconfigures a mounted file system"),
    deny(
        nr::MOUNT_SETATTR,
        ENOSYS,
        "makes a read-only mount writable",
    ),
];
