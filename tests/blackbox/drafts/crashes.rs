//! A kill or a full disk at each step of an apply and of an undo loses nothing.

use super::DRAFT;
use crate::support::*;

const CHANGES: &str = "echo x > a; rm b; mv dir moved; mkdir -m 500 new; ln -s a link";
/// The calls that change something.
const CALLS: [&str; 9] = [
    "mkdir",
    "mkdirat",
    "rename",
    "renameat2",
    "unlinkat",
    "write",
    "copy_file_range",
    "fsync",
    "chmod",
];

fn prepared(state: Option<&tempfile::TempDir>) -> Home {
    let mut home = Home::new().with_files();
    if let Some(state) = state {
        home.own(state.path());
        let dir = state.path().join(unique_word());
        home = home.with_env("XDG_STATE_HOME", dir);
    }
    home
}

/// False if `line` makes that call fewer times.
fn run_with_fault(home: &Home, line: &str, call: &str, fault: &str, count: usize) -> bool {
    let inject = format!("inject=?{call}:{fault}:when={count}");
    let mut strace = home.command("strace");
    let ran = strace
        .args([
            "-qq",
            "-o",
            "../calls",
            "-e",
            &format!("trace=?{call}"),
            "-e",
            &inject,
        ])
        .arg(binary())
        .args(line.split(' '))
        .run();
    ran.code == -9 || home.read("../calls").contains("INJECTED")
}

fn sweep(state: Option<tempfile::TempDir>, fault: &str) {
    if !have_tools(&["strace"]) {
        return;
    }
    let home = prepared(state.as_ref());
    let before = home.tree(".");
    home.outside(&format!("cp -a . ../direct; cd ../direct; {CHANGES}"))
        .ok();
    let (after, mut faults) = (home.tree("../direct"), 0);
    for call in CALLS {
        for count in 1..200 {
            println!("{call} {count}");
            home.inside_with(DRAFT, CHANGES).quiet();
            let hit_apply = run_with_fault(&home, "draft apply d", call, fault, count);
            // The next command finishes or reverts it.
            home.call("undo --list").ok();
            if home.tree(".") == before {
                home.call("draft apply d").ok();
            }
            assert_eq!(home.tree("."), after);
            home.call("draft discard d");

            let hit_undo = run_with_fault(&home, "undo", call, fault, count);
            if !home.call("undo --list").ok().is_empty() {
                assert_eq!(home.tree("."), after);
                home.call("undo").ok();
            }
            assert_eq!(home.tree("."), before);
            if !hit_apply && !hit_undo {
                break;
            }
            faults += 1;
        }
    }
    assert!(faults > 30, "{faults}");
}

fn elsewhere() -> Option<tempfile::TempDir> {
    Some(tempfile::tempdir_in("/dev/shm").unwrap())
}

#[test]
fn a_kill_loses_nothing() {
    sweep(None, "signal=KILL");
}

#[test]
fn a_full_disk_loses_nothing() {
    sweep(None, "error=ENOSPC");
}

#[test]
fn a_kill_loses_nothing_with_the_state_on_another_file_system() {
    sweep(elsewhere(), "signal=KILL");
}

#[test]
fn a_full_disk_loses_nothing_with_the_state_on_another_file_system() {
    sweep(elsewhere(), "error=ENOSPC");
}

#[test]
fn edits_after_a_killed_apply_stay_and_the_rest_can_be_undone() {
    if !have_tools(&["strace", "git"]) {
        return;
    }
    let home = prepared(None);
    home.outside("git init -q; git add -A").ok();
    home.inside_with(DRAFT, "echo x > a; echo x > b; rm -r dir")
        .quiet();
    assert!(run_with_fault(
        &home,
        "draft apply d",
        "renameat2",
        "signal=KILL",
        2
    ));
    home.outside("git clean -qfd; echo mine >> b; echo mine > dir/deep/new")
        .ok();
    home.call("undo --list")
        .said(&["cut short", "\"b\", \"dir\""]);
    home.call("undo").ok();
    assert_eq!(
        home.outside("cat a b dir/deep/new").ok(),
        "a\nb\nmine\nmine\n"
    );
}

#[test]
fn edits_after_a_killed_undo_stay_and_so_do_the_originals() {
    if !have_tools(&["strace"]) {
        return;
    }
    for state in [None, elsewhere()] {
        let home = prepared(state.as_ref());
        let before = home.tree(".");
        home.inside_with(&["--undoable"], "echo x > a; echo x > b; mkdir new")
            .quiet();
        assert!(run_with_fault(&home, "undo", "renameat2", "signal=KILL", 1));
        home.outside("sleep 0.02; echo mine >> a; echo mine > new/f")
            .ok();
        home.call("undo").failed("cut short");
        assert_eq!(home.outside("cat a b new/f").ok(), "x\nmine\nb\nmine\n");
        home.call("undo").failed("later edits");
        home.call("undo --force").ok();
        assert_eq!(home.tree("."), before);
    }
}
