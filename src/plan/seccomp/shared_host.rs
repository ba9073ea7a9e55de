//! What a sandbox without namespaces must be refused as well, since it shares the host's network, IPC and processes.

use nix::errno::Errno::{EACCES, EAFNOSUPPORT, ENETUNREACH, ENOSYS, EPERM};

use super::deny_list::{IOCTL, IOPRIO_SET, SETPRIORITY, SOCKET, SOCKETPAIR};
use super::notified::{METADATA_CALLS, ProcessCall, SCHEDULING_AND_LIMITS, SIGNALS};
use super::rule::Arg::{HasBits, Is, IsNot};
use super::rule::{ABSENT, Arg, Syscall, SyscallRule, deny, deny_if};

/// What the profile and the kernel's Landlock leave to the filter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct SharedHost {
    pub(crate) is_offline: bool,
    /// Landlock tells the host's Unix sockets from the sandbox's.
    pub(crate) has_socket_rules: bool,
    /// Landlock keeps signals inside.
    pub(crate) has_scopes: bool,
}

impl SharedHost {
    pub(super) fn rules(self) -> impl Iterator<Item = &'static SyscallRule<'static>> {
        let lists = [
            (IPC, true),
            (PRIORITIES, true),
            (METADATA, true),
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
    pub(super) fn referrals(self) -> Vec<SyscallRule<'static>> {
        const NAMES_ANOTHER: [&[Arg]; 2] = [&[IsNot(0, 0)], &[IsNot(1, 0)]];
        let signals: &[ProcessCall] = if self.has_scopes { &[] } else { &SIGNALS };
        let refer = |call: &ProcessCall| {
            deny_if(
                Syscall(call.numbers),
                NAMES_ANOTHER[usize::from(call.target)],
                EPERM,
                "may name a host process",
            )
        };
        let opening = deny(
            OPENAT2,
            ENOSYS,
            "its access mode lies in memory, where a filter cannot look",
        );
        let metadata = METADATA_CALLS
            .iter()
            .map(|call| deny(Syscall(call.numbers), EACCES, "may name a read-only file"));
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
    deny(SHMGET, ENOSYS, SYSTEM_V),
    deny(SHMAT, ENOSYS, SYSTEM_V),
    deny(SHMCTL, ENOSYS, SYSTEM_V),
    deny(SEMGET, ENOSYS, SYSTEM_V),
    deny(SEMOP, ENOSYS, SYSTEM_V),
    deny(SEMTIMEDOP, ENOSYS, SYSTEM_V),
    deny(SEMTIMEDOP_TIME64, ENOSYS, SYSTEM_V),
    deny(SEMCTL, ENOSYS, SYSTEM_V),
    deny(MSGGET, ENOSYS, SYSTEM_V),
    deny(MSGSND, ENOSYS, SYSTEM_V),
    deny(MSGRCV, ENOSYS, SYSTEM_V),
    deny(MSGCTL, ENOSYS, SYSTEM_V),
    deny(IPC_MULTIPLEXER, ENOSYS, SYSTEM_V),
    deny(
        MQ_OPEN,
        ENOSYS,
        "opens or makes a message queue on the host",
    ),
    deny(
        MQ_UNLINK,
        ENOSYS,
        "removes one of the host's message queues",
    ),
];

const PRIO_PROCESS: u32 = 0;
const IOPRIO_WHO_PROCESS: u32 = 1;

const PRIORITIES: &[SyscallRule] = &[
    deny_if(
        SETPRIORITY,
        &[IsNot(0, PRIO_PROCESS)],
        EPERM,
        "a group may be the host's, or hold init",
    ),
    deny_if(
        IOPRIO_SET,
        &[IsNot(0, IOPRIO_WHO_PROCESS)],
        EPERM,
        "a group may be the host's, or hold init",
    ),
];

const fn only_32_bit(i386: u32, arm: u32) -> SyscallRule<'static> {
    deny(
        Syscall([ABSENT, i386, ABSENT, arm]),
        EPERM,
        "the supervisor changes metadata only for 64-bit programs",
    )
}

const NEWER_CALL: &str = "the supervisor knows only the older call, to which programs fall back";
const FLAGS: &str = "changes a file through a descriptor that is only open for reading";
const SUBVOLUME: &str = "makes, copies or removes a btrfs subvolume unseen by Landlock";

/// The ways to change a file that neither Landlock nor the supervisor judges.
const METADATA: &[SyscallRule] = &[
    deny(SETXATTRAT, ENOSYS, NEWER_CALL),
    deny(REMOVEXATTRAT, ENOSYS, NEWER_CALL),
    deny(FILE_SETATTR, ENOSYS, FLAGS),
    deny_if(IOCTL, &[Is(1, 0x4008_6602)], EPERM, FLAGS), // FS_IOC_SETFLAGS
    deny_if(IOCTL, &[Is(1, 0x4004_6602)], EPERM, FLAGS), // FS_IOC32_SETFLAGS
    deny_if(IOCTL, &[Is(1, 0x401c_5820)], EPERM, FLAGS), // FS_IOC_FSSETXATTR
    deny_if(IOCTL, &[Is(1, 0x4080_6685)], EPERM, FLAGS), // FS_IOC_ENABLE_VERITY
    deny_if(IOCTL, &[Is(1, 0x800c_6613)], EPERM, FLAGS), // FS_IOC_SET_ENCRYPTION_POLICY
    deny_if(IOCTL, &[Is(1, 0x5000_9401)], EPERM, SUBVOLUME), // SNAP_CREATE
    deny_if(IOCTL, &[Is(1, 0x5000_940e)], EPERM, SUBVOLUME), // SUBVOL_CREATE
    deny_if(IOCTL, &[Is(1, 0x5000_940f)], EPERM, SUBVOLUME), // SNAP_DESTROY
    deny_if(IOCTL, &[Is(1, 0x5000_9417)], EPERM, SUBVOLUME), // SNAP_CREATE_V2
    deny_if(IOCTL, &[Is(1, 0x5000_9418)], EPERM, SUBVOLUME), // SUBVOL_CREATE_V2
    deny_if(IOCTL, &[Is(1, 0x5000_943f)], EPERM, SUBVOLUME), // SNAP_DESTROY_V2
    only_32_bit(15, 15),                                 // chmod
    only_32_bit(94, 94),                                 // fchmod
    only_32_bit(306, 333),                               // fchmodat
    only_32_bit(452, 452),                               // fchmodat2
    only_32_bit(16, 16),                                 // lchown
    only_32_bit(95, 95),                                 // fchown
    only_32_bit(182, 182),                               // chown
    only_32_bit(198, 198),                               // lchown32
    only_32_bit(207, 207),                               // fchown32
    only_32_bit(212, 212),                               // chown32
    only_32_bit(298, 325),                               // fchownat
    only_32_bit(30, ABSENT),                             // utime
    only_32_bit(271, 269),                               // utimes
    only_32_bit(299, 326),                               // futimesat
    only_32_bit(320, 348),                               // utimensat
    only_32_bit(412, 412),                               // utimensat_time64
    only_32_bit(226, 226),                               // setxattr
    only_32_bit(227, 227),                               // lsetxattr
    only_32_bit(228, 228),                               // fsetxattr
    only_32_bit(235, 235),                               // removexattr
    only_32_bit(236, 236),                               // lremovexattr
    only_32_bit(237, 237),                               // fremovexattr
];

const NEITHER_READ_NOR_WRITE: u32 = 3;
const UNJUDGED: &str =
    "Landlock asks no right for this access mode, which opens any terminal or disk for ioctl";

const OPENING: &[SyscallRule] = &[
    deny_if(
        OPEN,
        &[HasBits(1, NEITHER_READ_NOR_WRITE)],
        EACCES,
        UNJUDGED,
    ),
    deny_if(
        OPENAT,
        &[HasBits(2, NEITHER_READ_NOR_WRITE)],
        EACCES,
        UNJUDGED,
    ),
];

const NETWORK: &[SyscallRule] = &[
    deny_if(
        SOCKET,
        &[Is(0, libc::AF_INET as u32)],
        ENETUNREACH,
        "even loopback is the host's",
    ),
    deny_if(
        SOCKET,
        &[Is(0, libc::AF_INET6 as u32)],
        ENETUNREACH,
        "even loopback is the host's",
    ),
    deny_if(
        SOCKET,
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
        SOCKET,
        &[Is(0, libc::AF_UNIX as u32)],
        EACCES,
        "could connect to the session bus or a container engine",
    ),
    deny_if(
        SOCKETPAIR,
        &[HasBits(1, DATAGRAM_BIT)],
        EACCES,
        "a datagram socket can send to any address",
    ),
];

const F_SETOWN_EX: u32 = 15;
const FIOASYNC: u32 = 0x5452;
const FIOSETOWN: u32 = 0x8901;
const SIOCSPGRP: u32 = 0x8902;
const SETS_OWNER: &str = "has the kernel signal a process of its choice";
const SETS_ASYNC: &str = "has the kernel signal a terminal's foreground group";
const ASYNC_FLAG: &[Arg] = &[
    Is(1, libc::F_SETFL as u32),
    HasBits(2, libc::O_ASYNC as u32),
];

const INDIRECT_SIGNALS: &[SyscallRule] = &[
    deny(
        PIDFD_SEND_SIGNAL,
        ENOSYS,
        "its descriptor could be swapped after the supervisor has looked",
    ),
    deny_if(FCNTL, &[Is(1, libc::F_SETOWN as u32)], EPERM, SETS_OWNER),
    deny_if(FCNTL, &[Is(1, F_SETOWN_EX)], EPERM, SETS_OWNER),
    deny_if(FCNTL, ASYNC_FLAG, EPERM, SETS_ASYNC),
    deny_if(FCNTL64, &[Is(1, libc::F_SETOWN as u32)], EPERM, SETS_OWNER),
    deny_if(FCNTL64, &[Is(1, F_SETOWN_EX)], EPERM, SETS_OWNER),
    deny_if(FCNTL64, ASYNC_FLAG, EPERM, SETS_ASYNC),
    deny_if(IOCTL, &[Is(1, FIOSETOWN)], EPERM, SETS_OWNER),
    deny_if(IOCTL, &[Is(1, SIOCSPGRP)], EPERM, SETS_OWNER),
    deny_if(IOCTL, &[Is(1, FIOASYNC)], EPERM, SETS_ASYNC),
];

const FCNTL: Syscall = Syscall([72, 55, 25, 55]);
const FCNTL64: Syscall = Syscall([ABSENT, 221, ABSENT, 221]);
const FILE_SETATTR: Syscall = Syscall::everywhere(469);
const IPC_MULTIPLEXER: Syscall = Syscall([ABSENT, 117, ABSENT, ABSENT]);
const MQ_OPEN: Syscall = Syscall([240, 277, 180, 274]);
const MQ_UNLINK: Syscall = Syscall([241, 278, 181, 275]);
const MSGCTL: Syscall = Syscall([71, 402, 187, 304]);
const MSGGET: Syscall = Syscall([68, 399, 186, 303]);
const MSGRCV: Syscall = Syscall([70, 401, 188, 302]);
const MSGSND: Syscall = Syscall([69, 400, 189, 301]);
const OPEN: Syscall = Syscall([2, 5, ABSENT, 5]);
const OPENAT: Syscall = Syscall([257, 295, 56, 322]);
const OPENAT2: Syscall = Syscall::everywhere(437);
const PIDFD_SEND_SIGNAL: Syscall = Syscall::everywhere(424);
const REMOVEXATTRAT: Syscall = Syscall::everywhere(466);
const SEMCTL: Syscall = Syscall([66, 394, 191, 300]);
const SEMGET: Syscall = Syscall([64, 393, 190, 299]);
const SEMOP: Syscall = Syscall([65, ABSENT, 193, 298]);
const SEMTIMEDOP: Syscall = Syscall([220, ABSENT, 192, 312]);
const SEMTIMEDOP_TIME64: Syscall = Syscall([ABSENT, 420, ABSENT, 420]);
const SETXATTRAT: Syscall = Syscall::everywhere(463);
const SHMAT: Syscall = Syscall([30, 397, 196, 305]);
const SHMCTL: Syscall = Syscall([31, 396, 195, 308]);
const SHMGET: Syscall = Syscall([29, 395, 194, 307]);
