//! The library changes nothing in its caller, and works in callers with unusual process state.

use std::fs;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use bellglass::{Sandbox, Settings, Stdio};
use nix::sys::prctl;
use nix::sys::signal::{self, SigHandler, SigSet, Signal};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};

use crate::support::*;

fn sandbox() -> Sandbox {
    Sandbox::new(Settings::default()).unwrap()
}

#[track_caller]
fn assert_works(sandbox: &Sandbox) {
    let output = sandbox
        .command("sh")
        .args(["-c", "echo out; test ! -e ~/.ssh && exit 3"])
        .output()
        .unwrap();
    assert_eq!(
        (output.status.exit_code, &output.stdout[..]),
        (3, &b"out\n"[..]),
        "{output:?}"
    );
}

/// This process's children, zombies included.
pub fn children() -> String {
    let tasks = fs::read_dir("/proc/self/task").unwrap();
    tasks
        .map(|task| fs::read_to_string(task.unwrap().path().join("children")).unwrap_or_default())
        .collect()
}

fn count(directory: &str) -> usize {
    fs::read_dir(directory).unwrap().count()
}

fn callers_state() -> Vec<String> {
    let status = fs::read_to_string("/proc/thread-self/status").unwrap();
    let fields = [
        "Umask",
        "Uid",
        "Gid",
        "SigBlk",
        "SigIgn",
        "Cap",
        "NoNewPrivs",
        "Seccomp",
        "Cpus_allowed",
        "Name",
    ];
    let mut state: Vec<_> = status
        .lines()
        .filter(|line| fields.iter().any(|f| line.starts_with(f)))
        .map(String::from)
        .collect();
    // The C library installs handlers of its own, for signals above 31, when a first thread starts.
    let caught = status
        .lines()
        .find_map(|line| line.strip_prefix("SigCgt:\t"))
        .unwrap();
    state.push(format!(
        "{:x}",
        u64::from_str_radix(caught, 16).unwrap() & 0x7fff_ffff
    ));
    state.extend(
        ["limits", "cgroup", "oom_score_adj"]
            .map(|file| fs::read_to_string(format!("/proc/self/{file}")).unwrap()),
    );
    state.extend(
        ["cwd", "ns/mnt", "ns/net", "ns/user"]
            .map(|link| format!("{:?}", fs::read_link(format!("/proc/thread-self/{link}")))),
    );
    state.push(format!("{:?}", std::env::vars_os().collect::<Vec<_>>()));
    state.push(format!(
        "{:?}",
        (
            prctl::get_dumpable(),
            prctl::get_child_subreaper(),
            prctl::get_pdeathsig()
        )
    ));
    state
}

#[test]
fn callers_state_is_the_same_during_and_after_a_run() {
    as_caller(|_| {
        SigSet::from(Signal::SIGUSR1).thread_block().unwrap();
        let before = callers_state();
        let sandbox = Sandbox::new(Settings::default().env("ADDED", "1")).unwrap();
        let mut child = sandbox
            .command("cat")
            .stdin(Stdio::piped())
            .current_dir("/usr")
            .spawn()
            .unwrap();
        assert_eq!(callers_state(), before);
        child.stdin = None;
        assert_eq!(child.wait().unwrap().exit_code, 0);
        assert_eq!(
            sandbox
                .command("no-such-program")
                .status()
                .unwrap()
                .exit_code,
            127
        );
        assert_eq!(callers_state(), before);
        let blocked = sandbox
            .command("grep")
            .args(["SigBlk", "/proc/self/status"])
            .output()
            .unwrap();
        assert_eq!(blocked.stdout, b"SigBlk:\t0000000000000000\n");
    });
}

#[test]
fn library_prints_nothing_even_when_it_warns_or_hints() {
    if Home::inherited().is_some() {
        let sandbox = Sandbox::new(Settings::default().hide("missing")).unwrap();
        print!("<");
        std::io::stdout().flush().unwrap();
        let outcome = sandbox.command("no-such-program").status().unwrap();
        print!(">");
        return assert!(
            outcome.hint.is_some() && outcome.warnings.len() == 1,
            "{outcome:?}"
        );
    }
    let home = Home::new();
    assert!(home.rerun().run().quiet().contains("<>"));
}

#[test]
fn callers_own_children_are_left_for_it_to_reap() {
    as_caller(|_| {
        let mut own = std::process::Command::new("sh")
            .args(["-c", "exit 9"])
            .spawn()
            .unwrap();
        wait_until("it is a zombie", || {
            fs::read_to_string(format!("/proc/{}/stat", own.id()))
                .unwrap()
                .contains(" Z ")
        });
        assert_works(&sandbox());
        assert_eq!(own.wait().unwrap().code(), Some(9));
    });
}

#[test]
fn caller_may_be_undumpable() {
    as_caller(|_| {
        prctl::set_dumpable(false).unwrap();
        assert_works(&sandbox());
        assert!(!prctl::get_dumpable().unwrap());
    });
}

#[test]
fn caller_may_ignore_sigchld() {
    as_caller(|_| {
        // SAFETY: no handler is installed, and this process runs no other test.
        unsafe { signal::signal(Signal::SIGCHLD, SigHandler::SigIgn) }.unwrap();
        assert_works(&sandbox());
        let waits = sandbox()
            .command("sh")
            .args(["-c", "sh -c 'exit 4'; exit $?"])
            .status()
            .unwrap();
        assert_eq!(waits.exit_code, 4);
    });
}

#[test]
fn caller_may_be_interrupted_by_signals_all_the_time() {
    extern "C" fn ignore(_: libc::c_int) {}
    as_caller(|_| {
        let action = signal::SigAction::new(
            SigHandler::Handler(ignore),
            signal::SaFlags::empty(),
            SigSet::empty(),
        );
        // SAFETY: the handler does nothing.
        unsafe { signal::sigaction(Signal::SIGUSR1, &action) }.unwrap();
        let (launcher, done) = (
            nix::unistd::gettid().as_raw(),
            std::sync::Arc::new(AtomicBool::new(false)),
        );
        let stop = done.clone();
        thread::spawn(move || {
            while !stop.load(Ordering::Relaxed) {
                // SAFETY: the call takes only numbers, and aims at a thread of this process.
                unsafe {
                    libc::syscall(
                        libc::SYS_tgkill,
                        std::process::id(),
                        launcher,
                        libc::SIGUSR1,
                    )
                };
                thread::sleep(std::time::Duration::from_micros(200));
            }
        });
        let sandbox = sandbox();
        for _ in 0..30 {
            assert_works(&sandbox);
        }
        done.store(true, Ordering::Relaxed);
    });
}

#[test]
fn command_outlives_the_thread_that_started_it() {
    as_caller(|_| {
        let start = || {
            sandbox()
                .command("cat")
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .unwrap()
        };
        let (mut child, thread) = thread::spawn(move || (start(), nix::unistd::gettid()))
            .join()
            .unwrap();
        wait_until("the thread is gone", || {
            !fs::exists(format!("/proc/self/task/{thread}")).unwrap()
        });
        child
            .stdin
            .take()
            .unwrap()
            .write_all(b"still here")
            .unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!(
            (output.status.exit_code, &output.stdout[..]),
            (0, &b"still here"[..])
        );
    });
}

#[test]
fn handle_is_invalid_in_a_forked_child_which_can_launch_by_itself() {
    as_caller(|_| {
        let sandbox = sandbox();
        let mut child = sandbox
            .command("cat")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        // SAFETY: glibc keeps its allocator usable across `fork`, and the copy leaves by `_exit`.
        let ForkResult::Parent { child: copy } = unsafe { fork() }.unwrap() else {
            let _ = child.kill();
            let void = child.wait().is_err();
            drop(child);
            let launches = sandbox
                .command("true")
                .status()
                .is_ok_and(|outcome| outcome.exit_code == 0);
            // SAFETY: ends only the copy, without running the test runner's exit handlers.
            unsafe { libc::_exit(i32::from(!void) + 2 * i32::from(!launches)) }
        };
        assert_eq!(waitpid(copy, None), Ok(WaitStatus::Exited(copy, 0)));
        child.stdin.take().unwrap().write_all(b"unharmed").unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!(
            (output.status.exit_code, &output.stdout[..]),
            (0, &b"unharmed"[..])
        );
    });
}

#[test]
fn running_out_of_descriptors_is_an_error_that_leaks_nothing() {
    as_caller(|_| {
        let open = count("/proc/self/fd");
        let (soft, hard) = rlimit::Resource::NOFILE.get().unwrap();
        let mut failures = 0;
        for limit in open..open + 40 {
            let sandbox = sandbox();
            rlimit::Resource::NOFILE.set(limit as u64, hard).unwrap();
            // The second builds a template, which has descriptors until the `Sandbox` goes.
            let results = [(); 3].map(|()| {
                sandbox
                    .command("sh")
                    .args(["-c", "cat ~/.ssh/id_ed25519 ~/.npmrc"])
                    .output()
            });
            rlimit::Resource::NOFILE.set(soft, hard).unwrap();
            drop(sandbox);
            failures += usize::from(results[0].is_err());
            assert!(
                results
                    .iter()
                    .flatten()
                    .all(|output| output.stdout.is_empty()),
                "with {limit} descriptors"
            );
            assert_eq!(
                (count("/proc/self/fd"), children().as_str()),
                (open, ""),
                "with {limit} descriptors"
            );
        }
        assert!((1..40).contains(&failures), "{failures}");
    });
}

fn launch_from_sixteen_threads(sandbox: &Sandbox, launches: usize) {
    let done = AtomicBool::new(false);
    let allocate = || {
        for size in (1..200_000)
            .step_by(997)
            .cycle()
            .take_while(|_| !done.load(Ordering::Relaxed))
        {
            let blocks = std::hint::black_box(vec![vec![7u8; size / 16 + 1]; 16]);
            assert!(blocks.iter().all(|block| block[0] == 7));
            thread::sleep(std::time::Duration::from_micros(300));
        }
    };
    let launch = |thread: usize| {
        for word in (0..launches).map(|launch| format!("{thread}-{launch}")) {
            let output = sandbox
                .command("echo")
                .args(["-n", &word])
                .output()
                .unwrap();
            assert_eq!(
                (output.status.exit_code, output.stdout),
                (0, word.into_bytes())
            );
        }
    };
    thread::scope(|scope| {
        let _allocators = [scope.spawn(allocate), scope.spawn(allocate)];
        let launchers: Vec<_> = (0..16)
            .map(|thread| scope.spawn(move || launch(thread)))
            .collect();
        let results: Vec<_> = launchers
            .into_iter()
            .map(|launcher| launcher.join())
            .collect();
        done.store(true, Ordering::Relaxed);
        assert!(results.iter().all(Result::is_ok));
    });
}

/// Bytes that `malloc` has handed out, and KiB of address space.
fn memory_in_use() -> (usize, usize) {
    // SAFETY: the call takes no argument and only reads the allocator's counters.
    let heap = unsafe { libc::mallinfo2() };
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let mapped = status
        .lines()
        .find_map(|line| line.strip_prefix("VmSize:"))
        .unwrap();
    (
        heap.uordblks + heap.hblkhd,
        mapped.trim_end_matches("kB").trim().parse().unwrap(),
    )
}

#[test]
fn many_threads_launch_at_once_and_leak_nothing() {
    // One arena and no cached stacks, or the C library's own reserves would look like a leak.
    let frugal = |home: &Home| {
        let mut command = home.rerun();
        command.env(
            "GLIBC_TUNABLES",
            "glibc.malloc.arena_max=1:glibc.pthread.stack_cache_size=0",
        );
        command
    };
    as_caller_with(&[User::Ordinary], frugal, |_| {
        let (sandbox, descriptors, threads) =
            (sandbox(), count("/proc/self/fd"), count("/proc/self/task"));
        launch_from_sixteen_threads(&sandbox, 4);
        let (heap, mapped) = memory_in_use();
        launch_from_sixteen_threads(&sandbox, 200);
        wait_until("the threads have ended", || {
            count("/proc/self/task") == threads
        });
        assert_eq!(
            (count("/proc/self/fd"), children().as_str()),
            (descriptors, "")
        );
        // Less than the smallest allocation, and less than one page, for each launch.
        let (heap_after, mapped_after) = memory_in_use();
        assert!(
            heap_after < heap + 3200 * 16,
            "the heap grew from {heap} to {heap_after} bytes"
        );
        assert!(
            mapped_after < mapped + 3200 * 3,
            "the address space grew from {mapped} to {mapped_after} KiB"
        );
    });
}
