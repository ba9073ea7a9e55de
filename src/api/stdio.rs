//! The choices for a command's standard streams.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use crate::stdio::streams::Route;

/// Where one of a command's standard streams leads.
#[derive(Clone, Debug)]
pub struct Stdio(pub(crate) Route);

impl Stdio {
    /// The caller's own stream.
    pub fn inherit() -> Self {
        Self(Route::Inherit)
    }

    /// `/dev/null`.
    pub fn null() -> Self {
        Self(Route::Null)
    }

    /// A new pipe, whose other end is in the [`Child`](crate::Child).
    pub fn piped() -> Self {
        Self(Route::Piped)
    }

    /// For stderr: wherever stdout leads, as `2>&1` does.
    pub fn stdout() -> Self {
        Self(Route::Stdout)
    }
}

impl From<OwnedFd> for Stdio {
    fn from(fd: OwnedFd) -> Self {
        Self(Route::Fd(Arc::new(fd)))
    }
}

impl From<File> for Stdio {
    fn from(file: File) -> Self {
        OwnedFd::from(file).into()
    }
}
