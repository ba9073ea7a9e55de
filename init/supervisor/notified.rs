//! The system calls that a filter refers to the supervisor, because neither it nor Landlock can judge them. Both sides
//! compile this file.
//!
//! Numbers are for x86-64, i386, aarch64 and 32-bit Arm. Arguments are counted from 0.

/// Stands for the number of a call that an ABI does not have, or that is not referred there.
const NONE: u32 = u32::MAX;

/// A call that names another process.
pub struct ProcessCall {
    pub numbers: [u32; 4],
    pub target: u8,
}

/// Referred only where Landlock cannot keep signals inside.
pub const SIGNALS: [ProcessCall; 5] = [
    ProcessCall {
        numbers: [62, 37, 129, 37],
        target: 0,
    }, // kill
    ProcessCall {
        numbers: [200, 238, 130, 238],
        target: 0,
    }, // tkill
    ProcessCall {
        numbers: [234, 270, 131, 268],
        target: 0,
    }, // tgkill
    ProcessCall {
        numbers: [129, 178, 138, 178],
        target: 0,
    }, // rt_sigqueueinfo
    ProcessCall {
        numbers: [297, 335, 240, 363],
        target: 0,
    }, // rt_tgsigqueueinfo
];

/// The kernel allows these on any process of the same user.
pub const SCHEDULING_AND_LIMITS: [ProcessCall; 7] = [
    ProcessCall {
        numbers: [302, 340, 261, 369],
        target: 0,
    }, // prlimit64
    ProcessCall {
        numbers: [141, 97, 140, 97],
        target: 1,
    }, // setpriority
    ProcessCall {
        numbers: [251, 289, 30, 314],
        target: 1,
    }, // ioprio_set
    ProcessCall {
        numbers: [203, 241, 122, 241],
        target: 0,
    }, // sched_setaffinity
    ProcessCall {
        numbers: [144, 156, 119, 156],
        target: 0,
    }, // sched_setscheduler
    ProcessCall {
        numbers: [142, 154, 118, 154],
        target: 0,
    }, // sched_setparam
    ProcessCall {
        numbers: [314, 351, 274, 380],
        target: 0,
    }, // sched_setattr
];

/// A call that changes a file's metadata.
pub struct MetadataCall {
    pub numbers: [u32; 4],
    pub file: FileArg,
    pub change: MetadataChange,
}

/// How a call's first arguments name its file.
#[derive(Clone, Copy)]
pub enum FileArg {
    Path,
    /// A path whose last symlink is not followed.
    Link,
    Descriptor,
    /// A directory and a path.
    At,
    /// The same, with `AT_*` flags in this argument.
    AtWithFlags(u8),
}

/// What the arguments after those ask for.
#[derive(Clone, Copy)]
pub enum MetadataChange {
    Mode,
    Owner,
    Seconds,
    Microseconds,
    Nanoseconds,
    SetAttribute,
    RemoveAttribute,
}

const fn native(x86_64: u32, aarch64: u32, file: FileArg, change: MetadataChange) -> MetadataCall {
    MetadataCall {
        numbers: [x86_64, NONE, aarch64, NONE],
        file,
        change,
    }
}

pub const METADATA_CALLS: [MetadataCall; 18] = [
    native(90, NONE, FileArg::Path, MetadataChange::Mode), // chmod
    native(91, 52, FileArg::Descriptor, MetadataChange::Mode), // fchmod
    native(268, 53, FileArg::At, MetadataChange::Mode),    // fchmodat
    native(452, 452, FileArg::AtWithFlags(3), MetadataChange::Mode), // fchmodat2
    native(92, NONE, FileArg::Path, MetadataChange::Owner), // chown
    native(93, 55, FileArg::Descriptor, MetadataChange::Owner), // fchown
    native(94, NONE, FileArg::Link, MetadataChange::Owner), // lchown
    native(260, 54, FileArg::AtWithFlags(4), MetadataChange::Owner), // fchownat
    native(132, NONE, FileArg::Path, MetadataChange::Seconds), // utime
    native(235, NONE, FileArg::Path, MetadataChange::Microseconds), // utimes
    native(261, NONE, FileArg::At, MetadataChange::Microseconds), // futimesat
    native(
        280,
        88,
        FileArg::AtWithFlags(3),
        MetadataChange::Nanoseconds,
    ), // utimensat
    native(188, 5, FileArg::Path, MetadataChange::SetAttribute), // setxattr
    native(189, 6, FileArg::Link, MetadataChange::SetAttribute), // lsetxattr
    native(190, 7, FileArg::Descriptor, MetadataChange::SetAttribute), // fsetxattr
    native(197, 14, FileArg::Path, MetadataChange::RemoveAttribute), // removexattr
    native(198, 15, FileArg::Link, MetadataChange::RemoveAttribute), // lremovexattr
    native(
        199,
        16,
        FileArg::Descriptor,
        MetadataChange::RemoveAttribute,
    ), // fremovexattr
];
