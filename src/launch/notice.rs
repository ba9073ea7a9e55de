//! What a cloned child sends to its parent: descriptors, or the failure that stopped it. Sending does not allocate.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use nix::errno::Errno;
use nix::sys::socket::MsgFlags;

use super::failure::{Failure, Step};
use crate::sys::socket::{receive_with_fds, send_with_fds};

/// The notice that carries descriptors. No failure looks like it, since an errno is never zero.
const NO_FAILURE: u64 = 0;
/// Set in the notice of a failure after which the child went on. It lies above every step's number.
const WARNING: u64 = 1 << 31;

pub(super) fn socket_pair() -> Result<(UnixStream, UnixStream), Failure> {
    UnixStream::pair()
        .map_err(|error| Step::Prepare.failed(Errno::try_from(error).unwrap_or(Errno::EIO)))
}

pub(super) fn send_fds(socket: BorrowedFd<'_>, fds: &[BorrowedFd<'_>]) -> nix::Result<()> {
    send_with_fds(socket, &NO_FAILURE.to_ne_bytes(), fds).map(drop)
}

/// The child's last act. If this fails too, the parent still sees that the child has gone.
pub(super) fn send_failure(socket: BorrowedFd<'_>, failure: Failure) {
    let _ = send_with_fds(socket, &encode_failure(failure).to_ne_bytes(), &[]);
}

pub(super) fn send_warning(socket: BorrowedFd<'_>, failure: Failure) -> nix::Result<()> {
    send_with_fds(
        socket,
        &(WARNING | encode_failure(failure)).to_ne_bytes(),
        &[],
    )
    .map(drop)
}

fn encode_failure(failure: Failure) -> u64 {
    (failure.index as u64) << 32 | (failure.step as u64) << 16 | failure.cause as u64
}

fn decode_failure(word: u64) -> Failure {
    let step = Step::ALL.get(usize::from((word >> 16) as u16));
    Failure {
        step: step.copied().unwrap_or(Step::Execute),
        index: (word >> 32) as usize,
        cause: Errno::from_raw((word as u16).into()),
    }
}

/// Reads what the child sent before it executed init or exited.
pub(super) fn receive_all(socket: BorrowedFd<'_>) -> Result<Vec<OwnedFd>, Failure> {
    receive_with_warnings(socket, &mut Vec::new())
}

/// The same, for a child that may go on after a failure.
pub(super) fn receive_with_warnings(
    socket: BorrowedFd<'_>,
    warnings: &mut Vec<Failure>,
) -> Result<Vec<OwnedFd>, Failure> {
    let mut fds = Vec::new();
    loop {
        let mut notice = NO_FAILURE.to_ne_bytes();
        match receive_with_fds(socket, &mut notice, &mut fds, MsgFlags::MSG_DONTWAIT) {
            Ok(0) | Err(Errno::EAGAIN) => return Ok(fds),
            Ok(_) => match u64::from_ne_bytes(notice) {
                NO_FAILURE => {}
                word if word & WARNING != 0 => warnings.push(decode_failure(word & !WARNING)),
                word => return Err(decode_failure(word)),
            },
            Err(cause) => return Err(Step::HandOut.failed(cause)),
        }
    }
}
