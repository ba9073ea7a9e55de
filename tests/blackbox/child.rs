//! `bellglass run` behaves like the command itself: streams, exit statuses, signals and arguments.

use std::ffi::OsStr;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::sessions::Named;
use crate::support::*;

/// Runs `script` outside, where `run` stands for `bellglass run --`.
fn from_a_shell(home: &Home, script: &str) -> Ran {
    home.outside(&format!(
        "run() {{ {} run -- \"$@\"; }}\n{script}",
        text(binary())
    ))
}

#[test]
fn streams_stay_apart_and_binary_safe() {
    for home in Home::each() {
        let script = "head -c 8M /dev/urandom > ../in
            cat ../in | run cat | cmp - ../in &&
            cat ../in | run sh -c 'cat >&2' 2>&1 > /dev/null | cmp - ../in &&
            run cat < ../in > ../out && cmp ../in ../out";
        from_a_shell(&home, script).quiet();
        let ran = home
            .sandboxed(&[], "cat; printf err >&2")
            .run_with_input(b"in\0put");
        assert_eq!((ran.ok(), ran.stderr.as_str()), ("in\0put", "err"));
    }
}

#[test]
fn output_and_errors_sent_to_one_place_keep_their_order() {
    let command = "run sh -c 'for n in $(seq 200); do echo $n; echo $n >&2; done'";
    let expected: String = (1..=200).map(|n| format!("{n}\n{n}\n")).collect();
    assert_eq!(
        from_a_shell(&Home::new(), &format!("{command} 2>&1")).quiet(),
        expected
    );
    assert_eq!(
        from_a_shell(
            &Home::new(),
            &format!("{command} > ../log 2>&1; cat ../log")
        )
        .quiet(),
        expected
    );
}

#[test]
fn input_that_the_command_leaves_is_still_there_for_the_next() {
    let script = "printf 'one\\ntwo\\n' | { run sh -c 'read line; echo $line'; cat; }";
    assert_eq!(from_a_shell(&Home::new(), script).quiet(), "one\ntwo\n");
}

#[test]
fn file_that_is_open_for_reading_cannot_be_changed_on_any_stream() {
    for home in Home::each() {
        let look = || home.outside("stat -c '%a %s %Y' ../file").ok().to_owned();
        for stream in 0..3 {
            for change in ["chmod 700", "touch -c -d @1000", "truncate -s 1"] {
                home.outside("rm -f ../file; echo untouched > ../file").ok();
                let (before, script) = (
                    look(),
                    format!("{change} /dev/fd/{stream} {stream}< ../file"),
                );
                for flags in ["", "--landlock off"] {
                    assert_eq!(
                        home.outside(&format!("{} run {flags} {script}", text(binary())))
                            .code,
                        1,
                        "{script}"
                    );
                    assert_eq!(look(), before, "{flags} {script}");
                }
                home.outside(&script).quiet();
                assert_ne!(look(), before, "{script}");
            }
        }
    }
}

#[test]
fn file_on_two_streams_is_left_where_the_command_stopped_reading() {
    let home = Home::new();
    home.write("../file", "one\ntwo\n");
    for stream in [0, 2] {
        let script =
            format!("{{ run sh -c 'read line <&{stream}; echo $line' 2<&0; cat; }} < ../file");
        assert_eq!(from_a_shell(&home, &script).quiet(), "one\ntwo\n");
    }
}

#[test]
fn dev_stdout_and_stderr_work_for_pipes_and_for_host_files() {
    for home in Home::each() {
        let command = "run sh -c 'cat /dev/stdin > /dev/stdout; echo err > /dev/stderr'";
        let ran = from_a_shell(&home, &format!("echo out | {command}"));
        assert_eq!((ran.ok(), ran.stderr.as_str()), ("out\n", "err\n"));
        let ran = from_a_shell(
            &home,
            &format!("echo out > ../in; {command} < ../in > ../out 2> ../err; cat ../out ../err"),
        );
        assert_eq!(ran.quiet(), "out\nerr\n");
    }
}

#[test]
fn closed_standard_streams_do_no_harm() {
    assert_eq!(
        from_a_shell(
            &Home::new(),
            "run sh -c 'touch made; exit 3' <&- >&- 2>&-; echo $?; ls"
        )
        .quiet(),
        "3\nmade\n"
    );
}

#[test]
fn reader_that_leaves_ends_the_command_by_sigpipe() {
    let script = "{ run yes; echo $? > ../status; } | head -1; cat ../status";
    assert_eq!(from_a_shell(&Home::new(), script).quiet(), "y\n141\n");
}

#[test]
fn exit_status_is_the_commands_own() {
    let home = Home::new();
    for code in [0, 1, 42, 124, 125, 126, 127, 255] {
        let (ran, report) = home.reported(&[], &format!("exit {code}"));
        assert_eq!((ran.code, ran.stderr.as_str()), (code, ""));
        assert_eq!(
            (&report["reason"], &report["exit_code"]),
            (&"exited".into(), &code.into())
        );
    }
    for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGUSR1, libc::SIGSEGV] {
        let (ran, report) = home.reported(&[], &format!("kill -{signal} $$"));
        assert_eq!(
            (ran.code, &report["reason"], &report["signal"]),
            (128 + signal, &"signaled".into(), &signal.into())
        );
    }
}

#[test]
fn missing_command_is_127_and_one_that_cannot_run_is_126() {
    let home = Home::new();
    home.write("plain", "echo started");
    home.mkdir("directory");
    for (program, code) in [
        ("no-such-program", 127),
        ("./no-such-file", 127),
        ("./plain", 126),
        ("./directory", 126),
    ] {
        let ran = home.bellglass(&["run", "--", program]).run();
        assert_eq!((ran.said(&[program]).code, ran.stdout.as_str()), (code, ""));
    }
}

#[test]
fn scripts_run_with_or_without_an_interpreter_line() {
    let home = Home::new();
    home.script("with", "#!/usr/bin/env sh\necho with \"$1\"\n");
    home.script("without", "echo without \"$1\"\n");
    assert_eq!(
        home.bellglass(&["run", "./with", "a b"]).run().quiet(),
        "with a b\n"
    );
    assert_eq!(
        home.bellglass(&["run", "./without", "a b"]).run().quiet(),
        "without a b\n"
    );
}

#[test]
fn path_is_searched_inside_the_sandbox() {
    let home = Home::new();
    home.script("../hidden/tool", "#!/bin/sh\necho hidden\n");
    home.write("../unrunnable/tool", "");
    home.script("../tools/tool", "#!/bin/sh\necho bound\n");
    let path = format!(
        "PATH={}:{}:/tmp/tools",
        home.abs("../hidden"),
        home.abs("../unrunnable")
    );
    let ran = home
        .bellglass(&[
            "run",
            "--hide",
            "../hidden",
            "--bind",
            "../tools:/tmp/tools",
            "--env",
            &path,
            "tool",
        ])
        .run();
    assert_eq!(ran.quiet(), "bound\n");
    assert_eq!(
        home.bellglass(&["run", "echo", "found"])
            .env_remove("PATH")
            .run()
            .quiet(),
        "found\n"
    );
}

#[test]
fn arguments_after_the_command_are_the_commands() {
    let ran = Home::new()
        .bellglass(&[
            "run",
            "printf",
            "[%s]",
            "--help",
            "--profile",
            "--",
            "",
            "$HOME *",
        ])
        .run();
    assert_eq!(ran.quiet(), "[--help][--profile][--][][$HOME *]");
}

#[test]
fn arguments_may_be_any_bytes_and_as_large_as_the_kernel_allows() {
    let home = Home::new();
    let raw = home
        .sandboxed(&[], r#"printf %s "$0" | od -An -tx1"#)
        .arg(OsStr::from_bytes(b"\xff\n\x80"))
        .run();
    assert_eq!(raw.quiet(), " ff 0a 80\n");
    let large = home
        .sandboxed(&[], r#"printf %s "$0" "$@" | wc -c"#)
        .args(vec!["x".repeat(100_000); 15])
        .run();
    assert_eq!(large.quiet(), "1500000\n");
    let many = home.sandboxed(&[], "echo $#").args(vec!["x"; 50_001]).run();
    assert_eq!(many.quiet(), "50000\n");
}

#[test]
fn paths_may_hold_spaces_colons_newlines_and_any_bytes() {
    let home = Home::new();
    for name in [
        &b"a b"[..],
        b"a:b,c",
        b"a\nb",
        b"a\\040b",
        b"\xff\xfe",
        "é 日本".as_bytes(),
        b"-dash",
    ]
    .map(OsStr::from_bytes)
    {
        let directory = home.mkdir(home.base().join(name));
        let secret = home.write(directory.join(name), CANARY);
        home.write(home.path("~").join(name), "shown");
        let mut command = home.bellglass(&["run", "--hide"]);
        command
            .arg(&secret)
            .args(["sh", "-c", r#"cat ./"$0" ~/"$0" && touch made"#])
            .arg(name);
        assert_eq!(
            command.current_dir(&directory).run().quiet(),
            "shown",
            "{name:?}"
        );
        assert!(directory.join("made").exists());
    }
}

#[test]
fn signals_reach_the_command_which_may_clean_up() {
    for home in Home::each() {
        for (signal, name) in [
            (Signal::SIGINT, "INT"),
            (Signal::SIGTERM, "TERM"),
            (Signal::SIGHUP, "HUP"),
        ] {
            let script = format!(
                "trap 'sleep 0.05; echo cleaned; exit 7' {name}; sleep 600 & echo ready; wait"
            );
            // The test runner may itself be under nohup, and bellglass honours that.
            let mut command = home.command("env");
            let running = command
                .arg("--default-signal")
                .arg(binary())
                .args(["run", "sh", "-c", &script])
                .start();
            running.wait_for("ready");
            running.signal(signal);
            let ran = running.finish();
            assert_eq!(
                (ran.code, ran.stdout.as_str()),
                (7, "ready\ncleaned\n"),
                "{name}"
            );
        }
    }
}

#[test]
fn unhandled_signal_ends_the_command() {
    let home = Home::new();
    let running = home.sandboxed(&[], "echo ready; exec sleep 600").start();
    running.wait_for("ready");
    running.signal(Signal::SIGTERM);
    assert_eq!(running.finish().code, 143);
}

#[test]
fn command_starts_with_no_signal_blocked_and_the_callers_umask() {
    let ran = from_a_shell(
        &Home::new(),
        "umask 027; run grep -E '^(SigBlk|Umask)' /proc/self/status",
    );
    assert_eq!(ran.quiet(), "Umask:\t0027\nSigBlk:\t0000000000000000\n");
}

#[test]
fn run_returns_when_the_command_exits_although_a_child_holds_the_output() {
    let word = unique_word();
    assert_eq!(
        Home::new()
            .inside(&format!("setsid sleep {word} & echo done"))
            .quiet(),
        "done\n"
    );
    assert_eq!(processes_with(&word), [0; 0]);
}

#[test]
fn orphans_are_reaped() {
    let script =
        "pid=$(sh -c 'true & echo $!'); while test -e /proc/$pid; do sleep 0.01; done; echo reaped";
    assert_eq!(Home::new().inside(script).quiet(), "reaped\n");
}

#[test]
fn command_cannot_stop_or_read_init() {
    for home in Home::each() {
        let script = "for s in TERM INT HUP STOP KILL; do kill -$s 1; done 2> /dev/null; cat /proc/1/environ; exit 3";
        let ran = home.inside(script);
        ran.failed("Permission denied");
        assert_eq!(ran.code, 3);
    }
}

#[test]
fn nohup_keeps_a_hangup_from_the_command() {
    let home = Home::new();
    let script = "trap 'exit 7' TERM; sleep 600 & echo ready; wait";
    let running = home
        .command("nohup")
        .arg(binary())
        .args(["run", "sh", "-c", script])
        .start();
    running.wait_for("ready");
    running.signal(Signal::SIGHUP);
    running.signal(Signal::SIGTERM);
    assert_eq!(running.finish().code, 7);
}

#[test]
fn reader_of_the_errors_may_leave_or_stall() {
    let home = Home::new();
    let leaves = "{ run sh -c 'exec yes >&2' 2>&1 > /dev/null; echo $? > ../status; } | head -1; cat ../status";
    assert_eq!(from_a_shell(&home, leaves).quiet(), "y\n141\n");
    let slow = "run sh -c 'head -c 100K /dev/zero >&2' 2>&1 > /dev/null | { sleep 0.5; wc -c; }";
    assert_eq!(from_a_shell(&home, slow).quiet(), "102400\n");

    let (word, (_never_read, errors)) = (unique_word(), std::io::pipe().unwrap());
    let mut command = home.sandboxed(&["--timeout", "1"], "touch started; exec yes $WORD >&2");
    let mut caller = command.env("WORD", &word).stderr(errors).spawn().unwrap();
    wait_until("the command runs", || {
        home.exists("started") || caller.try_wait().unwrap().is_some()
    });
    wait_until("the timeout ends it", || processes_with(&word).is_empty());
    caller.kill().unwrap();
    caller.wait().unwrap();
}

#[test]
fn signal_is_obeyed_while_a_stalled_reader_holds_up_the_errors_of_a_command_that_has_ended() {
    let named = Named::start(&[]);
    let home = &named.home;
    // More than the reader's pipe holds, and less than that and the sandbox's together. The second also prints a hint.
    for said in ["failed", "MemoryError"] {
        let word = unique_word();
        let script = format!("yes {said} | head -c 100K >&2; touch last; exit 3 # {word}");
        let report = ["--report", "../report"];
        for mut command in [
            home.sandboxed(&report, &script),
            named.command(&report, &script),
        ] {
            home.outside("rm -f last ../report").ok();
            let (_never_read, errors) = std::io::pipe().unwrap();
            let mut caller = command.stderr(errors).spawn().unwrap();
            wait_until("the command has ended", || {
                home.exists("last") && processes_with(&word) == [caller.id()]
            });
            std::thread::sleep(std::time::Duration::from_millis(200));
            assert_eq!(
                caller.try_wait().unwrap(),
                None,
                "it must wait for the reader"
            );
            kill(Pid::from_raw(caller.id() as i32), Signal::SIGTERM).unwrap();
            wait_until("it has ended", || caller.try_wait().unwrap().is_some());
            assert_eq!(caller.wait().unwrap().code(), Some(3));
            assert_eq!(
                home.read("../report").contains("memory_mb"),
                said == "MemoryError"
            );
        }
    }
}

#[test]
fn slow_reader_gets_all_the_errors_of_a_sessions_command_and_is_not_held_by_its_background() {
    let named = Named::start(&[]);
    let exec = format!("{} session exec main sh -c", text(binary()));
    let script =
        format!("{exec} 'head -c 100K /dev/zero >&2' 2>&1 > /dev/null | {{ sleep 0.5; wc -c; }}");
    assert_eq!(named.home.outside(&script).quiet(), "102400\n");
    let reader = "until [ -e ended ]; do head -c 16K > /dev/null; sleep 0.05; done";
    let script =
        format!("{{ {exec} 'yes >&2 & sleep 0.2' 2>&1 > /dev/null; touch ended; }} | {reader}");
    named.home.outside(&script).quiet();
}

#[test]
fn only_busy_pipes_are_widened_and_only_for_the_run() {
    let home = Home::new();
    let ((input, mut feed), (drain, output)) = (std::io::pipe().unwrap(), std::io::pipe().unwrap());
    let (mut taker, usual) = (
        input.try_clone().unwrap(),
        fcntl(&input, FcntlArg::F_GETPIPE_SZ).unwrap(),
    );
    let watched = [input.as_fd(), drain.as_fd()].map(|pipe| pipe.try_clone_to_owned().unwrap());
    let are_wide = || {
        watched
            .each_ref()
            .map(|pipe| fcntl(pipe, FcntlArg::F_GETPIPE_SZ).unwrap() > usual)
    };
    let pause = || std::thread::sleep(std::time::Duration::from_millis(200));
    let mut load = vec![0; usual as usize];

    feed.write_all(&load).unwrap();
    let mut caller = home
        .sandboxed(&[], "touch started; exec sleep 60")
        .stdin(input)
        .stdout(output)
        .spawn()
        .unwrap();
    wait_until("the command runs", || home.exists("started"));
    pause();
    assert_eq!(
        are_wide(),
        [false; 2],
        "nothing has read from the full pipe"
    );
    wait_until("both are wide", || {
        taker.read_exact(&mut load).unwrap();
        pause();
        feed.write_all(&load).unwrap();
        pause();
        are_wide() == [true; 2]
    });
    kill(Pid::from_raw(caller.id() as i32), Signal::SIGTERM).unwrap();
    caller.wait().unwrap();
    assert_eq!(are_wide(), [false; 2]);
}
