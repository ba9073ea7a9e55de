//! The system calls that init makes, with safe types.

use core::ffi::CStr;
use core::ptr;

use crate::abi::{self, Errno, Fd, Pid, Pollfd, Sigset};
use crate::arch::syscall;
use crate::syscalls::{Syscall, nr};

pub type Result<T> = core::result::Result<T, Errno>;

/// Stands for no descriptor. `poll` skips it, and any other use fails with EBADF.
pub const NO_FD: Fd = -1;

pub fn check(result: isize) -> Result<usize> {
    if result < 0 {
        Err(result.unsigned_abs())
    } else {
        Ok(result as usize)
    }
}

/// Always inlined, so that only the native number of `number` ends up in the image.
///
/// # Safety
/// Every pointer among `given` must be valid for what the call does with it.
#[inline(always)]
pub unsafe fn call<const N: usize>(number: Syscall, given: [usize; N]) -> Result<usize> {
    let mut args = [0; 6];
    args[..N].copy_from_slice(&given);
    // SAFETY: the caller vouches for the pointers.
    check(unsafe { syscall(number.native(), args) })
}

/// The argument for a value that the kernel reads.
pub fn input<T: ?Sized>(value: &T) -> usize {
    ptr::from_ref(value).cast::<u8>() as usize
}

/// The argument for a value that the kernel writes.
pub fn output<T: ?Sized>(value: &mut T) -> usize {
    ptr::from_mut(value).cast::<u8>() as usize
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
    fn close_on_exec(fd: Fd) = FCNTL(fd, abi::F_SETFD, abi::FD_CLOEXEC);
    fn duplicate(fd: Fd, lowest: Fd) = FCNTL(fd, abi::F_DUPFD_CLOEXEC, lowest);
    fn landlock_restrict_self(ruleset: Fd) = LANDLOCK_RESTRICT_SELF(ruleset);
    fn dup_onto(fd: Fd, target: Fd) = DUP3(fd, target);
    fn fork() = CLONE(abi::SIGCHLD);
    fn getpgid(pid: Pid) = GETPGID(pid);
    fn try_getpid() = GETPID();
    fn try_kill(pid: Pid, signal: usize) = KILL(pid, signal);
    fn new_process_group() = SETPGID(0, 0);
    fn prctl(option: usize, value: usize) = PRCTL(option, value);
    fn setsid() = SETSID();
    fn set_controlling_terminal(fd: Fd) = IOCTL(fd, abi::TIOCSCTTY, 0);
    fn tcp_socket(family: u64) = SOCKET(family, abi::SOCK_STREAM | abi::SOCK_CLOEXEC);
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

/// Ignores errors, since the target may already have exited.
pub fn kill(pid: Pid, signal: usize) {
    let _ = try_kill(pid, signal);
}

pub fn getpid() -> Pid {
    try_getpid().unwrap_or(0)
}

pub fn set_name(name: &CStr) {
    // SAFETY: PR_SET_NAME reads `name` up to its NUL.
    let _ = unsafe { call(nr::PRCTL, [abi::PR_SET_NAME, input(name)]) };
}

pub fn open(path: &CStr, access: usize) -> Result<Fd> {
    let args = [abi::AT_FDCWD as usize, input(path), access | abi::O_CLOEXEC];
    // SAFETY: `path` ends in NUL and is only read.
    unsafe { call(nr::OPENAT, args) }.map(|fd| fd as Fd)
}

pub fn read(fd: Fd, buffer: &mut [u8]) -> Result<usize> {
    let length = buffer.len();
    // SAFETY: the kernel writes at most `length` bytes.
    unsafe { call(nr::READ, [fd as usize, output(buffer), length]) }
}

pub fn read_directory(fd: Fd, buffer: &mut [u8]) -> Result<usize> {
    let length = buffer.len();
    // SAFETY: the kernel writes at most `length` bytes.
    unsafe { call(nr::GETDENTS64, [fd as usize, output(buffer), length]) }
}

pub fn restore_default_action(signal: usize) {
    let action = abi::Sigaction {
        handler: abi::SIG_DFL,
        ..Default::default()
    };
    // SAFETY: the kernel reads one sigaction.
    let _ = unsafe {
        call(
            nr::RT_SIGACTION,
            [signal, input(&action), 0, size_of::<Sigset>()],
        )
    };
}

pub fn set_blocked_signals(mask: Sigset) -> Result<usize> {
    let args = [abi::SIG_SETMASK, input(&mask), 0, size_of::<Sigset>()];
    // SAFETY: the kernel reads one signal set.
    unsafe { call(nr::RT_SIGPROCMASK, args) }
}

/// A non-blocking descriptor that is readable while one of `signals` is pending.
pub fn signalfd(signals: &[usize]) -> Result<Fd> {
    let mask: Sigset = signals
        .iter()
        .fold(0, |mask, signal| mask | 1 << (signal - 1));
    let flags = abi::SFD_CLOEXEC | abi::SFD_NONBLOCK;
    let args = [NO_FD as usize, input(&mask), size_of::<Sigset>(), flags];
    // SAFETY: the kernel reads one signal set.
    unsafe { call(nr::SIGNALFD4, args) }.map(|fd| fd as Fd)
}

/// Consumes one pending signal, if there is one.
pub fn take_signal(signalfd: Fd) -> Option<usize> {
    let mut info = abi::SignalfdSiginfo::default();
    let args = [signalfd as usize, output(&mut info), size_of_val(&info)];
    // SAFETY: the kernel writes at most the size of `info`, whose fields are all integers.
    unsafe { call(nr::READ, args) }.ok()?;
    Some(info.signo as usize)
}

pub fn set_foreground(terminal: Fd, group: Pid) -> Result<usize> {
    // SAFETY: TIOCSPGRP reads one pid.
    unsafe {
        call(
            nr::IOCTL,
            [terminal as usize, abi::TIOCSPGRP, input(&group)],
        )
    }
}

/// Sets the soft and the hard limit alike, so that the command cannot raise it.
pub fn set_limit(resource: usize, value: u64) -> Result<usize> {
    let limit = abi::Rlimit {
        cur: value,
        max: value,
    };
    // SAFETY: the kernel reads one rlimit64.
    unsafe { call(nr::PRLIMIT64, [0, resource, input(&limit)]) }
}

impl Pollfd {
    pub fn readable(fd: Fd) -> Self {
        Self {
            fd,
            events: abi::POLLIN,
            revents: 0,
        }
    }

    pub fn is_ready(&self) -> bool {
        self.revents != 0
    }

    /// Ready, and not only because the other end has closed.
    pub fn has_input(&self) -> bool {
        self.revents & self.events != 0
    }
}

/// Exits if it cannot wait, as when a command has lowered init's RLIMIT_NOFILE. Going on would only spin.
pub fn poll(fds: &mut [Pollfd], timeout_nanos: Option<i64>) {
    let mut timespec = abi::Timespec {
        sec: 0,
        nsec: timeout_nanos.unwrap_or(0),
    };
    let timeout = match timeout_nanos {
        Some(_) => output(&mut timespec),
        None => 0,
    };
    let count = fds.len();
    // SAFETY: the kernel writes `count` pollfds, and `timeout` is null or a writable timespec.
    let waited = unsafe { call(nr::PPOLL, [output(fds), count, timeout]) };
    if waited.is_err_and(|cause| cause != abi::EINTR) {
        exit(1);
    }
}

/// A child that has exited or stopped.
pub struct WaitEvent {
    pub pid: Pid,
    pub status: u32,
    pub cpu_micros: u64,
    pub max_rss_kb: u64,
}

impl WaitEvent {
    pub fn is_stop(&self) -> bool {
        abi::wifstopped(self.status)
    }
}

/// Collects one child that has exited or stopped, without blocking. Fails when there are no children.
pub fn try_wait_any() -> Result<Option<WaitEvent>> {
    const ANY_CHILD: Pid = -1;
    let mut status = 0u32;
    let mut usage = abi::Rusage::default();
    let options = abi::WNOHANG | abi::WUNTRACED | abi::__WALL;
    let args = [
        ANY_CHILD as usize,
        output(&mut status),
        options,
        output(&mut usage),
    ];
    // SAFETY: the kernel writes one int and one rusage.
    let pid = unsafe { call(nr::WAIT4, args) }? as Pid;
    if pid == 0 {
        return Ok(None);
    }
    let (user, system) = (usage.utime, usage.stime);
    Ok(Some(WaitEvent {
        pid,
        status,
        cpu_micros: (user.sec + system.sec) * 1_000_000 + user.usec + system.usec,
        max_rss_kb: usage.maxrss,
    }))
}

/// Whether the child `pid` (or, with none, some child) has exited, without reaping it. Fails if there is no such child.
pub fn has_exited(pid: Option<Pid>) -> Result<bool> {
    let mut info = abi::Siginfo::default();
    let (id_type, id) = match pid {
        Some(pid) => (abi::P_PID, pid as usize),
        None => (abi::P_ALL, 0),
    };
    let options = abi::WEXITED | abi::WNOWAIT | abi::WNOHANG | abi::__WALL;
    // SAFETY: the kernel writes one siginfo.
    unsafe { call(nr::WAITID, [id_type, id, output(&mut info), options]) }?;
    Ok(info.signo != 0)
}

pub fn has_children() -> bool {
    has_exited(None).is_ok()
}
