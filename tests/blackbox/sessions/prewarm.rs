//! `prewarm`: each sandbox is used once, and only while it matches a fresh launch.

use std::os::unix::net::UnixListener;

use bellglass::{HomeDeny, Landlock, Profile};
use nix::sys::signal::{Signal, kill};

use super::*;

fn warmed(settings: Settings) -> Sandbox {
    Sandbox::new(settings.prewarm(2)).unwrap()
}

fn run(sandbox: &Sandbox, script: &str) -> String {
    printed(sandbox.command("sh").args(["-c", script]))
}

/// Waits until two sandboxes are ready and no command runs, and returns their inits.
fn prewarmed_inits() -> Vec<Pid> {
    let mut inits = Vec::new();
    wait_until("two prewarmed sandboxes are ready", || {
        inits = children_of(Pid::this());
        let waits = |init: &Pid| {
            [("Name", "bellglass-init"), ("State", "S")]
                .map(|(name, value)| status_field(init, name) == Some(value.into()))
        };
        inits.len() == 2 && inits.iter().flat_map(waits).all(|holds| holds)
    });
    inits
}

#[test]
fn a_prewarmed_sandbox_runs_only_one_command() {
    as_caller(|_| {
        let (sandbox, word) = (warmed(Settings::default()), unique_word());
        wait_until("a prewarmed sandbox is used", || {
            let ready = prewarmed_inits();
            let _child = sandbox.command("sleep").arg(&word).spawn().unwrap();
            wait_until("it runs", || sleepers(&word) == 1);
            ready.into_iter().any(|init| children_of(init).len() == 1)
        });
        for _ in 0..12 {
            assert_eq!(
                run(
                    &sandbox,
                    &format!("ls /tmp; echo $$; touch /tmp/used; setsid sleep {word} &")
                ),
                "2\n"
            );
            assert_eq!(processes_with(&word), [0; 0]);
        }
        prewarmed_inits();
        drop(sandbox);
        assert_eq!(children_of(Pid::this()), []);
    });
}

#[test]
fn a_prewarmed_sandbox_is_discarded_when_the_host_has_changed() {
    as_caller(|home| {
        let sandbox = warmed(
            Settings::default()
                .home_default_deny(HomeDeny::Off)
                .hide(home.write("secret", CANARY)),
        );
        for path in ["secret", "~/.npmrc", "~/.netrc", "~/.gnupg/private"] {
            prewarmed_inits();
            replace_file(home, path, CANARY);
            assert_eq!(
                run(&sandbox, &format!("cat {path}; echo ran")),
                "ran\n",
                "{path}"
            );
        }
        prewarmed_inits();
        fs::rename(home.work(), home.path("../before")).unwrap();
        home.write("new", "here");
        assert_eq!(run(&sandbox, "cat new; touch written"), "here");
    });
}

#[test]
fn a_prewarmed_sandbox_is_discarded_when_a_host_socket_appears_or_the_environment_changes() {
    as_caller_with(&[User::Ordinary], Home::rerun, |home| {
        let sandbox = warmed(
            Settings::default()
                .profile(Profile::Workspace)
                .landlock(Landlock::Off),
        );
        prewarmed_inits();
        let _listener = UnixListener::bind(home.path("../late.sock")).unwrap();
        assert_eq!(
            run(&sandbox, "test -S ../late.sock || echo masked"),
            "masked\n"
        );
        prewarmed_inits();
        // SAFETY: the pool's thread reads the environment only through the standard library, which locks it.
        unsafe { std::env::set_var("LATE", "news") };
        assert_eq!(run(&sandbox, "echo $LATE"), "news\n");
    });
}

#[test]
fn prewarmed_sandboxes_that_were_killed_are_not_used() {
    as_caller(|_| {
        let sandbox = warmed(Settings::default());
        let inits = prewarmed_inits();
        for init in &inits {
            kill(*init, Signal::SIGKILL).unwrap();
        }
        wait_until("they are dead", || {
            !inits.iter().any(|init| is_running(*init))
        });
        assert_eq!(run(&sandbox, "echo ran"), "ran\n");
    });
}

#[test]
fn threads_never_share_a_prewarmed_sandbox() {
    as_caller(|_| {
        let sandbox = warmed(Settings::default());
        std::thread::scope(|scope| {
            for _ in 0..6 {
                scope.spawn(|| {
                    for _ in 0..8 {
                        assert_eq!(run(&sandbox, "echo $$ >>/tmp/pids; cat /tmp/pids"), "2\n");
                    }
                });
            }
        });
    });
}

#[test]
fn a_prewarmed_sandbox_can_write_to_a_host_file_as_dev_stdout() {
    as_caller(|home| {
        let sandbox = warmed(Settings::default());
        prewarmed_inits();
        let file = fs::File::create(home.path("../out")).unwrap();
        assert!(
            sandbox
                .command("sh")
                .args(["-c", "echo hi >/dev/stdout"])
                .stdout(file)
                .status()
                .unwrap()
                .success()
        );
        assert_eq!(home.read("../out"), "hi\n");
    });
}

#[test]
fn a_forked_copy_launches_for_itself_and_leaves_the_prewarmed_sandboxes_alone() {
    as_caller(|_| {
        let mut sandbox = Some(warmed(Settings::default()));
        let before = prewarmed_inits();
        assert!(in_forked_copy(
            || run(&sandbox.take().unwrap(), "echo ran") == "ran\n"
        ));
        assert_eq!(prewarmed_inits(), before);
        assert_eq!(run(&sandbox.unwrap(), "echo ran"), "ran\n");
    });
}

#[test]
fn background_processes_end_with_the_command_before_anybody_waits() {
    as_caller(|_| {
        let (sandbox, word) = (warmed(Settings::default()), unique_word());
        prewarmed_inits();
        let script = format!("sleep {word} & echo hi");
        let mut child = sandbox
            .command("sh")
            .args(["-c", &script])
            .stdout(bellglass::Stdio::piped())
            .spawn()
            .unwrap();
        assert_eq!(
            std::io::read_to_string(child.stdout.take().unwrap()).unwrap(),
            "hi\n"
        );
        assert!(child.wait().unwrap().success());
    });
}
