//! A session's command must not pass anything on to later ones through its subreaper.

use std::io::Write;

use bellglass::{Child, Sandbox, Settings, Stdio};

use super::*;

#[test]
fn a_subreaper_that_was_changed_is_not_reused() {
    as_caller(|home| {
        let session = Sandbox::new(Settings::default().workdir(home.work()))
            .unwrap()
            .session()
            .unwrap();
        let run = |script: &str| session.command("sh").args(["-c", script]).output().unwrap();
        let look = "ulimit -a; nice; ionice; chrt -p $$ | cut -d: -f2; grep Cpus_allowed: /proc/self/status";
        let first = run(look).stdout;
        assert_eq!(
            run("echo $PPID").stdout,
            run("echo $PPID").stdout,
            "an unchanged subreaper is used again"
        );
        let changes = [
            "prlimit --fsize=0:0 --pid $PPID",
            "renice -n 19 -p $PPID",
            "ionice -c 3 -p $PPID",
            "chrt --idle -p 0 $PPID",
            "taskset -cp $(cut -d' ' -f39 /proc/self/stat) $PPID",
        ];
        for change in changes {
            assert!(run(change).status.success(), "{change}");
            assert_eq!(run(look).stdout, first, "{change}");
        }
        // This one kills the subreaper, and the command with it.
        run("prlimit --nofile=3:3 --pid $PPID");
        assert_eq!(run(look).stdout, first);
    });
}

#[test]
fn an_idle_subreaper_that_an_ended_command_could_reach_is_not_reused() {
    as_caller(|home| {
        let session = Sandbox::new(Settings::default().workdir(home.work()))
            .unwrap()
            .session()
            .unwrap();
        let start = |script: &str| {
            session
                .command("sh")
                .args(["-c", script])
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .unwrap()
        };
        let printed =
            |child: Child| String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
        let look = || [start("ulimit -f"), start("ulimit -f")].map(printed);
        let first = look();
        for harm in ["prlimit --fsize=0:0 --pid", "kill -KILL"] {
            for is_handed_back_first in [true, false] {
                let mut meddler =
                    start(&format!("read subreaper && {harm} $subreaper && echo done"));
                let mut other = start("echo $PPID");
                let subreaper = std::io::read_to_string(other.stdout.take().unwrap()).unwrap();
                other.wait().unwrap();
                let other = (!is_handed_back_first).then_some(other);
                meddler
                    .stdin
                    .take()
                    .unwrap()
                    .write_all(subreaper.as_bytes())
                    .unwrap();
                assert_eq!(printed(meddler), "done\n", "{harm}");
                drop(other);
                assert_eq!(look(), first, "{harm}");
            }
        }
    });
}

#[test]
fn a_lowered_autogroup_ends_with_its_command() {
    if !have(
        std::path::Path::new("/proc/self/autogroup").exists(),
        "a kernel with autogroups",
    ) {
        return;
    }
    // Root's /proc is read-only.
    as_caller_with(&[User::Ordinary], Home::rerun, |home| {
        let session = Sandbox::new(Settings::default().workdir(home.work()))
            .unwrap()
            .session()
            .unwrap();
        let nice_after = |script: &str| {
            let script = format!("{script}; cut -d' ' -f3 /proc/self/autogroup");
            session
                .command("sh")
                .args(["-c", &script])
                .output()
                .unwrap()
                .stdout
        };
        // The kernel takes ten such changes a second, from all users together.
        wait_until("it is lowered", || {
            nice_after("echo 19 >/proc/self/autogroup") == b"19\n"
        });
        assert_eq!(nice_after("true"), b"0\n");
    });
}

#[test]
fn the_c_librarys_own_signals_do_not_kill_the_subreaper() {
    as_caller(|home| {
        let session = Sandbox::new(Settings::default().workdir(home.work()))
            .unwrap()
            .session()
            .unwrap();
        for signal in [32, 33] {
            let mut child = session.command("sleep").arg("600").spawn().unwrap();
            child.signal(signal).unwrap();
            assert_eq!(child.wait().unwrap().exit_code, 128 + signal);
        }
    });
}
