//! What stands in for a pid namespace where there is none: a parent of init that no command can reach.
//!
//! It adopts every orphan, answers the calls that the filter refers to it, and kills all that is left when init or the
//! caller ends, or on SIGTERM. Beside init's three descriptors it starts with a Landlock ruleset, and a file
//! of orders: one word for the filter's length in bytes, the filter, and the writable roots.

mod listener;
mod metadata;
mod notified;

use crate::channel::{self, ScmRights};
use crate::descendants;
use crate::protocol::Reply;
use crate::server::{CALLER, CONTROL_SOCKET, SOCKET, lead_own_session};
use crate::sys::{self, Fd, Poll};
use crate::syscalls;
use listener::Listener;
use metadata::Buffers;

const NESTED_RULESET: Fd = 3;
const CONFIG: Fd = 4;

/// Returns only in the new init, with the ruleset whose every use makes a Landlock domain below the present one.
pub fn fork_init() -> Fd {
    static mut BUFFERS: Buffers = Buffers::EMPTY;
    lead_own_session(c"bellglass-ward");
    let (filter, roots) = read_config().unwrap_or_else(|| sys::exit(1));
    let signals =
        sys::signal_events(&[sys::SIGCHLD, sys::SIGTERM]).unwrap_or_else(|_| sys::exit(1));
    // Until its first request the caller may still be setting the cgroup and the CPUs that init has to inherit.
    let mut ready = [CALLER, signals, SOCKET, CONTROL_SOCKET].map(Poll::readable);
    sys::poll(&mut ready, None);
    if ready[0].is_ready() || ready[1].is_ready() {
        sys::exit(0);
    }
    let [ours, theirs] = sys::socket_pair().unwrap_or_else(|_| sys::exit(1));
    let init = sys::fork().unwrap_or_else(|_| sys::exit(1));
    if init == 0 {
        step_inside(filter, theirs).unwrap_or_else(|_| sys::exit(1));
        [ours, theirs, signals, CONFIG]
            .into_iter()
            .for_each(sys::close);
        return NESTED_RULESET;
    }
    [SOCKET, CONTROL_SOCKET, theirs]
        .into_iter()
        .for_each(sys::close);
    let rights = channel::receive::<Reply>(ours)
        .map(|(_, rights)| rights)
        .unwrap_or_default();
    let (listener, buffers) = (
        rights.fds().first().copied().unwrap_or(-1),
        &raw mut BUFFERS,
    );
    // SAFETY: this function runs once, in a process with one thread.
    watch(
        signals,
        &mut Listener {
            listener,
            init,
            roots,
            buffers: unsafe { &mut *buffers },
        },
    );
    end_descendants(signals);
    sys::exit(0)
}

fn read_config() -> Option<(&'static [u8], &'static [u8])> {
    let (length, rest) = sys::map(CONFIG).ok()?.split_first_chunk()?;
    rest.split_at_checked(usize::from_ne_bytes(*length))
}

/// Puts this process below the supervisor's Landlock domain and under the filter, and sends the supervisor its listener.
fn step_inside(filter: &[u8], supervisor: Fd) -> sys::Result<()> {
    sys::enter_domain(NESTED_RULESET)?;
    sys::close_on_exec(NESTED_RULESET)?;
    let listener = listener::install_filter(filter)?;
    channel::send(supervisor, Reply::default(), &ScmRights::one(listener));
    Ok(())
}

/// Returns when init has been reaped.
fn watch(signals: Fd, referee: &mut Listener) {
    let (init, mut caller) = (referee.init, CALLER);
    loop {
        let mut ready = [caller, signals, referee.listener].map(Poll::readable);
        sys::poll(&mut ready, None);
        if ready[0].is_ready()
            || (ready[1].is_ready() && sys::take_signal(signals) == Some(sys::SIGTERM))
        {
            sys::kill(init, sys::SIGKILL);
            caller = -1;
        }
        while ready[1].is_ready()
            && let Ok(Some(change)) = sys::next_change()
        {
            match (change.pid == init, change.is_stop()) {
                // A stopped init would hold up timeouts.
                (true, true) => sys::kill(init, sys::SIGCONT),
                (true, false) => return,
                (false, _) => {}
            }
        }
        if ready[2].has_input() {
            referee.answer();
        } else if ready[2].is_ready() {
            referee.listener = -1;
        }
    }
}

fn end_descendants(signals: Fd) {
    while sys::has_ended(None).is_ok() {
        if descendants::kill_children(&[]).living > 0 {
            sys::poll(&mut [Poll::readable(signals)], Some(5_000_000));
            sys::take_signal(signals);
        } else {
            while let Ok(Some(_)) = sys::next_change() {}
        }
    }
}
