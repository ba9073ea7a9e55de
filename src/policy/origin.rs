//! Why a node is in the view.

use std::fmt;

/// What put a node there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Origin {
    /// The root, or a system directory of a minimal one.
    Root,
    /// What the sandbox provides itself. It stays when a directory above it is shown.
    Base,
    /// The user's own directory in `/run/user`, which is provided likewise.
    RuntimeDir,
    Home,
    /// An entry of a directory that was rebuilt to hold one more.
    Rebuilt,
    /// Named by this setting.
    Named(Setting),
    Protect,
    /// A private cache. What is written to it goes to disk, even where the node is a `Private` one.
    Cache,
    /// Mounted on itself so that it cannot be renamed; it lies in the writable root of this setting.
    Pin(Setting),
    /// Hidden for what it holds.
    Hidden(&'static str),
}

impl Origin {
    /// Whether naming a path this way also asks for the host's sockets in it. A read-only working directory does not.
    pub(crate) fn opens_sockets(self) -> bool {
        matches!(self, Self::Named(key) if key != Setting::Workdir)
    }
}

/// A setting that names paths. It displays as its key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Setting {
    Workdir,
    Scratch,
    Binds,
    Reveal,
    Protect,
    ProtectGit,
    Caches,
    Devices,
    Root,
}

impl Setting {
    pub(crate) fn key(self) -> &'static str {
        match self {
            Self::Workdir => "workdir",
            Self::Scratch => "scratch",
            Self::Binds => "binds",
            Self::Reveal => "reveal",
            Self::Protect => "protect",
            Self::ProtectGit => "protect_git",
            Self::Caches => "caches",
            Self::Devices => "devices",
            Self::Root => "root",
        }
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.key())
    }
}
