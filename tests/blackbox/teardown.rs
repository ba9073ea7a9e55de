//! A slow teardown never runs inside a call that looks non-blocking.

use std::os::fd::AsFd;

use bellglass::{Child, Preset, Sandbox, Settings};
use nix::poll::{PollFd, PollFlags, poll};

use crate::support::*;

fn sandbox_directories(home: &Home) -> usize {
    let state = std::fs::read_dir(home.path("~/.local/state/bellglass")).unwrap();
    let names = state.map(|entry| entry.unwrap().file_name());
    names
        .filter(|name| name.to_string_lossy().starts_with("sandbox-"))
        .count()
}

/// A command with private caches, which waits for the file `go`.
fn start(home: &Home) -> Child {
    home.mkdir("~/.local/state");
    let sandbox = Sandbox::new(Settings::default().preset(Preset::Build)).unwrap();
    let script = "touch ~/.cache/f started; until [ -e go ]; do sleep 0.01; done";
    let child = sandbox.command("sh").args(["-c", script]).spawn().unwrap();
    wait_until("the command has started", || home.exists("started"));
    assert_eq!(sandbox_directories(home), 1);
    child
}

/// The caches are gone by the time the descriptor fires, although no method of `child` has been called.
fn assert_torn_down_elsewhere(home: &Home, child: &Child) {
    let mut fds = [PollFd::new(child.as_fd(), PollFlags::POLLIN)];
    assert_eq!(poll(&mut fds, 30_000u16), Ok(1));
    assert_eq!(sandbox_directories(home), 0);
}

#[test]
fn try_wait_finds_the_caches_removed() {
    as_caller(|home| {
        let mut child = start(home);
        assert!(child.try_wait().unwrap().is_none());
        home.write("go", "");
        assert_torn_down_elsewhere(home, &child);
        assert!(child.try_wait().unwrap().unwrap().success());
    });
}

#[test]
fn kill_leaves_the_caches_to_another_thread() {
    as_caller(|home| {
        let mut child = start(home);
        child.kill().unwrap();
        assert_torn_down_elsewhere(home, &child);
        assert_eq!(child.try_wait().unwrap().unwrap().signal, Some(9));
    });
}
