//! The system calls that a filter refers to the warden, because neither it nor Landlock can judge them. Both sides
//! compile this file.
//!
//! Numbers are for x86-64, i386, aarch64 and 32-bit Arm. Arguments are counted from 0.

/// Stands for the number of a call that an ABI does not have, or that is not referred there.
const NONE: u32 = u32::MAX;

/// A call that names another process.
pub struct Aimed {
    pub numbers: [u32; 4],
    pub target: u8,
}

/// Referred only where Landlock cannot keep signals inside.
pub const SIGNALS: [Aimed; 5] = [
    Aimed {
        numbers: [62, 37, 129, 37],
        target: 0,
    }, // kill
    Aimed {
        numbers: [200, 238, 130, 238],
        target: 0,
    }, // tkill
    Aimed {
        numbers: [234, 270, 131, 268],
        target: 0,
    }, // tgkill
    Aimed {
        numbers: [129, 178, 138, 178],
        target: 0,
    }, // rt_sigqueueinfo
    Aimed {
        numbers: [297, 335, 240, 363],
        target: 0,
    }, // rt_tgsigqueueinfo
];

/// The kernel allows these on any process of the same user.
pub const ADJUSTMENTS: [Aimed; 7] = [
    Aimed {
        numbers: [302, 340, 261, 369],
        target: 0,
    }, // prlimit64
    Aimed {
        numbers: [141, 97, 140, 97],
        target: 1,
    }, // setpriority
    Aimed {
        numbers: [251, 289, 30, 314],
        target: 1,
    }, // ioprio_set
    Aimed {
        numbers: [203, 241, 122, 241],
        target: 0,
    }, // sched_setaffinity
    Aimed {
        numbers: [144, 156, 119, 156],
        target: 0,
    }, // sched_setscheduler
    Aimed {
        numbers: [142, 154, 118, 154],
        target: 0,
    }, // sched_setparam
    Aimed {
        numbers: [314, 351, 274, 380],
        target: 0,
    }, // sched_setattr
];

/// A call that changes a file's metadata.
pub struct Alteration {
    pub numbers: [u32; 4],
    pub naming: Naming,
    pub change: Change,
}

/// How a call's first arguments name its file.
#[derive(Clone, Copy)]
pub enum Naming {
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
pub enum Change {
    Mode,
    Owner,
    Seconds,
    Microseconds,
    Nanoseconds,
    SetAttribute,
    RemoveAttribute,
}

const fn native(x86_64: u32, aarch64: u32, naming: Naming, change: Change) -> Alteration {
    Alteration {
        numbers: [x86_64, NONE, aarch64, NONE],
        naming,
        change,
    }
}

pub const ALTERATIONS: [Alteration; 18] = [
    native(90, NONE, Naming::Path, Change::Mode), // chmod
    native(91, 52, Naming::Descriptor, Change::Mode), // fchmod
    native(268, 53, Naming::At, Change::Mode),    // fchmodat
    native(452, 452, Naming::AtWithFlags(3), Change::Mode), // fchmodat2
    native(92, NONE, Naming::Path, Change::Owner), // chown
    native(93, 55, Naming::Descriptor, Change::Owner), // fchown
    native(94, NONE, Naming::Link, Change::Owner), // lchown
    native(260, 54, Naming::AtWithFlags(4), Change::Owner), // fchownat
    native(132, NONE, Naming::Path, Change::Seconds), // utime
    native(235, NONE, Naming::Path, Change::Microseconds), // utimes
    native(261, NONE, Naming::At, Change::Microseconds), // futimesat
    native(280, 88, Naming::AtWithFlags(3), Change::Nanoseconds), // utimensat
    native(188, 5, Naming::Path, Change::SetAttribute), // setxattr
    native(189, 6, Naming::Link, Change::SetAttribute), // lsetxattr
    native(190, 7, Naming::Descriptor, Change::SetAttribute), // fsetxattr
    native(197, 14, Naming::Path, Change::RemoveAttribute), // removexattr
    native(198, 15, Naming::Link, Change::RemoveAttribute), // lremovexattr
    native(199, 16, Naming::Descriptor, Change::RemoveAttribute), // fremovexattr
];
