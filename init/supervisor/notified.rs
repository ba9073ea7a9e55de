//! The system calls for which the filter notifies the supervisor, because neither seccomp nor Landlock can check their
//! target. Both init and the library compile this file. Arguments are counted from 0.

use super::syscalls::{Syscall, nr};
use MetadataChange::*;

/// A call that acts on another process.
pub struct ProcessCall {
    pub syscall: Syscall,
    /// The argument that holds the pid.
    pub target: u8,
}

const fn pid_in(target: u8, syscall: Syscall) -> ProcessCall {
    ProcessCall { syscall, target }
}

/// Notified only where Landlock cannot scope signals.
pub const SIGNALS: [ProcessCall; 5] = [
    pid_in(0, nr::KILL),
    pid_in(0, nr::TKILL),
    pid_in(0, nr::TGKILL),
    pid_in(0, nr::RT_SIGQUEUEINFO),
    pid_in(0, nr::RT_TGSIGQUEUEINFO),
];

/// The kernel allows these on any process of the same user.
pub const SCHEDULING_AND_LIMITS: [ProcessCall; 7] = [
    pid_in(0, nr::PRLIMIT64),
    pid_in(1, nr::SETPRIORITY),
    pid_in(1, nr::IOPRIO_SET),
    pid_in(0, nr::SCHED_SETAFFINITY),
    pid_in(0, nr::SCHED_SETSCHEDULER),
    pid_in(0, nr::SCHED_SETPARAM),
    pid_in(0, nr::SCHED_SETATTR),
];

/// A call that changes a file's metadata.
pub struct MetadataCall {
    pub syscall: Syscall,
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
    /// Times as a `utimbuf`.
    Seconds,
    /// Times as two `timeval`s.
    Microseconds,
    /// Times as two `timespec`s.
    Nanoseconds,
    SetAttribute,
    RemoveAttribute,
}

/// The supervisor reads only 64-bit structs, so the filter denies these calls to 32-bit programs.
const fn native(syscall: Syscall, file: FileArg, change: MetadataChange) -> MetadataCall {
    MetadataCall {
        syscall: syscall.only_64_bit(),
        file,
        change,
    }
}

pub const METADATA_CALLS: [MetadataCall; 18] = [
    native(nr::CHMOD, FileArg::Path, Mode),
    native(nr::FCHMOD, FileArg::Descriptor, Mode),
    native(nr::FCHMODAT, FileArg::At, Mode),
    native(nr::FCHMODAT2, FileArg::AtWithFlags(3), Mode),
    native(nr::CHOWN, FileArg::Path, Owner),
    native(nr::FCHOWN, FileArg::Descriptor, Owner),
    native(nr::LCHOWN, FileArg::Link, Owner),
    native(nr::FCHOWNAT, FileArg::AtWithFlags(4), Owner),
    native(nr::UTIME, FileArg::Path, Seconds),
    native(nr::UTIMES, FileArg::Path, Microseconds),
    native(nr::FUTIMESAT, FileArg::At, Microseconds),
    native(nr::UTIMENSAT, FileArg::AtWithFlags(3), Nanoseconds),
    native(nr::SETXATTR, FileArg::Path, SetAttribute),
    native(nr::LSETXATTR, FileArg::Link, SetAttribute),
    native(nr::FSETXATTR, FileArg::Descriptor, SetAttribute),
    native(nr::REMOVEXATTR, FileArg::Path, RemoveAttribute),
    native(nr::LREMOVEXATTR, FileArg::Link, RemoveAttribute),
    native(nr::FREMOVEXATTR, FileArg::Descriptor, RemoveAttribute),
];
