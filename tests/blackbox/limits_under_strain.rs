//! Limits when a helper is killed or stopped, the caller has no descriptor left, or a session's commands differ.

use std::fs::{self, File};

use bellglass::{Isolation, Reason, Sandbox, Settings};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::*;

fn have_landlock() -> bool {
    have(
        Home::new()
            .inside_with(&["--isolation", "landlock"], "true")
            .code
            == 0,
        "Landlock",
    )
}

fn status(pid: u32, key: &str) -> Option<String> {
    let text = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    Some(
        text.lines()
            .find_map(|line| line.strip_prefix(key))?
            .trim()
            .to_owned(),
    )
}

fn sleeper(word: &str) -> Option<u32> {
    processes_with(word)
        .into_iter()
        .find(|&pid| status(pid, "Name:").as_deref() == Some("sleep"))
}

/// The processes between a command and its caller, innermost first.
fn helpers(command: u32, caller: u32) -> Vec<u32> {
    let parent = |pid: &u32| status(*pid, "PPid:")?.parse().ok();
    let above: Vec<u32> = std::iter::successors(parent(&command), parent).collect();
    above[..above.iter().position(|&pid| pid == caller).unwrap()].to_vec()
}

fn send(pid: u32, signal: Signal) {
    kill(Pid::from_raw(pid as i32), signal).unwrap();
}

#[test]
fn the_sandbox_ends_whichever_of_its_helpers_or_caller_is_killed_while_the_others_are_stopped() {
    if !have_landlock() {
        return;
    }
    let home = Home::new();
    // The victim counts from init outwards, and the last is the caller.
    for (isolation, victims) in [("namespaces", 2), ("landlock", 3)] {
        for (victim, others_stop) in
            (0..victims).flat_map(|victim| [(victim, false), (victim, true)])
        {
            println!("{isolation} {victim} {others_stop}");
            let word = unique_word();
            let script = format!("exec sleep {word} > /dev/null 2>&1");
            let caller = home.sandboxed(&["--isolation", isolation], &script).start();
            wait_until("the command runs", || sleeper(&word).is_some());
            let mut chain = helpers(sleeper(&word).unwrap(), caller.pid());
            for (index, &helper) in chain.iter().enumerate().rev() {
                if others_stop && index != victim {
                    send(helper, Signal::SIGSTOP);
                }
            }
            chain.push(caller.pid());
            assert_eq!(chain.len(), victims);
            send(chain[victim], Signal::SIGKILL);
            wait_until("the command is gone", || sleeper(&word).is_none());
            if victim + 1 < victims {
                assert_eq!(caller.finish().said(&["was killed"]).code, 137);
            }
        }
    }
}

#[test]
fn the_watchdog_needs_no_free_descriptor_and_says_why_it_gave_up() {
    if !have_tools(&["perl"]) {
        return;
    }
    as_caller(|_| {
        let sandbox = Sandbox::new(Settings::default().memory_mb(0).total_memory_mb(50)).unwrap();
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
        let run = |script: &str, descriptors| {
            let mut child = sandbox
                .command("perl")
                .args(["-e", script])
                .spawn()
                .unwrap();
            setrlimit(Resource::RLIMIT_NOFILE, descriptors, hard).unwrap();
            let _all: Vec<_> = (0..64)
                .map_while(|_| File::open("/dev/null").ok())
                .collect();
            assert!(File::open("/dev/null").is_err());
            if descriptors == 0 {
                // With no descriptors allowed at all, the caller could not even poll.
                std::thread::sleep(std::time::Duration::from_secs(1));
                setrlimit(Resource::RLIMIT_NOFILE, soft, hard).unwrap();
            }
            let outcome = child.wait().unwrap();
            setrlimit(Resource::RLIMIT_NOFILE, soft, hard).unwrap();
            outcome
        };
        let within = run("select undef, undef, undef, 0.5", 64);
        assert!(within.success(), "{within:?}");
        let over = run(
            "select undef, undef, undef, 0.3; vec($x, 100 << 20, 8) = 1; sleep 20",
            64,
        );
        assert_eq!(over.reason, Reason::MemoryLimit, "{over:?}");
        if over.layers.tree_limits == bellglass::TreeLimits::Watchdog {
            let blind = run("sleep 20", 0);
            assert!(
                blind.hint.as_ref().unwrap().contains("Too many open files"),
                "{blind:?}"
            );
        }
    });
}

#[test]
fn a_sessions_command_has_its_own_max_procs_and_subreapers_do_not_count() {
    if !have_landlock() {
        return;
    }
    as_caller(|_| {
        for isolation in [Isolation::Namespaces, Isolation::Landlock] {
            let session = |max_procs: u64| {
                let settings = Settings::default()
                    .isolation(isolation)
                    .max_procs(max_procs);
                Sandbox::new(settings).unwrap().session().unwrap()
            };
            let fork = |count, seconds| {
                format!("for i in $(seq {count}); do sleep {seconds} & done; wait")
            };
            for (of_session, own, fits) in [(4, 40, true), (40, 4, false), (0, 4, false)] {
                let session = session(of_session);
                let script = fork(20, if fits { "0.3" } else { "20" });
                let outcome = session
                    .command("sh")
                    .args(["-c", &script])
                    .max_procs(own)
                    .status()
                    .unwrap();
                assert_eq!(
                    outcome.success(),
                    fits,
                    "{isolation:?} {of_session} {own}: {outcome:?}"
                );
            }
            let session = session(12);
            let _others: Vec<_> = (0..8)
                .map(|_| session.command("sleep").arg("60").spawn().unwrap())
                .collect();
            let outcome = session
                .command("sh")
                .args(["-c", &fork(3, "0.3")])
                .status()
                .unwrap();
            assert!(outcome.success(), "{isolation:?}: {outcome:?}");
        }
    });
}

#[test]
fn no_ioctl_changes_a_read_only_file_without_namespaces() {
    if !have_landlock() || !have_tools(&["perl"]) {
        return;
    }
    let home = Home::new();
    home.write("~/file", "");
    let ioctl = |request: u32| {
        format!(
            r#"perl -e 'open F, "<", "$ENV{{HOME}}/file" or die; $v = "\0" x 256; ioctl F, {request}, $v or print $! + 0'"#
        )
    };
    let inside = |request| home.inside_with(&["--isolation", "landlock"], &ioctl(request));
    // FS_IOC_SETVERSION, ext4's own number for it, and BTRFS_IOC_SUBVOL_SETFLAGS. Outside, each
    // reaches the file system, which carries it out or does not know it.
    for request in [0x4008_7602, 0x4008_6604, 0x4008_941a] {
        assert_ne!(home.outside(&ioctl(request)).ok(), "1");
        assert_eq!(inside(request).ok(), "1", "{request:x}");
    }
    // FS_IOC_GETFLAGS and FS_IOC_GETVERSION.
    for request in [0x8008_6601, 0x8008_7601] {
        assert_eq!(inside(request).ok(), home.outside(&ioctl(request)).ok());
    }
}
