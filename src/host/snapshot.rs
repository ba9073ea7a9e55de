//! The host's files, each looked at once and remembered, so that one launch judges one consistent picture.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{fs, io};

use nix::NixPath;
use nix::errno::Errno;
use nix::fcntl::AT_FDCWD;

use super::{Lookup, lookup, parent, rest_below};
use crate::sys::status::Status;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FileKind {
    Directory,
    Regular,
    Socket,
    Device,
    Fifo,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Meta {
    pub(crate) kind: FileKind,
    pub(crate) device: u64,
    pub(crate) inode: u64,
    pub(crate) owner: u32,
    /// Tells a file from a successor that got the same inode number: when a directory was born, or another file changed.
    generation: Option<std::time::SystemTime>,
}

impl Meta {
    /// A directory that exists only inside.
    pub(crate) const MADE_DIRECTORY: Self = Self {
        kind: FileKind::Directory,
        device: 0,
        inode: 0,
        owner: 0,
        generation: None,
    };
    pub(crate) const MADE_FILE: Self = Self {
        kind: FileKind::Regular,
        ..Self::MADE_DIRECTORY
    };

    pub(crate) fn is_dir(&self) -> bool {
        self.kind == FileKind::Directory
    }
}

/// What is at a path, with no symlink followed.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Entry {
    Present(Meta),
    Link(PathBuf),
    Missing,
    /// Whether anything is there cannot be told.
    Blocked(Errno),
}

impl Entry {
    pub(super) fn at(path: &Path) -> Self {
        Self::read(path).unwrap_or_else(|error| {
            match error.raw_os_error().map_or(Errno::EINVAL, Errno::from_raw) {
                Errno::ENOENT | Errno::ENOTDIR => Self::Missing,
                errno => Self::Blocked(errno),
            }
        })
    }

    fn read(path: &Path) -> io::Result<Self> {
        let status = path.with_nix_path(|path| Status::cached(AT_FDCWD, path))??;
        let kind = match status.kind() {
            libc::S_IFLNK => return fs::read_link(path).map(Self::Link),
            libc::S_IFDIR => FileKind::Directory,
            libc::S_IFREG => FileKind::Regular,
            libc::S_IFSOCK => FileKind::Socket,
            libc::S_IFIFO => FileKind::Fifo,
            _ => FileKind::Device,
        };
        let generation = if kind == FileKind::Directory {
            status.born()
        } else {
            Some(status.changed())
        };
        Ok(Self::Present(Meta {
            kind,
            device: status.device(),
            inode: status.inode,
            owner: status.owner,
            generation,
        }))
    }
}

pub(super) fn changed_at(status: &fs::Metadata) -> std::time::SystemTime {
    std::time::UNIX_EPOCH
        + std::time::Duration::new(status.ctime().max(0) as u64, status.ctime_nsec() as u32)
}

/// A directory's sorted names, each with whether it is a symlink. None if it cannot be listed.
pub(crate) type Listing = Option<Rc<[(OsString, bool)]>>;

pub(super) fn read_listing(dir: &Path) -> Option<Vec<(OsString, bool)>> {
    let named = |entry: io::Result<fs::DirEntry>| {
        entry.map(|entry| {
            (
                entry.file_name(),
                entry.file_type().is_ok_and(|kind| kind.is_symlink()),
            )
        })
    };
    let mut names: Vec<_> = fs::read_dir(dir)
        .ok()?
        .map(named)
        .collect::<io::Result<_>>()
        .ok()?;
    names.sort_unstable();
    Some(names)
}

#[derive(Default)]
pub(crate) struct Snapshot {
    pub(super) entries: RefCell<HashMap<OsString, Entry>>,
    pub(super) listings: RefCell<HashMap<OsString, Listing>>,
    pub(super) sockets: RefCell<Option<Vec<PathBuf>>>,
}

impl Snapshot {
    /// What is at `path`, whose directory is a real path.
    pub(crate) fn entry(&self, path: &Path) -> Entry {
        if let Some(known) = self.entries.borrow().get(path.as_os_str()) {
            return known.clone();
        }
        if self.listing_lacks(path) == Some(true) {
            return Entry::Missing;
        }
        let entry = Entry::at(path);
        self.entries.borrow_mut().insert(path.into(), entry.clone());
        entry
    }

    /// Most hidden paths are absent, and their directory's listing says so without a system call.
    fn listing_lacks(&self, path: &Path) -> Option<bool> {
        let dir = parent(path)?;
        let name = rest_below(path, dir)?.as_os_str();
        let listings = self.listings.borrow();
        Some(
            listings
                .get(dir.as_os_str())?
                .as_ref()?
                .binary_search_by(|(listed, _)| listed.as_os_str().cmp(name))
                .is_err(),
        )
    }

    /// The entries of the real directory `dir`.
    pub(crate) fn list(&self, dir: &Path) -> Listing {
        self.listings
            .borrow_mut()
            .entry(dir.into())
            .or_insert_with(|| read_listing(dir).map(Rc::from))
            .clone()
    }

    /// The paths to which the host's Unix sockets are bound.
    pub(crate) fn bound_sockets(&self) -> io::Result<Vec<PathBuf>> {
        super::kernel::bound_sockets()
            .inspect(|paths| *self.sockets.borrow_mut() = Some(paths.clone()))
    }

    /// Follows an absolute path to its real place.
    pub(crate) fn lookup(&self, path: &Path) -> Lookup {
        self.lookup_from(Path::new("/"), path)
    }

    /// Follows `path` from the real directory `dir`.
    pub(crate) fn lookup_from(&self, dir: &Path, path: &Path) -> Lookup {
        lookup(dir, path, |path| self.entry(path))
    }
}
