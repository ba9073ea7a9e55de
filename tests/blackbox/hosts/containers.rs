//! A container that allows user namespaces, and covers parts of its `/proc` as Docker does.

use bellglass::{Reason, Sandbox, Settings};

use super::fallback::check;
use super::*;

fn container(home: &Home) -> ImitatedHost<'_> {
    home.imitate("mount --bind /dev/null /proc/cmdline; mount -t tmpfs -o ro none /proc/fs")
}

#[test]
fn sandbox_starts_and_host_processes_stay_out_of_reach() {
    for home in Home::each() {
        let (host, bystander) = (container(&home), home.command("sleep").arg("600").start());
        for (script, cause) in [
            ("kill -s CONT PID", "No such process"),
            ("cat /proc/PID/cmdline", ABSENT),
        ] {
            let script = script.replace("PID", &bystander.pid().to_string());
            host.outside(&script).ok();
            host.inside_with(&[], &script)
                .said(&["/proc", "systempaths"])
                .failed(cause);
        }
        let diagnosis = host.bellglass(&["doctor", "--json"]).json();
        assert_eq!(diagnosis["ok"], true, "{diagnosis:#}");
        assert!(
            check(&diagnosis, "/proc")["fix"]
                .to_string()
                .contains("systempaths"),
            "{diagnosis:#}"
        );
    }
}

#[test]
fn streams_open_by_name_unless_the_warning_says_otherwise_and_always_without_namespaces() {
    let script = "echo out > /dev/stdout && echo in | cat /dev/stdin";
    for home in Home::each() {
        let ran = container(&home).inside_with(&[], script);
        if ran.stderr.contains("/proc is empty") {
            ran.said(&["/dev/stdout", "lead nowhere"])
                .failed("cannot create /dev/stdout");
        } else {
            assert_eq!(ran.ok(), "out\nin\n");
        }
        if have_landlock() {
            assert_eq!(
                container(&home).inside_with(LANDLOCK, script).quiet(),
                "out\nin\n"
            );
        }
    }
}

#[test]
fn roots_watchdog_still_counts() {
    if !have_root() {
        return;
    }
    let (home, word) = (Home::of(User::Root), unique_word());
    let script = format!("for i in $(seq 30); do sleep {word} & done; wait");
    let ran = container(&home).inside_with(&["--max-procs", "4"], &script);
    assert!(
        ran.code != 0 && ran.stderr.contains("max_procs") && processes_with(&word).is_empty(),
        "{ran:#?}"
    );
}

#[test]
fn session_kills_one_command_and_restores_a_mask() {
    let users = if Home::inherited().is_some() {
        Vec::new()
    } else {
        User::all()
    };
    as_caller_with(
        &users,
        |home| container(home).wrap(&home.rerun()),
        |home| {
            let secret = home.write("secret", CANARY);
            let session = Sandbox::new(Settings::default().workdir(home.work()).hide(&secret))
                .unwrap()
                .session()
                .unwrap();
            let word = unique_word();
            let script = format!("setsid sleep {word} & touch up; wait");
            let mut child = session.command("sh").args(["-c", &script]).spawn().unwrap();
            wait_until("it runs", || home.exists("up"));
            child.kill().unwrap();
            assert_eq!(
                (child.wait().unwrap().reason, processes_with(&word)),
                (Reason::Signaled, vec![])
            );

            std::fs::rename(home.write("new", CANARY), &secret).unwrap();
            let output = session.command("cat").arg(&secret).output().unwrap();
            assert!(
                output.status.success() && output.stdout.is_empty(),
                "{output:?}"
            );
        },
    );
}
