//! The one error type of the public API.

use std::fmt;

/// Why no command was started, or why a sandbox was lost. Its text names the cause and the remedy.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    cause: Box<dyn std::error::Error + Send + Sync>,
}

/// The category of an [`Error`]: bad settings, unsupported host, failed setup or ended sandbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting is malformed, or cannot be honoured safely with the files as they are.
    Settings,
    /// This host cannot make the sandbox that was asked for. [`doctor`](crate::doctor) says more.
    Unavailable,
    /// A step of the setup failed, for example because descriptors or memory ran out.
    Setup,
    /// The session was closed, the sandbox was killed from outside, or the handle was inherited across `fork`.
    Ended,
    /// The host has changed what an apply or an undo would overwrite, so nothing was done.
    Conflict,
}

impl Error {
    pub(crate) fn new(
        kind: ErrorKind,
        cause: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        Self {
            kind,
            cause: Box::new(cause),
        }
    }

    /// For `map_err` on a call that fails only when the process runs out of descriptors, threads or memory.
    pub(crate) fn during<E: Into<std::io::Error>>(step: &'static str) -> impl Fn(E) -> Self {
        move |cause| {
            Self::new(
                ErrorKind::Setup,
                ResourceError {
                    step,
                    cause: cause.into(),
                },
            )
        }
    }

    pub(crate) fn cause<T: std::error::Error + 'static>(&self) -> Option<&T> {
        self.cause.downcast_ref()
    }

    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(formatter)
    }
}

/// The source is the system's error or the bad value behind it, where there is one.
impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.cause.source()
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot {step}: {cause}; check the caller's limits on open files, processes and memory (`ulimit -a`)"
)]
struct ResourceError {
    step: &'static str,
    #[source]
    cause: std::io::Error,
}

pub(crate) type Result<T> = std::result::Result<T, Error>;
