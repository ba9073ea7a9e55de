//! `Session`: many commands in one sandbox, each with a life of its own.

use std::fs::File;
use std::io::Write;
use std::thread;
use std::time::Duration;

use bellglass::{ErrorKind, Reason, Stdio};
use nix::sys::signal::{Signal, kill};

use super::*;

fn session() -> Session {
    session_with(Settings::default())
}

/// Leaves three sleepers: a child, one in a session of its own, and an orphan in one.
fn scatter(word: &str) -> String {
    format!("sleep {word} & setsid sleep {word} & (setsid sleep {word} &); ")
}

#[test]
fn tmp_and_background_processes_last_until_the_session_ends() {
    as_caller(|_| {
        let (session, other, word) = (session(), session(), unique_word());
        assert_eq!(
            printed(&mut shell(
                &session,
                &(scatter(&word) + "echo kept >/tmp/note; echo left")
            )),
            "left\n"
        );
        wait_until("they run", || sleepers(&word) == 3);
        assert_eq!(
            printed(&mut shell(
                &session,
                "cat /tmp/note; cat /proc/*/comm | grep -c sleep"
            )),
            "kept\n3\n"
        );
        assert_eq!(
            printed(&mut shell(
                &other,
                "ls /tmp; cat /proc/*/comm | grep -c sleep; true"
            )),
            "0\n"
        );

        session.close();
        assert_eq!(
            (processes_with(&word), session.is_alive(), other.is_alive()),
            (vec![], false, true)
        );
        assert_eq!(
            session.command("true").status().unwrap_err().kind(),
            ErrorKind::Ended
        );
        session.close();
        drop(other);
        assert_eq!(children_of(Pid::this()), []);
    });
}

#[test]
fn many_threads_each_get_their_own_streams_environment_directory_and_status() {
    as_caller(|home| {
        let session = session();
        let work = |number: i32| {
            let dir = home.mkdir(format!("dir{number}"));
            for round in 0..15 {
                let mut command = shell(&session, "cat; echo $MINE; pwd >&2; exit $MINE");
                command.env("MINE", number.to_string()).current_dir(&dir);
                let mut child = command
                    .stdin(Stdio::piped())
                    .stdout(Stdio::piped())
                    .stderr(Stdio::piped())
                    .spawn()
                    .unwrap();
                write!(child.stdin.as_ref().unwrap(), "{round} ").unwrap();
                child.stdin = None;
                let output = child.wait_with_output().unwrap();
                assert_eq!(output.status.exit_code, number);
                assert_eq!(output.stdout, format!("{round} {number}\n").as_bytes());
                assert_eq!(output.stderr, format!("{}\n", dir.display()).as_bytes());
            }
        };
        thread::scope(|scope| {
            for number in 0..12 {
                scope.spawn(move || work(number));
            }
        });
        assert_eq!(
            printed(&mut shell(&session, "echo ${MINE-unset}; pwd")),
            format!("unset\n{}\n", home.abs(""))
        );
    });
}

#[test]
fn limits_belong_to_one_command() {
    as_caller(|_| {
        let session = session();
        let show = || shell(&session, "ulimit -v; ulimit -t");
        assert_eq!(printed(show().memory_mb(100).cpu_seconds(5)), "102400\n5\n");
        assert_eq!(
            printed(show().memory_mb(1000).cpu_seconds(0)),
            "1024000\nunlimited\n"
        );
        assert_eq!(printed(&mut show()), "262144\n30\n");
    });
}

#[test]
fn a_command_that_cannot_start_leaves_the_session_usable() {
    as_caller(|home| {
        let session = session();
        home.write("plain", "");
        for (program, dir, code) in [
            ("no-such-program", "", 127),
            ("./plain", "", 126),
            ("true", "absent", 125),
        ] {
            let outcome = session
                .command(program)
                .current_dir(home.path(dir))
                .status()
                .unwrap();
            assert_eq!(
                (outcome.exit_code, outcome.reason),
                (code, Reason::NotStarted)
            );
        }
        assert_eq!(
            session
                .command("echo")
                .arg("a\0b")
                .status()
                .unwrap_err()
                .kind(),
            ErrorKind::Settings
        );
        let walk_out = session
            .command("true")
            .stdin(File::open(home.path("~")).unwrap())
            .status();
        assert!(walk_out.unwrap_err().to_string().contains("directory"));
        assert_eq!(
            session
                .command("true")
                .arg("x".repeat(1 << 20))
                .status()
                .unwrap()
                .reason,
            Reason::NotStarted
        );
        assert_eq!(
            printed(shell(&session, "echo $#").args(vec!["x".repeat(999); 1000])),
            "999\n"
        );
    });
}

#[test]
fn a_kill_a_drop_and_a_timeout_end_one_command_with_all_that_it_started() {
    as_caller(|_| {
        let (session, survivor, word) = (session(), unique_word(), unique_word());
        printed(&mut shell(&session, &scatter(&survivor)));
        let mut bystander = session.command("sleep").arg(&survivor).spawn().unwrap();
        wait_until("the others run", || sleepers(&survivor) == 4);
        let script = format!("trap '' TERM; {} wait", scatter(&word));
        let start = || {
            let child = shell(&session, &script).spawn().unwrap();
            wait_until("they run", || sleepers(&word) == 3);
            child
        };

        let mut child = start();
        child.kill().unwrap();
        assert_eq!(
            (child.wait().unwrap().exit_code, processes_with(&word)),
            (137, vec![])
        );
        drop(start());
        assert_eq!(processes_with(&word), [0; 0]);
        let outcome = shell(&session, &script)
            .timeout(Duration::from_millis(300))
            .status()
            .unwrap();
        assert_eq!(
            (outcome.exit_code, outcome.reason, processes_with(&word)),
            (124, Reason::Timeout, vec![])
        );

        assert_eq!(
            (sleepers(&survivor), bystander.try_wait().unwrap()),
            (4, None)
        );
    });
}

#[test]
fn a_kill_catches_processes_that_keep_forking() {
    as_caller(|home| {
        let (session, word) = (session(), unique_word());
        // Each hop starts the next in a new session and exits. Eight chains of at most 3000 hops.
        home.script("hop", "#!/bin/sh\n[ $2 = 20 ] && touch going\n[ $2 -lt 3000 ] && setsid ./hop $1 $(($2 + 1)) &\n");
        let script = format!("for chain in 1 2 3 4 5 6 7 8; do ./hop {word} 0; done; sleep {word}");
        let mut child = shell(&session, &script).spawn().unwrap();
        wait_until("they hop", || home.exists("going"));
        child.kill().unwrap();
        assert_eq!(child.wait().unwrap().exit_code, 137);
        assert_eq!(
            printed(&mut shell(
                &session,
                "grep -hv bellglass /proc/[0-9]*/comm; true"
            )),
            "sh\n"
        );
    });
}

#[test]
fn a_command_gains_nothing_by_killing_or_stopping_its_subreaper() {
    as_caller(|_| {
        let (session, survivor, word) = (session(), unique_word(), unique_word());
        printed(&mut shell(&session, &scatter(&survivor)));
        wait_until("the others run", || sleepers(&survivor) == 3);

        let outcome = shell(&session, &(scatter(&word) + "kill -KILL $PPID; wait"))
            .status()
            .unwrap();
        assert_eq!((outcome.exit_code, outcome.reason), (137, Reason::Signaled));
        wait_until("its processes are gone", || {
            processes_with(&word).is_empty()
        });

        let script = scatter(&word)
            + "i=0; while [ $((i += 1)) -lt 3000000 ]; do kill -STOP $PPID; done; wait";
        let outcome = shell(&session, &script)
            .timeout(Duration::from_millis(200))
            .status()
            .unwrap();
        assert_eq!(outcome.reason, Reason::Timeout);
        wait_until("its processes are gone", || {
            processes_with(&word).is_empty()
        });

        assert_eq!(sleepers(&survivor), 3);
        assert_eq!(printed(&mut shell(&session, "echo alive")), "alive\n");
    });
}

#[test]
fn a_session_outlives_a_command_that_kills_everything() {
    as_caller(|_| {
        let session = session();
        let commands: Vec<_> = (0..3)
            .map(|_| session.command("true").spawn().unwrap())
            .collect();
        for mut child in commands {
            assert!(child.wait().unwrap().success());
        }
        for _ in 0..20 {
            assert!(
                !shell(&session, "kill -KILL -1; sleep 600")
                    .status()
                    .unwrap()
                    .success()
            );
            assert_eq!(printed(&mut shell(&session, "echo alive")), "alive\n");
        }
    });
}

#[test]
fn every_waiter_gets_an_error_when_init_dies() {
    as_caller(|_| {
        let (session, word) = (session(), unique_word());
        thread::scope(|scope| {
            let wait = || {
                session
                    .command("sleep")
                    .arg(&word)
                    .output()
                    .unwrap_err()
                    .kind()
            };
            let waiters: Vec<_> = (0..4).map(|_| scope.spawn(wait)).collect();
            wait_until("they run", || sleepers(&word) == 4);
            kill(children_of(Pid::this())[0], Signal::SIGKILL).unwrap();
            for waiter in waiters {
                assert_eq!(waiter.join().unwrap(), ErrorKind::Ended);
            }
        });
        assert_eq!(
            session.command("true").status().unwrap_err().kind(),
            ErrorKind::Ended
        );
        assert!(!session.is_alive());
    });
}

#[test]
fn closing_ends_the_commands_that_other_threads_wait_for() {
    as_caller(|_| {
        let (session, word) = (session(), unique_word());
        thread::scope(|scope| {
            let waiter = scope.spawn(|| session.command("sleep").arg(&word).status());
            wait_until("it runs", || sleepers(&word) == 1);
            session.close();
            assert_eq!(waiter.join().unwrap().unwrap().exit_code, 137);
        });
    });
}

#[test]
fn a_host_file_can_be_opened_again_as_dev_stdout() {
    as_caller(|home| {
        let session = session();
        let [out, err] = ["../out", "../err"].map(|name| File::create(home.path(name)).unwrap());
        let script = "echo one >>/dev/stdout && echo two >/dev/stderr && seq 100000";
        assert!(
            shell(&session, script)
                .stdout(out)
                .stderr(err)
                .status()
                .unwrap()
                .success()
        );
        assert_eq!(
            (home.read("../out").lines().count(), home.read("../err")),
            (100_001, "two\n".into())
        );
        assert!(
            !shell(&session, "echo three >../out")
                .output()
                .unwrap()
                .status
                .success()
        );
    });
}

#[test]
fn thousands_of_commands_grow_neither_side() {
    as_caller_with(&[User::Ordinary], Home::rerun, |_| {
        let session = session();
        let run = |count: usize| {
            for round in 0..count {
                let mut command = session.command(if round % 10 == 0 {
                    "/absent"
                } else {
                    "/bin/true"
                });
                command
                    .timeout(Duration::from_secs(if round % 7 == 0 { 600 } else { 0 }))
                    .output()
                    .unwrap();
            }
            session.command("/bin/true").status().unwrap();
        };
        let (us, init) = (Pid::this(), children_of(Pid::this())[0]);
        let memory_kb = || anonymous_kb(us) + anonymous_kb(init);
        run(200);
        let (descriptors, memory_before) = (count_of(us, "fd"), memory_kb());
        // The descriptors of init and its subreapers cannot be listed, but the size of their tables reveals a leak.
        let table = status_field(init, "FDSize");
        run(2000);
        assert_eq!(
            (count_of(us, "fd"), status_field(init, "FDSize")),
            (descriptors, table)
        );
        assert!(
            memory_kb() <= memory_before + 32,
            "{memory_before} kB became {}",
            memory_kb()
        );
        wait_until("one subreaper is left", || children_of(init).len() == 1);
    });
}

#[test]
fn a_forked_copy_cannot_use_or_harm_the_session() {
    as_caller(|_| {
        let session = session();
        let child = session
            .command("cat")
            .stdin(Stdio::piped())
            .timeout(Duration::from_secs(600))
            .spawn()
            .unwrap();
        let mut handles = Some((session, child));
        assert!(in_forked_copy(|| {
            let (session, mut child) = handles.take().unwrap();
            let errors = [
                session.command("true").status().err(),
                child.kill().err(),
                child.wait().err(),
            ];
            session.close();
            !session.is_alive()
                && errors
                    .iter()
                    .all(|error| error.as_ref().unwrap().kind() == ErrorKind::Ended)
        }));
        let (session, mut child) = handles.unwrap();
        assert!(child.wait().unwrap().success());
        assert_eq!(printed(&mut shell(&session, "echo alive")), "alive\n");
    });
}

#[test]
fn changes_to_a_subreaper_do_not_reach_the_next_command() {
    if !have_tools(&["prlimit", "renice", "taskset"]) {
        return;
    }
    as_caller(|_| {
        let session = session();
        let look = || {
            printed(
                shell(&session, "ulimit -n; ulimit -f; nice; nproc")
                    .timeout(Duration::from_secs(30)),
            )
        };
        let at_first = look();
        for harm in [
            "prlimit --nofile=3:3 --pid",
            "prlimit --fsize=0:0 --pid",
            "renice -n 19 -p",
            "taskset -p 1",
        ] {
            shell(&session, &format!("{harm} $PPID"))
                .timeout(Duration::from_secs(30))
                .output()
                .unwrap();
            assert_eq!(look(), at_first, "{harm}");
        }
    });
}
