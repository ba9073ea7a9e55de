//! A command's own terminal.

use std::os::fd::{AsFd, OwnedFd};

use nix::pty::Winsize;
use nix::sys::termios::{SetArg, tcsetattr};

use crate::sys::terminal::{blank_modes, set_window_size};

/// The first state of a command's terminal.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TerminalSetup {
    pub(crate) modes: libc::termios,
    pub(crate) size: Winsize,
}

impl Default for TerminalSetup {
    /// As `stty sane` leaves it, in UTF-8.
    fn default() -> Self {
        use libc::*;
        let mut modes = blank_modes();
        modes.c_iflag = ICRNL | IXON | IUTF8;
        modes.c_oflag = OPOST | ONLCR;
        modes.c_cflag = B38400 | CS8 | CREAD;
        modes.c_lflag = ISIG | ICANON | ECHO | ECHOE | ECHOK | ECHOCTL | ECHOKE | IEXTEN;
        let keys = [
            VINTR, VQUIT, VERASE, VKILL, VEOF, VSTART, VSTOP, VSUSP, VREPRINT, VDISCARD, VWERASE,
            VLNEXT,
        ];
        for (index, letter) in keys.into_iter().zip(br"C\?UDQSZROWV") {
            modes.c_cc[index] = letter ^ 0x40;
        }
        modes.c_cc[VMIN] = 1;
        Self {
            modes,
            size: window(24, 80),
        }
    }
}

/// A terminal of the sandbox's own devpts.
#[derive(Debug)]
pub(crate) struct Pty {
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

pub(crate) fn window(rows: u16, columns: u16) -> Winsize {
    Winsize {
        ws_row: rows,
        ws_col: columns,
        ws_xpixel: 0,
        ws_ypixel: 0,
    }
}
