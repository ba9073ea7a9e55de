//! A library command's input, bounded output, terminal and handle.

use std::error::Error as _;
use std::io::{Read, Write};
use std::os::fd::AsFd;

use bellglass::{Reason, Sandbox, Settings};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::support::*;

/// Calls `check` with a command for a fresh sandbox, and with one for a session.
fn with_each(script: &str, check: impl Fn(bellglass::Command)) {
    let sandbox = Sandbox::new(Settings::default()).unwrap();
    let session = sandbox.session().unwrap();
    for mut command in [sandbox.command("sh"), session.command("sh")] {
        command.args(["-c", script]);
        check(command);
    }
}

#[test]
fn input_goes_in_and_bounded_output_comes_back() {
    as_caller(|_| {
        let input = Vec::from_iter((0..3_000_000u32).map(|index| (index % 251) as u8));
        with_each("cat", |mut command| {
            let whole = command.input(&input).output().unwrap();
            assert!(whole.stdout == input && !whole.truncated);
            let cut = command.max_output(10).output().unwrap();
            assert_eq!(
                (cut.stdout, cut.truncated),
                ([&input[..5], &input[input.len() - 5..]].concat(), true)
            );
        });
        with_each("true", |mut command| {
            assert!(command.input(&input).status().unwrap().success())
        });
    });
}

#[test]
fn a_handle_kills_while_another_thread_waits_and_does_nothing_afterwards() {
    as_caller(|_| {
        with_each("sleep 600", |mut command| {
            let mut child = command.spawn().unwrap();
            let handle = child.handle();
            let waiter = std::thread::spawn(move || child.wait().unwrap());
            handle.clone().kill().unwrap();
            assert_eq!(waiter.join().unwrap().signal, Some(9));

            let mut next = command.spawn().unwrap();
            handle.kill().unwrap();
            next.signal(15).unwrap();
            assert_eq!(next.wait().unwrap().signal, Some(15));
        });
    });
}

#[test]
fn the_descriptor_fires_only_once_the_outcome_is_ready() {
    as_caller(|_| {
        with_each("cd /tmp && seq 2000 | xargs touch", |mut command| {
            let mut child = command.spawn().unwrap();
            poll(
                &mut [PollFd::new(child.as_fd(), PollFlags::POLLIN)],
                PollTimeout::NONE,
            )
            .unwrap();
            assert!(child.try_wait().unwrap().unwrap().success());
        });
    });
}

#[test]
fn a_terminal_takes_a_size_and_ctrl_c() {
    as_caller(|_| {
        with_each(
            "read line; stty size </dev/tty; exec sleep 600",
            |mut command| {
                let mut child = command.pty(true).spawn().unwrap();
                child.resize(30, 99).unwrap();
                let (mut pty, mut seen) = (child.pty.take().unwrap(), [0; 9]);
                pty.write_all(b"\n").unwrap();
                pty.read_exact(&mut seen).unwrap();
                assert_eq!(&seen, b"\r\n30 99\r\n");
                pty.write_all(b"\x03").unwrap();
                let outcome = child.wait().unwrap();
                assert_eq!(
                    (outcome.reason, outcome.signal),
                    (Reason::Signaled, Some(2))
                );
            },
        );
    });
}

#[test]
fn settings_survive_json_and_toml() {
    let settings: Settings = toml::from_str(include_str!("../released/every-key.toml")).unwrap();
    assert_eq!(
        serde_json::from_str::<Settings>(&serde_json::to_string(&settings).unwrap()).unwrap(),
        settings
    );
    assert_eq!(
        toml::from_str::<Settings>(&toml::to_string(&settings).unwrap()).unwrap(),
        settings
    );
    assert_eq!(
        serde_json::to_string(&Settings::default().memory_mb(0)).unwrap(),
        r#"{"memory_mb":0}"#
    );
}

#[test]
fn an_error_has_the_systems_error_as_its_source() {
    let error = Settings::from_file("/absent.toml").unwrap_err();
    let source = error
        .source()
        .unwrap()
        .downcast_ref::<std::io::Error>()
        .unwrap();
    assert_eq!(source.kind(), std::io::ErrorKind::NotFound);
}
