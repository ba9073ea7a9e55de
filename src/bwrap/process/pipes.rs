//! The pipes between bwrap's processes.

use std::os::fd::OwnedFd;

use nix::fcntl::OFlag;
use nix::unistd::pipe2;

use crate::bwrap::failure::{During, Phase, SetupFailure};

/// What the sandbox tells the monitor, as the first byte of two.
pub(super) mod events {
    pub(crate) const EXECUTING: u8 = b'x';
    pub(crate) const NOT_EXECUTED: u8 = b'n';
    /// The second byte is the command's status.
    pub(crate) const ENDED: u8 = b'e';
}

/// Gives the read end and the write end.
pub(super) fn pipe() -> Result<(OwnedFd, OwnedFd), SetupFailure> {
    pipe2(OFlag::O_CLOEXEC).during(Phase::MakePipe)
}

/// A pipe on which a child waits for a byte before it goes on, if it has to wait.
pub(super) fn start_pipe(
    must_wait: bool,
) -> Result<(Option<OwnedFd>, Option<OwnedFd>), SetupFailure> {
    if must_wait {
        let (reader, writer) = pipe()?;
        Ok((Some(reader), Some(writer)))
    } else {
        Ok((None, None))
    }
}
