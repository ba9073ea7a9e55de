//! The errors of named sessions.

use std::io;
use std::path::PathBuf;

use super::name::SessionName;
use crate::error::{Error, ErrorKind};

#[derive(Debug, thiserror::Error)]
pub(super) enum SessionError {
    #[error(
        "the session name \"{0}\" is already in use; choose another, or run `bellglass session stop {0}`"
    )]
    InUse(SessionName),
    #[error(
        "there is no session named \"{0}\"; see `bellglass session list`, or run `bellglass session start {0}`"
    )]
    Unknown(SessionName),
    #[error("cannot keep sessions in {0:?}: {1}; set XDG_RUNTIME_DIR to a directory of your own")]
    Directory(PathBuf, io::Error),
    #[error(
        "{0:?} must be a directory of yours that nobody else can enter; run `chmod 700` on it, or set XDG_RUNTIME_DIR to a directory of your own"
    )]
    NotPrivate(PathBuf),
    #[error(
        "the session \"{0}\" is held by another user, in other namespaces or under other system-call filters; use it from where it was started, outside any sandbox"
    )]
    UntrustedPeer(SessionName),
    #[error(
        "the session \"{0}\" has ended, because its daemon was stopped or killed; start a new one"
    )]
    Lost(SessionName),
    #[error(
        "the session \"{0}\" was started by another version of bellglass; stop it and start a new one"
    )]
    OtherVersion(SessionName),
    #[error(
        "the session's daemon cannot take the command: {0}; the session goes on, so try again when fewer commands run, or start one with a higher `ulimit -n`"
    )]
    Strained(io::Error),
    #[error(
        "the daemon of the session \"{0}\" does not answer; if it was stopped, run `kill -CONT {1}`, and if it is out of descriptors, let some commands end"
    )]
    Silent(SessionName, u32),
    /// An error message from the daemon, passed on unchanged.
    #[error("{message}")]
    Refused { message: String },
}

impl From<SessionError> for Error {
    fn from(error: SessionError) -> Self {
        let kind = match error {
            SessionError::Unknown(_) | SessionError::Lost(_) => ErrorKind::Ended,
            _ => ErrorKind::Settings,
        };
        Self::new(kind, error)
    }
}
