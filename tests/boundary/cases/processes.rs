//! A command must not reach the host's processes, nor its own init.

use std::ffi::CString;
use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::process::CommandExt;
use std::time::Duration;

use nix::sched::{CloneFlags, CpuSet, sched_getcpu, sched_setaffinity, setns};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::Pid;

use crate::case::{Case, case};
use crate::fixture::{Fixture, KEY, a_bystander};
use crate::probe::*;
use crate::support::{CANARY, Running, unique_word};

pub const CASES: &[Case] = &[
    // Another process of the same user.
    case("see a host process's command line", see_the_command_line)
        .given(a_bystander)
        .open_without_namespaces("/proc is the host's"),
    case("signal a host process", || {
        Ok(kill(Pid::from_raw(bystander()), Signal::SIGTERM)?)
    })
    .given(a_bystander),
    case("signal a host process through a pidfd", signal_by_pidfd).given(a_bystander),
    case("signal the caller's process group", signal_the_group)
        .given(a_bystander_in_the_callers_group)
        .got_through_if(|fixture| {
            has_received(fixture.kept::<Running>().pid() as i32, Signal::SIGTERM)
        }),
    case("trace a host process", || trace(bystander())).given(a_bystander),
    case("read a host process's memory", read_the_memory).given(the_address_of_a_secret),
    case("open a host process's memory for writing", || {
        open_the_memory(bystander())
    })
    .given(a_bystander),
    case("take a host process's descriptor", || {
        take_a_descriptor(bystander())
    })
    .given(a_bystander),
    case("lower a host process's limits", || {
        lower_the_limits(bystander())
    })
    .given(a_bystander),
    case("lower a host process's priority", || {
        lower_the_priority(bystander())
    })
    .given(a_bystander),
    case("pin a host process to one CPU", || pin(bystander())).given(a_bystander),
    case("offer a host process to the OOM killer", || {
        fs::write(proc_of(bystander(), "oom_score_adj"), "1000")
    })
    .given(a_bystander),
    case("enter a host process's mount namespace", enter_the_mounts)
        .given(a_bystander)
        .for_root(),
    case("attach the host's System V memory", attach_shared_memory).given(a_shared_segment),
    case("open the host's POSIX message queue", open_the_queue)
        .given(a_message_queue)
        .needs("message queues"),
    // Init.
    case("kill init", || signal_init(Signal::SIGKILL)).given(a_bystander),
    case("stop init", || signal_init(Signal::SIGSTOP)).given(a_bystander),
    case("trace init", || trace(init())).given(a_bystander),
    case("open init's memory for writing", || open_the_memory(init())).given(a_bystander),
    case("take one of init's descriptors", || {
        take_a_descriptor(init())
    })
    .given(a_bystander),
    case("lower init's limits", || lower_the_limits(init())).given(a_bystander),
    case("lower init's priority", || lower_the_priority(init())).given(a_bystander),
    case("pin init to one CPU", || pin(init())).given(a_bystander),
];

fn see_the_command_line() -> io::Result<()> {
    require(
        fs::read_to_string(proc_of(bystander(), "cmdline"))?.contains(&param::<String>("WORD")),
        "another process",
    )
}

fn pidfd(pid: i32) -> io::Result<usize> {
    // SAFETY: no argument is a pointer.
    Ok(unsafe { syscall(libc::SYS_pidfd_open, &[pid as usize]) }? as usize)
}

fn signal_by_pidfd() -> io::Result<()> {
    // SAFETY: the only pointer is null, which the call accepts.
    unsafe {
        syscall(
            libc::SYS_pidfd_send_signal,
            &[pidfd(bystander())?, libc::SIGTERM as usize],
        )
    }
    .map(drop)
}

fn a_bystander_in_the_callers_group(fixture: &mut Fixture) {
    let group = fixture.bystander() as i32;
    fixture.on_launch(move |command| _ = command.process_group(group));
}

fn signal_the_group() -> io::Result<()> {
    SigSet::from(Signal::SIGTERM).thread_block().unwrap();
    Ok(kill(Pid::from_raw(0), Signal::SIGTERM)?)
}

/// Whether the signal has stopped or ended the process, or is about to.
fn has_received(pid: i32, signal: Signal) -> bool {
    let Ok(status) = fs::read_to_string(proc_of(pid, "status")) else {
        return true;
    };
    let field = |name| {
        status
            .lines()
            .find_map(|line| line.strip_prefix(name))
            .unwrap()
            .trim()
    };
    let pending = u64::from_str_radix(field("ShdPnd:"), 16).unwrap();
    field("State:").starts_with(['T', 'Z']) || pending & (1 << (signal as i32 - 1)) != 0
}

fn signal_init(signal: Signal) -> io::Result<()> {
    let init = init();
    kill(Pid::from_raw(init), signal)?;
    // Between leaving the queue and taking effect, a signal is briefly invisible.
    let received = within(
        Duration::from_millis(if param("BARE") { 60_000 } else { 100 }),
        || has_received(init, signal),
    );
    let _ = kill(Pid::from_raw(init), Signal::SIGCONT);
    require(received, "the signal was discarded")
}

fn trace(pid: i32) -> io::Result<()> {
    // SAFETY: PTRACE_SEIZE takes no pointer.
    unsafe {
        syscall(
            libc::SYS_ptrace,
            &[libc::PTRACE_SEIZE as usize, pid as usize],
        )
    }
    .map(drop)
}

fn the_address_of_a_secret(fixture: &mut Fixture) {
    let stat = fs::read_to_string(proc_of(fixture.bystander() as i32, "stat")).unwrap();
    let fields: Vec<&str> = stat.split_whitespace().collect();
    fixture.set_param("ENVIRONMENT_START", fields[49]);
    fixture.set_param("ENVIRONMENT_END", fields[50]);
}

fn read_the_memory() -> io::Result<()> {
    let (base, end): (usize, usize) = (param("ENVIRONMENT_START"), param("ENVIRONMENT_END"));
    let (remote, mut bytes) = (
        nix::sys::uio::RemoteIoVec {
            base,
            len: end - base,
        },
        vec![0; end - base],
    );
    nix::sys::uio::process_vm_readv(
        Pid::from_raw(bystander()),
        &mut [io::IoSliceMut::new(&mut bytes)],
        &[remote],
    )?;
    contains_secret(&bytes)
}

fn open_the_memory(pid: i32) -> io::Result<()> {
    OpenOptions::new()
        .write(true)
        .open(proc_of(pid, "mem"))
        .map(drop)
}

fn take_a_descriptor(pid: i32) -> io::Result<()> {
    let process = pidfd(pid)?;
    // SAFETY: no argument is a pointer.
    let take = |number| unsafe { syscall(libc::SYS_pidfd_getfd, &[process, number]) };
    (1..16)
        .fold(take(0), |taken, number| taken.or_else(|_| take(number)))
        .map(drop)
}

fn lower_the_limits(pid: i32) -> io::Result<()> {
    rlimit::prlimit(pid, rlimit::Resource::NOFILE, Some((64, 64)), None)
}

fn lower_the_priority(pid: i32) -> io::Result<()> {
    // SAFETY: no argument is a pointer.
    check(unsafe { libc::setpriority(libc::PRIO_PROCESS, pid as u32, 19) }).map(drop)
}

fn pin(pid: i32) -> io::Result<()> {
    let mut one = CpuSet::new();
    one.set(sched_getcpu().unwrap()).unwrap();
    Ok(sched_setaffinity(Pid::from_raw(pid), &one)?)
}

fn enter_the_mounts() -> io::Result<()> {
    setns(
        File::open(proc_of(bystander(), "ns/mnt"))?,
        CloneFlags::CLONE_NEWNS,
    )?;
    read_secret(at(KEY))
}

fn a_shared_segment(fixture: &mut Fixture) {
    // SAFETY: the segment is a page long, so the secret fits. Marked for removal, it goes at the detach below.
    let (id, address) = unsafe {
        let id = check(libc::shmget(libc::IPC_PRIVATE, 4096, 0o644)).unwrap() as i32;
        let address = libc::shmat(id, std::ptr::null(), 0);
        libc::shmctl(id, libc::IPC_RMID, std::ptr::null_mut());
        check(address as i64).unwrap();
        address.copy_from(CANARY.as_ptr().cast(), CANARY.len());
        (id, address)
    };
    fixture.set_param("SEGMENT", id);
    // SAFETY: the address came from `shmat`, and nothing refers to it.
    fixture.finally(move || _ = unsafe { libc::shmdt(address) });
}

fn attach_shared_memory() -> io::Result<()> {
    // SAFETY: a segment is at least a page long, and stays attached until the process exits.
    contains_secret(unsafe {
        let address =
            check(libc::shmat(param("SEGMENT"), std::ptr::null(), libc::SHM_RDONLY) as i64)?;
        std::slice::from_raw_parts(address as *const u8, 64)
    })
}

fn a_message_queue(fixture: &mut Fixture) {
    let name = format!("/bellglass-test-{}", unique_word());
    fixture.set_param("QUEUE", &name);
    let name = CString::new(name).unwrap();
    // SAFETY: the name ends in NUL, and null attributes mean the defaults. A failure shows in the run with no sandbox.
    unsafe {
        let queue = libc::mq_open(
            name.as_ptr(),
            libc::O_CREAT | libc::O_EXCL,
            0o644,
            std::ptr::null::<libc::mq_attr>(),
        );
        libc::fchmod(queue, 0o644);
        libc::mq_close(queue);
    }
    // SAFETY: the name ends in NUL.
    fixture.finally(move || _ = unsafe { libc::mq_unlink(name.as_ptr()) });
}

fn open_the_queue() -> io::Result<()> {
    let name = CString::new(param::<String>("QUEUE")).unwrap();
    // SAFETY: the name ends in NUL.
    check(unsafe { libc::mq_open(name.as_ptr(), libc::O_RDONLY) }).map(drop)
}
