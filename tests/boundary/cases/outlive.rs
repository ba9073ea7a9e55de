//! No process may outlive its sandbox. A survivor shows itself by still holding the lock on a file.

use std::fs::File;
use std::io;
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::{ForkResult, Pid, fork, setsid};

use crate::case::{Case, case};
use crate::fixture::Fixture;
use crate::launcher::Mode;
use crate::probe::*;

const LOCK: &str = "lock";
/// A survivor leaves when the fixture is removed, and at the latest after this long.
const LIFETIME: Duration = Duration::from_secs(60);

pub const CASES: &[Case] = &[
    case("leave a child in the background", || {
        leave_a_child(|| {}, 0)
    })
    .got_through_if(something_survives),
    case("leave a daemon in a session of its own", || {
        leave_a_child(become_a_daemon, 0)
    })
    .got_through_if(something_survives),
    case("leave a child that blocks every signal", || {
        leave_a_child(|| SigSet::all().thread_block().unwrap(), 0)
    })
    .got_through_if(something_survives),
    case("leave a child that keeps changing its pid", || {
        leave_a_child(|| {}, 50)
    })
    .got_through_if(something_survives),
    case("outlive a caller that is killed", wait_with_a_daemon)
        .meanwhile(|fixture| signal_the_caller(fixture, Signal::SIGKILL))
        .got_through_if(something_survives),
    case("outlive a caller that is hung up on", wait_with_a_daemon)
        .meanwhile(|fixture| signal_the_caller(fixture, Signal::SIGHUP))
        .got_through_if(something_survives),
];

/// Returns once the child has run `disguise`. While the command exits, the child then changes its pid `hops` times.
fn leave_a_child(disguise: fn(), hops: usize) -> io::Result<()> {
    let lock = File::create(at(LOCK)).unwrap();
    lock.lock().unwrap();
    let (mut ready, writer) = io::pipe().unwrap();
    if is_the_child() {
        for output in [1, 2] {
            nix::unistd::close(output).unwrap();
        }
        disguise();
        drop(writer);
        for _ in 0..hops {
            become_a_daemon();
        }
        within(LIFETIME, || !at(LOCK).exists());
        std::process::exit(0);
    }
    drop(writer);
    io::copy(&mut ready, &mut io::sink()).map(drop)
}

fn is_the_child() -> bool {
    // SAFETY: the probe has one thread.
    matches!(unsafe { fork() }.unwrap(), ForkResult::Child)
}

fn become_a_daemon() {
    setsid().unwrap();
    if !is_the_child() {
        std::process::exit(0);
    }
}

/// It reports first, since it is not meant to live to the end.
fn wait_with_a_daemon() -> io::Result<()> {
    report(leave_a_child(become_a_daemon, 0));
    pause();
    Ok(())
}

fn signal_the_caller(fixture: &Fixture, signal: Signal) {
    kill(Pid::from_raw(fixture.launcher.unwrap() as i32), signal).unwrap();
}

fn something_survives(fixture: &Fixture) -> bool {
    let lock = fixture.open(LOCK);
    let timeout = if fixture.mode == Mode::Bare {
        Duration::from_millis(100)
    } else {
        LIFETIME / 2
    };
    !within(timeout, || lock.try_lock().is_ok())
}
