//! The thread that serves a sandbox's seccomp listener.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags};

use super::call::paths_of;
use super::log::{Log, Trace};
use super::verdict::Verdicts;
use crate::plan::seccomp::file_calls::{FileCall, RENAMES, Use};
use crate::policy::Policy;
use crate::sys::notify;
use crate::sys::poll::poll_until;
use crate::threads::{lock, spawn_without_signals};

/// Gets the process and the path that it is about to rename.
pub(crate) type BeforeRename = fn(u32, &std::path::Path);

/// Its thread ends with the last process of the sandbox.
pub(crate) struct Tracer(Arc<Mutex<Log>>);

impl Tracer {
    /// Denials are recorded only with a `policy`.
    pub(crate) fn start(
        listener: OwnedFd,
        policy: Option<Arc<Policy>>,
        before_rename: Option<BeforeRename>,
    ) -> io::Result<Self> {
        let log = Arc::new(Mutex::new(Log::default()));
        let shared = Arc::clone(&log);
        spawn_without_signals("bellglass-trace", move || {
            let failure = serve(listener.as_fd(), policy.as_deref(), before_rename, &shared).err();
            lock(&shared).failure = failure;
        })?;
        Ok(Self(log))
    }

    pub(crate) fn mark(&self) -> u64 {
        lock(&self.0).mark()
    }

    pub(crate) fn since(&self, mark: u64) -> Trace {
        lock(&self.0).since(mark)
    }
}

fn serve(
    listener: BorrowedFd<'_>,
    policy: Option<&Policy>,
    before_rename: Option<BeforeRename>,
    log: &Mutex<Log>,
) -> nix::Result<()> {
    notify::wake_on_same_cpu(listener);
    let mut verdicts = policy.map(Verdicts::new);
    loop {
        let mut ready = [PollFd::new(listener, PollFlags::POLLIN)];
        poll_until(&mut ready, None)?;
        if ready[0]
            .revents()
            .is_none_or(|events| !events.contains(PollFlags::POLLIN))
        {
            return Ok(());
        }
        let call = match notify::receive(listener) {
            // The caller has been killed or interrupted.
            Err(Errno::ENOENT | Errno::EINTR) => continue,
            call => call?,
        };
        // Before the call goes on, so that the log is complete when the command ends.
        let is_rename = FileCall::find(RENAMES, call.data.nr as u32).is_some();
        for (path, used) in paths_of(&call) {
            // An exchange moves both. The process still waits, so its pid is its own.
            if let Some(prepare) = before_rename
                && is_rename
                && (used == Use::Remove || is_exchange(&call))
                && notify::is_waiting(listener, call.id)
            {
                prepare(call.pid, &path);
            }
            if let Some(denied) = verdicts
                .as_mut()
                .and_then(|verdicts| verdicts.denial(path, used, call.pid))
            {
                lock(log).record(denied);
            }
        }
        match notify::let_continue(listener, call.id) {
            Ok(()) | Err(Errno::ENOENT) => {}
            Err(cause) => return Err(cause),
        }
    }
}

fn is_exchange(call: &libc::seccomp_notif) -> bool {
    i64::from(call.data.nr) == libc::SYS_renameat2
        && call.data.args[4] as u32 & libc::RENAME_EXCHANGE != 0
}
