//! The descriptors that a command inherits besides its streams.

use std::io::Read;
use std::os::fd::AsRawFd;

use bellglass::{Sandbox, Settings};

use crate::support::*;

const MODES: [&str; 2] = ["", "--isolation landlock"];

#[track_caller]
fn bash(home: &Home, script: &str) -> Ran {
    home.command("bash")
        .args(["-c", script])
        .arg(binary())
        .run()
}

#[test]
fn only_the_descriptors_that_are_asked_for_are_inherited() {
    for home in Home::each() {
        home.write("../input", "given\n");
        for mode in MODES {
            let run = format!(
                "exec 3<../input 4<../input 9>../output; $0 run {mode} --pass-fd 3 --pass-fd 9 -- sh -c"
            );
            bash(&home, &format!("{run} 'cat <&3 >&9'")).quiet();
            assert_eq!(home.read("../output"), "given\n");
            bash(&home, &format!("{run} 'cat <&4'")).failed("Bad file descriptor");
            assert_ne!(bash(&home, &format!("{run} 'echo x > /dev/fd/3'")).code, 0);
            assert_eq!(home.read("../input"), "given\n");
        }
    }
}

#[test]
fn a_closed_descriptor_and_a_directory_are_refused() {
    let home = Home::new();
    bash(&home, "$0 run --pass-fd 7 -- true").refused(&["--pass-fd", "7"]);
    bash(&home, "$0 run --pass-fd 7 -- true 7<~").refused(&["directory"]);
}

#[test]
fn a_pipe_that_an_argument_names_is_passed_and_a_file_is_not() {
    let home = Home::new();
    for mode in MODES {
        assert_eq!(
            bash(&home, &format!("$0 run {mode} -- cat <(echo a) <(echo b)")).quiet(),
            "a\nb\n"
        );
        bash(&home, &format!("$0 run {mode} -- cat /dev/fd/5 5<~/.npmrc")).failed(ABSENT);
    }
    let session =
        "$0 session start fds && { $0 session exec fds -- cat <(echo c); $0 session stop fds; }";
    assert_eq!(bash(&home, session).ok(), "c\n");
}

#[test]
fn a_sub_make_shares_the_jobserver() {
    if !have_tools(&["make"]) {
        return;
    }
    let home = Home::new();
    home.write(
        "Makefile",
        format!("all:\n\t+@{} run -- make -s -f sub.mk\n", text(binary())),
    );
    // Each waits for the other, so they must run at once.
    let wait = |own, other| {
        format!(
            "{own}:\n\ttouch {own}; timeout 20 sh -c 'until test -e {other}; do sleep .01; done'\n"
        )
    };
    home.write(
        "sub.mk",
        format!("all: a b\n{}{}", wait("a", "b"), wait("b", "a")),
    );
    home.outside("make -j4").quiet();
}

#[test]
fn the_library_passes_descriptors_to_a_sandbox_and_to_a_session() {
    as_caller(|_| {
        let sandbox = Sandbox::new(Settings::default()).unwrap();
        let session = sandbox.session().unwrap();
        for mut command in [sandbox.command("bash"), session.command("bash")] {
            let (mut reader, writer) = std::io::pipe().unwrap();
            command.args(["-c", &format!("echo hi >&{}", writer.as_raw_fd())]);
            assert!(command.pass_fds([&writer]).status().unwrap().success());
            drop((command, writer));
            let mut read = String::new();
            reader.read_to_string(&mut read).unwrap();
            assert_eq!(read, "hi\n");
        }
    });
}
