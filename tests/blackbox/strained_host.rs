//! A host that cannot be read well enough refuses the launch, and says why. `tests/faults` has the full sweep.

use std::fs::File;
use std::sync::atomic::{AtomicUsize, Ordering};

use bellglass::{ErrorKind, Sandbox, Settings};

use crate::support::{CANARY, Home, Ran, Run, User, as_caller, as_caller_with, binary, have_tools};

/// Runs bellglass with every `call` on `path` failing.
fn with_fault(home: &Home, call: &str, errno: &str, path: &str, args: &[&str]) -> Ran {
    let mut strace = home.command("strace");
    strace.args([
        "-o/dev/null",
        "--quiet=all",
        "-P",
        path,
        &format!("-einject={call}:error={errno}"),
    ]);
    strace.arg(binary()).args(args).run()
}

#[test]
fn a_failed_look_names_the_path_the_cause_and_a_remedy() {
    if !have_tools(&["strace", "git"]) {
        return;
    }
    let home = Home::new();
    home.outside("git init -q").ok();
    home.write("~/.config/bellglass/config.toml", "protect_git = true");
    for (call, errno, path, said) in [
        ("statx", "EIO", "~", ["I/O error", "check that file system"]),
        (
            "statx",
            "EIO",
            ".git",
            ["I/O error", "check that file system"],
        ),
        (
            "statx",
            "EIO",
            "~/.config/bellglass/config.toml",
            ["I/O error", "try again"],
        ),
        (
            "openat2",
            "EMFILE",
            ".git/config",
            ["Too many open files", "ulimit -n"],
        ),
        (
            "openat",
            "ENOMEM",
            "/proc/thread-self/mountinfo",
            ["memory", "try again"],
        ),
    ] {
        let path = home.abs(path);
        for args in [&["run", "--", "true"][..], &["explain"]] {
            with_fault(&home, call, errno, &path, args).refused(&[&path, said[0], said[1]]);
        }
    }
}

#[test]
fn a_config_directory_that_is_a_broken_symlink_is_not_skipped() {
    let home = Home::new();
    let link = home.symlink("~/.config/bellglass", "~/dotfiles/bellglass");
    home.inside("true")
        .refused(&[link.to_str().unwrap(), "leads nowhere", "--no-config"]);
    home.inside_with(&["--no-config"], "true").quiet();
    home.mkdir("~/dotfiles/bellglass");
    home.inside("true").quiet();

    let home = Home::new();
    home.symlink("~/.config", "~/dotfiles");
    home.inside("true").said(&["warning", "leads nowhere"]).ok();
}

#[test]
fn a_home_with_too_many_entries_is_named_with_cures_that_work() {
    let home = Home::new();
    for number in 0..10_000 {
        File::create(home.path(format!("~/{number}"))).unwrap();
    }
    home.inside("true")
        .refused(&["HOME", &home.abs("~"), "subdirectory", "home_default_deny"]);
    home.inside_with(&["--home-default-deny", "all"], "true")
        .ok();
}

#[test]
fn a_caller_with_no_descriptor_left_gets_a_setup_error_and_its_session_goes_on() {
    as_caller(|home| {
        home.mkdir("~/.cargo");
        let sandbox = Sandbox::new(Settings::default()).unwrap();
        let session = sandbox.session().unwrap();
        let secret = home.write("~/.cargo/credentials.toml", CANARY);
        rlimit::Resource::NOFILE.set(128, 128).unwrap();
        let all: Vec<_> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
        let errors = [
            sandbox.command("true").status().unwrap_err(),
            sandbox.explain(&secret).unwrap_err(),
            session.command("true").status().unwrap_err(),
        ];
        drop(all);
        for error in errors {
            assert_eq!(error.kind(), ErrorKind::Setup, "{error}");
            assert!(error.to_string().contains("ulimit"), "{error}");
        }
        let output = session.command("cat").arg(secret).output().unwrap();
        assert!(output.status.success() && output.stdout.is_empty());
    });
}

#[test]
fn threads_that_compete_for_descriptors_never_get_a_weaker_sandbox() {
    const SCRIPT: &str =
        "echo ran; cat ../second/.ssh/id_ed25519; true >> hooks/pre-commit && echo wrote";
    if !have_tools(&["git"]) {
        return;
    }
    let with_second_mount = |home: &Home| {
        home.outside("git init -q && git config core.hooksPath hooks")
            .ok();
        home.write("hooks/pre-commit", "");
        home.mkdir("../second");
        let host = home.imitate("mount --bind ~ ../second");
        assert_eq!(host.outside(SCRIPT).ok(), format!("ran\n{CANARY}wrote\n"));
        host.wrap(&home.rerun())
    };
    as_caller_with(&[User::Ordinary], with_second_mount, |_| {
        let sandbox = Sandbox::new(Settings::default().protect_git(true)).unwrap();
        rlimit::Resource::NOFILE.set(128, 128).unwrap();
        let refused = AtomicUsize::new(0);
        let run = || match sandbox.command("sh").args(["-c", SCRIPT]).output() {
            Ok(output) => assert_eq!(String::from_utf8_lossy(&output.stdout), "ran\n"),
            Err(_) => _ = refused.fetch_add(1, Ordering::Relaxed),
        };
        std::thread::scope(|scope| {
            for _ in 0..40 {
                scope.spawn(|| (0..15).for_each(|_| run()));
            }
        });
        let refused = refused.into_inner();
        assert!(refused > 0, "descriptors never ran out");
        let output = sandbox.command("sh").args(["-c", SCRIPT]).output().unwrap();
        assert_eq!(output.stdout, b"ran\n");
    });
}
