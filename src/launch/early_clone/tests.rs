use std::time::{Duration, Instant};
use std::{fs, thread};

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, sched_getaffinity, unshare};
use nix::unistd::Pid;

use super::*;
use crate::host::Caller;
use crate::plan::usual_file_systems;

fn have(present: bool, what: &str) -> bool {
    if !present {
        assert!(
            std::env::var_os("BELLGLASS_TEST_ALL").is_none_or(|all| all != "1"),
            "this host lacks {what}"
        );
        eprintln!("skipped: needs {what}");
    }
    present
}

fn can_begin() -> bool {
    have(Cpus::of_this_thread().is_some(), "two CPUs")
        && have(!is_confined(), "freedom from seccomp and RLIMIT_AS")
        && have(launch(&plan(true)).is_ok(), "user namespaces")
}

fn plan(own_network: bool) -> Arc<Plan> {
    Arc::new(Plan::trial(&Caller::now(), own_network))
}

fn begin(own_network: bool) -> EarlyClone {
    EarlyClone::begin(
        NamespaceSpec::new(&Caller::now(), own_network),
        usual_file_systems(1),
    )
    .unwrap()
}

/// Also tells whether it was the waiting child that took the plan.
fn finish(early_clone: EarlyClone, plan: &Arc<Plan>) -> (Launched, bool) {
    let handover = Arc::clone(&early_clone.handover);
    (
        early_clone.finish(plan).unwrap(),
        handover.was_taken.load(Ordering::Acquire),
    )
}

/// A busy machine may make the child's wait time out, so one try proves nothing.
fn is_ever_taken(meanwhile: impl Fn()) -> bool {
    (0..20).any(|_| {
        let early_clone = begin(false);
        meanwhile();
        finish(early_clone, &plan(false)).1
    })
}

#[test]
fn waiting_child_takes_the_plan() {
    assert!(!can_begin() || is_ever_taken(|| ()));
}

#[test]
fn late_plan_goes_to_a_new_child() {
    if !can_begin() {
        return;
    }
    let (early_clone, deadline) = (begin(false), Instant::now() + Duration::from_secs(30));
    while !early_clone.waiting.as_ref().unwrap().1.is_finished() {
        assert!(Instant::now() < deadline, "the child waits for ever");
        thread::sleep(Duration::from_millis(10));
    }
    assert!(!finish(early_clone, &plan(false)).1);
}

#[test]
fn plan_for_other_namespaces_goes_to_a_new_child() {
    if !can_begin() {
        return;
    }
    for _ in 0..10 {
        assert!(!finish(begin(false), &plan(true)).1);
    }
}

#[test]
fn child_whose_mounts_are_out_of_date_is_not_used() {
    if !can_begin() || !have(nix::unistd::geteuid().is_root(), "root") {
        return;
    }
    let dir = tempfile::tempdir().unwrap();
    let in_own_mounts = || {
        unshare(CloneFlags::CLONE_NEWNS).unwrap();
        mount(
            None::<&str>,
            "/",
            None::<&str>,
            MsFlags::MS_REC | MsFlags::MS_PRIVATE,
            None::<&str>,
        )
        .unwrap();
        assert!(is_ever_taken(|| ()));
        let add_mount = || {
            mount(
                Some("tmpfs"),
                dir.path(),
                Some("tmpfs"),
                MsFlags::empty(),
                None::<&str>,
            )
            .unwrap()
        };
        assert!(!is_ever_taken(add_mount));
    };
    thread::scope(|scope| scope.spawn(in_own_mounts).join().unwrap());
}

#[test]
fn dropped_early_clone_leaves_no_child() {
    if !can_begin() {
        return;
    }
    // Another test's child gets another name, or goes, within moments.
    let has_waiting_child = || {
        let tasks = fs::read_dir("/proc/self/task").unwrap().flatten();
        let children: String = tasks
            .filter_map(|task| fs::read_to_string(task.path().join("children")).ok())
            .collect();
        let is_waiting = |pid| {
            fs::read(format!("/proc/{pid}/comm")).is_ok_and(|name| name == b"bellglass-clone\n")
        };
        children.split_whitespace().any(is_waiting)
    };
    (0..50).for_each(|_| drop(begin(false)));
    let deadline = Instant::now() + Duration::from_secs(30);
    while has_waiting_child() {
        assert!(Instant::now() < deadline, "a child is left");
        thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn caller_and_init_keep_the_callers_cpus() {
    if !can_begin() {
        return;
    }
    let of_caller = || sched_getaffinity(Pid::from_raw(0)).unwrap();
    let before = of_caller();
    for _ in 0..50 {
        let (launched, _) = finish(begin(false), &plan(false));
        assert_eq!(
            [sched_getaffinity(launched.init.pid).unwrap(), of_caller()],
            [before; 2]
        );
    }
}
