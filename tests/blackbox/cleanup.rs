//! Nothing outlives a sandbox, however its caller ends.

use std::io::Read;
use std::time::{Duration, Instant};

use bellglass::{Sandbox, Settings, Stdio};
use nix::sys::signal::Signal;

use crate::support::*;

/// Every process that started with `home`'s working directory as its own or as its sandbox's, init included.
fn processes_in(home: &Home) -> Vec<String> {
    let entries = std::fs::read_dir("/proc").unwrap().flatten();
    let work = home.abs("");
    let inside = |entry: &std::fs::DirEntry| {
        std::fs::read_to_string(entry.path().join("mountinfo"))
            .is_ok_and(|mounts| mounts.contains(&work))
    };
    entries
        .filter(inside)
        .map(|entry| entry.file_name().to_string_lossy().into_owned())
        .collect()
}

fn wait_until_all_gone(home: &Home, word: &str) {
    wait_until("no process is left", || {
        processes_with(word).is_empty() && processes_in(home).is_empty()
    });
}

#[test]
fn killing_the_caller_ends_the_whole_tree() {
    for home in Home::each() {
        let word = unique_word();
        let script = format!("trap '' TERM HUP; (setsid sleep {word} &); echo ready; sleep {word}");
        let running = home.sandboxed(&[], &script).start();
        running.wait_for("ready");
        assert!(
            processes_in(&home).len() >= 3,
            "init, the shell and its orphan must be visible from here"
        );
        running.signal(Signal::SIGKILL);
        assert_eq!(running.finish().code, -libc::SIGKILL);
        wait_until_all_gone(&home, &word);
    }
}

#[test]
fn killing_the_caller_at_any_moment_of_the_launch_leaves_nothing() {
    const MOMENTS: u32 = 120;
    for home in Home::each() {
        let (word, files) = (unique_word(), home.outside("find .. | sort"));
        let start = Instant::now();
        home.inside("true").quiet();
        let launch = start.elapsed().min(Duration::from_millis(60));
        for moment in 0..MOMENTS {
            let mut caller = home.bellglass(&["run", "sleep", &word]).spawn().unwrap();
            std::thread::sleep(launch * moment / (MOMENTS * 3 / 4));
            caller.kill().unwrap();
            caller.wait().unwrap();
        }
        wait_until_all_gone(&home, &word);
        assert_eq!(home.outside("find .. | sort").ok(), files.ok());
    }
}

#[test]
fn mounts_never_reach_a_host_that_shares_them() {
    let home = Home::new();
    let script = format!(
        "before=$(cat /proc/self/mountinfo); mkfifo started go
        {} run --bind /usr:/tmp/x -- sh -c 'echo > started; cat go' &
        cat started; during=$(cat /proc/self/mountinfo); echo > go; wait $! && test \"$before\" = \"$during\"",
        text(binary())
    );
    home.imitate("mount --make-rshared /")
        .outside(&script)
        .quiet();
}

#[test]
fn killing_a_library_caller_ends_the_tree_although_its_forked_copy_lives() {
    if Home::inherited().is_none() {
        let (home, word) = (Home::new(), unique_word());
        let mut running = home
            .rerun()
            .env("WORD", &word)
            .stdin(std::process::Stdio::piped())
            .start();
        running.wait_for("forked");
        assert_eq!(processes_with(&word).len(), 1);
        running.signal(Signal::SIGKILL);
        wait_until_all_gone(&home, &word);
        // The forked child has been blocked waiting for this.
        running.stdin = None;
        running.finish();
        return;
    }
    let sandbox = Sandbox::new(Settings::default()).unwrap();
    let script = "echo ready; exec sleep $WORD";
    let mut child = sandbox
        .command("sh")
        .args(["-c", script])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child
        .stdout
        .take()
        .unwrap()
        .read_exact(&mut [0; 6])
        .unwrap();
    wait_until("the command runs", || {
        processes_with(&std::env::var("WORD").unwrap()).len() == 1
    });
    // SAFETY: the copy only reads into its own stack and exits, both of which are async-signal-safe.
    unsafe {
        if libc::fork() == 0 {
            libc::read(0, [0u8].as_mut_ptr().cast(), 1);
            libc::_exit(0);
        }
    }
    println!("forked");
    child.wait().unwrap();
}

#[test]
fn dropping_a_child_ends_its_tree_and_reaps_it() {
    as_caller(|home| {
        let (sandbox, word) = (Sandbox::new(Settings::default()).unwrap(), unique_word());
        let child = sandbox
            .command("sh")
            .args(["-c", "setsid sleep $W & sleep $W"])
            .env("W", &word)
            .spawn()
            .unwrap();
        wait_until("both sleep", || processes_with(&word).len() == 2);
        drop(child);
        assert_eq!(
            (processes_with(&word), processes_in(home)),
            (vec![], vec![])
        );
        assert_eq!(crate::embedding::children(), "");
    });
}

#[test]
fn lost_init_is_never_success() {
    let home = Home::new();
    let running = home.sandboxed(&[], "echo ready; exec sleep 600").start();
    running.wait_for("ready");
    let init = home
        .outside(&format!("cat /proc/{}/task/*/children", running.pid()))
        .ok()
        .trim()
        .to_owned();
    home.outside(&format!("kill -KILL {init}")).ok();
    assert_ne!(running.finish().code, 0);
}
