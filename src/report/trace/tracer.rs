//! The thread that serves a sandbox's seccomp listener.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags};

use super::call::paths_of;
use super::log::{Log, Trace};
use super::verdict::Verdicts;
use crate::policy::Policy;
use crate::sys::notify;
use crate::sys::poll::poll_until;
use crate::threads::{lock, spawn_without_signals};

/// Its thread ends with the last process of the sandbox.
pub(crate) struct Tracer(Arc<Mutex<Log>>);

impl Tracer {
    pub(crate) fn start(listener: OwnedFd, policy: Arc<Policy>) -> io::Result<Self> {
        let log = Arc::new(Mutex::new(Log::default()));
        let shared = Arc::clone(&log);
        spawn_without_signals("bellglass-trace", move || {
            let failure = serve(listener.as_fd(), &policy, &shared).err();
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

fn serve(listener: BorrowedFd<'_>, policy: &Policy, log: &Mutex<Log>) -> nix::Result<()> {
    notify::wake_on_same_cpu(listener);
    let mut verdicts = Verdicts::new(policy);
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
        for (path, used) in paths_of(&call) {
            if let Some(denied) = verdicts.denial(path, used, call.pid) {
                lock(log).record(denied);
            }
        }
        match notify::let_continue(listener, call.id) {
            Ok(()) | Err(Errno::ENOENT) => {}
            Err(cause) => return Err(cause),
        }
    }
}
