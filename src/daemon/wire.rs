//! The protocol of the session socket. The client first sends the secret. After that, each message is a length and then
//! JSON, with descriptors attached to its first byte. A daemon may come from an older binary, so serialized names must
//! not change.

use std::ffi::OsString;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::errno::Errno;
use nix::pty::Winsize;
use nix::sys::socket::MsgFlags;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::api::outcome::Outcome;
use crate::stdio::pty::TerminalSetup;
use crate::sys::socket::receive_with_fds;
use crate::sys::socket::send_all;
use crate::sys::terminal::blank_modes;

pub(super) const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Room for the longest command line, each byte of which takes up to four in JSON.
const MAX_MESSAGE_BYTES: u32 = 64 << 20;

pub(super) type Secret = [u8; 16];

#[derive(Serialize, Deserialize)]
pub(super) enum ClientMessage {
    /// The first message. It carries a descriptor for each stream that is `Given`.
    Exec(Box<ExecRequest>),
    Signal(i32),
    /// The tail of the terminal's output, sent after the command has failed. The reply is another `Ended`, with a hint.
    #[serde(rename = "JudgeAgain")]
    HintFromOutput(Vec<u8>),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ExecRequest {
    pub(crate) words: Vec<OsString>,
    pub(crate) variables: Vec<(OsString, OsString)>,
    pub(crate) directory: Option<OsString>,
    /// `None` keeps the session's timeout.
    pub(crate) timeout: Option<Duration>,
    pub(crate) streams: [Stream; 3],
    pub(crate) terminal: Option<Terminal>,
    pub(crate) reads_errors: bool,
    /// The numbers of further descriptors, which follow those of the streams.
    #[serde(default)]
    pub(crate) passed: Vec<i32>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Stream {
    Closed,
    Given,
    Terminal,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Terminal {
    flags: [u32; 4],
    characters: Vec<u8>,
    size: [u16; 4],
}

impl From<TerminalSetup> for Terminal {
    fn from(TerminalSetup { modes, size }: TerminalSetup) -> Self {
        Self {
            flags: [modes.c_iflag, modes.c_oflag, modes.c_cflag, modes.c_lflag],
            characters: modes.c_cc.into(),
            size: [size.ws_row, size.ws_col, size.ws_xpixel, size.ws_ypixel],
        }
    }
}

impl From<Terminal> for TerminalSetup {
    fn from(terminal: Terminal) -> Self {
        let (mut modes, [ws_row, ws_col, ws_xpixel, ws_ypixel]) = (blank_modes(), terminal.size);
        [modes.c_iflag, modes.c_oflag, modes.c_cflag, modes.c_lflag] = terminal.flags;
        for (slot, character) in modes.c_cc.iter_mut().zip(terminal.characters) {
            *slot = character;
        }
        Self {
            modes,
            size: Winsize {
                ws_row,
                ws_col,
                ws_xpixel,
                ws_ypixel,
            },
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) enum DaemonMessage {
    /// Sent to the process that started the daemon.
    Ready {
        warnings: Vec<String>,
    },
    /// It carries the master of the command's terminal.
    Terminal,
    Stopped,
    /// Sent once.
    Draining,
    Ended {
        outcome: Box<Outcome>,
        /// An older client prints the hint only if this is set.
        hint_is_news: bool,
    },
    Refused {
        message: String,
    },
}

impl DaemonMessage {
    pub(super) fn ended(outcome: Outcome) -> Self {
        Self::Ended {
            hint_is_news: true,
            outcome: Box::new(outcome),
        }
    }

    pub(super) fn refused(error: &crate::Error) -> Self {
        Self::Refused {
            message: error.to_string(),
        }
    }
}

pub(super) fn send(
    socket: &UnixStream,
    message: &impl Serialize,
    fds: &[BorrowedFd<'_>],
) -> io::Result<()> {
    send_after(&[], socket, message, fds)
}

/// Sends `secret` and `message` in one call, so that the daemon wakes only once.
pub(super) fn send_after(
    secret: &[u8],
    socket: &UnixStream,
    message: &impl Serialize,
    fds: &[BorrowedFd<'_>],
) -> io::Result<()> {
    let body = serde_json::to_vec(message)?;
    let length = u32::try_from(body.len()).unwrap_or(u32::MAX);
    Ok(send_all(
        socket.as_fd(),
        &[secret, &length.to_ne_bytes(), &body].concat(),
        fds,
    )?)
}

/// Waits for the next message, and adds its descriptors to `fds`.
pub(super) fn receive<T: DeserializeOwned>(
    socket: &UnixStream,
    fds: &mut Vec<OwnedFd>,
) -> io::Result<T> {
    decode(Receiver { socket, fds })
}

/// Whether the client starts with `secret`. The descriptors of its first message arrive with it.
pub(super) fn receive_secret(
    socket: &UnixStream,
    secret: Secret,
    fds: &mut Vec<OwnedFd>,
) -> io::Result<bool> {
    let mut offered = Secret::default();
    Receiver { socket, fds }.read_exact(&mut offered)?;
    // Compared as one integer, so that the comparison takes constant time.
    Ok(u128::from_ne_bytes(offered) == u128::from_ne_bytes(secret))
}

struct Receiver<'a> {
    socket: &'a UnixStream,
    fds: &'a mut Vec<OwnedFd>,
}

impl Read for Receiver<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(receive_with_fds(
            self.socket.as_fd(),
            buffer,
            self.fds,
            MsgFlags::empty(),
        )?)
    }
}

pub(super) fn decode<T: DeserializeOwned>(mut source: impl Read) -> io::Result<T> {
    let mut header = [0; size_of::<u32>()];
    source.read_exact(&mut header)?;
    let length = u32::from_ne_bytes(header);
    if length > MAX_MESSAGE_BYTES {
        return Err(Errno::E2BIG.into());
    }
    let mut body = Vec::with_capacity(length.min(1 << 16) as usize);
    source.take(length.into()).read_to_end(&mut body)?;
    Ok(serde_json::from_slice(&body)?)
}
