//! The Rust programs in `examples`, and the `rust` blocks of the manual.

#[path = "../../../examples/pipe.rs"]
mod pipe;
#[path = "../../../examples/run.rs"]
mod run;
#[path = "../../../examples/session.rs"]
mod session;
#[path = "../../../examples/tokio.rs"]
mod tokio;

use std::fmt::Debug;
use std::fs;
use std::time::Duration;

use bellglass::{Profile, Sandbox, Settings};

use super::{check_each, checkout};
use crate::support::*;

const THIS_FILE: &str = include_str!("programs.rs");

/// Runs `main` in a copy of this test that has a fake HOME, and checks what it prints there.
#[track_caller]
fn assert_prints<E: Debug>(main: fn() -> Result<(), E>, pieces: &[&str]) {
    if Home::inherited().is_some() {
        return main().unwrap();
    }
    let ran = Home::new().rerun().run();
    let output = format!("{}{}", ran.ok(), ran.stderr);
    assert!(
        pieces.iter().all(|piece| output.contains(piece)),
        "expected {pieces:?}: {ran:#?}"
    );
}

/// rustfmt decides where lines break, so comparisons ignore white space.
fn without_spaces(code: &str) -> String {
    code.split_whitespace().collect()
}

#[test]
fn the_pipe_example_sorts_its_input() {
    assert_prints(pipe::main, &["apple\npear\nquince\nstatus 0\n"]);
}

#[test]
fn the_run_example_is_confined() {
    assert_prints(
        run::main,
        &["/work\nExited with status 1\nhint: ", ABSENT, READ_ONLY],
    );
}

#[test]
fn the_session_example_keeps_its_tmp() {
    assert_prints(
        session::main,
        &[
            "this session started on ",
            "a fresh sandbox sees the file: false\n",
        ],
    );
}

#[test]
fn the_tokio_example_kills_its_command() {
    assert_prints(tokio::main, &["signaled, having printed \"started\\n\""]);
}

#[test]
fn every_example_is_run_here() {
    for entry in fs::read_dir(checkout().join("examples")).unwrap() {
        if let Some(name) = entry
            .unwrap()
            .file_name()
            .to_str()
            .unwrap()
            .strip_suffix(".rs")
        {
            assert!(
                without_spaces(THIS_FILE).contains(&format!("assert_prints({name}::main")),
                "{name}"
            );
        }
    }
}

/// Holds each `rust` block of the manual, line for line.
fn snippets() -> Result<(), bellglass::Error> {
    let sandbox = Sandbox::new(Settings::default().prewarm(2))?;
    assert!(sandbox.command("true").status()?.success());

    let sandbox = Sandbox::new(Settings::default().profile(Profile::Workspace))?;
    let session = sandbox.session()?;
    session
        .command("sh")
        .args(["-c", "python3 -m http.server >/dev/null 2>&1 &"])
        .status()?;
    let output = session
        .command("make")
        .timeout(Duration::from_secs(60))
        .output()?;
    session.close(); // or drop it
    assert_eq!(output.stdout, b"made\n");
    Ok(())
}

#[test]
fn rust_blocks_run() {
    if have_tools(&["make", "python3"]) {
        as_caller(|home| {
            home.write("Makefile", "all:\n\t@echo made\n");
            snippets().unwrap();
        });
    }
}

#[test]
fn rust_blocks_are_the_ones_that_are_run() {
    let copies = without_spaces(THIS_FILE);
    check_each("rust", |text| {
        if copies.contains(&without_spaces(text)) {
            Ok(())
        } else {
            Err("not in `snippets`".into())
        }
    });
}
