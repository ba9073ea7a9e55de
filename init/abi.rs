//! The kernel's constants and structs, for x86-64 and aarch64. `tests/kernel_abi.rs` checks them against its headers.
//!
//! Most constants are `usize`, the type of a system call's argument.

pub type Errno = usize;
pub type Fd = i32;
pub type Pid = i32;
/// Bit `n - 1` stands for signal `n`.
pub type Sigset = u64;

pub const EPERM: Errno = 1;
pub const ENOENT: Errno = 2;
pub const ESRCH: Errno = 3;
pub const EINTR: Errno = 4;
pub const E2BIG: Errno = 7;
pub const ENOEXEC: Errno = 8;
pub const EBADF: Errno = 9;
pub const EACCES: Errno = 13;
pub const EFAULT: Errno = 14;
pub const ENOTDIR: Errno = 20;
pub const EINVAL: Errno = 22;
pub const ENAMETOOLONG: Errno = 36;
pub const ENOSYS: Errno = 38;

// Signals
pub const SIGKILL: usize = 9;
pub const SIGTERM: usize = 15;
pub const SIGCHLD: usize = 17;
pub const SIGCONT: usize = 18;
pub const SIGSTOP: usize = 19;
pub const _NSIG: usize = 64;
pub const SIG_DFL: usize = 0;
pub const SIG_SETMASK: usize = 2;
pub const SFD_CLOEXEC: usize = 0o2000000;
pub const SFD_NONBLOCK: usize = 0o4000;

// Processes
pub const CLONE_VM: usize = 0x100;
pub const CLONE_VFORK: usize = 0x4000;
pub const PR_SET_PDEATHSIG: usize = 1;
pub const PR_SET_DUMPABLE: usize = 4;
pub const PR_SET_NAME: usize = 15;
pub const PR_SET_CHILD_SUBREAPER: usize = 36;
pub const P_ALL: usize = 0;
pub const P_PID: usize = 1;
pub const WNOHANG: usize = 1;
pub const WUNTRACED: usize = 2;
pub const WEXITED: usize = 4;
pub const WNOWAIT: usize = 0x0100_0000;
pub const __WALL: usize = 0x4000_0000;
pub const RLIMIT_CPU: usize = 0;
pub const RLIMIT_NPROC: usize = 6;
pub const RLIMIT_AS: usize = 9;
pub const RLIM_NLIMITS: usize = 16;
pub const IOPRIO_WHO_PROCESS: usize = 1;
pub const PID_MAX_LIMIT: Pid = 0x40_0000;

// Files
pub const AT_FDCWD: Fd = -100;
pub const AT_SYMLINK_NOFOLLOW: usize = 0x100;
pub const AT_EMPTY_PATH: usize = 0x1000;
pub const O_RDONLY: usize = 0;
pub const O_RDWR: usize = 2;
#[cfg(target_arch = "x86_64")]
pub const O_NOFOLLOW: usize = 0o400000;
#[cfg(target_arch = "aarch64")]
pub const O_NOFOLLOW: usize = 0o100000;
pub const O_CLOEXEC: usize = 0o2000000;
pub const O_PATH: usize = 0o10000000;
pub const RESOLVE_NO_MAGICLINKS: u64 = 2;
pub const F_SETFD: usize = 2;
pub const F_DUPFD_CLOEXEC: usize = 1030;
pub const FD_CLOEXEC: usize = 1;
pub const SEEK_END: usize = 2;
pub const POLLIN: i16 = 1;
pub const TIOCSCTTY: usize = 0x540e;
pub const TIOCSPGRP: usize = 0x5410;
pub const PATH_MAX: usize = 4096;
pub const XATTR_NAME_MAX: usize = 255;
pub const XATTR_SIZE_MAX: usize = 65536;

// Memory
pub const PROT_READ: usize = 1;
pub const PROT_WRITE: usize = 2;
pub const MAP_PRIVATE: usize = 2;
pub const MAP_ANONYMOUS: usize = 0x20;

// Sockets
pub const AF_UNIX: usize = 1;
pub const SOCK_STREAM: usize = 1;
pub const SOCK_CLOEXEC: usize = 0o2000000;
pub const SOL_SOCKET: i32 = 1;
pub const SCM_RIGHTS: i32 = 1;
pub const MSG_WAITALL: usize = 0x100;
pub const MSG_NOSIGNAL: usize = 0x4000;
pub const MSG_CMSG_CLOEXEC: usize = 0x4000_0000;

// Seccomp
pub const SECCOMP_SET_MODE_FILTER: usize = 1;
pub const SECCOMP_FILTER_FLAG_NEW_LISTENER: usize = 8;
pub const SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV: usize = 32;
pub const SECCOMP_USER_NOTIF_FLAG_CONTINUE: u32 = 1;
pub const SECCOMP_IOCTL_NOTIF_RECV: usize = 0xc050_2100;
pub const SECCOMP_IOCTL_NOTIF_SEND: usize = 0xc018_2101;
pub const SECCOMP_IOCTL_NOTIF_ID_VALID: usize = 0x4008_2102;

/// C's `WIFSTOPPED`.
pub const fn wifstopped(status: u32) -> bool {
    status & 0xff == 0x7f
}

#[repr(C)]
pub struct Iovec {
    pub base: *mut u8,
    pub len: usize,
}

#[derive(Default)]
#[repr(C)]
pub struct Msghdr {
    pub name: *mut u8,
    pub namelen: u32,
    pub iov: *const Iovec,
    pub iovlen: usize,
    pub control: *mut u8,
    pub controllen: usize,
    pub flags: i32,
}

#[derive(Default)]
#[repr(C)]
pub struct Cmsghdr {
    /// Counts this header and the data after it.
    pub len: usize,
    pub level: i32,
    pub kind: i32,
}

#[repr(C)]
pub struct Pollfd {
    pub fd: Fd,
    pub events: i16,
    pub revents: i16,
}

#[repr(C)]
pub struct Timespec {
    pub sec: i64,
    pub nsec: i64,
}

#[derive(Default)]
#[repr(C)]
pub struct Timeval {
    pub sec: u64,
    pub usec: u64,
}

#[repr(C)]
pub struct Utimbuf {
    pub actime: i64,
    pub modtime: i64,
}

#[derive(Default)]
#[repr(C)]
pub struct Rusage {
    pub utime: Timeval,
    pub stime: Timeval,
    pub maxrss: u64,
    _rest: [u64; 13],
}

#[repr(C)]
pub struct Rlimit {
    pub cur: u64,
    pub max: u64,
}

/// The first version of `sched_attr`, which every kernel accepts.
#[repr(C)]
pub struct SchedAttr {
    pub size: u32,
    pub policy: u32,
    pub flags: u64,
    pub nice: i32,
    pub priority: u32,
    pub runtime: u64,
    pub deadline: u64,
    pub period: u64,
}

/// A mask of 1024 CPUs, like C's `cpu_set_t`.
pub type CpuSet = [u64; 16];

/// The kernel's `sigaction`, which differs from the C library's.
#[derive(Default)]
#[repr(C)]
pub struct Sigaction {
    pub handler: usize,
    pub flags: u64,
    pub restorer: usize,
    pub mask: Sigset,
}

#[derive(Default)]
#[repr(C, align(8))]
pub struct Siginfo {
    pub signo: i32,
    _rest: [i32; 31],
}

#[derive(Default)]
#[repr(C, align(8))]
pub struct SignalfdSiginfo {
    pub signo: u32,
    _rest: [u32; 31],
}

/// The head of a record that `getdents64` returns. The name runs on to its NUL.
#[repr(C)]
pub struct Dirent64 {
    pub ino: u64,
    pub off: i64,
    pub reclen: u16,
    pub kind: u8,
    pub name: [u8; 0],
}

#[repr(C)]
pub struct OpenHow {
    pub flags: u64,
    pub mode: u64,
    pub resolve: u64,
}

#[repr(C)]
pub struct SockFilter {
    pub code: u16,
    pub jt: u8,
    pub jf: u8,
    pub k: u32,
}

#[repr(C)]
pub struct SockFprog {
    pub len: u16,
    pub filter: *const SockFilter,
}

#[derive(Default)]
#[repr(C)]
pub struct SeccompData {
    pub nr: u32,
    pub arch: u32,
    pub instruction_pointer: u64,
    pub args: [u64; 6],
}

#[derive(Default)]
#[repr(C)]
pub struct SeccompNotif {
    pub id: u64,
    /// The id of the thread that made the call.
    pub pid: Pid,
    pub flags: u32,
    pub data: SeccompData,
}

#[repr(C)]
pub struct SeccompNotifResp {
    pub id: u64,
    pub val: i64,
    pub error: i32,
    pub flags: u32,
}
