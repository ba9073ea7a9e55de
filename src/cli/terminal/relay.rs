//! Copies input and output between the user's terminal and the command's pty, and decides when to use raw mode.
//!
//! A command that has the terminal to itself gets every key from the start. In a pipeline the keyboard is left to the
//! others, such as a pager, unless the command reads a line or changes its terminal's modes.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use nix::sys::termios::{LocalFlags, OutputFlags, SpecialCharacterIndices, tcgetattr};
use nix::unistd::{read, tcgetpgrp, write};

use super::host::HostTerminal;
use crate::stdio::tee::keep_tail;
use crate::sys::poll::poll_until;
use crate::sys::terminal::set_window_size;
use crate::sys::terminal::{open_slave, signal_foreground};

/// `fg` sends no signal to a running job, so a background job polls for the foreground at this interval.
const FOREGROUND_CHECK: Duration = Duration::from_millis(100);
/// How soon to recheck input that was left for another reader.
const KEYBOARD_CHECK: Duration = Duration::from_millis(20);
/// A line that no other program takes in this time goes to the command, which may be waiting in `poll`.
const UNCLAIMED_AFTER: Duration = Duration::from_millis(500);
const CHUNK_BYTES: usize = 4096;
/// More than a pty holds, so only a background process that keeps writing is cut short.
const MAX_DRAINED_CHUNKS: usize = 1024;

pub(in crate::cli) struct TerminalRelay {
    host: HostTerminal,
    /// None once either side has hung up.
    pty: Option<RelayPty>,
    keys: Vec<u8>,
    output: Vec<u8>,
    /// Input that the user's terminal has already echoed. The pty's echo of it is dropped.
    echoed: Vec<u8>,
    tail: Vec<u8>,
    is_foreground: bool,
    unclaimed_since: Option<Instant>,
    /// Whether Ctrl-Z was typed since the last stop. Other input may be the terminal's answer to the command's query.
    pub(in crate::cli) had_ctrl_z: bool,
}

struct RelayPty {
    master: OwnedFd,
    slave: OwnedFd,
    /// A change of modes wakes the slave's writers, which an edge-triggered watch sees.
    mode_changes: Epoll,
}

impl RelayPty {
    fn new(master: OwnedFd) -> nix::Result<Self> {
        fcntl(&master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let (slave, mode_changes) = (
            open_slave(master.as_fd())?,
            Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?,
        );
        mode_changes.add(
            &slave,
            EpollEvent::new(EpollFlags::EPOLLOUT | EpollFlags::EPOLLET, 0),
        )?;
        Ok(Self {
            master,
            slave,
            mode_changes,
        })
    }

    /// A blocked reader holds the tty's read lock, which is the only reason for an empty non-blocking read to give
    /// EAGAIN.
    fn has_blocked_reader(&self) -> bool {
        read(&self.slave, &mut []) == Err(Errno::EAGAIN)
    }

    fn reads_lines_with_echo(&self) -> bool {
        has_local_modes(self.master.as_fd(), LocalFlags::ICANON | LocalFlags::ECHO)
    }
}

impl TerminalRelay {
    pub(in crate::cli) fn new(host: HostTerminal, master: OwnedFd) -> nix::Result<Self> {
        Ok(Self {
            host,
            pty: Some(RelayPty::new(master)?),
            keys: Vec::new(),
            output: Vec::new(),
            echoed: Vec::new(),
            tail: Vec::new(),
            is_foreground: false,
            unclaimed_since: None,
            had_ctrl_z: false,
        })
    }

    /// Relays until one of `wake_fds` is readable, or `deadline` has come.
    pub(in crate::cli) fn run_until(
        &mut self,
        wake_fds: [BorrowedFd<'_>; 2],
        deadline: Option<Instant>,
    ) -> nix::Result<()> {
        loop {
            self.update_raw_mode();
            self.read_keys();
            self.write_keys();
            self.read_output();
            self.write_output();
            if self.wait(wake_fds, deadline)?
                || deadline.is_some_and(|deadline| deadline <= Instant::now())
            {
                return Ok(());
            }
        }
    }

    fn wait(&self, wake_fds: [BorrowedFd<'_>; 2], deadline: Option<Instant>) -> nix::Result<bool> {
        let mut watched = Vec::from(wake_fds.map(|fd| PollFd::new(fd, PollFlags::POLLIN)));
        let mut timeout = None;
        if let Some(pty) = &self.pty {
            let mut watch = |fd, events| watched.push(PollFd::new(fd, events));
            if self.is_foreground && self.keys.is_empty() && self.unclaimed_since.is_none() {
                watch(self.host.keyboard.as_fd(), PollFlags::POLLIN);
            }
            if !self.keys.is_empty() {
                watch(pty.master.as_fd(), PollFlags::POLLOUT);
            }
            if self.output.is_empty() {
                watch(pty.master.as_fd(), PollFlags::POLLIN);
            } else {
                watch(self.host.screen.as_fd(), PollFlags::POLLOUT);
            }
            if self.is_foreground && !self.host.is_sole_reader() {
                watch(pty.mode_changes.0.as_fd(), PollFlags::POLLIN);
            }
            timeout = if self.is_foreground {
                self.unclaimed_since.map(|_| KEYBOARD_CHECK)
            } else {
                Some(FOREGROUND_CHECK)
            };
        }
        poll_until(
            &mut watched,
            timeout
                .map(|timeout| Instant::now() + timeout)
                .into_iter()
                .chain(deadline)
                .min(),
        )?;
        Ok(watched[..wake_fds.len()]
            .iter()
            .any(|fd| fd.any() != Some(false)))
    }

    fn update_raw_mode(&mut self) {
        let was_foreground = std::mem::replace(&mut self.is_foreground, self.host.is_foreground());
        if self.is_foreground && !was_foreground {
            self.resize();
        }
        let is_wanted = |pty: &RelayPty| {
            self.host.is_sole_reader() || {
                let _ = pty.mode_changes.wait(&mut [EpollEvent::empty()], 0u8);
                !pty.reads_lines_with_echo()
            }
        };
        if !(self.is_foreground && self.pty.as_ref().is_some_and(is_wanted)) {
            self.host.restore_modes();
        } else if !(self.host.is_raw() && was_foreground) {
            // Whole lines first: a Ctrl-D that was typed ahead would turn into a NUL.
            while self.host_reads_lines()
                && self.pty.is_some()
                && self.keys.len() < CHUNK_BYTES
                && self.has_input()
            {
                self.read_input();
            }
            self.host.enter_raw_mode();
        }
    }

    fn host_reads_lines(&self) -> bool {
        has_local_modes(self.host.keyboard.as_fd(), LocalFlags::ICANON)
    }

    fn has_input(&self) -> bool {
        let mut keyboard = [PollFd::new(self.host.keyboard.as_fd(), PollFlags::POLLIN)];
        poll_until(&mut keyboard, Some(Instant::now())) == Ok(true)
    }

    fn read_keys(&mut self) {
        let since = self.unclaimed_since.take();
        let Some(pty) = &self.pty else {
            return;
        };
        if !self.is_foreground || !self.keys.is_empty() || !self.has_input() {
            return;
        }
        let is_unclaimed = since.is_some_and(|since| since.elapsed() > UNCLAIMED_AFTER);
        let is_ours = self.host.is_raw()
            || self.has_hung_up()
            || match (self.host_reads_lines(), pty.has_blocked_reader()) {
                (true, true) => true,
                (true, false) => is_unclaimed && self.host.streams[0],
                // Another program has set the modes, and comes first.
                (false, is_reading) => is_unclaimed && is_reading,
            };
        if is_ours {
            self.read_input();
        } else {
            self.unclaimed_since = since.or(Some(Instant::now()));
        }
    }

    fn has_hung_up(&self) -> bool {
        tcgetattr(&self.host.keyboard).is_err()
    }

    fn read_input(&mut self) {
        let mut typed = [0; CHUNK_BYTES];
        let count = match read(&self.host.keyboard, &mut typed) {
            Err(Errno::EAGAIN | Errno::EINTR) => return,
            Ok(count) if count > 0 || !self.has_hung_up() => count,
            // Closing the master passes the hang-up on.
            _ => {
                self.pty = None;
                return;
            }
        };
        let typed = &typed[..count];
        self.keys.extend(typed);
        let suspend = self.host.setup.modes.c_cc[SpecialCharacterIndices::VSUSP as usize];
        self.had_ctrl_z |= suspend != libc::_POSIX_VDISABLE && typed.contains(&suspend);
        if !self.host_reads_lines() {
            return;
        }
        // Only Ctrl-D ends a line without a newline.
        if !typed.ends_with(b"\n") {
            self.keys
                .push(self.host.setup.modes.c_cc[SpecialCharacterIndices::VEOF as usize]);
        }
        if has_local_modes(self.host.keyboard.as_fd(), LocalFlags::ECHO)
            && self
                .pty
                .as_ref()
                .is_some_and(RelayPty::reads_lines_with_echo)
        {
            self.fetch_output();
            for byte in typed {
                self.echoed.extend(if *byte == b'\n' {
                    b"\r\n"
                } else {
                    std::slice::from_ref(byte)
                });
            }
        }
    }

    fn write_keys(&mut self) {
        if let Some(pty) = &self.pty
            && !write_some(pty.master.as_fd(), &mut self.keys)
        {
            self.keys.clear();
        }
    }

    fn read_output(&mut self) {
        if self.output.is_empty() {
            self.fetch_output();
        }
    }

    /// Reads one chunk of the command's output. Returns false if there was none.
    fn fetch_output(&mut self) -> bool {
        let mut chunk = [0; CHUNK_BYTES];
        let mut bytes = match self.pty.as_ref().map(|pty| read(&pty.master, &mut chunk)) {
            Some(Ok(count @ 1..)) => &chunk[..count],
            None | Some(Err(Errno::EAGAIN | Errno::EINTR)) => return false,
            _ => {
                self.pty = None;
                return false;
            }
        };
        let repeated = bytes.len().min(self.echoed.len());
        if bytes[..repeated] == self.echoed[..repeated] {
            self.echoed.drain(..repeated);
            bytes = &bytes[repeated..];
        } else {
            self.echoed.clear();
        }
        let lines = crlf_to_lf(bytes);
        keep_tail(&mut self.tail, &lines);
        let adds_returns = OutputFlags::OPOST | OutputFlags::ONLCR;
        if tcgetattr(&self.host.screen).is_ok_and(|modes| modes.output_flags.contains(adds_returns))
        {
            self.output.extend(lines);
        } else {
            self.output.extend(bytes);
        }
        true
    }

    fn write_output(&mut self) {
        if !write_some(self.host.screen.as_fd(), &mut self.output) {
            self.output.clear();
            if tcgetattr(&self.host.screen).is_err() {
                self.pty = None;
            }
        }
    }

    /// Writes out the command's remaining output and restores the terminal's modes. While the terminal is not writable,
    /// `is_interrupted` is called whenever `signals` is readable.
    pub(in crate::cli) fn drain_and_release(
        &mut self,
        signals: BorrowedFd<'_>,
        deadline: Option<Instant>,
        mut is_interrupted: impl FnMut() -> bool,
    ) {
        let mut chunks = 0..MAX_DRAINED_CHUNKS;
        while !self.output.is_empty() || (chunks.next().is_some() && self.fetch_output()) {
            self.write_output();
            let mut ready = [
                PollFd::new(self.host.screen.as_fd(), PollFlags::POLLOUT),
                PollFd::new(signals, PollFlags::POLLIN),
            ];
            if !self.output.is_empty()
                && (poll_until(&mut ready, deadline) != Ok(true) || is_interrupted())
            {
                break;
            }
        }
        self.host.restore_modes();
        self.recheck_foreground();
    }

    /// After a stop, the terminal's modes and size are whatever the shell has made them.
    pub(in crate::cli) fn recheck_foreground(&mut self) {
        self.is_foreground = false;
    }

    pub(in crate::cli) fn resize(&self) {
        if let (Some(pty), Ok(size)) = (&self.pty, self.host.size()) {
            let _ = set_window_size(pty.master.as_fd(), &size);
        }
    }

    /// Sends a keyboard signal to the pty's foreground group. Returns false if that group is not yet the command's.
    pub(in crate::cli) fn signal_foreground_group(&self, signal: i32) -> bool {
        self.pty.as_ref().is_some_and(|pty| {
            // Init or a subreaper leads the session, and is the foreground group until the command starts.
            let leader = nix::sys::termios::tcgetsid(&pty.master);
            leader.is_ok()
                && tcgetpgrp(&pty.master) != leader
                && signal_foreground(pty.master.as_fd(), signal).is_ok()
        })
    }

    /// The end of the command's output.
    pub(in crate::cli) fn tail(&self) -> &[u8] {
        &self.tail
    }
}

fn has_local_modes(terminal: BorrowedFd<'_>, flags: LocalFlags) -> bool {
    tcgetattr(terminal).is_ok_and(|modes| modes.local_flags.contains(flags))
}

/// Undoes a terminal's translation of newlines.
fn crlf_to_lf(bytes: &[u8]) -> Vec<u8> {
    (0..bytes.len())
        .filter(|&at| !bytes[at..].starts_with(b"\r\n"))
        .map(|at| bytes[at])
        .collect()
}

/// Removes from `bytes` what `fd` takes now. False if it will never take any.
fn write_some(fd: BorrowedFd<'_>, bytes: &mut Vec<u8>) -> bool {
    if bytes.is_empty() {
        return true;
    }
    match write(fd, bytes) {
        Ok(count) => drop(bytes.drain(..count)),
        Err(Errno::EAGAIN | Errno::EINTR) => {}
        Err(_) => return false,
    }
    true
}
