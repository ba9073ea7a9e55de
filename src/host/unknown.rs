//! Tells a look at the host that failed from one that found nothing.
//!
//! A look has four results: found, absent, closed to the caller, and unknown. The first three say something about the
//! path. Unknown says only that the caller or the machine is in trouble, so nothing may be built on it.

use std::io;
use std::path::{Path, PathBuf};

use nix::errno::Errno;

use crate::error::{Error, ErrorKind};

/// A look at the host that gave no answer.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("cannot {step} {path:?}: {}; {}", .cause.desc(), self.remedy())]
pub(crate) struct Unknown {
    step: &'static str,
    path: PathBuf,
    #[source]
    cause: Errno,
}

/// Whether `cause` is a fact about a path, which would meet a command too. Any errno that is not listed is unknown.
pub(crate) fn is_answer(cause: Errno) -> bool {
    use Errno::*;
    match cause {
        // Absent.
        ENOENT | ENOTDIR => true,
        // Closed by its permissions, by a locked fscrypt key, or by the death of its FUSE server.
        EACCES | EPERM | ENOKEY | ENOTCONN => true,
        // A path that leads nowhere, a socket that cannot be opened, and the two ways to be read-only.
        ELOOP | ENAMETOOLONG | ENXIO | EROFS | ETXTBSY => true,
        _ => false,
    }
}

impl Unknown {
    /// `step` completes "cannot", and is followed by the path.
    pub(crate) fn new(step: &'static str, path: impl AsRef<Path>, cause: Errno) -> Self {
        Self {
            step,
            path: path.as_ref().into(),
            cause,
        }
    }

    /// Fails unless `cause` is an answer, or an error of bellglass's own such as a file that is too large.
    pub(crate) fn check(step: &'static str, path: &Path, cause: &io::Error) -> Result<(), Self> {
        match cause.raw_os_error().map(Errno::from_raw) {
            Some(cause) if !is_answer(cause) => Err(Self::new(step, path, cause)),
            None if cause.kind() == io::ErrorKind::OutOfMemory => {
                Err(Self::new(step, path, Errno::ENOMEM))
            }
            _ => Ok(()),
        }
    }

    fn lacks_proc(&self) -> bool {
        self.cause == Errno::ENOENT && self.path.starts_with("/proc")
    }

    fn remedy(&self) -> &'static str {
        match self.cause {
            _ if self.lacks_proc() => {
                "/proc is not mounted, so mount it with `mount -t proc proc /proc`"
            }
            Errno::EMFILE => "close some files or raise the limit (`ulimit -n`), and try again",
            Errno::ENFILE | Errno::ENOMEM | Errno::ENOBUFS | Errno::EAGAIN => {
                "the machine is short of memory or open files, so free some and try again"
            }
            Errno::ENOSYS => {
                "a seccomp filter refuses the call, as an outer sandbox's may, so run outside that"
            }
            _ => "the sandbox depends on the answer, so check that file system and try again",
        }
    }
}

impl From<Unknown> for Error {
    fn from(unknown: Unknown) -> Self {
        let kind = if unknown.lacks_proc() {
            ErrorKind::Unavailable
        } else {
            ErrorKind::Setup
        };
        Self::new(kind, unknown)
    }
}
