//! Runs a program under `ptrace`, with all its threads and children, and fails one system call.

use std::collections::HashMap;
use std::fmt;
use std::fs::File;
use std::io::{self, read_to_string};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use libc::{c_int, c_long, pid_t};
use nix::errno::Errno;

/// A program raises these to say that faults may begin, and must end. Untraced, they do nothing.
pub const BEGIN: c_int = libc::SIGURG;
pub const END: c_int = libc::SIGWINCH;
const PATIENCE: Duration = Duration::from_secs(20);

/// Offsets in x86-64's `user_regs_struct`.
const RESULT: usize = 10 * 8;
const NUMBER: usize = 15 * 8;
const FIRST_ARGUMENTS: [usize; 2] = [14 * 8, 13 * 8];

#[rustfmt::skip]
const NEVER_FAILED: &[c_long] = &[
    // The kernel has no such error for these.
    libc::SYS_exit, libc::SYS_exit_group, libc::SYS_getpid, libc::SYS_gettid, libc::SYS_getuid, libc::SYS_geteuid,
    libc::SYS_getgid, libc::SYS_getegid, libc::SYS_umask, libc::SYS_futex, libc::SYS_sched_yield, libc::SYS_getrandom,
    libc::SYS_rt_sigaction, libc::SYS_rt_sigprocmask, libc::SYS_rt_sigreturn, libc::SYS_sigaltstack, libc::SYS_rseq,
    libc::SYS_set_robust_list, libc::SYS_set_tid_address, libc::SYS_clock_gettime,
    // It raises `END`.
    libc::SYS_tgkill, libc::SYS_tkill,
    // It releases the descriptor whatever it returns.
    libc::SYS_close,
    // Rust aborts when it cannot allocate.
    libc::SYS_brk, libc::SYS_mmap, libc::SYS_mremap, libc::SYS_munmap, libc::SYS_mprotect, libc::SYS_madvise,
];

/// Names a call in a way that does not depend on how threads were scheduled.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    /// Which child of which child made it. The first thread has the empty list.
    task: Vec<usize>,
    pub number: c_long,
    /// How often that task had made it before.
    repeat: usize,
}

#[derive(Debug)]
pub struct Fault {
    pub call: Call,
    pub errno: Errno,
}

#[derive(Default)]
pub struct Traced {
    /// Up to the fault, or else up to the command's `execve`.
    pub calls: Vec<Call>,
    /// If the fault was reached: the path that the call seems to name.
    pub injected: Option<String>,
    pub has_hung: bool,
    /// None after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl fmt::Display for Traced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (path, code) = (&self.injected, self.code);
        write!(
            f,
            "at {path:?}, exit {code:?}, {:?}, {:?}",
            self.stdout, self.stderr
        )
    }
}

#[derive(Default)]
struct Task {
    /// None until its parent's event has been seen.
    name: Option<Vec<usize>>,
    has_stopped: bool,
    children: usize,
    repeats: HashMap<c_long, usize>,
    /// The call that it is in, while calls are traced.
    in_call: Option<c_long>,
    owed: Option<Errno>,
}

#[derive(PartialEq)]
enum Phase {
    Waiting,
    Counting,
    Over,
}

struct Tracer<'a> {
    fault: Option<&'a Fault>,
    phase: Phase,
    tasks: HashMap<pid_t, Task>,
    run: Traced,
}

/// Returns once the program and all that it started have ended.
pub fn trace(mut command: Command, waits_for_begin: bool, fault: Option<&Fault>) -> Traced {
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    // SAFETY: one system call, with no pointer.
    unsafe {
        command.pre_exec(|| {
            Errno::result(libc::ptrace(libc::PTRACE_TRACEME, 0, 0usize, 0usize))
                .map(drop)
                .map_err(io::Error::from)
        })
    };
    #[expect(clippy::zombie_processes, reason = "`next_event` reaps it")]
    let mut child = command.spawn().unwrap();
    let first = child.id() as pid_t;
    assert_eq!(next_event().unwrap().0, first);
    let options = libc::PTRACE_O_TRACESYSGOOD
        | libc::PTRACE_O_EXITKILL
        | libc::PTRACE_O_TRACECLONE
        | libc::PTRACE_O_TRACEFORK
        | libc::PTRACE_O_TRACEVFORK
        | libc::PTRACE_O_TRACEEXEC;
    request(libc::PTRACE_SETOPTIONS as _, first, 0, options as usize);
    let task = Task {
        name: Some(Vec::new()),
        has_stopped: true,
        ..Task::default()
    };
    let tracer = Tracer {
        fault,
        phase: if waits_for_begin {
            Phase::Waiting
        } else {
            Phase::Counting
        },
        tasks: HashMap::from([(first, task)]),
        run: Traced::default(),
    };
    tracer.resume(first, 0);
    let (tracer, (running, ended)) = (&Mutex::new(tracer), mpsc::channel::<()>());
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while ended.recv_timeout(PATIENCE) == Err(mpsc::RecvTimeoutError::Timeout) {
                tracer.lock().unwrap().give_up();
            }
        });
        let _running = running;
        while let Some((pid, status)) = next_event() {
            let mut tracer = tracer.lock().unwrap();
            if libc::WIFSTOPPED(status) {
                tracer.on_stop(pid, status);
            } else {
                tracer.tasks.remove(&pid);
                if pid == first && libc::WIFEXITED(status) {
                    tracer.run.code = Some(libc::WEXITSTATUS(status));
                }
            }
        }
    });
    let run = std::mem::take(&mut tracer.lock().unwrap().run);
    Traced {
        stdout: read_to_string(child.stdout.take().unwrap()).unwrap(),
        stderr: read_to_string(child.stderr.take().unwrap()).unwrap(),
        ..run
    }
}

impl Tracer<'_> {
    fn on_stop(&mut self, pid: pid_t, status: c_int) {
        let (signal, event) = (libc::WSTOPSIG(status), status >> 16);
        let task = self.tasks.entry(pid).or_default();
        let mut delivered = 0;
        if !std::mem::replace(&mut task.has_stopped, true) {
            if task.name.is_none() {
                return;
            }
        } else if signal == libc::SIGTRAP | 0x80 {
            self.on_call(pid);
        } else if event == libc::PTRACE_EVENT_EXEC {
            // Init is executed with `execveat`.
            if task.in_call == Some(libc::SYS_execve) {
                self.phase = Phase::Over;
            }
        } else if event != 0 {
            self.on_new_task(pid);
        } else if signal == BEGIN && self.phase == Phase::Waiting {
            self.phase = Phase::Counting;
        } else if signal == END {
            self.phase = Phase::Over;
        } else {
            delivered = signal;
        }
        self.resume(pid, delivered);
    }

    fn on_new_task(&mut self, parent: pid_t) {
        let mut pid: libc::c_ulong = 0;
        // SAFETY: the kernel writes one unsigned long.
        if unsafe { libc::ptrace(libc::PTRACE_GETEVENTMSG, parent, 0usize, &raw mut pid) } != 0 {
            return;
        }
        let parent = self.tasks.get_mut(&parent).unwrap();
        let name = [parent.name.as_deref().unwrap(), &[parent.children]].concat();
        parent.children += 1;
        let task = self.tasks.entry(pid as pid_t).or_default();
        task.name = Some(name);
        if task.has_stopped {
            self.resume(pid as pid_t, 0);
        }
    }

    fn on_call(&mut self, pid: pid_t) {
        let task = self.tasks.get_mut(&pid).unwrap();
        if let Some(errno) = task.owed.take() {
            request(
                libc::PTRACE_POKEUSER as _,
                pid,
                RESULT,
                -(errno as isize) as usize,
            );
        }
        // On the way in, the result is still -ENOSYS.
        let is_entry =
            task.in_call.take().is_none() && register(pid, RESULT) == -c_long::from(libc::ENOSYS);
        if !is_entry || self.phase != Phase::Counting {
            return;
        }
        let number = register(pid, NUMBER);
        task.in_call = Some(number);
        // A debug build checks each descriptor like this before it closes it.
        let is_debug_check = number == libc::SYS_fcntl
            && register(pid, FIRST_ARGUMENTS[1]) == c_long::from(libc::F_GETFD);
        if NEVER_FAILED.contains(&number) || is_debug_check {
            return;
        }
        let repeats = task.repeats.entry(number).or_default();
        let call = Call {
            task: task.name.clone().unwrap(),
            number,
            repeat: *repeats,
        };
        *repeats += 1;
        if let Some(fault) = self.fault.filter(|fault| fault.call == call) {
            // A harmless call in its place, since a seccomp filter may kill for an invalid number.
            request(
                libc::PTRACE_POKEUSER as _,
                pid,
                NUMBER,
                libc::SYS_getpid as usize,
            );
            task.owed = Some(fault.errno);
            self.run.injected = Some(path_argument(pid).unwrap_or_default());
            self.phase = Phase::Over;
        }
        self.run.calls.push(call);
    }

    fn resume(&self, pid: pid_t, signal: c_int) {
        let how = if self.phase == Phase::Counting || self.tasks[&pid].owed.is_some() {
            libc::PTRACE_SYSCALL
        } else {
            libc::PTRACE_CONT
        };
        request(how as _, pid, 0, signal as usize);
    }

    fn give_up(&mut self) {
        self.run.has_hung = true;
        for &pid in self.tasks.keys() {
            // SAFETY: no pointer. A tracee's id stays its own until the tracer has waited for it.
            unsafe { libc::kill(pid, libc::SIGKILL) };
        }
    }
}

/// Of this thread's tracees only. None when there are none left.
fn next_event() -> Option<(pid_t, c_int)> {
    let mut status = 0;
    // SAFETY: the kernel writes one int.
    let pid = unsafe { libc::waitpid(-1, &raw mut status, libc::__WALL | libc::__WNOTHREAD) };
    (pid > 0).then_some((pid, status))
}

/// It fails only if the tracee has been killed, which `next_event` then reports.
fn request(kind: i64, pid: pid_t, address: usize, data: usize) -> c_long {
    // SAFETY: the requests that are passed here take numbers, and no pointer into this process.
    unsafe { libc::ptrace(kind as _, pid, address, data) }
}

fn register(pid: pid_t, offset: usize) -> c_long {
    request(libc::PTRACE_PEEKUSER as _, pid, offset, 0)
}

fn path_argument(pid: pid_t) -> Option<String> {
    let memory = File::open(format!("/proc/{pid}/mem")).ok()?;
    FIRST_ARGUMENTS.into_iter().find_map(|argument| {
        let mut bytes = [0; 200];
        memory
            .read_at(&mut bytes, register(pid, argument) as u64)
            .ok()?;
        let text = bytes.split(|&byte| byte == 0).next()?;
        text.iter()
            .all(u8::is_ascii_graphic)
            .then(|| String::from_utf8_lossy(text).into())
    })
}
