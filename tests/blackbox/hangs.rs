//! Nothing waits for ever, and nothing is lost without a word.

use std::fs::File;
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::*;

fn report(home: &Home) -> serde_json::Value {
    serde_json::from_str(&home.read("r.json")).unwrap()
}

/// The status of `bellglass run --report r.json ARGS` with stderr a pipe that is full and never read.
fn with_stalled_stderr(home: &Home, args: &[&str], signal: Option<Signal>) -> i32 {
    let (_reader, mut writer) = std::io::pipe().unwrap();
    std::io::Write::write_all(&mut writer, &[0; 64 << 10]).unwrap();
    let mut command = home.bellglass(&[&["run", "--report", "r.json"], args].concat());
    let mut child = command.stderr(writer).spawn().unwrap();
    if let Some(signal) = signal {
        let is_writing = || {
            std::fs::read_to_string(format!("/proc/{}/wchan", child.id()))
                .unwrap()
                .contains("pipe_write")
        };
        wait_until("bellglass waits for stderr", is_writing);
        kill(Pid::from_raw(child.id() as i32), signal).unwrap();
    }
    wait_until("bellglass ends", || child.try_wait().unwrap().is_some());
    child.wait().unwrap().code().unwrap()
}

#[test]
fn the_timeout_ends_a_run_whose_errors_nobody_reads() {
    let home = Home::new();
    assert_eq!(
        with_stalled_stderr(&home, &["--timeout", "0.2", "sh", "-c", "yes >&2"], None),
        124
    );
    assert_eq!(report(&home)["reason"], "timeout");
    assert_eq!(
        with_stalled_stderr(
            &home,
            &["--timeout", "2", "sh", "-c", "echo lost >&2"],
            None
        ),
        1
    );
    assert!(report(&home)["warnings"].to_string().contains("was lost"));
}

#[test]
fn a_signal_or_the_timeout_ends_a_launch_that_is_held_up() {
    let home = Home::new();
    // The warning has to be printed before the command starts.
    let args = ["--hide", "absent", "touch", "ran"];
    assert_eq!(
        with_stalled_stderr(&home, &args, Some(Signal::SIGTERM)),
        143
    );
    assert_eq!(report(&home)["reason"], "not_started");
    assert_eq!(
        with_stalled_stderr(&home, &[&["--timeout", "0.1"], &args[..]].concat(), None),
        124
    );
    assert_eq!(report(&home)["reason"], "timeout");
    assert!(!home.exists("ran"));
}

#[test]
fn a_lost_report_keeps_the_commands_status_and_is_no_success() {
    let home = Home::new();
    for (script, status) in [("echo ran", 1), ("echo ran; exit 7", 7)] {
        let ran = home.inside_with(&["--report", "/dev/full"], script);
        assert_eq!(
            (ran.said(&["report", "No space"]).code, ran.stdout.as_str()),
            (status, "ran\n")
        );
    }
}

#[test]
fn output_that_a_session_cannot_write_is_an_error() {
    let home = Home::new();
    let runtime_dir = home.mkdir("../run");
    home.mkdir("../disk");
    let home = home.with_env("XDG_RUNTIME_DIR", runtime_dir);
    let script = format!(
        "b={}; $b session start s; $b session exec s -- dd if=/dev/zero bs=60000 count=1 status=none > ../disk/f; s=$?; $b session stop s; exit $s",
        text(binary())
    );
    let ran = home
        .imitate("mount -t tmpfs -o size=16k none ../disk")
        .outside(&script);
    assert_eq!(ran.said(&["output was lost", "No space"]).code, 1);
}

#[test]
fn output_that_a_prewarmed_sandbox_cannot_write_is_an_error() {
    let prepare = |home: &Home| {
        home.mkdir("../disk");
        home.imitate("mount -t tmpfs -o size=16k none ../disk")
            .wrap(&home.rerun())
    };
    as_caller_with(&[User::Ordinary], prepare, |home| {
        let sandbox = bellglass::Sandbox::new(bellglass::Settings::default().prewarm(1)).unwrap();
        wait_until("a prewarmed sandbox has run it", || {
            let file = File::create(home.path("../disk/f")).unwrap();
            let mut command = sandbox.command("head");
            let outcome = command
                .args(["-c", "60000", "/dev/zero"])
                .stdout(file)
                .status()
                .unwrap();
            assert!(!outcome.success(), "{outcome:?}");
            outcome
                .warnings
                .iter()
                .any(|warning| warning.contains("output was lost"))
        });
    });
}

struct Named {
    home: Home,
    daemon: Pid,
}

impl Named {
    fn start() -> Self {
        let home = Home::new();
        let runtime_dir = home.mkdir("../run");
        let home = home.with_env("XDG_RUNTIME_DIR", runtime_dir);
        home.bellglass(&["session", "start", "s"]).run().ok();
        let pid = home.bellglass(&["session", "list", "--json"]).run().json()["sessions"][0]["pid"]
            .as_i64();
        Self {
            home,
            daemon: Pid::from_raw(pid.unwrap() as i32),
        }
    }

    fn exec(&self, args: &[&str]) -> std::process::Command {
        self.home
            .bellglass(&[&["session", "exec", "s"], args].concat())
    }
}

impl Drop for Named {
    fn drop(&mut self) {
        self.home.bellglass(&["session", "stop", "s"]).run();
    }
}

#[test]
fn a_stopped_daemon_holds_no_client() {
    let session = Named::start();
    let signaled = session
        .exec(&["--report", "r.json", "sh", "-c", "echo up; sleep 600"])
        .start();
    let timed = session
        .exec(&["--timeout", "3", "sh", "-c", "echo up; sleep 600"])
        .start();
    signaled.wait_for("up");
    timed.wait_for("up");
    kill(session.daemon, Signal::SIGSTOP).unwrap();
    signaled.signal(Signal::SIGTERM);
    // The stopped daemon keeps the streams that it was sent open.
    let late = session
        .exec(&["touch", "ran"])
        .stderr(Stdio::null())
        .stdout(Stdio::null())
        .status()
        .unwrap();
    assert_eq!(late.code(), Some(125));
    for client in [&signaled, &timed] {
        let has_exited = || {
            std::fs::read_to_string(format!("/proc/{}/stat", client.pid()))
                .unwrap()
                .contains(") Z ")
        };
        wait_until("the client ends", has_exited);
    }
    kill(session.daemon, Signal::SIGCONT).unwrap();
    for client in [signaled, timed] {
        assert_eq!(
            client
                .finish()
                .said(&["does not answer", "kill -CONT"])
                .code,
            125
        );
    }
    assert_eq!(report(&session.home)["exit_code"], 125);
    session.exec(&["true"]).run().quiet();
    assert!(!session.home.exists("ran"));
}

#[test]
fn a_daemon_short_of_descriptors_says_so_and_goes_on() {
    let session = Named::start();
    session.exec(&["true"]).run().quiet();
    let set_limit = |limit: usize| {
        session.home.outside(&format!(
            "prlimit --pid {} --nofile={limit}:",
            session.daemon
        ))
    };
    let open = std::fs::read_dir(format!("/proc/{}/fd", session.daemon))
        .unwrap()
        .count();
    let mut refusals = 0;
    for spare in 3..16 {
        set_limit(open + spare).ok();
        let ran = session.exec(&["echo", "ran"]).run();
        if ran.code != 0 {
            assert!(
                ran.code == 125 && !ran.stderr.contains("has ended"),
                "{ran:?}"
            );
            refusals += 1;
        }
    }
    assert!(refusals > 0);
    set_limit(1024).ok();
    assert_eq!(session.exec(&["echo", "ran"]).run().quiet(), "ran\n");
}

#[test]
fn a_signal_ends_a_teardown_that_waits_for_a_stuck_process() {
    with_fuse(|mounts| {
        let home = Home::new();
        home.write("../nas/file", "text");
        let mount = mounts.serve(&home.path("../nas"));
        mount.stall();
        let flags = ["--preset", "build", "--report", "r.json"];
        let running = home
            .sandboxed(
                &flags,
                "cat ../nas/file >/dev/null 2>&1 & sleep 0.3; echo done",
            )
            .start();
        running.wait_for("done");
        wait_until("the report is written", || {
            running.signal(Signal::SIGTERM);
            std::thread::sleep(std::time::Duration::from_millis(1500));
            home.exists("r.json")
        });
        mount.recover();
        running.finish().said(&["clean-up was cut short"]);
    });
}
