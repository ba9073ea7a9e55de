//! What a command may not ask of the kernel, and why.
//!
//! Only what ordinary work never needs belongs here. An optional feature answers as a kernel built without it would,
//! so that programs fall back; a privileged operation answers as it does for any ordinary user.

use nix::errno::Errno::{EAFNOSUPPORT, ENOSYS, EPERM};

use super::Options;
use super::rule::Arg::{HasBits, Is, IsNot, NotNull};
use super::rule::{ABSENT, Arg, Call, Rule, deny, deny_if};

pub(crate) fn rules(options: Options) -> impl Iterator<Item = &'static Rule<'static>> {
    let namespaces = match options {
        Options {
            nested_userns: false,
            ..
        } => USER_NAMESPACES,
        Options {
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

const KERNEL_SURFACE: &[Rule] = &[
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

const TERMINAL: &[Rule] = &[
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

const SOCKETS: &[Rule] = &[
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
const INIT: &[Rule] = &[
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
const USER_NAMESPACES: &[Rule] = &[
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
const MOUNT_NAMESPACES: &[Rule] = &[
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

const MOUNTS: &[Rule] = &[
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

const ADD_KEY: Call = Call([248, 286, 217, 309]);
const BPF: Call = Call([321, 357, 280, 386]);
const CLONE: Call = Call([56, 120, 220, 120]);
const CLONE3: Call = Call::everywhere(435);
const DELETE_MODULE: Call = Call([176, 129, 106, 129]);
const FINIT_MODULE: Call = Call([313, 350, 273, 379]);
const FSCONFIG: Call = Call::everywhere(431);
const FSMOUNT: Call = Call::everywhere(432);
const FSOPEN: Call = Call::everywhere(430);
const FSPICK: Call = Call::everywhere(433);
const INIT_MODULE: Call = Call([175, 128, 105, 128]);
pub(crate) const IOCTL: Call = Call([16, 54, 29, 54]);
pub(crate) const IOPRIO_SET: Call = Call([251, 289, 30, 314]);
const IO_URING_ENTER: Call = Call::everywhere(426);
const IO_URING_REGISTER: Call = Call::everywhere(427);
const IO_URING_SETUP: Call = Call::everywhere(425);
const KEXEC_FILE_LOAD: Call = Call([320, ABSENT, 294, 401]);
const KEXEC_LOAD: Call = Call([246, 283, 104, 347]);
const KEYCTL: Call = Call([250, 288, 219, 311]);
const MOUNT: Call = Call([165, 21, 40, 21]);
const MOUNT_SETATTR: Call = Call::everywhere(442);
const MOVE_MOUNT: Call = Call::everywhere(429);
const OPEN_BY_HANDLE_AT: Call = Call([304, 342, 265, 371]);
const OPEN_TREE: Call = Call::everywhere(428);
const OPEN_TREE_ATTR: Call = Call::everywhere(467);
const PERF_EVENT_OPEN: Call = Call([298, 336, 241, 364]);
const PIVOT_ROOT: Call = Call([155, 217, 41, 218]);
const PRLIMIT64: Call = Call([302, 340, 261, 369]);
const REQUEST_KEY: Call = Call([249, 287, 218, 310]);
const SCHED_SETAFFINITY: Call = Call([203, 241, 122, 241]);
const SCHED_SETATTR: Call = Call([314, 351, 274, 380]);
const SCHED_SETPARAM: Call = Call([142, 154, 118, 154]);
const SCHED_SETSCHEDULER: Call = Call([144, 156, 119, 156]);
const SETNS: Call = Call([308, 346, 268, 375]);
pub(crate) const SETPRIORITY: Call = Call([141, 97, 140, 97]);
pub(crate) const SOCKET: Call = Call([41, 359, 198, 281]);
const SOCKETCALL: Call = Call([ABSENT, 102, ABSENT, ABSENT]);
pub(crate) const SOCKETPAIR: Call = Call([53, 360, 199, 288]);
const SYSLOG: Call = Call([103, 103, 116, 103]);
const UMOUNT: Call = Call([ABSENT, 22, ABSENT, ABSENT]);
const UMOUNT2: Call = Call([166, 52, 39, 52]);
const UNSHARE: Call = Call([272, 310, 97, 337]);
const USERFAULTFD: Call = Call([323, 374, 282, 388]);
