//! The user's terminal: which streams are connected to it, its foreground process group, and its modes.

use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use nix::fcntl::{OFlag, open};
use nix::pty::Winsize;
use nix::sys::stat::{Mode, fstat};
use nix::sys::termios::{
    InputFlags, LocalFlags, OutputFlags, SetArg, SpecialCharacterIndices, Termios, tcgetattr,
    tcgetsid, tcsetattr,
};
use nix::unistd::{getpgrp, tcgetpgrp};

use crate::stdio::pty::TerminalSetup;
use crate::sys::by_descriptor;
use crate::sys::terminal::window_size;

pub(in crate::cli) struct HostTerminal {
    /// Which of the standard streams lead to a terminal.
    pub(in crate::cli) streams: [bool; 3],
    /// The initial modes and size of the command's pty.
    pub(in crate::cli) setup: TerminalSetup,
    pub(super) keyboard: OwnedFd,
    pub(super) screen: OwnedFd,
    /// Stdout or stderr is a pipe to another program, which may use this terminal too.
    feeds_pipeline: bool,
    /// The modes to restore. Set while the terminal is in raw mode.
    saved: Option<Termios>,
}

impl HostTerminal {
    /// None if no standard stream is a terminal.
    pub(in crate::cli) fn find() -> io::Result<Option<Self>> {
        let (stdin, stdout, stderr) = (io::stdin(), io::stdout(), io::stderr());
        let fds = [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()];
        let streams = fds.map(|fd| fd.is_terminal());
        let first_of = |order: [usize; 3]| {
            order
                .into_iter()
                .find(|&stream| streams[stream])
                .map(|stream| fds[stream])
        };
        let Some((keyboard, screen)) = first_of([0, 1, 2]).zip(first_of([1, 2, 0])) else {
            return Ok(None);
        };
        let is_pipe = |fd: &BorrowedFd<'_>| {
            fstat(fd).is_ok_and(|status| {
                matches!(
                    status.st_mode & libc::S_IFMT,
                    libc::S_IFIFO | libc::S_IFSOCK
                )
            })
        };
        let mut host = Self {
            streams,
            setup: TerminalSetup {
                modes: tcgetattr(keyboard)?.into(),
                size: window_size(screen)?,
            },
            keyboard: reopen(keyboard)?,
            screen: reopen(screen)?,
            feeds_pipeline: fds[1..].iter().any(is_pipe),
            saved: None,
        };
        // The current modes may have been set by a pager or by the shell's line editor.
        if !(host.is_sole_reader() && host.is_foreground()) {
            set_canonical(&mut host.setup.modes);
        }
        Ok(Some(host))
    }

    /// Whether no other program of this job can be expected to want the keyboard.
    pub(super) fn is_sole_reader(&self) -> bool {
        self.streams[0] && !self.feeds_pipeline
    }

    /// Whether this process is in the foreground group. Always true if the terminal is not its controlling terminal.
    pub(super) fn is_foreground(&self) -> bool {
        tcgetpgrp(&self.keyboard).map_or(true, |group| group == getpgrp())
    }

    pub(super) fn size(&self) -> nix::Result<Winsize> {
        window_size(self.screen.as_fd())
    }

    pub(super) fn is_raw(&self) -> bool {
        self.saved.is_some()
    }

    /// Makes every key reach the command's terminal as it is typed.
    pub(super) fn enter_raw_mode(&mut self) {
        let Ok(modes) = self
            .saved
            .take()
            .map_or_else(|| tcgetattr(&self.keyboard), Ok)
        else {
            return;
        };
        let mut raw = modes.clone();
        raw.input_flags -= InputFlags::BRKINT | InputFlags::ISTRIP | InputFlags::IXON;
        raw.input_flags -= InputFlags::INLCR | InputFlags::IGNCR | InputFlags::ICRNL;
        raw.local_flags -= LocalFlags::ECHO | LocalFlags::ECHONL | LocalFlags::ICANON;
        raw.local_flags -= LocalFlags::ISIG | LocalFlags::IEXTEN;
        raw.control_chars[SpecialCharacterIndices::VMIN as usize] = 1;
        raw.control_chars[SpecialCharacterIndices::VTIME as usize] = 0;
        // The rest of a pipeline still prints plain lines.
        if !self.feeds_pipeline {
            raw.output_flags -= OutputFlags::OPOST;
        }
        self.saved = tcsetattr(&self.keyboard, SetArg::TCSANOW, &raw)
            .ok()
            .map(|()| modes);
    }

    /// Puts the modes back, unless the shell has taken the terminal and set its own.
    pub(super) fn restore_modes(&mut self) {
        if let Some(modes) = self.saved.take()
            && self.is_foreground()
        {
            let _ = tcsetattr(&self.keyboard, SetArg::TCSANOW, &modes);
        }
    }
}

impl Drop for HostTerminal {
    fn drop(&mut self) {
        self.restore_modes();
    }
}

/// Opens a new file description if possible, so that O_NONBLOCK does not affect the shell's.
fn reopen(terminal: BorrowedFd<'_>) -> io::Result<OwnedFd> {
    let path = match tcgetsid(terminal) {
        Ok(_) => "/dev/tty".to_owned(),
        Err(_) => by_descriptor(terminal),
    };
    let flags = OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
    open(path.as_str(), flags, Mode::empty()).or_else(|_| terminal.try_clone_to_owned())
}

/// Turns on canonical mode and echo, unless both are already on.
fn set_canonical(modes: &mut libc::termios) {
    const LINES_WITH_ECHO: libc::tcflag_t = libc::ICANON | libc::ECHO;
    if modes.c_lflag & LINES_WITH_ECHO != LINES_WITH_ECHO {
        modes.c_iflag |= libc::ICRNL;
        modes.c_oflag = libc::OPOST | libc::ONLCR;
        modes.c_lflag |= LINES_WITH_ECHO | libc::ISIG | libc::IEXTEN | libc::ECHOE | libc::ECHOK;
    }
}
