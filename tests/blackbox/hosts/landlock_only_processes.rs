//! Processes and sockets in Landlock-only mode.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use nix::sys::signal::Signal;

use super::*;

#[test]
fn host_process_is_out_of_reach_and_the_commands_own_are_not() {
    for home in homes_old_and_new() {
        let bystander = home
            .command("setsid")
            .args(["sleep", &unique_word()])
            .start();
        wait_until("it leads its group", || {
            let pid = nix::unistd::Pid::from_raw(bystander.pid() as i32);
            nix::unistd::getpgid(Some(pid)) == Ok(pid)
        });
        let actions = [
            "kill -s CONT $p",
            "kill -s CONT -- -$p",
            "renice -n 19 -p $p",
            "prlimit --core=0 --pid $p",
            "ionice -c 3 -p $p",
        ];
        for action in actions {
            home.assert_denied(
                LANDLOCK,
                &format!("p={}; {action}", bystander.pid()),
                NOT_PERMITTED,
            );
        }
        home.assert_denied(
            LANDLOCK,
            &format!("cat /proc/{}/environ", bystander.pid()),
            DENIED,
        );
        let own = format!(
            "set -e; setsid sh -c 'touch up; exec sleep 600' & p=$!; until [ -e up ]; do sleep 0.01; done; {}; kill $p; wait $p",
            actions.join("; ")
        );
        assert_eq!(home.inside_with(LANDLOCK, &own).code, 128 + 15);
    }
}

#[test]
fn init_and_its_supervisor_cannot_be_signalled() {
    for home in homes_old_and_new() {
        let script = "read -r _ _ _ supervisor _ < /proc/$PPID/stat; cat /proc/$PPID/comm /proc/$supervisor/comm
            for p in $PPID $supervisor; do for s in STOP TERM KILL; do kill -s $s $p; done; done; echo alive";
        let ran = home.inside_with(LANDLOCK, script);
        assert_eq!(ran.ok(), "bellglass-init\nbellglass-ward\nalive\n");
        assert_eq!(ran.stderr.matches(NOT_PERMITTED).count(), 6, "{ran:#?}");
    }
}

#[test]
fn nothing_outlives_the_command_its_timeout_or_its_caller() {
    for home in homes_old_and_new() {
        let word = unique_word();
        let daemon = format!(
            "rm -f up; (setsid sh -c 'trap \"\" TERM; touch up; sleep {word}' &); until [ -e up ]; do sleep 0.01; done"
        );
        // The last one also kills init on an old kernel, since they share a process group.
        for (flags, ending, code) in [
            (&[][..], "exit 3", 3),
            (&["--timeout", "1"], "sleep 600", 124),
            (&[], "kill -s KILL 0", 137),
        ] {
            let ran = home.inside_with(&landlock_and(flags), &format!("{daemon}; {ending}"));
            assert_eq!(
                (ran.code, processes_with(&word)),
                (code, vec![]),
                "{ran:#?}"
            );
        }
        let running = home
            .sandboxed(LANDLOCK, &format!("{daemon}; echo started; sleep 600"))
            .start();
        running.wait_for("started");
        running.signal(Signal::SIGKILL);
        wait_until("the tree has ended", || processes_with(&word).is_empty());
    }
}

#[test]
fn max_procs_counts_only_the_sandbox_and_ends_all_of_it() {
    for home in homes() {
        let (word, flags) = (unique_word(), landlock_and(&["--max-procs", "4"]));
        let _others: Vec<_> = (0..8)
            .map(|_| home.command("sleep").arg("600").start())
            .collect();
        home.inside_with(&flags, "for i in 1 2 3 4; do sleep 0.3 & done; wait")
            .quiet();
        let (_, report) = home.reported(
            &flags,
            &format!("for i in $(seq 30); do setsid sleep {word} & done; wait"),
        );
        assert_eq!(
            (report["reason"].as_str(), processes_with(&word)),
            (Some("process_limit"), vec![])
        );
    }
}

#[test]
fn root_regains_no_capability_although_the_bounding_set_stays() {
    if !have_landlock() || !have_root() {
        return;
    }
    let home = Home::of(User::Root);
    let mut command = home.command("setpriv");
    command.arg("--bounding-set=-setpcap").arg(binary()).args([
        "run",
        "--isolation",
        "landlock",
        "--",
    ]);
    let ran = command
        .args([
            "sh",
            "-c",
            "grep ^Cap /proc/self/status | grep -v 0000000000000000 | cut -f 1",
        ])
        .run();
    assert_eq!(ran.quiet(), "CapBnd:\n");
}

#[test]
fn offline_there_is_no_socket_to_the_host_and_online_only_the_network() {
    if !have_tools(&["python3"]) {
        return;
    }
    for home in homes_old_and_new() {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let _agent = UnixListener::bind(home.path("../agent")).unwrap();
        home.own(&home.path("../agent"));
        let home = {
            let agent = home.path("../agent");
            home.with_env("SSH_AUTH_SOCK", agent)
        };
        let python =
            |code: &str| format!("python3 -c 'from socket import *; socketpair(); {code}'");
        let tcp = python(&format!(
            "create_connection((\"127.0.0.1\", {}))",
            server.local_addr().unwrap().port()
        ));
        let unix = python("socket(AF_UNIX).connect(\"../agent\")");
        let offline = landlock_and(&["--profile", "workspace"]);

        home.inside_with(LANDLOCK, &tcp).quiet();
        home.assert_denied(&offline, &tcp, "Network is unreachable");
        home.assert_denied(
            &offline,
            &python("socket(AF_INET, SOCK_DGRAM)"),
            "Network is unreachable",
        );
        home.assert_denied(&offline, &unix, DENIED);
        home.assert_denied(LANDLOCK, &unix, DENIED);
    }
}

#[test]
fn indirect_ways_to_signal_and_to_send_are_blocked_on_an_old_kernel() {
    if !have_test_hooks() || !have_tools(&["python3"]) || !have_landlock() {
        return;
    }
    let home = Home::new().with_env("BELLGLASS_TEST_LANDLOCK_ABI", OLD_ABI);
    for (code, cause) in [
        (
            "fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, os.getpid())",
            NOT_PERMITTED,
        ),
        (
            "fcntl.fcntl(os.pipe()[0], fcntl.F_SETFL, os.O_ASYNC)",
            NOT_PERMITTED,
        ),
        (
            "signal.pidfd_send_signal(os.pidfd_open(os.getpid()), 0)",
            "not implemented",
        ),
        ("socket.socketpair(type=socket.SOCK_DGRAM)", DENIED),
    ] {
        home.assert_denied(
            LANDLOCK,
            &format!("python3 -c 'import fcntl, os, signal, socket; {code}'"),
            cause,
        );
    }
    let _socket = UnixListener::bind(home.path("../socket")).unwrap();
    home.inside_with(&landlock_and(&["--bind", "../socket"]), "true")
        .refused(&["`binds`", "ABI 9"]);
}

#[test]
fn a_nested_landlock_only_sandbox_is_refused_with_the_reason() {
    for home in homes().take(1) {
        let inner = format!("{} run --isolation auto true", text(binary()));
        home.inside_with(&landlock_and(&["--bind", "/dev/shm:rw"]), &inner)
            .refused(&["outer sandbox"]);
    }
}
