//! Calls that only the `bwrap` command line needs. Its process has one thread and may be changed at will.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_uint, c_ulong};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::ptr;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::errno::Errno;
use nix::sched::CloneFlags;
use nix::unistd::Pid;

/// A descriptor that the caller named by its number. Several options may name the same one, so clones share it.
#[derive(Clone, Debug)]
pub(crate) struct Inherited(Rc<Cell<RawFd>>);

/// Above the kernel's limit, so every call answers EBADF and none reaches a descriptor of ours by mistake.
const NEVER_OPEN: RawFd = RawFd::MAX;

impl Inherited {
    /// Must be called once for a number, and before this process opens a descriptor of its own.
    pub(crate) fn claim(number: RawFd) -> Self {
        // SAFETY: F_GETFD only reads a flag, and any number is allowed.
        let is_open = unsafe { libc::fcntl(number, libc::F_GETFD) } != -1;
        if is_open {
            Self(Rc::new(Cell::new(number)))
        } else {
            Self::closed()
        }
    }

    pub(crate) fn closed() -> Self {
        Self(Rc::new(Cell::new(NEVER_OPEN)))
    }

    pub(crate) fn close(&self) {
        // SAFETY: nothing else owns a claimed number, and every clone forgets it here.
        unsafe { libc::close(self.0.replace(NEVER_OPEN)) };
    }

    /// Reads to the end, or until more than `limit` bytes have come, and closes the descriptor.
    pub(crate) fn drain(&self, limit: usize) -> nix::Result<Vec<u8>> {
        let mut content = Vec::new();
        let mut chunk = [0; 8192];
        while content.len() <= limit {
            match nix::unistd::read(self, &mut chunk) {
                Ok(0) => break,
                Ok(count) => content.extend_from_slice(&chunk[..count]),
                Err(Errno::EINTR) => {}
                Err(cause) => return Err(cause),
            }
        }
        self.close();
        Ok(content)
    }
}

impl AsFd for Inherited {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the number is open or can never be, and is not -1. Borrows last for one call.
        unsafe { BorrowedFd::borrow_raw(self.0.get()) }
    }
}

/// Closes every descriptor above stderr except those in `kept`.
///
/// # Safety
/// No other descriptor may be used or dropped afterwards.
pub(crate) unsafe fn close_all_but<const N: usize>(kept: [Option<BorrowedFd<'_>>; N]) {
    let mut kept = kept.map(|fd| fd.map_or(0, |fd| fd.as_raw_fd() as c_uint));
    kept.sort_unstable();
    let mut first: c_uint = 3;
    for next in kept.into_iter().chain([c_uint::MAX]) {
        if next > first {
            // SAFETY: the caller has given up every descriptor in the range.
            unsafe { libc::syscall(libc::SYS_close_range, first, next - 1, 0) };
        }
        first = first.max(next.saturating_add(1));
    }
}

/// Forks into new namespaces. Gives the child's pid to the parent and `None` to the child.
///
/// # Safety
/// The process must have one thread, and `flags` must not share memory or descriptors.
pub(crate) unsafe fn fork_into(flags: CloneFlags) -> nix::Result<Option<Pid>> {
    let flags = (flags.bits() | libc::SIGCHLD) as c_uint as c_ulong;
    // SAFETY: without a stack the child goes on in a copy of this one, and no other thread can hold a lock.
    let pid = Errno::result(unsafe {
        libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize)
    })?;
    Ok((pid != 0).then(|| Pid::from_raw(pid as libc::pid_t)))
}

/// Waits for the child `pid`, or any child for -1, and gives its pid and its status as a shell would.
/// nix's `waitpid` loses a child that a real-time signal ended.
pub(crate) fn wait_for(pid: Pid) -> nix::Result<(Pid, u8)> {
    let mut status = 0;
    loop {
        // SAFETY: the kernel writes one int.
        match Errno::result(unsafe { libc::waitpid(pid.as_raw(), &raw mut status, 0) }) {
            Err(Errno::EINTR) => {}
            result => {
                let code = if libc::WIFEXITED(status) {
                    libc::WEXITSTATUS(status)
                } else {
                    128 + libc::WTERMSIG(status)
                };
                return result.map(|ended| (Pid::from_raw(ended), code as u8));
            }
        }
    }
}

/// Three capability sets, a bit for each capability.
#[derive(Clone, Copy, Default)]
pub(crate) struct Capabilities {
    pub(crate) effective: u64,
    pub(crate) permitted: u64,
    pub(crate) inheritable: u64,
}

const CAPABILITY_VERSION_3: u32 = 0x2008_0522;

impl Capabilities {
    pub(crate) fn current() -> nix::Result<Self> {
        let mut header = [CAPABILITY_VERSION_3, 0];
        let mut words = [0u32; 6];
        // SAFETY: version 3 takes a header of two ints and fills two triples of masks.
        Errno::result(unsafe {
            libc::syscall(libc::SYS_capget, header.as_mut_ptr(), words.as_mut_ptr())
        })?;
        let set = |index: usize| u64::from(words[index]) | u64::from(words[index + 3]) << 32;
        Ok(Self {
            effective: set(0),
            permitted: set(1),
            inheritable: set(2),
        })
    }

    pub(crate) fn exactly(set: u64) -> Self {
        Self {
            effective: set,
            permitted: set,
            inheritable: set,
        }
    }

    pub(crate) fn apply(self) -> nix::Result<()> {
        let mut header = [CAPABILITY_VERSION_3, 0];
        let words = [0, 32].map(|shift| {
            [self.effective, self.permitted, self.inheritable].map(|set| (set >> shift) as u32)
        });
        // SAFETY: version 3 takes a header of two ints and reads two triples of masks.
        Errno::result(unsafe {
            libc::syscall(libc::SYS_capset, header.as_mut_ptr(), words.as_ptr())
        })
        .map(drop)
    }
}

pub(crate) fn drop_from_bounding_set(capability: u8) -> nix::Result<()> {
    prctl(libc::PR_CAPBSET_DROP, capability.into(), 0)
}

pub(crate) fn raise_ambient(capability: u8) -> nix::Result<()> {
    prctl(
        libc::PR_CAP_AMBIENT,
        libc::PR_CAP_AMBIENT_RAISE as c_ulong,
        capability.into(),
    )
}

fn prctl(option: c_int, first: c_ulong, second: c_ulong) -> nix::Result<()> {
    // SAFETY: both callers' options take only integers.
    Errno::result(unsafe { libc::prctl(option, first, second, 0 as c_ulong, 0 as c_ulong) })
        .map(drop)
}

/// Loads a compiled filter with `prctl`, which is the call that callers' earlier filters are told to allow.
pub(crate) fn load_filter(filter: &[[u8; 8]]) -> nix::Result<()> {
    let len = filter.len().try_into().map_err(|_| Errno::EINVAL)?;
    let program = libc::sock_fprog {
        len,
        filter: filter.as_ptr().cast_mut().cast(),
    };
    let mode = c_ulong::from(libc::SECCOMP_MODE_FILTER);
    // SAFETY: an instruction is eight bytes, and the kernel copies `len` of them whatever their alignment.
    Errno::result(unsafe {
        libc::prctl(
            libc::PR_SET_SECCOMP,
            mode,
            &raw const program,
            0 as c_ulong,
            0 as c_ulong,
        )
    })
    .map(drop)
}

/// A list of strings in the form that `execve` takes.
pub(crate) struct StringList<'text>(Vec<*const c_char>, std::marker::PhantomData<&'text CStr>);

impl<'text> FromIterator<&'text CStr> for StringList<'text> {
    fn from_iter<I: IntoIterator<Item = &'text CStr>>(strings: I) -> Self {
        Self(
            strings
                .into_iter()
                .map(CStr::as_ptr)
                .chain([ptr::null()])
                .collect(),
            std::marker::PhantomData,
        )
    }
}

/// Unlike nix's, this makes no other system call on the way, which a caller's filter might forbid.
pub(crate) fn execve(
    path: &CStr,
    arguments: &StringList<'_>,
    environment: &StringList<'_>,
) -> Errno {
    // SAFETY: both lists end in null and borrow strings that end in NUL.
    unsafe { libc::execve(path.as_ptr(), arguments.0.as_ptr(), environment.0.as_ptr()) };
    Errno::last()
}

static STARTED_IGNORING_SIGPIPE: AtomicBool = AtomicBool::new(false);

/// The program that holds this crate ignores SIGPIPE as it starts, so what its caller chose has to be read earlier.
#[used]
// SAFETY: the section holds pointers to C functions, and this one needs nothing of Rust's runtime.
#[unsafe(link_section = ".init_array")]
static NOTE_SIGPIPE: extern "C" fn() = {
    extern "C" fn note() {
        // SAFETY: zero is a valid `sigaction`, and with no new action the call only fills in the old one.
        let handler = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(libc::SIGPIPE, ptr::null(), &raw mut action);
            action.sa_sigaction
        };
        STARTED_IGNORING_SIGPIPE.store(handler == libc::SIG_IGN, Ordering::Relaxed);
    }
    note
};

/// Gives SIGPIPE back the action that the caller chose, and SIGCHLD the default, without which no status is kept.
pub(crate) fn restore_signal_actions() {
    let sigpipe = (!STARTED_IGNORING_SIGPIPE.load(Ordering::Relaxed)).then_some(libc::SIGPIPE);
    for signal in sigpipe.into_iter().chain([libc::SIGCHLD]) {
        // SAFETY: the default action runs no code of ours.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}
