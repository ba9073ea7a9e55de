//! The system calls that init makes, with safe types.

use core::ffi::CStr;
use core::ptr;

use crate::arch::syscall;
use crate::syscalls::{Syscall, nr};

pub type Errno = usize;
pub type Result<T> = core::result::Result<T, Errno>;
pub type Fd = i32;
pub type Pid = i32;

pub const EPERM: Errno = 1;
pub const ENOENT: Errno = 2;
pub const ESRCH: Errno = 3;
const EINTR: Errno = 4;
pub const E2BIG: Errno = 7;
pub const ENOEXEC: Errno = 8;
pub const EBADF: Errno = 9;
pub const EACCES: Errno = 13;
pub const EFAULT: Errno = 14;
pub const ENOTDIR: Errno = 20;
pub const EINVAL: Errno = 22;
pub const ENAMETOOLONG: Errno = 36;
pub const ENOSYS: Errno = 38;

pub const SIGKILL: usize = 9;
pub const SIGTERM: usize = 15;
pub const SIGCHLD: usize = 17;
pub const SIGCONT: usize = 18;
pub const SIGSTOP: usize = 19;

pub const PR_SET_DUMPABLE: usize = 4;
pub const PR_SET_CHILD_SUBREAPER: usize = 36;

pub const O_RDONLY: usize = 0;
pub const O_RDWR: usize = 2;
const CLOEXEC: usize = 0o2000000;
const NONBLOCK: usize = 0o4000;
const F_DUPFD_CLOEXEC: usize = 1030;
const WNOHANG: usize = 1;
const WALL: usize = 0x4000_0000;

pub fn check(result: isize) -> Result<usize> {
    if result < 0 {
        Err(result.unsigned_abs())
    } else {
        Ok(result as usize)
    }
}

/// # Safety
/// Every pointer among `given` must be valid for what the call does with it.
#[inline(always)]
pub unsafe fn call<const N: usize>(number: Syscall, given: [usize; N]) -> Result<usize> {
    let mut args = [0; 6];
    args[..N].copy_from_slice(&given);
    // SAFETY: the caller vouches for the pointers.
    check(unsafe { syscall(number.native(), args) })
}

/// Defines calls that take only integers.
macro_rules! integer_calls {
    ($(fn $name:ident($($arg:ident: $type:ty),*) = $number:ident($($value:expr),*);)*) => {
        $(pub fn $name($($arg: $type),*) -> Result<i32> {
            // SAFETY: no argument is a pointer, and the call changes none of this process's memory.
            unsafe { call(nr::$number, [$($value as usize),*]) }.map(|result| result as i32)
        })*
    };
}

integer_calls! {
    fn try_close(fd: Fd) = CLOSE(fd);
    fn close_on_exec(fd: Fd) = FCNTL(fd, 2, 1);
    fn duplicate(fd: Fd) = FCNTL(fd, F_DUPFD_CLOEXEC, 3);
    fn enter_domain(ruleset: Fd) = LANDLOCK_RESTRICT_SELF(ruleset);
    fn dup_onto(fd: Fd, target: Fd) = DUP3(fd, target);
    fn fork() = CLONE(SIGCHLD);
    fn getpgid(pid: Pid) = GETPGID(pid);
    fn try_getpid() = GETPID();
    fn try_kill(pid: Pid, signal: usize) = KILL(pid, signal);
    fn new_process_group() = SETPGID(0, 0);
    fn prctl(option: usize, value: usize) = PRCTL(option, value);
    fn setsid() = SETSID();
    fn take_terminal(fd: Fd) = IOCTL(fd, 0x540E, 0);
    fn tcp_socket(family: u64) = SOCKET(family, 1 | CLOEXEC);
    fn try_exit(status: i32) = EXIT_GROUP(status);
}

pub fn exit(status: i32) -> ! {
    loop {
        let _ = try_exit(status);
    }
}

pub fn close(fd: Fd) {
    let _ = try_close(fd);
}

/// A target that has already gone is no failure.
pub fn kill(pid: Pid, signal: usize) {
    let _ = try_kill(pid, signal);
}

pub fn getpid() -> Pid {
    try_getpid().unwrap_or(0)
}

pub fn set_name(name: &CStr) {
    // SAFETY: PR_SET_NAME reads `name` up to its NUL.
    let _ = unsafe { call(nr::PRCTL, [15, name.as_ptr() as usize]) };
}

pub fn open(path: &CStr, access: usize) -> Result<Fd> {
    // SAFETY: `path` ends in NUL and is only read.
    unsafe {
        call(
            nr::OPENAT,
            [-100isize as usize, path.as_ptr() as usize, access | CLOEXEC],
        )
    }
    .map(|fd| fd as Fd)
}

/// A short path, put together without a heap.
pub struct Path {
    bytes: [u8; 48],
    len: usize,
}

impl Path {
    pub fn new(start: &[u8]) -> Self {
        Self {
            bytes: [0; 48],
            len: 0,
        }
        .text(start)
    }

    pub fn text(mut self, text: &[u8]) -> Self {
        self.bytes[self.len..][..text.len()].copy_from_slice(text);
        self.len += text.len();
        self
    }

    pub fn number(self, number: i32) -> Self {
        let start = if number >= 10 {
            self.number(number / 10)
        } else {
            self
        };
        start.text(&[b'0' + (number.unsigned_abs() % 10) as u8])
    }

    pub fn as_c_str(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.bytes).unwrap_or_default()
    }
}

pub fn read(fd: Fd, buffer: &mut [u8]) -> Result<usize> {
    // SAFETY: the kernel writes at most `buffer.len()` bytes.
    unsafe {
        call(
            nr::READ,
            [fd as usize, buffer.as_mut_ptr() as usize, buffer.len()],
        )
    }
}

/// The whole content of a file that nothing writes any more.
pub fn map(fd: Fd) -> Result<&'static [u8]> {
    // SAFETY: seeking takes no pointer. The mapping is new, private and read-only, and is never removed.
    unsafe {
        let length = call(nr::LSEEK, [fd as usize, 0, 2])?;
        Ok(core::slice::from_raw_parts(
            call(nr::MMAP, [0, length, 1, 2, fd as usize])? as *const u8,
            length,
        ))
    }
}

pub fn read_directory(fd: Fd, buffer: &mut [u8]) -> Result<usize> {
    // SAFETY: the kernel writes at most `buffer.len()` bytes.
    unsafe {
        call(
            nr::GETDENTS64,
            [fd as usize, buffer.as_mut_ptr() as usize, buffer.len()],
        )
    }
}

pub fn restore_default_action(signal: usize) {
    let default = [0usize; 4];
    // SAFETY: four zero words are a kernel sigaction with SIG_DFL, and are only read.
    let _ = unsafe { call(nr::RT_SIGACTION, [signal, default.as_ptr() as usize, 0, 8]) };
}

pub fn set_blocked_signals(mask: u64) -> Result<usize> {
    // SAFETY: SIG_SETMASK reads the eight bytes of `mask`.
    unsafe { call(nr::RT_SIGPROCMASK, [2, ptr::from_ref(&mask) as usize, 0, 8]) }
}

/// A descriptor that is readable while one of `signals` is pending.
pub fn signal_events(signals: &[usize]) -> Result<Fd> {
    let mask = signals
        .iter()
        .fold(0u64, |mask, signal| mask | 1 << (signal - 1));
    // SAFETY: the kernel reads the eight bytes of `mask`.
    unsafe {
        call(
            nr::SIGNALFD4,
            [
                usize::MAX,
                ptr::from_ref(&mask) as usize,
                8,
                CLOEXEC | NONBLOCK,
            ],
        )
    }
    .map(|fd| fd as Fd)
}

pub fn take_signal(events: Fd) -> Option<usize> {
    let mut info = [0; 128];
    read(events, &mut info).ok().map(|_| info[0].into())
}

pub fn socket_pair() -> Result<[Fd; 2]> {
    let mut pair = [0; 2];
    // SAFETY: the kernel writes two descriptors.
    unsafe {
        call(
            nr::SOCKETPAIR,
            [1, 1 | CLOEXEC, 0, pair.as_mut_ptr() as usize],
        )
    }
    .map(|_| pair)
}

pub fn set_foreground(terminal: Fd, group: Pid) -> Result<usize> {
    // SAFETY: TIOCSPGRP reads one pid.
    unsafe {
        call(
            nr::IOCTL,
            [terminal as usize, 0x5410, ptr::from_ref(&group) as usize],
        )
    }
}

/// Sets the soft and the hard limit alike, so that the command cannot raise it.
pub fn set_limit(resource: usize, value: u64) -> Result<usize> {
    let both = [value; 2];
    // SAFETY: the kernel reads one rlimit64, which is two words.
    unsafe { call(nr::PRLIMIT64, [0, resource, both.as_ptr() as usize]) }
}

#[repr(C)]
pub struct Poll {
    fd: Fd,
    events: i16,
    seen: i16,
}

impl Poll {
    /// A negative `fd` is never ready.
    pub fn readable(fd: Fd) -> Self {
        Self {
            fd,
            events: 1,
            seen: 0,
        }
    }

    pub fn is_ready(&self) -> bool {
        self.seen != 0
    }

    /// Ready, and not only because the other end has gone.
    pub fn has_input(&self) -> bool {
        self.seen & self.events != 0
    }
}

/// Exits if it cannot wait, as when a command has taken the limit on descriptors away. Going on would only spin.
pub fn poll(fds: &mut [Poll], timeout_nanos: Option<usize>) {
    let mut timeout = [0, timeout_nanos.unwrap_or(0)];
    let timeout = if timeout_nanos.is_some() {
        timeout.as_mut_ptr()
    } else {
        ptr::null_mut()
    };
    // SAFETY: `Poll` is laid out as pollfd, and `timeout` is null or a writable timespec.
    let waited = unsafe {
        call(
            nr::PPOLL,
            [fds.as_mut_ptr() as usize, fds.len(), timeout as usize],
        )
    };
    if waited.is_err_and(|cause| cause != EINTR) {
        exit(1);
    }
}

/// A child that has ended or stopped.
pub struct Change {
    pub pid: Pid,
    pub status: u32,
    pub cpu_micros: u64,
    pub max_rss_kb: u64,
}

impl Change {
    pub fn is_stop(&self) -> bool {
        self.status & 0xff == 0x7f
    }
}

/// Takes the next change among the children, if one waits. Fails when there are no children.
pub fn next_change() -> Result<Option<Change>> {
    const WUNTRACED: usize = 2;
    let mut status = 0u32;
    let mut usage = [0u64; 18];
    let args = [
        usize::MAX,
        (&raw mut status) as usize,
        WNOHANG | WUNTRACED | WALL,
        usage.as_mut_ptr() as usize,
    ];
    // SAFETY: the kernel writes one int and one rusage, which is 18 words.
    let pid = unsafe { call(nr::WAIT4, args) }? as Pid;
    let cpu_micros = (usage[0] + usage[2]) * 1_000_000 + usage[1] + usage[3];
    Ok((pid != 0).then_some(Change {
        pid,
        status,
        cpu_micros,
        max_rss_kb: usage[4],
    }))
}

/// Whether the child `pid` (or, with none, some child) has ended, without reaping it. Fails if there is no such child.
pub fn has_ended(pid: Option<Pid>) -> Result<bool> {
    const WEXITED_WNOWAIT: usize = 4 | 0x0100_0000;
    let mut info = [0i32; 32];
    let (id_type, id) = (usize::from(pid.is_some()), pid.unwrap_or(0) as usize);
    // SAFETY: the kernel writes one siginfo, which is 128 bytes.
    unsafe {
        call(
            nr::WAITID,
            [
                id_type,
                id,
                info.as_mut_ptr() as usize,
                WEXITED_WNOWAIT | WNOHANG | WALL,
            ],
        )
    }?;
    Ok(info[0] != 0)
}
