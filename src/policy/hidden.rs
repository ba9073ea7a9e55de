//! The host paths that a command must not see.

use std::path::Path;

use super::origin::Setting;
use super::refusal::Refusal;
use crate::error::{Error, Result};
use crate::host::{End, PathMap};

pub(super) const NAMED: &str = "named by `hide`";
pub(super) const MATCHED: &str = "matched by `hide_patterns`";
pub(super) const UNSEARCHED: &str = "a directory that cannot be searched for `hide_patterns`";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Class {
    /// A credential store or bellglass's config, which a command must not create either.
    Guarded,
    /// Another credential store.
    Sealed,
    /// A credential store that gives way to a setting that names it, and never causes a refusal.
    Optional,
    /// bellglass's own state and runtime directories.
    OwnState,
    /// What `reveal` may open: an agent's home, and what the settings hide.
    Revealable,
    /// A control socket, which a bind may name.
    ControlSocket,
    /// Any other host socket, which is also left alone in a bound directory or a writable root.
    Socket,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Hidden {
    pub(crate) class: Class,
    pub(crate) holds: &'static str,
    /// None for a symlink, which is left out where that is possible. Its target has an entry of its own.
    pub(crate) end: Option<End>,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct HiddenPaths {
    pub(crate) files: PathMap<Hidden>,
    pub(crate) sockets: PathMap<Hidden>,
}

impl Hidden {
    /// Whether `hide` or `hide_patterns` asked for it.
    pub(crate) fn is_by_request(&self) -> bool {
        [NAMED, MATCHED, UNSEARCHED].contains(&self.holds)
    }

    /// For the setting `key`, whose `path` lies in this hidden path at `place`.
    pub(crate) fn refusal(&self, place: &Path, key: Setting, path: &Path) -> Error {
        Refusal::InHidden {
            key,
            path: path.into(),
            hidden: place.into(),
            holds: self.holds,
        }
        .into()
    }
}

impl HiddenPaths {
    /// Whether `path` is a hidden file or directory, or lies in one.
    pub(crate) fn hides(&self, path: &Path) -> bool {
        self.files.nearest(path).is_some()
    }

    /// Whether `path` itself is a hidden path or socket.
    pub(crate) fn contains(&self, path: &Path) -> bool {
        self.files.get(path).or(self.sockets.get(path)).is_some()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Path, &Hidden)> {
        self.files.iter().chain(self.sockets.iter())
    }

    /// The hidden paths and sockets at or above `path`.
    pub(crate) fn covering(&self, path: &Path) -> impl Iterator<Item = (&Path, &Hidden)> {
        self.files.covering(path).chain(self.sockets.covering(path))
    }

    /// Fails if the real `path`, to which `spelled` leads, lies in something that `reveal` may not open.
    pub(crate) fn refuse_unrevealable(&self, path: &Path, spelled: &Path) -> Result<()> {
        let closed = self
            .files
            .covering(path)
            .find(|(_, found)| found.class != Class::Revealable);
        closed.map_or(Ok(()), |(place, found)| {
            Err(found.refusal(place, Setting::Reveal, spelled))
        })
    }
}
