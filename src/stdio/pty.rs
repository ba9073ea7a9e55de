//! A command's own terminal.

use std::os::fd::{AsFd, OwnedFd};

use nix::pty::Winsize;
use nix::sys::termios::{SetArg, tcsetattr};

use crate::sys::terminal::set_window_size;

/// The first state of a command's terminal.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TerminalSetup {
    pub(crate) modes: libc::termios,
    pub(crate) size: Winsize,
}

/// A terminal of the sandbox's own devpts.
#[derive(Debug)]
pub(crate) struct Pty {
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    pub(crate) master: OwnedFd,
    pub(crate) slave: OwnedFd,
}

impl Pty {
    pub(crate) fn set_up(
        (master, slave): (OwnedFd, OwnedFd),
        setup: &TerminalSetup,
    ) -> nix::Result<Self> {
        tcsetattr(&slave, SetArg::TCSANOW, &setup.modes.into())?;
        set_window_size(master.as_fd(), &setup.size)?;
        Ok(Self { master, slave })
    }
}
