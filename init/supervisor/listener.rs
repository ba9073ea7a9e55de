//! The calls that a filter refers to the supervisor. None may reach a process or a file outside the sandbox.

use core::ptr;

use super::metadata::{self, Buffers};
use super::notified::{METADATA_CALLS, SCHEDULING_AND_LIMITS, SIGNALS};
use crate::descendants;
use crate::sys::{self, Errno, Fd, Pid};
use crate::syscalls::{Abi, Syscall, nr};

/// A line of ancestors can change while it is followed.
const ATTEMPTS: usize = 8;

/// The kernel's `seccomp_notif`.
#[derive(Default)]
#[repr(C)]
pub struct SeccompNotif {
    id: u64,
    pub thread: Pid,
    flags: u32,
    number: u32,
    architecture: u32,
    address: u64,
    pub arguments: [u64; 6],
}

impl SeccompNotif {
    fn is(&self, call: Syscall) -> bool {
        let [native, compat] = Abi::OF_THIS_MACHINE;
        let abi = if self.architecture == native.audit_arch() {
            native
        } else {
            compat
        };
        call.number(abi) == Some(self.number)
    }
}

/// The kernel's `seccomp_notif_resp`.
#[repr(C)]
struct SeccompNotifResp {
    id: u64,
    value: i64,
    error: i32,
    goes_ahead: u32,
}

/// Installs a BPF program, and returns its listener.
pub fn install_filter(program: &[u8]) -> sys::Result<Fd> {
    const SET_MODE_FILTER: usize = 1;
    const NEW_LISTENER_AND_WAIT_KILLABLE: usize = 8 | 32;
    let header = [program.len() / size_of::<u64>(), program.as_ptr() as usize];
    // SAFETY: `header` is a sock_fprog that describes `program`, and both are only read.
    unsafe {
        sys::call(
            nr::SECCOMP,
            [
                SET_MODE_FILTER,
                NEW_LISTENER_AND_WAIT_KILLABLE,
                header.as_ptr() as usize,
            ],
        )
    }
    .map(|fd| fd as Fd)
}

pub struct Listener {
    pub listener: Fd,
    pub init: Pid,
    /// The real paths of the writable roots, each ended by NUL.
    pub roots: &'static [u8],
    pub buffers: &'static mut Buffers,
}

impl Listener {
    /// Answers the call that waits, unless its thread has given up.
    pub fn answer(&mut self) {
        const RECEIVE: usize = 0xc050_2100;
        const SEND: usize = 0xc018_2101;
        let mut notif = SeccompNotif::default();
        // SAFETY: the kernel writes one seccomp_notif.
        if unsafe {
            sys::call(
                nr::IOCTL,
                [self.listener as usize, RECEIVE, (&raw mut notif) as usize],
            )
        }
        .is_err()
        {
            return;
        }
        let goes_ahead = self.decide(&notif);
        let error = -(goes_ahead.err().unwrap_or(0) as i32);
        let answer = SeccompNotifResp {
            id: notif.id,
            value: 0,
            error,
            goes_ahead: (goes_ahead == Ok(true)).into(),
        };
        // SAFETY: the kernel reads one seccomp_notif_resp.
        let _ = unsafe {
            sys::call(
                nr::IOCTL,
                [
                    self.listener as usize,
                    SEND,
                    ptr::from_ref(&answer) as usize,
                ],
            )
        };
    }

    /// True if the kernel is to make the call, and false if it has been made here.
    fn decide(&mut self, notif: &SeccompNotif) -> sys::Result<bool> {
        if let Some(call) = METADATA_CALLS.iter().find(|call| notif.is(call.syscall)) {
            return metadata::alter(notif, call, self.roots, self.buffers).map(|()| false);
        }
        // Any other call is referred only so that commands lack it while the supervisor keeps it.
        let call = SIGNALS
            .iter()
            .chain(&SCHEDULING_AND_LIMITS)
            .find(|call| notif.is(call.syscall))
            .ok_or(sys::ENOSYS)?;
        // The target is in a register, so it cannot change between this look and the call.
        may_aim_at(notif.arguments[usize::from(call.target)] as Pid, self.init).map(|()| true)
    }
}

fn may_aim_at(target: Pid, init: Pid) -> Result<(), Errno> {
    match target {
        -1 => Err(sys::EPERM),
        // A process group lies in one session, and none spans the sandbox and the host.
        ..-1 => check_descent(member_of(target.wrapping_neg()).ok_or(sys::ESRCH)?),
        _ if target == init => Err(sys::EPERM),
        _ => check_descent(target),
    }
}

fn member_of(group: Pid) -> Option<Pid> {
    let is_member = |pid| sys::getpgid(pid) == Ok(group);
    let mut member = is_member(group).then_some(group);
    if member.is_none() {
        descendants::each_listed_pid(|pid| {
            member = member.or_else(|| is_member(pid).then_some(pid))
        });
    }
    member
}

fn check_descent(target: Pid) -> Result<(), Errno> {
    let supervisor = sys::getpid();
    for _ in 0..ATTEMPTS {
        sys::getpgid(target)?;
        let mut ancestor = target;
        while let Some(parent) = parent_of(ancestor) {
            match parent {
                0 => return Err(sys::EPERM),
                _ if parent == supervisor => return Ok(()),
                _ => ancestor = parent,
            }
        }
    }
    Err(sys::EPERM)
}

fn parent_of(pid: Pid) -> Option<Pid> {
    let file = sys::open(
        sys::Path::new(b"/proc/")
            .number(pid)
            .text(b"/stat")
            .as_c_str(),
        sys::O_RDONLY,
    )
    .ok()?;
    let mut line = [0; 128];
    let filled = sys::read(file, &mut line);
    sys::close(file);
    // The process chooses its name, but only numbers follow the last parenthesis and the state.
    let after_name = line[..filled.ok()?].rsplit(|&byte| byte == b')').next()?;
    Some(descendants::leading_number(after_name.get(b" S ".len()..)?))
}
