//! The loop that init and its subreapers run: answer the caller, and watch the children.

use core::ffi::CStr;
use core::mem::MaybeUninit;
use core::slice;

use crate::channel::{self, ScmRights};
use crate::inherited::InheritedAttrs;
use crate::protocol::{self, Reply, Request};
use crate::sys::{self, Change, Fd, Pid, Poll};
use crate::{descendants, spawn};

pub const SOCKET: Fd = 0;
pub const CALLER: Fd = 1;
pub const CONTROL_SOCKET: Fd = 2;
const MAX_SUBREAPERS: usize = 16384;

/// Init's subreapers. Any other child of a session's init has lost its subreaper.
struct Subreapers {
    pids: [MaybeUninit<Pid>; MAX_SUBREAPERS],
    count: usize,
}

impl Subreapers {
    fn as_slice(&mut self) -> &mut [Pid] {
        // SAFETY: `count` only grows past a slot after that slot was written.
        unsafe { slice::from_raw_parts_mut(self.pids.as_mut_ptr().cast(), self.count) }
    }

    fn remove(&mut self, index: usize) {
        let last = self.count - 1;
        self.as_slice().swap(index, last);
        self.count = last;
    }
}

/// The command being served.
struct Command {
    pid: Pid,
    flags: u64,
    /// Set once it has been reaped, until the caller is told.
    end: Option<Change>,
}

pub struct Server {
    is_subreaper: bool,
    /// Each is -1 once it is no longer watched.
    socket: Fd,
    control_socket: Fd,
    child_events: Fd,
    /// Outside a pid namespace: the Landlock ruleset that puts this process out of its command's reach.
    nesting: Option<Fd>,
    /// A subreaper's, as it was forked.
    inherited: Option<InheritedAttrs>,
    command: Option<Command>,
    kill_leftovers: bool,
    subreapers: &'static mut Subreapers,
}

impl Server {
    pub fn run_as_init(nesting: Option<Fd>) -> ! {
        static mut SUBREAPERS: Subreapers = Subreapers {
            pids: [MaybeUninit::uninit(); MAX_SUBREAPERS],
            count: 0,
        };
        lead_own_session(c"bellglass-init");
        let subreapers = &raw mut SUBREAPERS;
        Self {
            is_subreaper: false,
            socket: SOCKET,
            control_socket: CONTROL_SOCKET,
            child_events: sys::signal_events(&[sys::SIGCHLD]).unwrap_or_else(|_| sys::exit(1)),
            nesting,
            inherited: None,
            command: None,
            kill_leftovers: false,
            // SAFETY: this function runs once, in a process with one thread.
            subreapers: unsafe { &mut *subreapers },
        }
        .run()
    }

    fn run(&mut self) -> ! {
        loop {
            let caller = if self.is_subreaper { -1 } else { CALLER };
            let mut ready =
                [caller, self.child_events, self.socket, self.control_socket].map(Poll::readable);
            sys::poll(&mut ready, None);
            if ready[0].is_ready() {
                self.end_everything();
            }
            if ready[1].is_ready() {
                self.tend_children();
            }
            if ready[2].is_ready() && !self.answer(SOCKET) {
                self.hang_up();
            }
            if ready[3].is_ready() && !self.answer(self.control_socket) {
                self.control_socket = -1;
            }
        }
    }

    /// Serves one request. False when the socket has closed.
    fn answer(&mut self, socket: Fd) -> bool {
        let Some((request, rights)) = channel::receive::<Request>(socket) else {
            return false;
        };
        match request.kind {
            protocol::SPAWN => self.start(&request, rights),
            protocol::SIGNAL => self.relay(request.argument as usize),
            protocol::TERMINATE => {
                self.kill_leftovers = true;
                self.relay(sys::SIGTERM);
                self.tend_children();
            }
            protocol::KILL => {
                self.kill_descendants();
                self.tend_children();
            }
            protocol::SUBREAPER => self.fork_subreaper(rights),
            protocol::SOCKET => {
                let made = sys::tcp_socket(request.argument);
                let reply = Reply {
                    kind: protocol::SOCKET_MADE,
                    value: made.err().unwrap_or(0) as u64,
                    ..Reply::default()
                };
                channel::send(socket, reply, &made.map(ScmRights::one).unwrap_or_default());
            }
            _ => return false,
        }
        true
    }

    fn start(&mut self, request: &Request, rights: ScmRights) {
        if let (Some(&terminal), true) = (
            rights.fds().last(),
            request.argument & protocol::TERMINAL != 0,
        ) {
            // The command's own set-up fails, and reports it, if this did.
            let _ = sys::take_terminal(terminal);
        }
        self.kill_leftovers = false;
        // A session's commands share one domain, so that they can signal each other.
        let started = spawn::start(
            SOCKET,
            request,
            rights.fds(),
            self.nesting.filter(|_| !self.is_subreaper),
        );
        drop(rights);
        match started {
            Ok(pid) => {
                self.command = Some(Command {
                    pid,
                    flags: request.argument,
                    end: None,
                })
            }
            Err(failure) => self.report(failure, request.argument),
        }
    }

    /// Signals the group that the command started in, as a terminal would, and the one that it may have moved to.
    fn relay(&mut self, signal: usize) {
        let Some(Command { pid, .. }) = self.command else {
            return;
        };
        if signal == sys::SIGSTOP {
            // This process is in the group too, and blocks every other signal.
            return sys::kill(pid, signal);
        }
        sys::kill(0, signal);
        match sys::getpgid(pid) {
            Ok(group) if group != sys::getpid() && group > 1 => sys::kill(-group, signal),
            _ => {}
        }
    }

    fn fork_subreaper(&mut self, rights: ScmRights) {
        // On any failure the socket closes, which the caller sees.
        let (&[socket], true) = (rights.fds(), self.subreapers.count < MAX_SUBREAPERS) else {
            return;
        };
        match sys::fork() {
            Ok(0) => {
                let replaced = [
                    (socket, SOCKET),
                    (self.child_events, CALLER),
                    (self.child_events, CONTROL_SOCKET),
                ];
                if replaced
                    .iter()
                    .any(|&(fd, target)| sys::dup_onto(fd, target).is_err())
                {
                    sys::exit(0);
                }
                lead_own_session(c"bellglass-keep");
                (
                    self.is_subreaper,
                    self.control_socket,
                    self.subreapers.count,
                ) = (true, -1, 0);
                self.inherited = Some(InheritedAttrs::now());
            }
            Ok(pid) => {
                self.subreapers.pids[self.subreapers.count].write(pid);
                self.subreapers.count += 1;
            }
            Err(_) => {}
        }
    }

    /// Reaps, then acts on what has ended.
    fn tend_children(&mut self) {
        let mut any_left = self.reap();
        if self.kill_leftovers
            && self
                .command
                .as_ref()
                .is_none_or(|command| command.end.is_some())
        {
            self.kill_descendants();
            (self.kill_leftovers, any_left) = (false, false);
        }
        if let Some(Command {
            flags,
            end: Some(end),
            ..
        }) = self.command.take_if(|command| command.end.is_some())
        {
            let is_spent = any_left
                || self
                    .inherited
                    .as_ref()
                    .is_some_and(|first| *first != InheritedAttrs::now());
            let kind = if is_spent {
                protocol::EXITED_LEAVING_PROCESSES
            } else {
                protocol::EXITED
            };
            let Change {
                status,
                cpu_micros,
                max_rss_kb,
                ..
            } = end;
            self.report(
                Reply {
                    kind,
                    value: status.into(),
                    cpu_micros,
                    max_rss_kb,
                },
                flags,
            );
        }
        if self.socket < 0 && !any_left {
            sys::exit(0);
        }
    }

    /// Takes every waiting change of a child. False if no child is left.
    fn reap(&mut self) -> bool {
        let _ = sys::read(self.child_events, &mut [0; 128]);
        loop {
            match sys::next_change() {
                Ok(Some(change)) => self.note(change),
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }

    fn note(&mut self, change: Change) {
        let stopped = change.is_stop();
        if let Some(command) = self
            .command
            .as_mut()
            .filter(|command| command.pid == change.pid)
        {
            if !stopped {
                command.end = Some(change);
            } else if command.flags & protocol::TERMINAL != 0 {
                channel::send(
                    SOCKET,
                    Reply {
                        kind: protocol::STOPPED,
                        ..Reply::default()
                    },
                    &ScmRights::default(),
                );
            }
        } else if let Some(index) = self
            .subreapers
            .as_slice()
            .iter()
            .position(|&pid| pid == change.pid)
        {
            // A command may signal its subreaper, but must not slip its timeout by doing so.
            if stopped {
                sys::kill(change.pid, sys::SIGCONT);
            } else {
                self.subreapers.remove(index);
                self.kill_leftovers |= change.status != 0;
            }
        }
    }

    fn report(&mut self, reply: Reply, flags: u64) {
        channel::send(SOCKET, reply, &ScmRights::default());
        if flags & protocol::LAST != 0 {
            self.end_everything();
        }
    }

    /// A subreaper whose command has ended stays for the background processes; all else ends with the socket.
    fn hang_up(&mut self) {
        if !self.is_subreaper || self.command.is_some() {
            self.end_everything();
        }
        self.socket = -1;
        self.tend_children();
    }

    fn end_everything(&mut self) -> ! {
        // The kernel ends a pid namespace with its first process.
        if sys::getpid() != 1 {
            self.subreapers.count = 0;
            self.kill_descendants();
        }
        sys::exit(0)
    }

    /// Returns when nothing is left of any descendant, subreapers and theirs aside.
    fn kill_descendants(&mut self) {
        if sys::getpid() == 1 && self.command.is_some() {
            sys::kill(-1, sys::SIGKILL);
        }
        while sys::has_ended(None).is_ok() {
            let found = descendants::kill_children(self.subreapers.as_slice());
            if found.living > 0 {
                // Not a blocking wait: a traced child stays until its tracer, which a later pass meets, is dead.
                sys::poll(&mut [Poll::readable(self.child_events)], Some(5_000_000));
                let _ = sys::read(self.child_events, &mut [0; 128]);
            } else {
                self.reap();
                if found.ended == 0 {
                    return;
                }
            }
        }
    }
}

/// Leaves the caller's terminal and process group, and adopts every orphan below.
pub fn lead_own_session(name: &CStr) {
    sys::set_name(name);
    if sys::setsid()
        .and(sys::prctl(sys::PR_SET_CHILD_SUBREAPER, 1))
        .is_err()
    {
        sys::exit(1);
    }
}
