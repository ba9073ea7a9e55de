//! `bellglass session`: the life cycle of a named session and its daemon, and commands through `exec`.

use std::os::unix::ffi::OsStrExt;

use nix::sys::signal::{Signal, kill};

use super::*;

#[test]
fn a_session_keeps_its_state_until_it_is_stopped() {
    for home in Home::each() {
        let (named, word) = (Named::not_started(home), unique_word());
        assert_eq!(named.session(&["list"]).quiet(), "");
        assert_eq!(named.session(&["start", "main"]).quiet(), "");
        named
            .exec(&format!(
                "echo kept >/tmp/note; setsid sleep {word} >/dev/null 2>&1 &"
            ))
            .quiet();
        assert_eq!(named.exec("cat /tmp/note").quiet(), "kept\n");
        named.exec("cat ~/.ssh/id_ed25519").failed("No such file");
        assert!(named.session(&["list"]).quiet().starts_with("main "));
        assert_eq!(named.listed()[0]["workdir"], named.home.abs(""));
        wait_until("it runs", || sleepers(&word) == 1);

        let daemon = named.daemon();
        assert_eq!(named.session(&["stop", "main"]).quiet(), "");
        assert_eq!((is_running(daemon), sleepers(&word)), (false, 0));
        assert_eq!(
            fs::read_dir(named.home.path("../run/bellglass"))
                .unwrap()
                .count(),
            0
        );
        named.session(&["start", "main"]).quiet();
        assert_eq!(named.exec("ls /tmp").quiet(), "");
    }
}

#[test]
fn exec_has_its_own_streams_flags_and_status() {
    let named = Named::start(&[
        "--env",
        "A=session",
        "--env",
        "B=session",
        "--timeout",
        "600",
    ]);
    let ran = named
        .command(&[], "cat; echo err >&2; exit 7")
        .run_with_input(b"in");
    assert_eq!(
        (ran.code, ran.stdout.as_str(), ran.stderr.as_str()),
        (7, "in", "err\n")
    );
    let sub = named.home.mkdir("sub");
    let ran = named
        .command(&["--env", "A=x=y", "--chdir", "sub"], "echo $A $B $PWD $C")
        .env("C", "client")
        .run();
    assert_eq!(ran.quiet(), format!("x=y session {}\n", sub.display()));
    assert_eq!(
        named
            .command(&[], "pwd")
            .current_dir("/")
            .run()
            .quiet()
            .trim(),
        named.home.abs("")
    );
    assert_eq!(
        named
            .command(&["--timeout", "0.2"], "sleep 600")
            .run()
            .said(&["timeout"])
            .code,
        124
    );
    assert_eq!(named.exec("kill -USR1 $$").code, 138);
    assert_eq!(
        named
            .session(&["exec", "main", "no-such-program"])
            .said(&["no-such-program"])
            .code,
        127
    );
    assert_eq!(
        named
            .session(&["exec", "main", "echo", "--env", "--", "x"])
            .quiet(),
        "--env -- x\n"
    );
    named
        .exec("dd if=/dev/zero of=/dev/null bs=400M count=1")
        .said(&["memory_mb"]);

    let mut odd = named.command(&[], r#"printf %s "$0" | od -An -tx1; echo $#"#);
    odd.arg(std::ffi::OsStr::from_bytes(b"\xff\n"))
        .args(vec!["x".repeat(999); 500]);
    assert_eq!(odd.run().quiet(), " ff 0a\n500\n");
    let exec = format!("{} session exec main", text(binary()));
    assert_eq!(
        named
            .home
            .outside(&format!(
                "{exec} sh -c 'echo a >/dev/stdout' >../out; cat ../out"
            ))
            .quiet(),
        "a\n"
    );
    assert_eq!(
        named
            .home
            .outside(&format!("{exec} cat <&-; {exec} yes | head -1"))
            .quiet(),
        "y\n"
    );
}

#[test]
fn exec_relays_signals() {
    let named = Named::start(&[]);
    for signal in [Signal::SIGTERM, Signal::SIGINT, Signal::SIGUSR2] {
        let script = format!(
            "trap 'echo cleaned; exit 3' {}; echo ready; while :; do sleep 0.02; done",
            signal as i32
        );
        let running = named.command(&[], &script).start();
        running.wait_for("ready");
        running.signal(signal);
        let ran = running.finish();
        assert_eq!((ran.code, ran.stdout.as_str()), (3, "ready\ncleaned\n"));
    }
}

#[test]
fn a_killed_exec_ends_its_command_and_no_other() {
    let (named, word, survivor) = (Named::start(&[]), unique_word(), unique_word());
    let _other = named.command(&[], &format!("sleep {survivor}")).start();
    let running = named
        .command(&[], &format!("setsid sleep {word} & sleep {word}"))
        .start();
    wait_until("they run", || {
        sleepers(&word) == 2 && sleepers(&survivor) == 1
    });
    running.signal(Signal::SIGKILL);
    wait_until("they are gone", || processes_with(&word).is_empty());
    assert_eq!(sleepers(&survivor), 1);
}

#[test]
fn however_a_session_ends_its_clients_are_told_and_the_name_is_freed() {
    let named = Named::not_started(Home::new());
    let check = |end: &dyn Fn(Pid), code, said| {
        named.session(&["start", "main"]).quiet();
        let (daemon, running) = (
            named.daemon(),
            named.command(&[], "echo ready; sleep 600").start(),
        );
        running.wait_for("ready");
        end(daemon);
        assert_eq!(running.finish().said(&[said]).code, code);
        wait_until("the daemon is gone", || !is_running(daemon));
        named.exec("true").refused(&["no session", "main"]);
    };
    check(
        &|daemon| kill(daemon, Signal::SIGKILL).unwrap(),
        125,
        "has ended",
    );
    check(
        &|daemon| kill(children_of(daemon)[0], Signal::SIGKILL).unwrap(),
        125,
        "has ended",
    );
    check(&|_| drop(named.session(&["stop", "main"])), 137, "stopped");
    check(
        &|daemon| {
            kill(daemon, Signal::SIGSTOP)
                .map(|()| drop(named.session(&["stop", "main"])))
                .unwrap()
        },
        137,
        "stopped",
    );
    check(
        &|_| fs::remove_file(named.home.path("../run/bellglass/main.sock")).unwrap(),
        137,
        "stopped",
    );
    check(
        &|daemon| kill(daemon, Signal::SIGKILL).unwrap(),
        125,
        "has ended",
    );
    assert_eq!(named.session(&["list"]).quiet(), "");
    assert_eq!(
        fs::read_dir(named.home.path("../run/bellglass"))
            .unwrap()
            .count(),
        0
    );
}

#[test]
fn a_session_that_goes_over_its_memory_says_so() {
    let named = Named::start(&["--total-memory-mb", "40"]);
    let ran = named.exec("head -c 200M /dev/zero >/tmp/big; sleep 600");
    assert_eq!(ran.said(&["total_memory_mb"]).code, 137);
    wait_until("it is gone", || named.listed().is_empty());
}

#[test]
fn bad_input_is_refused_and_the_session_is_untouched() {
    let named = Named::start(&[]);
    named.exec("echo kept >/tmp/note").ok();
    named
        .session(&["start", "main"])
        .refused(&["main", "already in use"]);
    named
        .session(&["stop", "other"])
        .refused(&["no session", "other"]);
    named
        .session(&["exec", "other", "true"])
        .refused(&["no session", "other"]);
    for name in [
        "",
        "..",
        ".hidden",
        "a/b",
        "../bellglass/main",
        "a b",
        "a\nb",
        "\x1b[2J",
        "é",
        &"x".repeat(65),
    ] {
        for args in [
            &["start", name][..],
            &["stop", name],
            &["exec", name, "true"],
        ] {
            let ran = named.session(args);
            ran.refused(&["plain word"]);
            assert!(!ran.stderr.contains('\x1b'));
        }
    }
    named
        .session(&["start", "other", "--bind", "/no/such/path"])
        .refused(&["/no/such/path"]);
    named
        .session(&["start", "other", "--memory-mb", "lots"])
        .refused(&["lots"]);
    named
        .command(&["--timeout", "soon"], "true")
        .run()
        .refused(&["timeout", "soon"]);
    named
        .command(&["--env", "=x"], "true")
        .run()
        .refused(&["env"]);
    named
        .command(&["--chdir", "absent"], "true")
        .run()
        .refused(&["absent"]);
    named
        .command(&[], "true")
        .stdin(fs::File::open("/").unwrap())
        .run()
        .refused(&["directory"]);
    for args in [
        &[][..],
        &["exec", "main"],
        &["exec", "main", "--bind", "/", "true"],
        &["start"],
        &["halt"],
    ] {
        assert_eq!(named.session(args).code, 125, "{args:?}");
    }
    assert_eq!(
        (named.listed().len(), named.exec("cat /tmp/note").quiet()),
        (1, "kept\n")
    );
}

#[test]
fn of_racing_starts_exactly_one_wins() {
    let named = Named::not_started(Home::new());
    for _ in 0..4 {
        let start = |number| {
            named
                .home
                .bellglass(&["session", "start", "main", "--env", &format!("N={number}")])
                .start()
        };
        let racers: Vec<_> = (0..6).map(start).collect();
        let mut results: Vec<_> = racers
            .into_iter()
            .map(Running::finish)
            .enumerate()
            .collect();
        results.sort_by_key(|(_, ran)| ran.code);
        for (_, ran) in &results[1..] {
            ran.refused(&["already in use"]);
        }
        assert_eq!(named.exec("echo $N").quiet(), format!("{}\n", results[0].0));
        let daemon = named.daemon();
        kill(daemon, Signal::SIGKILL).unwrap();
        wait_until("the daemon is gone", || !is_running(daemon));
    }
}

#[test]
fn two_sessions_share_only_host_paths() {
    let named = Named::start(&[]);
    named.session(&["start", "other"]).quiet();
    named
        .exec("touch /tmp/a /dev/shm/b shared; sleep 600 >/dev/null 2>&1 &")
        .ok();
    let look = "ls /tmp /dev/shm . | grep '^[a-z]'; cat /proc/*/comm | grep sleep; true";
    assert_eq!(
        named.session(&["exec", "other", "sh", "-c", look]).quiet(),
        "shared\n"
    );
    named.session(&["stop", "other"]).quiet();
    wait_until("main still has its own", || {
        named.exec(look).ok() == "shared\nb\na\nsleep\n"
    });
}

#[test]
fn a_deep_directory_and_a_long_name_fit() {
    let (home, name) = (Home::new(), "n".repeat(64));
    let deep = home.mkdir(format!("../{0}/{0}", "d".repeat(150)));
    let named = Named {
        home: home.with_env("XDG_RUNTIME_DIR", deep),
    };
    named.session(&["start", &name]).quiet();
    assert_eq!(
        named.session(&["exec", &name, "echo", "fits"]).quiet(),
        "fits\n"
    );
    named.session(&["stop", &name]).quiet();
}

#[test]
fn the_daemon_is_detached_from_the_process_that_started_it() {
    let named = Named::not_started(Home::new());
    named
        .home
        .outside(&format!(
            "{} session start main 3>inherited 9>inherited",
            text(binary())
        ))
        .quiet();
    let daemon = named.daemon();
    let descriptors = fs::read_dir(format!("/proc/{daemon}/fd")).unwrap();
    let targets: Vec<_> = descriptors
        .filter_map(|entry| fs::read_link(entry.unwrap().path()).ok())
        .collect();
    assert!(
        targets
            .iter()
            .all(|target| !target.ends_with("inherited") && !text(target).starts_with("pipe:")),
        "{targets:?}"
    );
    assert_eq!(
        fs::read_link(format!("/proc/{daemon}/cwd")).unwrap(),
        std::path::Path::new("/")
    );
    assert_ne!(nix::unistd::getsid(Some(daemon)), nix::unistd::getsid(None));
}

#[test]
fn the_daemon_neither_grows_nor_wakes() {
    for home in Home::each() {
        let named = Named::start_in(home, &[]);
        let daemon = named.daemon();
        let script = format!(
            "for i in $(seq 60); do {} session exec main true || exit; done",
            text(binary())
        );
        let (threads, descriptors) = (count_of(daemon, "task"), count_of(daemon, "fd"));
        named.home.outside(&script).quiet();
        // Up to two more threads and one subreaper stay for the next commands.
        wait_until("all is given back", || {
            count_of(daemon, "task") <= threads + 2 && count_of(daemon, "fd") <= descriptors + 1
        });

        let switches = || {
            let tasks = fs::read_dir(format!("/proc/{daemon}/task")).unwrap();
            let tasks = tasks.map(|task| task.unwrap().file_name().into_string().unwrap());
            let all = tasks.chain(children_of(daemon).into_iter().map(|init| init.to_string()));
            all.map(|task| status_field(task, "voluntary_ctxt_switches"))
                .collect::<Vec<_>>()
        };
        wait_until("it sleeps for a whole second", || {
            let before = switches();
            std::thread::sleep(std::time::Duration::from_secs(1));
            switches() == before
        });
    }
}

#[test]
fn a_server_outlives_its_command_and_is_published_until_the_stop() {
    if !have_tools(&["python3"]) {
        return;
    }
    let port = crate::network::free_port();
    let named = Named::start(&[
        "--profile",
        "workspace",
        "--publish",
        &format!("{port}:8000"),
    ]);
    let serve = "import socket; s = socket.create_server(('127.0.0.1', 8000)); [s.accept()[0].send(b'hi') for _ in range(999)]";
    named
        .exec(&format!("python3 -c {serve:?} >/dev/null 2>&1 &"))
        .quiet();
    let greeting =
        || std::net::TcpStream::connect(("127.0.0.1", port)).and_then(std::io::read_to_string);
    wait_until("it answers", || {
        greeting().is_ok_and(|greeting| greeting == "hi")
    });
    named.session(&["stop", "main"]).quiet();
    assert_eq!(
        greeting().unwrap_err().kind(),
        std::io::ErrorKind::ConnectionRefused
    );
}

#[test]
fn many_clients_are_served_at_once() {
    let named = Named::start(&[]);
    let meet = |number| {
        format!(
            "touch /tmp/{number}; until [ $(ls /tmp | wc -l) = 12 ]; do sleep 0.05; done; exit {number}"
        )
    };
    let clients: Vec<_> = (0..12)
        .map(|number| named.command(&[], &meet(number)).start())
        .collect();
    assert!(
        clients
            .into_iter()
            .map(|client| client.finish().code)
            .eq(0..12)
    );
    let daemon = named.daemon();
    wait_until("the idle threads have ended", || {
        count_of(daemon, "task") <= 5
    });
}
