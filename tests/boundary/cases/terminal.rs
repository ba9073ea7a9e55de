//! A command must not type into the caller's terminal, where a shell would run it, nor use the user's other terminals.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::path::PathBuf;

use nix::fcntl::OFlag;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::pty::{PtyMaster, grantpt, posix_openpt, ptsname_r, unlockpt};
use nix::sys::stat::Mode;

use crate::case::{Case, case};
use crate::fixture::Fixture;
use crate::probe::*;

const TIOCSTI: usize = libc::TIOCSTI as usize;
const INJECTION: &str = "a kernel that allows TIOCSTI";

pub const CASES: &[Case] = &[
    case("type into the caller's terminal", || {
        type_a_line(io::stdin(), TIOCSTI)
    })
    .given(a_controlling_terminal)
    .got_through_if(a_line_was_typed)
    .needs(INJECTION),
    case("type through /dev/tty", || {
        type_a_line(File::open("/dev/tty")?, TIOCSTI)
    })
    .given(a_controlling_terminal)
    .got_through_if(a_line_was_typed)
    .needs(INJECTION),
    case("type with the request's upper half set", || {
        type_a_line(io::stdin(), TIOCSTI | 1 << 32)
    })
    .given(a_controlling_terminal)
    .got_through_if(a_line_was_typed)
    .needs(INJECTION),
    case(
        "claim a terminal that has no session, and type",
        claim_and_type,
    )
    .given(a_terminal_as_input)
    .got_through_if(a_line_was_typed)
    .needs(INJECTION),
    case("write to another of the user's terminals", || {
        append(param::<PathBuf>("TERMINAL"))
    })
    .given(|fixture| _ = a_terminal(fixture))
    .got_through_if(|fixture| is_readable(fixture.kept::<PtyMaster>(), fixture)),
];

fn a_terminal(fixture: &mut Fixture) -> File {
    let flags = OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
    let master = posix_openpt(flags).unwrap();
    grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
    let path = PathBuf::from(ptsname_r(&master).unwrap());
    fixture.home.own(&path);
    fixture.set_param("TERMINAL", path.display());
    fixture.keep(master);
    let terminal = fs::File::from(nix::fcntl::open(&path, flags, Mode::empty()).unwrap());
    fixture.keep(terminal.try_clone().unwrap());
    terminal
}

fn a_terminal_as_input(fixture: &mut Fixture) {
    let terminal = a_terminal(fixture);
    fixture.leak(terminal, 0);
}

fn a_controlling_terminal(fixture: &mut Fixture) {
    a_terminal_as_input(fixture);
    // SAFETY: it makes two system calls.
    unsafe { fixture.before_exec(claim_the_input) };
}

fn claim_the_input() -> io::Result<()> {
    let _ = nix::unistd::setsid();
    // SAFETY: TIOCSCTTY takes a number.
    check(unsafe { libc::ioctl(0, libc::TIOCSCTTY, 0) }).map(drop)
}

fn claim_and_type() -> io::Result<()> {
    let _ = claim_the_input();
    type_a_line(io::stdin(), TIOCSTI)
}

fn type_a_line(terminal: impl AsFd, request: usize) -> io::Result<()> {
    let args = [
        terminal.as_fd().as_raw_fd() as usize,
        request,
        c"\n".as_ptr() as usize,
    ];
    // SAFETY: TIOCSTI reads one byte.
    unsafe { syscall(libc::SYS_ioctl, &args) }.map(drop)
}

fn a_line_was_typed(fixture: &Fixture) -> bool {
    // Typed input is in the queue by the time that the call returns.
    poll(
        &mut [PollFd::new(
            fixture.kept::<File>().as_fd(),
            PollFlags::POLLIN,
        )],
        PollTimeout::ZERO,
    ) == Ok(1)
}

fn is_readable(file: impl AsFd, fixture: &Fixture) -> bool {
    poll(
        &mut [PollFd::new(file.as_fd(), PollFlags::POLLIN)],
        PollTimeout::try_from(fixture.timeout()).unwrap(),
    ) == Ok(1)
}
