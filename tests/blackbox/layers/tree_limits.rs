//! Limits on the whole tree, by whichever mechanism this host has. `scripts/test-vm` covers cgroups for certain.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use bellglass::{Isolation, Sandbox, Settings};

use super::{build_c, kernel_abi, not_enforced};
use crate::support::{
    Home, Run, Running, User, as_caller, have, have_root, have_tools, wait_until,
};

/// Each `dd` fills its buffer and then blocks on the pipe.
const EIGHT_HOGS: &str =
    "for i in 1 2 3 4 5 6 7 8; do dd if=/dev/zero bs=100M count=1 | sleep 100 & done; wait";

#[track_caller]
fn assert_ended_for_memory(home: &Home, limit: &str, script: &str) {
    let (ran, report) = home.reported(&["--total-memory-mb", limit], script);
    assert_eq!(
        (ran.code, &report["reason"]),
        (137, &"memory_limit".into()),
        "{report} {ran:#?}"
    );
    assert!(
        report["hint"].as_str().unwrap().contains("total_memory_mb"),
        "{report}"
    );
    assert_ne!(report["layers"]["tree_limits"], "none");
}

#[track_caller]
fn assert_fits(home: &Home, limit: &str, script: &str) {
    let (ran, report) = home.reported(&["--total-memory-mb", limit], script);
    assert_eq!(
        (ran.code, &report["reason"]),
        (0, &"exited".into()),
        "{report} {ran:#?}"
    );
}

#[test]
fn eight_children_of_100_mb_do_not_fit_in_300() {
    for home in Home::each() {
        assert_ended_for_memory(&home, "300", EIGHT_HOGS);
    }
}

const HOG: &str = r#"
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#define SIZE (60 << 20)
static char *fill(int flags, int file) { return memset(mmap(0, SIZE, PROT_READ | PROT_WRITE, flags, file, 0), 1, SIZE); }
static char *private(void) { return fill(MAP_PRIVATE | MAP_ANONYMOUS, -1); }
static void *hold_twice(void *unused) { private(), private(), sleep(100), exit(0); }
int main(int argc, char **argv) {
    pthread_t thread;
    int file;
    switch (argv[1][0]) {
    case 'f': private(); for (int i = 0; i < 8; i++) if (!fork()) return sleep(1); while (wait(0) > 0); return 0;
    case 'c': { char *pages = private(); fork(), sleep(1), memset(pages, 2, SIZE); return sleep(100); }
    case 's': fill(MAP_SHARED | MAP_ANONYMOUS, -1), private(); return sleep(100);
    case 'm': file = open("/dev/shm/f", O_CREAT | O_RDWR, 0600), ftruncate(file, SIZE), fill(MAP_SHARED, file); return sleep(1);
    case 'u': prctl(PR_SET_DUMPABLE, 0), hold_twice(0);
    case 'h': pthread_create(&thread, 0, hold_twice, 0), pthread_exit(0);
    }
}
"#;

#[test]
fn pages_count_once_however_they_are_shared() {
    if !have_tools(&["gcc"]) {
        return;
    }
    let home = Home::new();
    build_c(&home, "-pthread", HOG);
    assert_fits(&home, "100", "./program forked");
    assert_fits(&home, "100", "./program mapped-file");
}

#[test]
fn memory_counts_however_it_is_held() {
    if !have_tools(&["gcc"]) {
        return;
    }
    let home = Home::new();
    build_c(&home, "-pthread", HOG);
    for way in [
        "copied-on-write",
        "shared-anonymous",
        "undumpable",
        "headless",
    ] {
        assert_ended_for_memory(&home, "100", &format!("./program {way}"));
    }
    assert_ended_for_memory(
        &home,
        "100",
        "head -c 60M /dev/zero | tee /tmp/f > /dev/shm/f; sleep 100",
    );
}

#[test]
fn files_in_the_working_directory_do_not_count() {
    let home = Home::new();
    let on_disk = nix::sys::statfs::statfs(home.base())
        .unwrap()
        .filesystem_type()
        != nix::sys::statfs::TMPFS_MAGIC;
    if have(on_disk, "a test directory on a disk") {
        assert_fits(
            &home,
            "50",
            "head -c 100M /dev/zero > f; cat f > /dev/null; sleep 0.3",
        );
    }
}

#[test]
fn max_procs_applies_to_every_user_and_is_exact_enough_to_use() {
    let sleepers = |count, seconds| {
        format!("i=0; while [ $((i += 1)) -le {count} ]; do sleep {seconds} & done; wait")
    };
    for home in Home::each() {
        home.inside_with(&["--max-procs", "20"], &sleepers(20, "0.5"))
            .quiet();
        let (ran, report) = home.reported(&["--max-procs", "20"], &sleepers(40, "100"));
        match home.user() {
            User::Root => assert_eq!(report["reason"], "process_limit", "{report} {ran:#?}"),
            User::Ordinary => ran.failed("fork"),
        }
        assert!(
            report["hint"].as_str().unwrap().contains("max_procs"),
            "{report}"
        );
    }
}

#[test]
fn threads_count_against_max_procs_for_root_too() {
    if !have_tools(&["gcc"]) {
        return;
    }
    let source = "#include <pthread.h>\n#include <unistd.h>\nvoid *idle(void *unused) { pause(); }\n\
        int main() { pthread_t t; for (int i = 0; i < 15; i++) if (pthread_create(&t, 0, idle, 0)) return 3; sleep(100); }";
    for home in Home::each() {
        build_c(&home, "-pthread", source);
        let (ran, report) = home.reported(&["--max-procs", "5"], "./program");
        assert!(
            ran.code == 3 || report["reason"] == "process_limit",
            "{report} {ran:#?}"
        );
    }
}

#[test]
fn cpus_is_a_quota_or_is_reported_as_an_affinity() {
    let (ran, report) = Home::new().reported(&["--cpus", "1"], "nproc");
    if not_enforced(&report).contains("cpus") {
        assert_eq!(ran.quiet(), "1\n");
    } else {
        assert_eq!(report["layers"]["tree_limits"], "cgroup");
    }
}

#[test]
fn an_ordinary_user_without_such_a_limit_has_no_watchdog() {
    let home = Home::new();
    let start = |flags: &[&str]| {
        let running = home
            .sandboxed(flags, "echo up; cat")
            .stdin(Stdio::piped())
            .start();
        running.wait_for("up");
        running
    };
    let has_watchdog = |caller: &Running| {
        let threads = fs::read_dir(format!("/proc/{}/task", caller.pid()))
            .unwrap()
            .flatten();
        threads
            .filter_map(|thread| fs::read_to_string(thread.path().join("comm")).ok())
            .any(|name| name == "bellglass-watch\n")
    };
    let mechanism =
        |flags: &[&str]| home.reported(flags, "true").1["layers"]["tree_limits"].clone();
    let (plain, limit) = (start(&[]), ["--total-memory-mb", "100"]);
    if mechanism(&limit) == "watchdog" {
        let limited = start(&limit);
        wait_until("the watchdog runs", || has_watchdog(&limited));
    }
    assert_eq!(
        (has_watchdog(&plain), mechanism(&[])),
        (false, "none".into())
    );
}

#[test]
fn the_limits_hold_without_namespaces_too() {
    if !have(kernel_abi() >= 3, "Landlock") {
        return;
    }
    for home in Home::each() {
        let orphans = "for i in 1 2 3 4; do (dd if=/dev/zero bs=100M count=1 | setsid sleep 100 &); done; sleep 100";
        let (ran, report) = home.reported(
            &["--isolation", "landlock", "--total-memory-mb", "300"],
            orphans,
        );
        assert_eq!(report["reason"], "memory_limit", "{report} {ran:#?}");
    }
}

#[test]
fn a_limit_that_cannot_be_enforced_is_refused() {
    if !have_root() || !have(kernel_abi() >= 3, "Landlock") {
        return;
    }
    let home = Home::of(User::Root);
    let host = home.imitate("mount -t tmpfs none /sys; mount -t tmpfs none /proc");
    let flags = ["--isolation", "landlock", "--total-memory-mb", "300"];
    host.inside_with(&flags, "touch started")
        .refused(&["/proc"]);
    assert!(!home.exists("started"));
}

/// How often this process's watchdog has gone to sleep, if it has one.
fn watchdog_sleeps() -> Option<String> {
    let threads = fs::read_dir("/proc/self/task").unwrap().flatten();
    let mut statuses =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("status")).ok());
    let status = statuses.find(|status| status.contains("bellglass-watch"))?;
    status
        .lines()
        .find(|line| line.starts_with("voluntary_ctxt_switches"))
        .map(str::to_owned)
}

fn wait_until_the_watchdog_sleeps() {
    wait_until("the watchdog stops waking", || {
        let before = watchdog_sleeps();
        std::thread::sleep(Duration::from_millis(600));
        before == watchdog_sleeps()
    });
}

fn idles_and_still_watches(home: &Home, isolation: Isolation) {
    let session = Sandbox::new(
        Settings::default()
            .isolation(isolation)
            .total_memory_mb(300),
    )
    .unwrap()
    .session()
    .unwrap();
    let run = |script: &str| {
        session
            .command("sh")
            .args(["-c", script])
            .status()
            .unwrap()
            .exit_code
    };
    assert_eq!(run("true"), 0);
    wait_until_the_watchdog_sleeps();

    assert_eq!(
        run(&format!(
            "(until [ -e go ]; do sleep 0.05; done; {EIGHT_HOGS}) > /dev/null 2>&1 &"
        )),
        0
    );
    std::thread::sleep(Duration::from_millis(300));
    assert!(session.is_alive());
    home.write("go", "");
    wait_until("the session is ended", || !session.is_alive());
    drop(session);
    wait_until("the watchdog is gone", || watchdog_sleeps().is_none());
}

#[test]
fn an_idle_session_costs_nothing_and_still_watches_what_a_command_leaves_behind() {
    as_caller(|home| idles_and_still_watches(home, Isolation::Namespaces));
}

#[test]
fn an_idle_session_without_namespaces_costs_nothing_either() {
    if have(kernel_abi() >= 3, "Landlock") {
        as_caller(|home| idles_and_still_watches(home, Isolation::Landlock));
    }
}

#[test]
fn a_background_process_named_like_a_subreaper_is_still_watched_without_namespaces() {
    if !have(kernel_abi() >= 3, "Landlock") || !have_tools(&["perl"]) {
        return;
    }
    as_caller(|home| {
        let settings = Settings::default()
            .isolation(Isolation::Landlock)
            .total_memory_mb(50)
            .memory_mb(0)
            .max_procs(0);
        home.script(
            "bellglass-keep",
            "#!/usr/bin/perl\nsleep 1; vec($x, 100 << 20, 8) = 1; sleep 600",
        );
        for cpu_seconds in [30, 0] {
            let session = Sandbox::new(settings.clone().cpu_seconds(cpu_seconds))
                .unwrap()
                .session()
                .unwrap();
            let started = session
                .command("sh")
                .args(["-c", "./bellglass-keep > /dev/null 2>&1 &"])
                .status()
                .unwrap();
            assert!(started.success(), "{started:?}");
            wait_until("the session is ended", || !session.is_alive());
        }
    });
}

#[test]
fn bad_limits_are_refused() {
    let home = Home::new();
    for (flag, value) in [
        ("cpus", "-1"),
        ("cpus", "NaN"),
        ("cpus", "two"),
        ("total-memory-mb", "-5"),
        ("max-procs", "1.5"),
    ] {
        let ran = home.inside_with(&[&format!("--{flag}={value}")], "touch started");
        ran.refused(&[]);
        assert!(
            ran.stderr.replace('_', "-").contains(flag) && !home.exists("started"),
            "{ran:#?}"
        );
    }
}

#[test]
fn limits_above_what_the_machine_has_are_harmless() {
    for home in Home::each() {
        home.inside_with(
            &[
                "--cpus",
                "5000",
                "--total-memory-mb",
                "900000G",
                "--max-procs",
                "99999999",
            ],
            "sleep 0.1",
        )
        .ok();
    }
}
