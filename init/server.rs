//! The loop that init and its subreapers run: answer the caller, and watch the children.

use core::mem::MaybeUninit;
use core::slice;

use crate::abi::{self, Fd, Pid, Pollfd};
use crate::channel::{self, ScmRights};
use crate::inherited::InheritedAttrs;
use crate::protocol::{self, Reply, Request};
use crate::startup::{self, CALLER, CONTROL_SOCKET, SOCKET};
use crate::sys::{self, NO_FD, WaitEvent};
use crate::{descendants, spawn};

/// Targets of `kill`.
const OWN_GROUP: Pid = 0;
const ALL_PROCESSES: Pid = -1;

const MAX_SUBREAPERS: usize = 16384;

/// Init's subreapers. Any other child of a session's init is an orphan whose subreaper died.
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
struct RunningCommand {
    pid: Pid,
    flags: u64,
    /// Set once it has been reaped, until the caller is told.
    end: Option<WaitEvent>,
}

pub struct Server {
    is_subreaper: bool,
    /// Each is `NO_FD` once it is no longer watched.
    socket: Fd,
    control_socket: Fd,
    sigchld: Fd,
    /// In Landlock-only mode: a socket that closes when the supervisor dies, without which no limit is watched.
    supervisor: Fd,
    /// In Landlock-only mode: the ruleset for the command's own domain, from which it cannot reach this process.
    nested_ruleset: Option<Fd>,
    /// In a subreaper: its attributes when it was forked.
    inherited: Option<InheritedAttrs>,
    command: Option<RunningCommand>,
    kill_leftovers: bool,
    subreapers: &'static mut Subreapers,
}

impl Server {
    pub fn run_as_init(nested_ruleset: Option<Fd>, supervisor: Fd) -> ! {
        static mut SUBREAPERS: Subreapers = Subreapers {
            pids: [MaybeUninit::uninit(); MAX_SUBREAPERS],
            count: 0,
        };
        startup::become_subreaper(c"bellglass-init");
        let subreapers = &raw mut SUBREAPERS;
        Self {
            is_subreaper: false,
            socket: SOCKET,
            control_socket: CONTROL_SOCKET,
            sigchld: sys::signalfd(&[abi::SIGCHLD]).unwrap_or_else(|_| sys::exit(1)),
            supervisor,
            nested_ruleset,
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
            let caller = if self.is_subreaper { NO_FD } else { CALLER };
            let mut ready = [
                caller,
                self.supervisor,
                self.sigchld,
                self.socket,
                self.control_socket,
            ]
            .map(Pollfd::readable);
            sys::poll(&mut ready, None);
            let [
                caller_exit,
                supervisor_exit,
                child_event,
                request,
                control_request,
            ] = &ready;
            if caller_exit.is_ready() || supervisor_exit.is_ready() {
                self.shut_down();
            }
            if child_event.is_ready() {
                self.handle_exits();
            }
            if request.is_ready() && !self.answer(SOCKET) {
                self.hang_up();
            }
            if control_request.is_ready() && !self.answer(self.control_socket) {
                self.control_socket = NO_FD;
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
            protocol::SIGNAL => self.forward_signal(request.argument as usize),
            protocol::TERMINATE => {
                self.kill_leftovers = true;
                self.forward_signal(abi::SIGTERM);
                self.handle_exits();
            }
            protocol::KILL => {
                self.kill_descendants();
                self.handle_exits();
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
        if request.argument & protocol::TERMINAL != 0
            && let Some(&terminal) = rights.fds().last()
        {
            // The command's own set-up fails, and reports it, if this did.
            let _ = sys::set_controlling_terminal(terminal);
        }
        self.kill_leftovers = false;
        // A session's commands share one domain, so that they can signal each other.
        let ruleset = if self.is_subreaper {
            None
        } else {
            self.nested_ruleset
        };
        let started = spawn::start(SOCKET, request, rights.fds(), ruleset);
        drop(rights);
        match started {
            Ok(pid) => {
                self.command = Some(RunningCommand {
                    pid,
                    flags: request.argument,
                    end: None,
                })
            }
            Err(failure) => self.report(failure, request.argument),
        }
    }

    /// Signals the group that the command started in, as a terminal would, and the one that it may have moved to.
    fn forward_signal(&mut self, signal: usize) {
        let Some(RunningCommand { pid, .. }) = self.command else {
            return;
        };
        if signal == abi::SIGSTOP {
            // This process is in the group too, and blocks every other signal.
            return sys::kill(pid, signal);
        }
        sys::kill(OWN_GROUP, signal);
        match sys::getpgid(pid) {
            Ok(group) if group != sys::getpid() && group > 1 => sys::kill(-group, signal),
            _ => {}
        }
    }

    fn fork_subreaper(&mut self, rights: ScmRights) {
        // On any failure the socket closes, which the caller sees.
        let &[socket] = rights.fds() else {
            return;
        };
        if self.subreapers.count >= MAX_SUBREAPERS {
            return;
        }
        match sys::fork() {
            Ok(0) => {
                // Drop init's other descriptors, but keep 0, 1 and 2 occupied, which `spawn` relies on.
                let replaced = [
                    (socket, SOCKET),
                    (self.sigchld, CALLER),
                    (self.sigchld, CONTROL_SOCKET),
                ];
                if replaced
                    .iter()
                    .any(|&(fd, target)| sys::dup_onto(fd, target).is_err())
                {
                    sys::exit(0);
                }
                startup::become_subreaper(c"bellglass-keep");
                (
                    self.is_subreaper,
                    self.control_socket,
                    self.subreapers.count,
                ) = (true, NO_FD, 0);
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
    fn handle_exits(&mut self) {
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
        if let Some(RunningCommand {
            flags,
            end: Some(end),
            ..
        }) = self.command.take_if(|command| command.end.is_some())
        {
            let is_unfit_for_reuse = any_left
                || self
                    .inherited
                    .as_ref()
                    .is_some_and(|first| *first != InheritedAttrs::now());
            let kind = if is_unfit_for_reuse {
                protocol::EXITED_LEAVING_PROCESSES
            } else {
                protocol::EXITED
            };
            let WaitEvent {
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
        if self.socket == NO_FD && !any_left {
            sys::exit(0);
        }
    }

    /// Collects every child that has exited or stopped. False if no child is left.
    fn reap(&mut self) -> bool {
        sys::take_signal(self.sigchld);
        loop {
            match sys::try_wait_any() {
                Ok(Some(event)) => self.record(event),
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }

    fn record(&mut self, event: WaitEvent) {
        let stopped = event.is_stop();
        if let Some(command) = &mut self.command
            && command.pid == event.pid
        {
            if !stopped {
                command.end = Some(event);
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
            .position(|&pid| pid == event.pid)
        {
            // A command may signal its subreaper, but must not escape its timeout by doing so.
            if stopped {
                sys::kill(event.pid, abi::SIGCONT);
            } else {
                self.subreapers.remove(index);
                self.kill_leftovers |= event.status != 0;
            }
        }
    }

    fn report(&mut self, reply: Reply, flags: u64) {
        channel::send(SOCKET, reply, &ScmRights::default());
        if flags & protocol::LAST != 0 {
            self.shut_down();
        }
    }

    /// A subreaper whose command has ended stays for its background processes. Otherwise a closed socket ends
    /// everything.
    fn hang_up(&mut self) {
        if !self.is_subreaper || self.command.is_some() {
            self.shut_down();
        }
        self.socket = NO_FD;
        self.handle_exits();
    }

    fn shut_down(&mut self) -> ! {
        // The kernel ends a pid namespace with its first process.
        if sys::getpid() != 1 {
            self.subreapers.count = 0;
            self.kill_descendants();
        }
        sys::exit(0)
    }

    /// Returns when no descendant is left, other than the subreapers and their descendants.
    fn kill_descendants(&mut self) {
        if sys::getpid() == 1 && self.command.is_some() {
            sys::kill(ALL_PROCESSES, abi::SIGKILL);
        }
        while sys::has_children() {
            let counts = descendants::kill_children(self.subreapers.as_slice());
            if counts.alive > 0 {
                descendants::wait_briefly(self.sigchld);
            } else {
                self.reap();
                if counts.zombies == 0 {
                    return;
                }
            }
        }
    }
}
