//! The Landlock-only mode's replacement for a pid namespace: a parent of init that no command can reach.
//!
//! The supervisor adopts every orphan and answers seccomp notifications. It kills all that is left when init or the
//! caller exits, or on SIGTERM.

mod calls;
mod listener;
mod metadata;
mod notified;
mod proc_path;

use crate::abi::{self, Fd, Pollfd};
use crate::channel::{self, ScmRights};
use crate::descendants;
use crate::protocol::Reply;
use crate::startup::{self, CALLER, CONTROL_SOCKET, SOCKET};
use crate::sys::{self, NO_FD};
// `notified` names this as `super::syscalls`, which is also its path in the library.
use crate::syscalls;
use listener::NotifListener;
use metadata::ArgBuffers;

/// A Landlock ruleset that only serves to make a nested domain, from which the outer one cannot be traced.
const NESTED_RULESET: Fd = 3;
/// A file that holds one word for the filter's length in bytes, the filter, and the writable roots.
const CONFIG: Fd = 4;

/// Becomes the supervisor and forks init. Returns only in init, with the ruleset for nesting its command's domain,
/// and a socket that closes when the supervisor dies.
pub fn fork_init() -> (Fd, Fd) {
    static mut BUFFERS: ArgBuffers = ArgBuffers::EMPTY;
    startup::become_subreaper(c"bellglass-ward");
    let (filter, roots) = read_config().unwrap_or_else(|| sys::exit(1));
    let signals = sys::signalfd(&[abi::SIGCHLD, abi::SIGTERM]).unwrap_or_else(|_| sys::exit(1));
    // Until its first request the caller may still be setting the cgroup and the CPUs that init has to inherit.
    let mut ready = [CALLER, signals, SOCKET, CONTROL_SOCKET].map(Pollfd::readable);
    sys::poll(&mut ready, None);
    let [caller_exit, signal, ..] = &ready;
    if caller_exit.is_ready() || signal.is_ready() {
        sys::exit(0);
    }
    let [ours, theirs] = calls::socket_pair().unwrap_or_else(|_| sys::exit(1));
    let init = sys::fork().unwrap_or_else(|_| sys::exit(1));
    if init == 0 {
        confine_init(filter, theirs).unwrap_or_else(|_| sys::exit(1));
        for fd in [ours, signals, CONFIG] {
            sys::close(fd);
        }
        return (NESTED_RULESET, theirs);
    }
    for fd in [SOCKET, CONTROL_SOCKET, theirs] {
        sys::close(fd);
    }
    let rights = channel::receive::<Reply>(ours)
        .map(|(_, rights)| rights)
        .unwrap_or_default();
    // Without a listener, init has failed or its calls would wait for ever. `supervise` then only has to reap it.
    if rights.fds().is_empty() {
        sys::kill(init, abi::SIGKILL);
    }
    let buffers = &raw mut BUFFERS;
    let mut listener = NotifListener {
        fd: rights.fds().first().copied().unwrap_or(NO_FD),
        init,
        roots,
        // SAFETY: this function runs once, in a process with one thread.
        buffers: unsafe { &mut *buffers },
    };
    supervise(signals, &mut listener);
    kill_descendants(signals);
    sys::exit(0)
}

/// The filter and the writable roots.
fn read_config() -> Option<(&'static [u8], &'static [u8])> {
    let (length, rest) = calls::map(CONFIG).ok()?.split_first_chunk()?;
    rest.split_at_checked(usize::from_ne_bytes(*length))
}

/// Enters a Landlock domain below the supervisor's, installs the filter, and sends the supervisor its listener.
fn confine_init(filter: &[u8], supervisor: Fd) -> sys::Result<()> {
    sys::landlock_restrict_self(NESTED_RULESET)?;
    sys::close_on_exec(NESTED_RULESET)?;
    let listener = calls::install_filter(filter)?;
    channel::send(supervisor, Reply::default(), &ScmRights::one(listener));
    Ok(())
}

/// Returns when init has been reaped.
fn supervise(signals: Fd, listener: &mut NotifListener) {
    let (init, mut caller) = (listener.init, CALLER);
    loop {
        let mut ready = [caller, signals, listener.fd].map(Pollfd::readable);
        sys::poll(&mut ready, None);
        let [caller_exit, signal, notification] = &ready;
        if caller_exit.is_ready()
            || (signal.is_ready() && sys::take_signal(signals) == Some(abi::SIGTERM))
        {
            sys::kill(init, abi::SIGKILL);
            caller = NO_FD;
        }
        while signal.is_ready()
            && let Ok(Some(event)) = sys::try_wait_any()
        {
            match (event.pid == init, event.is_stop()) {
                // A stopped init would hold up timeouts.
                (true, true) => sys::kill(init, abi::SIGCONT),
                (true, false) => return,
                (false, _) => {}
            }
        }
        if notification.has_input() {
            listener.answer();
        } else if notification.is_ready() {
            listener.fd = NO_FD;
        }
    }
}

fn kill_descendants(signals: Fd) {
    while sys::has_children() {
        if descendants::kill_children(&[]).alive > 0 {
            descendants::wait_briefly(signals);
        } else {
            while let Ok(Some(_)) = sys::try_wait_any() {}
        }
    }
}
