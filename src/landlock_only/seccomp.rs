//! What a sandbox without namespaces must be refused as well, since it shares the host's network, IPC and processes.

use std::sync::LazyLock;

use nix::errno::Errno::{EACCES, EAFNOSUPPORT, ENETUNREACH, ENOSYS, EPERM};

use super::ioctls::{FILE_SYSTEM_TYPES, FIOASYNC, FIOSETOWN, HARMLESS, SIOCSPGRP, TYPE_MASK};
use crate::plan::seccomp::compile::{FilterAction, compile};
use crate::plan::seccomp::notified::{METADATA_CALLS, ProcessCall, SCHEDULING_AND_LIMITS, SIGNALS};
use crate::plan::seccomp::rule::Arg::{HasBits, Is, IsNot, Masked};
use crate::plan::seccomp::rule::{Arg, SyscallRule, deny, deny_if};
use crate::plan::seccomp::syscalls::{Syscall, nr};
use crate::plan::seccomp::{FilterOptions, deny_list};

/// What the profile and the kernel's Landlock leave to the filter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ExtraRules {
    pub(crate) is_offline: bool,
    /// Landlock tells the host's Unix sockets from the sandbox's.
    pub(crate) has_socket_rules: bool,
    /// Landlock keeps signals inside.
    pub(crate) has_scopes: bool,
}

impl ExtraRules {
    /// The usual filter, with these rules added.
    pub(crate) fn filter(self) -> Vec<libc::sock_filter> {
        compile(
            deny_list::rules(FilterOptions::default()).chain(self.rules()),
            FilterAction::Errno,
        )
    }

    /// The second filter, which notifies the supervisor of the calls that depend on their target.
    pub(crate) fn notifying_filter(self) -> Vec<libc::sock_filter> {
        compile(&self.notified_calls(), FilterAction::Notify)
    }

    pub(crate) fn rules(self) -> impl Iterator<Item = &'static SyscallRule<'static>> {
        let lists = [
            (IPC, true),
            (PRIORITIES, true),
            (METADATA, true),
            (FILE_SYSTEM_IOCTLS.as_slice(), true),
            (OPENING, true),
            (NETWORK, self.is_offline),
            (UNIX_SOCKETS, !self.has_socket_rules),
            (INDIRECT_SIGNALS, !self.has_scopes),
        ];
        lists
            .into_iter()
            .filter(|&(_, applies)| applies)
            .flat_map(|(list, _)| list)
    }

    /// A target of 0 is the process itself, or its own group.
    pub(crate) fn notified_calls(self) -> Vec<SyscallRule<'static>> {
        const NAMES_ANOTHER: [&[Arg]; 2] = [&[IsNot(0, 0)], &[IsNot(1, 0)]];
        let signals: &[ProcessCall] = if self.has_scopes { &[] } else { &SIGNALS };
        let refer = |call: &ProcessCall| {
            deny_if(
                call.syscall,
                NAMES_ANOTHER[usize::from(call.target)],
                EPERM,
                "may name a host process",
            )
        };
        let opening = deny(
            nr::OPENAT2,
            ENOSYS,
            "its access mode lies in memory, where a filter cannot look",
        );
        let metadata = METADATA_CALLS
            .iter()
            .map(|call| deny(call.syscall, EACCES, "may name a read-only file"));
        signals
            .iter()
            .chain(&SCHEDULING_AND_LIMITS)
            .map(refer)
            .chain(metadata)
            .chain([opening])
            .collect()
    }
}

const SYSTEM_V: &str = "reaches the host's System V objects";

const IPC: &[SyscallRule] = &[
    deny(nr::SHMGET, ENOSYS, SYSTEM_V),
    deny(nr::SHMAT, ENOSYS, SYSTEM_V),
    deny(nr::SHMCTL, ENOSYS, SYSTEM_V),
    deny(nr::SEMGET, ENOSYS, SYSTEM_V),
    deny(nr::SEMOP, ENOSYS, SYSTEM_V),
    deny(nr::SEMTIMEDOP, ENOSYS, SYSTEM_V),
    deny(nr::SEMTIMEDOP_TIME64, ENOSYS, SYSTEM_V),
    deny(nr::SEMCTL, ENOSYS, SYSTEM_V),
    deny(nr::MSGGET, ENOSYS, SYSTEM_V),
    deny(nr::MSGSND, ENOSYS, SYSTEM_V),
    deny(nr::MSGRCV, ENOSYS, SYSTEM_V),
    deny(nr::MSGCTL, ENOSYS, SYSTEM_V),
    deny(nr::IPC, ENOSYS, SYSTEM_V),
    deny(
        nr::MQ_OPEN,
        ENOSYS,
        "opens or makes a message queue on the host",
    ),
    deny(
        nr::MQ_UNLINK,
        ENOSYS,
        "removes one of the host's message queues",
    ),
];

const PRIO_PROCESS: u32 = 0;
const IOPRIO_WHO_PROCESS: u32 = 1;

const PRIORITIES: &[SyscallRule] = &[
    deny_if(
        nr::SETPRIORITY,
        &[IsNot(0, PRIO_PROCESS)],
        EPERM,
        "a group may be the host's, or hold init",
    ),
    deny_if(
        nr::IOPRIO_SET,
        &[IsNot(0, IOPRIO_WHO_PROCESS)],
        EPERM,
        "a group may be the host's, or hold init",
    ),
];

const fn only_32_bit(call: Syscall) -> SyscallRule<'static> {
    deny(
        call.only_32_bit(),
        EPERM,
        "the supervisor changes metadata only for 64-bit programs",
    )
}

const NEWER_CALL: &str = "the supervisor knows only the older call, to which programs fall back";
const FLAGS: &str = "changes a file through a descriptor that is only open for reading";

/// The ways to change a file that neither Landlock nor the supervisor checks.
const METADATA: &[SyscallRule] = &[
    deny(nr::SETXATTRAT, ENOSYS, NEWER_CALL),
    deny(nr::REMOVEXATTRAT, ENOSYS, NEWER_CALL),
    deny(nr::FILE_SETATTR, ENOSYS, FLAGS),
    only_32_bit(nr::CHMOD),
    only_32_bit(nr::FCHMOD),
    only_32_bit(nr::FCHMODAT),
    only_32_bit(nr::FCHMODAT2),
    only_32_bit(nr::LCHOWN),
    only_32_bit(nr::FCHOWN),
    only_32_bit(nr::CHOWN),
    only_32_bit(nr::LCHOWN32),
    only_32_bit(nr::FCHOWN32),
    only_32_bit(nr::CHOWN32),
    only_32_bit(nr::FCHOWNAT),
    only_32_bit(nr::UTIME),
    only_32_bit(nr::UTIMES),
    only_32_bit(nr::FUTIMESAT),
    only_32_bit(nr::UTIMENSAT),
    only_32_bit(nr::UTIMENSAT_TIME64),
    only_32_bit(nr::SETXATTR),
    only_32_bit(nr::LSETXATTR),
    only_32_bit(nr::FSETXATTR),
    only_32_bit(nr::REMOVEXATTR),
    only_32_bit(nr::LREMOVEXATTR),
    only_32_bit(nr::FREMOVEXATTR),
];

/// Landlock governs ioctl only on devices, and a file system lets a file's owner change it through any descriptor. Each
/// has requests of its own and gains more, so all of a type are refused but the harmless ones.
static FILE_SYSTEM_IOCTLS: LazyLock<[SyscallRule; FILE_SYSTEM_TYPES.len()]> = LazyLock::new(|| {
    FILE_SYSTEM_TYPES.map(|kind| {
        let harmless = HARMLESS
            .into_iter()
            .filter(|request| request & TYPE_MASK == kind << 8);
        let when: Vec<_> = harmless
            .map(|request| IsNot(1, request))
            .chain([Masked(1, TYPE_MASK, kind << 8)])
            .collect();
        deny_if(nr::IOCTL, when.leak(), EPERM, FLAGS)
    })
});

const NEITHER_READ_NOR_WRITE: u32 = 3;
const UNJUDGED: &str =
    "Landlock asks no right for this access mode, which opens any terminal or disk for ioctl";

const OPENING: &[SyscallRule] = &[
    deny_if(
        nr::OPEN,
        &[HasBits(1, NEITHER_READ_NOR_WRITE)],
        EACCES,
        UNJUDGED,
    ),
    deny_if(
        nr::OPENAT,
        &[HasBits(2, NEITHER_READ_NOR_WRITE)],
        EACCES,
        UNJUDGED,
    ),
];

const NETWORK: &[SyscallRule] = &[
    deny_if(
        nr::SOCKET,
        &[Is(0, libc::AF_INET as u32)],
        ENETUNREACH,
        "even loopback is the host's",
    ),
    deny_if(
        nr::SOCKET,
        &[Is(0, libc::AF_INET6 as u32)],
        ENETUNREACH,
        "even loopback is the host's",
    ),
    deny_if(
        nr::SOCKET,
        &[
            Is(0, libc::AF_NETLINK as u32),
            IsNot(2, libc::NETLINK_ROUTE as u32),
        ],
        EAFNOSUPPORT,
        "the other protocols list the host's sockets, or talk to its processes",
    ),
];

/// Set in SOCK_DGRAM and SOCK_RAW, and in neither of the connected types.
const DATAGRAM_BIT: u32 = 2;

const UNIX_SOCKETS: &[SyscallRule] = &[
    deny_if(
        nr::SOCKET,
        &[Is(0, libc::AF_UNIX as u32)],
        EACCES,
        "could connect to the session bus or a container engine",
    ),
    deny_if(
        nr::SOCKETPAIR,
        &[HasBits(1, DATAGRAM_BIT)],
        EACCES,
        "a datagram socket can send to any address",
    ),
];

const F_SETOWN_EX: u32 = 15;
const SETS_OWNER: &str = "has the kernel signal a process of its choice";
const SETS_ASYNC: &str = "has the kernel signal a terminal's foreground group";
const ASYNC_FLAG: &[Arg] = &[
    Is(1, libc::F_SETFL as u32),
    HasBits(2, libc::O_ASYNC as u32),
];

const INDIRECT_SIGNALS: &[SyscallRule] = &[
    deny(
        nr::PIDFD_SEND_SIGNAL,
        ENOSYS,
        "its descriptor could be swapped after the supervisor has looked",
    ),
    deny_if(
        nr::FCNTL,
        &[Is(1, libc::F_SETOWN as u32)],
        EPERM,
        SETS_OWNER,
    ),
    deny_if(nr::FCNTL, &[Is(1, F_SETOWN_EX)], EPERM, SETS_OWNER),
    deny_if(nr::FCNTL, ASYNC_FLAG, EPERM, SETS_ASYNC),
    deny_if(
        nr::FCNTL64,
        &[Is(1, libc::F_SETOWN as u32)],
        EPERM,
        SETS_OWNER,
    ),
    deny_if(nr::FCNTL64, &[Is(1, F_SETOWN_EX)], EPERM, SETS_OWNER),
    deny_if(nr::FCNTL64, ASYNC_FLAG, EPERM, SETS_ASYNC),
    deny_if(nr::IOCTL, &[Is(1, FIOSETOWN)], EPERM, SETS_OWNER),
    deny_if(nr::IOCTL, &[Is(1, SIOCSPGRP)], EPERM, SETS_OWNER),
    deny_if(nr::IOCTL, &[Is(1, FIOASYNC)], EPERM, SETS_ASYNC),
];
