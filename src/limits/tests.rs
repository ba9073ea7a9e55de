//! A shell stands in for init here. Real sandboxes and real cgroups are in the black-box and VM tests.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sched::{CpuSet, sched_getaffinity};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::cgroup::{self, EventCounts};
use super::{Breach, Enforcer, Mechanism, Tree, TreeLimits, proc_scanner};
use crate::host::cgroups::DelegatedCgroup;
use crate::storage::locked_dir::sweep;

const MIB: u64 = 1 << 20;

struct Shell(Child);

impl Shell {
    fn start() -> Self {
        Self(
            Command::new("sh")
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .process_group(0)
                .spawn()
                .unwrap(),
        )
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.0.id() as i32)
    }

    fn enforcer(&self, limits: TreeLimits) -> Enforcer {
        let init_pid = self.pid();
        let kill = Box::new(move || killpg(init_pid, Signal::SIGKILL).unwrap());
        Enforcer::start_with(
            None,
            &limits,
            Tree {
                init_pid,
                proc_dir: None,
                tmpfs_dirs: Vec::new(),
                kill,
            },
        )
        .unwrap()
    }

    /// Returns the script's first line of output, which is empty if the shell was killed first.
    fn run(&mut self, script: &str) -> String {
        writeln!(self.0.stdin.as_mut().unwrap(), "{script}").unwrap();
        let mut line = String::new();
        BufReader::new(self.0.stdout.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        line
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        let _ = killpg(self.pid(), Signal::SIGKILL);
        let _ = self.0.wait();
    }
}

fn tasks(max_tasks: u64) -> TreeLimits {
    TreeLimits {
        max_tasks,
        tasks_need_enforcer: true,
        ..TreeLimits::default()
    }
}

fn memory(mib: u64) -> TreeLimits {
    TreeLimits {
        memory_bytes: mib * MIB,
        ..TreeLimits::default()
    }
}

fn wait_until(what: &str, condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn a_task_limit_that_the_kernel_holds_needs_no_guard() {
    let limits = TreeLimits {
        tasks_need_enforcer: false,
        ..tasks(10)
    };
    assert!(!limits.need_enforcer());
    assert_eq!(Shell::start().enforcer(limits).mechanism(), Mechanism::None);
}

#[test]
fn too_many_processes_end_the_tree() {
    let mut shell = Shell::start();
    let enforcer = shell.enforcer(tasks(5));
    let mark = enforcer.command_started(false);
    assert_eq!(
        shell.run("for i in 1 2 3 4; do sleep 60 & done; echo four"),
        "four\n"
    );
    assert_eq!(enforcer.mechanism(), Mechanism::Watchdog);
    assert_eq!(shell.run("sleep 60; echo survived"), "");
    assert_eq!(enforcer.breach_since(&mark), Some(Breach::Processes));
}

#[test]
fn memory_counts_shared_pages_once_and_copied_pages_again() {
    let mut shell = Shell::start();
    let enforcer = shell.enforcer(memory(100));
    let mark = enforcer.command_started(false);
    let four_forks = |then| {
        format!(
            r#"perl -e 'vec($x, 40 << 20, 8) = 1; fork; fork; {then}; wait; wait'; echo survived"#
        )
    };
    assert_eq!(shell.run(&four_forks("sleep 1")), "survived\n");
    assert_eq!(enforcer.breach_since(&mark), None);
    assert_eq!(
        shell.run(&four_forks(
            "sleep 1; vec($x, $_ << 12, 8) = 1 for 0..10240; sleep 60"
        )),
        ""
    );
    assert_eq!(enforcer.breach_since(&mark), Some(Breach::Memory));
}

#[test]
fn the_watchdog_sleeps_only_while_nothing_runs_or_is_about_to() {
    let mut shell = Shell::start();
    let enforcer = shell.enforcer(tasks(50));
    let asleep = || enforcer.watchdog.as_ref().unwrap().is_asleep();
    let stays_awake = || {
        std::thread::sleep(Duration::from_millis(300));
        !asleep()
    };
    wait_until("the first sleep", asleep);

    let mark = enforcer.command_started(false);
    wait_until("waking", || !asleep());
    assert!(stays_awake(), "the command may still be on its way");

    let impostor =
        shell.run(r#"perl -e '$| = 1; $0 = "bellglass-keep"; print "$$\n"; sleep 60' &"#);
    assert_eq!(
        fs::read_to_string(format!("/proc/{}/comm", impostor.trim())).unwrap(),
        "bellglass-keep\n"
    );
    drop(mark);
    assert!(stays_awake(), "a name alone must not pass for a helper");

    shell.run("kill $!; wait; echo");
    wait_until("the second sleep", asleep);
}

#[test]
fn cpus_round_up_to_an_affinity_and_say_so() {
    let shell = Shell::start();
    let enforcer = shell.enforcer(TreeLimits {
        cpus: 0.5,
        ..TreeLimits::default()
    });
    let allowed = sched_getaffinity(shell.pid()).unwrap();
    assert_eq!(
        (0..CpuSet::count())
            .filter(|&cpu| allowed.is_set(cpu).unwrap())
            .count(),
        1
    );
    assert!(enforcer.watchdog.is_none());
    assert!(enforcer.gap().unwrap().to_string().starts_with("cpus:"));
}

#[test]
fn a_process_name_cannot_forge_its_figures() {
    let stat = "7 (x) S 0 0 0\n) R 1 7 7 0 -1 0 100 0 5 0 0 0 0 0 20 0 3 0 999 4096 42 0";
    let process = proc_scanner::parse_stat(stat, "7".to_owned()).unwrap();
    assert_eq!(
        (
            process.page_faults,
            process.threads,
            process.start_time,
            process.resident_pages
        ),
        (105, 3, 999, 42)
    );
}

#[test]
fn only_new_events_of_the_group_itself_are_a_breach() {
    let before = EventCounts::parse("oom 1\noom_kill 1\n", "max 2\n");
    let breach = |memory, pids| EventCounts::parse(memory, pids).breach_since(&before);
    assert_eq!(breach("oom 1\noom_kill 1\n", "max 2\n"), None);
    assert_eq!(breach("oom 1\noom_kill 2\n", "max 2\n"), None);
    assert_eq!(
        breach("oom 2\noom_kill 2\n", "max 3\n"),
        Some(Breach::Memory)
    );
    assert_eq!(
        breach("oom 1\noom_kill 1\n", "max 3\n"),
        Some(Breach::Processes)
    );
}

#[test]
fn the_parent_is_the_nearest_delegated_group_that_lifts_no_limit() {
    let top = tempfile::tempdir().unwrap();
    let (slice, scope) = (top.path().join("slice"), top.path().join("slice/scope"));
    fs::create_dir_all(&scope).unwrap();
    fs::write(slice.join("cgroup.subtree_control"), "cpuset memory pids\n").unwrap();
    fs::write(scope.join("cgroup.subtree_control"), "\n").unwrap();
    fs::write(scope.join("memory.max"), "max\n").unwrap();
    let nearest =
        |delegated: &Path| DelegatedCgroup::nearest(&scope, |group| group.starts_with(delegated));

    assert_eq!(
        nearest(&slice),
        Some(DelegatedCgroup {
            path: slice.clone(),
            has_cpu: false
        })
    );
    assert_eq!(nearest(&scope), None);
    fs::write(scope.join("memory.max"), "1048576\n").unwrap();
    assert_eq!(nearest(&slice), None);
}

#[test]
fn a_sweep_takes_only_our_unlocked_groups() {
    let parent = tempfile::tempdir().unwrap();
    let groups = [
        "bellglass-00000000000000aa",
        "bellglass-00000000000000bb",
        "bellglass-web.service",
    ];
    let groups = groups.map(|name| parent.path().join(name));
    for group in &groups {
        fs::create_dir_all(group.join("tree")).unwrap();
    }
    let locked = File::open(&groups[1]).unwrap();
    locked.lock().unwrap();

    sweep(parent.path(), &cgroup::SPEC);
    assert_eq!(groups.map(|group| group.exists()), [false, true, true]);
}
