//! What a command may not ask of the kernel, and why.
//!
//! Only what ordinary work never needs belongs here. An optional feature answers as a kernel built without it would,
//! so that programs fall back; a privileged operation answers as it does for any ordinary user.

use nix::errno::Errno::{EAFNOSUPPORT, ENOSYS, EPERM};

use super::FilterOptions;
use super::rule::Arg::{HasBits, Is, IsNot, NotNull};
use super::rule::{ABSENT, Arg, Syscall, SyscallRule, deny, deny_if};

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
        ADD_KEY,
        ENOSYS,
        "the caller's keyrings are inherited, and no namespace hides them",
    ),
    deny(
        REQUEST_KEY,
        ENOSYS,
        "finds the caller's keys, and can start a helper on the host",
    ),
    deny(KEYCTL, ENOSYS, "reads and changes the caller's keys"),
    deny(BPF, ENOSYS, "runs programs in the kernel"),
    deny(
        PERF_EVENT_OPEN,
        ENOSYS,
        "a large interface that can also observe the host",
    ),
    deny(
        USERFAULTFD,
        ENOSYS,
        "pauses the kernel at will, which makes its races easy to win",
    ),
    deny(
        IO_URING_SETUP,
        ENOSYS,
        "a ring's operations, such as opening sockets, never pass this filter",
    ),
    deny(
        IO_URING_ENTER,
        ENOSYS,
        "would drive a ring that was handed in",
    ),
    deny(
        IO_URING_REGISTER,
        ENOSYS,
        "would configure a ring that was handed in",
    ),
    deny(
        CLONE3,
        ENOSYS,
        "its flags lie in memory, where a filter cannot look; libc falls back to clone",
    ),
    deny(INIT_MODULE, EPERM, "loads kernel code"),
    deny(FINIT_MODULE, EPERM, "loads kernel code from a file"),
    deny(DELETE_MODULE, EPERM, "unloads kernel code"),
    deny(KEXEC_LOAD, EPERM, "replaces the kernel"),
    deny(KEXEC_FILE_LOAD, EPERM, "replaces the kernel from a file"),
    deny(
        OPEN_BY_HANDLE_AT,
        EPERM,
        "opens a file without a path, so past every mask",
    ),
    deny(
        SYSLOG,
        EPERM,
        "the kernel's log tells of the host and of kernel addresses",
    ),
];

const TERMINAL: &[SyscallRule] = &[
    deny_if(
        IOCTL,
        &[Is(1, libc::TIOCSTI as u32)],
        EPERM,
        "types into a terminal, for the caller's shell to run",
    ),
    deny_if(
        IOCTL,
        &[Is(1, libc::TIOCLINUX as u32)],
        EPERM,
        "pastes into a virtual console, to the same end",
    ),
    deny_if(
        IOCTL,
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
        SOCKET,
        RARE_FAMILY,
        EAFNOSUPPORT,
        "vsock leaves any network namespace; the rest is little-tested code",
    ),
    deny_if(
        SOCKETPAIR,
        RARE_FAMILY,
        EAFNOSUPPORT,
        "reaches the same families",
    ),
    deny_if(
        SOCKETCALL,
        &[Is(0, SOCKETCALL_SOCKET)],
        ENOSYS,
        "its family lies in memory, where a filter cannot look",
    ),
    deny_if(
        SOCKETCALL,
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

/// Init shares the command's uid, which is all that the kernel asks of these calls.
const INIT: &[SyscallRule] = &[
    deny_if(
        PRLIMIT64,
        &[Is(0, INIT_PID), NotNull(2)],
        EPERM,
        "would starve init of descriptors, memory or time",
    ),
    deny_if(
        SETPRIORITY,
        &[Is(1, INIT_PID)],
        EPERM,
        "would slow init, and every later command with it",
    ),
    deny_if(
        SETPRIORITY,
        &[Is(0, PRIO_USER)],
        EPERM,
        "the user's processes include init",
    ),
    deny_if(
        SETPRIORITY,
        &[Is(0, PRIO_PGRP), Is(1, 0)],
        EPERM,
        "a command starts in init's process group",
    ),
    deny_if(
        IOPRIO_SET,
        &[Is(0, IOPRIO_WHO_PGRP), Is(1, 0)],
        EPERM,
        "a command starts in init's process group",
    ),
    deny_if(
        IOPRIO_SET,
        &[Is(1, INIT_PID)],
        EPERM,
        "would slow the disk access of every later command",
    ),
    deny_if(
        IOPRIO_SET,
        &[Is(0, IOPRIO_WHO_USER)],
        EPERM,
        "the user's processes include init",
    ),
    deny_if(
        SCHED_SETAFFINITY,
        &[Is(0, INIT_PID)],
        EPERM,
        "would choose the CPUs of every later command",
    ),
    deny_if(
        SCHED_SETSCHEDULER,
        &[Is(0, INIT_PID)],
        EPERM,
        "would let init run only when the machine is idle",
    ),
    deny_if(
        SCHED_SETPARAM,
        &[Is(0, INIT_PID)],
        EPERM,
        "would lower init's real-time priority",
    ),
    deny_if(
        SCHED_SETATTR,
        &[Is(0, INIT_PID)],
        EPERM,
        "sets policy and priority at once",
    ),
];

const NEW_USER_NAMESPACE: &[Arg] = &[HasBits(0, libc::CLONE_NEWUSER as u32)];

/// What a sandbox inside the sandbox needs, and nothing else does.
const USER_NAMESPACES: &[SyscallRule] = &[
    deny_if(
        CLONE,
        NEW_USER_NAMESPACE,
        EPERM,
        "a new user namespace has capabilities, which open much kernel code",
    ),
    deny_if(
        UNSHARE,
        NEW_USER_NAMESPACE,
        EPERM,
        "the other way to a new user namespace",
    ),
];

const NEW_MOUNT_NAMESPACE: &[Arg] = &[HasBits(0, libc::CLONE_NEWNS as u32)];

/// Without a new user namespace the kernel refuses these itself.
const MOUNT_NAMESPACES: &[SyscallRule] = &[
    deny_if(
        CLONE,
        NEW_MOUNT_NAMESPACE,
        EPERM,
        "from another mount namespace, a guarded path can be renamed",
    ),
    deny_if(
        UNSHARE,
        NEW_MOUNT_NAMESPACE,
        EPERM,
        "the other way to a new mount namespace",
    ),
];

const MOUNTS: &[SyscallRule] = &[
    deny(SETNS, EPERM, "enters another namespace"),
    deny(MOUNT, EPERM, "changes what the sandbox shows"),
    deny(UMOUNT, EPERM, "lifts a mask (the old call)"),
    deny(UMOUNT2, EPERM, "lifts a mask"),
    deny(PIVOT_ROOT, EPERM, "changes the root"),
    deny(OPEN_TREE, ENOSYS, "copies a mount without the masks on it"),
    deny(
        OPEN_TREE_ATTR,
        ENOSYS,
        "copies a mount and changes its flags",
    ),
    deny(MOVE_MOUNT, ENOSYS, "attaches or moves a mount"),
    deny(FSOPEN, ENOSYS, "reaches file system drivers"),
    deny(FSCONFIG, ENOSYS, "feeds options to a file system driver"),
    deny(FSMOUNT, ENOSYS, "makes a new mount"),
    deny(FSPICK, ENOSYS, "reconfigures a mounted file system"),
    deny(MOUNT_SETATTR, ENOSYS, "makes a read-only mount writable"),
];

const ADD_KEY: Syscall = Syscall([248, 286, 217, 309]);
const BPF: Syscall = Syscall([321, 357, 280, 386]);
const CLONE: Syscall = Syscall([56, 120, 220, 120]);
const CLONE3: Syscall = Syscall::everywhere(435);
const DELETE_MODULE: Syscall = Syscall([176, 129, 106, 129]);
const FINIT_MODULE: Syscall = Syscall([313, 350, 273, 379]);
const FSCONFIG: Syscall = Syscall::everywhere(431);
const FSMOUNT: Syscall = Syscall::everywhere(432);
const FSOPEN: Syscall = Syscall::everywhere(430);
const FSPICK: Syscall = Syscall::everywhere(433);
const INIT_MODULE: Syscall = Syscall([175, 128, 105, 128]);
pub(crate) const IOCTL: Syscall = Syscall([16, 54, 29, 54]);
pub(crate) const IOPRIO_SET: Syscall = Syscall([251, 289, 30, 314]);
const IO_URING_ENTER: Syscall = Syscall::everywhere(426);
const IO_URING_REGISTER: Syscall = Syscall::everywhere(427);
const IO_URING_SETUP: Syscall = Syscall::everywhere(425);
const KEXEC_FILE_LOAD: Syscall = Syscall([320, ABSENT, 294, 401]);
const KEXEC_LOAD: Syscall = Syscall([246, 283, 104, 347]);
const KEYCTL: Syscall = Syscall([250, 288, 219, 311]);
const MOUNT: Syscall = Syscall([165, 21, 40, 21]);
const MOUNT_SETATTR: Syscall = Syscall::everywhere(442);
const MOVE_MOUNT: Syscall = Syscall::everywhere(429);
const OPEN_BY_HANDLE_AT: Syscall = Syscall([304, 342, 265, 371]);
const OPEN_TREE: Syscall = Syscall::everywhere(428);
const OPEN_TREE_ATTR: Syscall = Syscall::everywhere(467);
const PERF_EVENT_OPEN: Syscall = Syscall([298, 336, 241, 364]);
const PIVOT_ROOT: Syscall = Syscall([155, 217, 41, 218]);
const PRLIMIT64: Syscall = Syscall([302, 340, 261, 369]);
const REQUEST_KEY: Syscall = Syscall([249, 287, 218, 310]);
const SCHED_SETAFFINITY: Syscall = Syscall([203, 241, 122, 241]);
const SCHED_SETATTR: Syscall = Syscall([314, 351, 274, 380]);
const SCHED_SETPARAM: Syscall = Syscall([142, 154, 118, 154]);
const SCHED_SETSCHEDULER: Syscall = Syscall([144, 156, 119, 156]);
const SETNS: Syscall = Syscall([308, 346, 268, 375]);
pub(crate) const SETPRIORITY: Syscall = Syscall([141, 97, 140, 97]);
pub(crate) const SOCKET: Syscall = Syscall([41, 359, 198, 281]);
const SOCKETCALL: Syscall = Syscall([ABSENT, 102, ABSENT, ABSENT]);
pub(crate) const SOCKETPAIR: Syscall = Syscall([53, 360, 199, 288]);
const SYSLOG: Syscall = Syscall([103, 103, 116, 103]);
const UMOUNT: Syscall = Syscall([ABSENT, 22, ABSENT, ABSENT]);
const UMOUNT2: Syscall = Syscall([166, 52, 39, 52]);
const UNSHARE: Syscall = Syscall([272, 310, 97, 337]);
const USERFAULTFD: Syscall = Syscall([323, 374, 282, 388]);
