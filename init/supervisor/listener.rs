//! Answers seccomp notifications. No call may reach a process or a file outside the sandbox.

use super::calls;
use super::metadata::{self, ArgBuffers};
use super::notified::{METADATA_CALLS, SCHEDULING_AND_LIMITS, SIGNALS};
use super::proc_path::ProcPath;
use crate::abi::{self, Errno, Fd, Pid, SeccompNotif, SeccompNotifResp};
use crate::syscalls::{Abi, Syscall};
use crate::{procfs, sys};

/// How often to walk up a process's ancestors, since one may exit during the walk.
const ATTEMPTS: usize = 8;

/// How a call that is allowed takes effect.
enum Allowed {
    /// The kernel goes on with it.
    Continue,
    /// The supervisor has made it on the command's behalf.
    Emulated,
}

pub struct NotifListener {
    pub fd: Fd,
    pub init: Pid,
    /// The real paths of the writable roots, each ended by NUL.
    pub roots: &'static [u8],
    pub buffers: &'static mut ArgBuffers,
}

impl NotifListener {
    /// Answers the pending notification. Receiving or sending fails if the call was interrupted, which needs no answer.
    pub fn answer(&mut self) {
        let mut notif = SeccompNotif::default();
        if calls::receive_notif(self.fd, &mut notif).is_err() {
            return;
        }
        let (error, flags) = match self.decide(&notif) {
            Ok(Allowed::Continue) => (0, abi::SECCOMP_USER_NOTIF_FLAG_CONTINUE),
            Ok(Allowed::Emulated) => (0, 0),
            Err(errno) => (-(errno as i32), 0),
        };
        let response = SeccompNotifResp {
            id: notif.id,
            val: 0,
            error,
            flags,
        };
        let _ = calls::send_response(self.fd, &response);
    }

    fn decide(&mut self, notif: &SeccompNotif) -> sys::Result<Allowed> {
        // The filter kills a process that uses any third ABI.
        let [native, compat] = Abi::OF_THIS_MACHINE;
        let used = if notif.data.arch == native.audit_arch() {
            native
        } else {
            compat
        };
        let is_notified = |call: &Syscall| call.number(used) == Some(notif.data.nr);
        if let Some(call) = METADATA_CALLS
            .iter()
            .find(|call| is_notified(&call.syscall))
        {
            metadata::emulate(self.fd, notif, call, self.roots, self.buffers)?;
            return Ok(Allowed::Emulated);
        }
        // Any other call is notified only to deny it to commands while the supervisor can still make it.
        let call = SIGNALS
            .iter()
            .chain(&SCHEDULING_AND_LIMITS)
            .find(|call| is_notified(&call.syscall))
            .ok_or(abi::ENOSYS)?;
        // The target is in a register, so it cannot change between this check and the call.
        check_target(notif.data.args[usize::from(call.target)] as Pid, self.init)?;
        Ok(Allowed::Continue)
    }
}

/// `target` is read as `kill` reads it: -1 is every process, and any other negative number a process group.
fn check_target(target: Pid, init: Pid) -> Result<(), Errno> {
    match target {
        -1 => Err(abi::EPERM),
        // A process group lies in one session, and none spans the sandbox and the host.
        ..-1 => check_is_descendant(member_of(target.wrapping_neg()).ok_or(abi::ESRCH)?),
        _ if target == init => Err(abi::EPERM),
        _ => check_is_descendant(target),
    }
}

fn member_of(group: Pid) -> Option<Pid> {
    let is_member = |pid| sys::getpgid(pid) == Ok(group);
    let mut member = is_member(group).then_some(group);
    if member.is_none() {
        procfs::each_pid(|pid| member = member.or_else(|| is_member(pid).then_some(pid)));
    }
    member
}

fn check_is_descendant(target: Pid) -> Result<(), Errno> {
    let supervisor = sys::getpid();
    for _ in 0..ATTEMPTS {
        sys::getpgid(target)?;
        let mut ancestor = target;
        while let Some(parent) = parent_of(ancestor) {
            match parent {
                0 => return Err(abi::EPERM),
                _ if parent == supervisor => return Ok(()),
                _ => ancestor = parent,
            }
        }
    }
    Err(abi::EPERM)
}

fn parent_of(pid: Pid) -> Option<Pid> {
    let file = sys::open(
        ProcPath::new(b"/proc/")
            .number(pid)
            .text(b"/stat")
            .as_c_str(),
        abi::O_RDONLY,
    )
    .ok()?;
    let mut line = [0; 128];
    let filled = sys::read(file, &mut line);
    sys::close(file);
    // The process chooses its name, but only numbers follow the last parenthesis and the state.
    let after_name = line[..filled.ok()?].rsplit(|&byte| byte == b')').next()?;
    Some(procfs::leading_number(after_name.get(b" S ".len()..)?))
}
