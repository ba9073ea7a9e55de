//! The caller's home directories, and which of their entries are shown.

use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use super::lists::{ALLOWED_HOME_ENTRIES, SPLIT_DIRECTORIES};
use crate::host::rest_below;
use crate::settings::HomeDeny;

#[derive(Debug, Default)]
pub(crate) struct Homes {
    /// The real path of each home, whether or not it can have a layout.
    pub(crate) all: Vec<PathBuf>,
    /// Those that can, outermost first.
    pub(crate) laid_out: Vec<PathBuf>,
    /// Each way in which a home is spelled, with its real path.
    pub(super) spellings: Vec<(PathBuf, PathBuf)>,
    /// The symlinks on the way to a home.
    pub(super) links: Vec<PathBuf>,
    /// Entries that the settings or PATH allow, as real paths.
    pub(super) allowed: Vec<PathBuf>,
    /// Directories of PATH that show without the entry that holds them, each with that entry.
    pub(super) program_dirs: Vec<(PathBuf, PathBuf)>,
    pub(super) deny: HomeDeny,
}

pub(super) fn is_dot_entry(relative: &Path) -> bool {
    relative.as_os_str().as_bytes().starts_with(b".")
}

pub(super) fn is_split_directory(relative: &Path) -> bool {
    SPLIT_DIRECTORIES
        .iter()
        .any(|dir| relative.as_os_str() == *dir)
}

impl Homes {
    /// The entry that has to be allowed for `relative`, a path in a home, to show.
    pub(super) fn entry_holding(&self, relative: &Path) -> Option<PathBuf> {
        let mut home_entry = PathBuf::new();
        for component in relative.components() {
            let Component::Normal(name) = component else {
                return None;
            };
            home_entry.push(name);
            if !is_split_directory(&home_entry) {
                return (is_dot_entry(&home_entry) || self.deny == HomeDeny::All)
                    .then_some(home_entry);
            }
        }
        None
    }

    /// Whether the layout shows the entry `relative` of `home`, which is not one of the split directories.
    pub(super) fn allows(&self, home: &Path, relative: &Path) -> bool {
        let is_it = |home_entry: &Path| home_entry.as_os_str() == relative.as_os_str();
        self.deny == HomeDeny::Off
            || (self.deny == HomeDeny::Dot && !is_dot_entry(relative))
            || ALLOWED_HOME_ENTRIES.iter().map(Path::new).any(is_it)
            || self
                .allowed
                .iter()
                .filter_map(|home_entry| rest_below(home_entry, home))
                .any(is_it)
    }

    /// The entry that `home_allow` would have to name for the real `path` to show.
    pub(crate) fn denied_entry(&self, path: &Path) -> Option<PathBuf> {
        let (home, rest) = self
            .laid_out
            .iter()
            .rev()
            .find_map(|home| Some((home, rest_below(path, home)?)))?;
        self.entry_holding(rest)
            .filter(|home_entry| !self.allows(home, home_entry))
    }

    /// For each home that `path` is spelled below: that home, and the rest of the path.
    pub(super) fn holding<'a>(
        &'a self,
        path: &'a Path,
    ) -> impl Iterator<Item = (&'a Path, &'a Path)> {
        self.spellings.iter().filter_map(move |(spelled, real)| {
            Some((real.as_path(), path.strip_prefix(spelled).ok()?))
        })
    }
}
