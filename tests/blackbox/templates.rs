//! A `Sandbox` that is used again launches from a template, and gives what a first launch would.

use std::fs;
use std::time::Duration;

use bellglass::{Bind, Profile, Root, Sandbox, Settings};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::stat::{Mode, umask};

use crate::support::*;

#[track_caller]
fn sh(sandbox: &Sandbox, script: &str) -> String {
    let output = sandbox.command("sh").args(["-c", script]).output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

/// Only a template has a mount below the sandbox's devpts.
const IS_FROM_TEMPLATE: &str = "grep -c ' /dev/pts/queues ' /proc/self/mountinfo";

#[track_caller]
fn with_template(settings: Settings) -> Sandbox {
    let sandbox = Sandbox::new(settings).unwrap();
    assert_eq!(sh(&sandbox, IS_FROM_TEMPLATE), "0\n");
    until_it_has_a_template(&sandbox);
    sandbox
}

#[track_caller]
fn until_it_has_a_template(sandbox: &Sandbox) {
    assert!((0..300).any(|_| sh(sandbox, IS_FROM_TEMPLATE) == "1\n"));
}

#[test]
fn the_tree_is_that_of_a_first_launch() {
    as_caller(|home| {
        let in_tmp = tempfile::tempdir_in("/tmp").unwrap();
        fs::create_dir(in_tmp.path().join("hidden")).unwrap();
        fs::write(in_tmp.path().join("hidden/key"), CANARY).unwrap();
        let nested = Settings::default()
            .workdir(in_tmp.path())
            .hide(in_tmp.path().join("hidden"));
        let nested = nested.bind(Bind::read_only(home.work()).at("/dev/shm/a/b"));
        let list = "for path in $(find ~ /tmp /dev /run/user . /proc/sys/kernel/hostname /proc/kcore 2>/dev/null | sort); do
            stat -c '%n %F %a' $path; test -w $path && echo writable; done; grep -E 'Cap|Secc|NoNew' /proc/self/status";
        for settings in [
            Settings::default(),
            nested,
            Settings::default()
                .root(Root::Minimal)
                .profile(Profile::Restricted),
        ] {
            let first = sh(&Sandbox::new(settings.clone()).unwrap(), list);
            assert!(
                first.contains("/dev/shm directory 1777\nwritable"),
                "{first}"
            );
            assert_eq!(sh(&with_template(settings), list), first);
        }
    });
}

#[test]
fn nothing_passes_to_the_next_command_or_to_one_beside_it() {
    as_caller(|_| {
        let sandbox = with_template(Settings::default().profile(Profile::Workspace));
        let look = "ls -A /tmp /dev/shm | grep -c left; ipcs -m | grep -c ^0x; cat /proc/*/comm | grep -c sleep";
        let leave = format!("touch /tmp/left /dev/shm/left; ipcmk -M 9 >&2; sleep 600 & until {{ {look}; }} >seen; do :; done;
            readlink /proc/self/ns/* >names; mv names ready; wait");
        let first = sandbox.command("sh").args(["-c", &leave]).spawn().unwrap();
        wait_until("it has left them", || fs::exists("ready").unwrap());
        assert_eq!(fs::read_to_string("seen").unwrap(), "2\n1\n1\n");
        let (theirs, ours) = (
            fs::read_to_string("ready").unwrap(),
            sh(&sandbox, "readlink /proc/self/ns/*"),
        );
        assert!(
            ours.lines()
                .all(|name| name.starts_with("time") || !theirs.contains(name)),
            "{ours}{theirs}"
        );
        assert_eq!(sh(&sandbox, look), "0\n0\n0\n");
        drop(first);
        assert_eq!(sh(&sandbox, look), "0\n0\n0\n");
    });
}

#[test]
fn the_next_command_meets_the_host_as_it_is_now() {
    as_caller(|home| {
        home.write("~/.cargo/config.toml", "");
        let sandbox = with_template(Settings::default());
        let token = home.write("~/.cargo/credentials.toml", CANARY);
        assert_eq!(sh(&sandbox, "cat ~/.cargo/credentials.toml"), "");
        for _ in 0..3 {
            until_it_has_a_template(&sandbox);
            fs::remove_file(&token).unwrap();
            fs::write(&token, CANARY).unwrap();
            assert_eq!(sh(&sandbox, "cat ~/.cargo/credentials.toml"), "");
        }
        until_it_has_a_template(&sandbox);
        home.write("~/notes", "new");
        assert_eq!(sh(&sandbox, "cat ~/notes"), "new");
    });
}

#[test]
fn the_next_command_meets_the_caller_as_it_is_now() {
    as_caller(|_| {
        let sandbox = with_template(Settings::default());
        umask(Mode::from_bits_truncate(0o057));
        setrlimit(Resource::RLIMIT_NOFILE, 333, 333).unwrap();
        assert_eq!(
            sh(&sandbox, &format!("umask; ulimit -n; {IS_FROM_TEMPLATE}")),
            "0057\n333\n1\n"
        );
        if nix::unistd::geteuid().is_root() {
            let nobody = User::Ordinary.uid();
            nix::unistd::setuid(nobody.into()).unwrap();
            assert_eq!(sh(&sandbox, "id -u"), format!("{nobody}\n"));
        }
    });
}

#[test]
fn it_ends_when_idle_and_with_its_sandbox() {
    as_caller(|_| {
        let count = |dir| fs::read_dir(dir).unwrap().count();
        let held = || (count("/proc/self/fd"), count("/proc/self/task"));
        let before = held();
        let sandbox = with_template(Settings::default());
        assert!(held() > before);
        wait_until("the template has ended", || held() == before);
        std::thread::sleep(Duration::from_millis(10));
        assert_eq!(sh(&sandbox, IS_FROM_TEMPLATE), "0\n");
        until_it_has_a_template(&sandbox);
        drop(sandbox);
        assert_eq!(held().0, before.0);
    });
}
