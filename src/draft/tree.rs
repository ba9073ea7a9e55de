//! A directory tree that is reached by relative paths, and never through a symlink.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag, readlinkat};
use nix::sys::stat::{FileStat, fstat, fstatat};
use serde::{Deserialize, Serialize};

use super::error::failed;
use crate::error::{Error, Result};
use crate::host::joined;
use crate::sys::by_descriptor;
use crate::sys::open::open_no_symlinks;

/// How many entries this process has looked at or copied, for a display of progress.
pub(crate) static ENTRIES_HANDLED: AtomicU64 = AtomicU64::new(0);

/// An entry's status. Times are in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Status {
    pub(crate) mode: u32,
    pub(crate) size: u64,
    pub(crate) modified: i64,
    pub(crate) changed: i64,
    pub(crate) inode: u64,
    #[serde(skip)]
    pub(super) device: u64,
    #[serde(skip)]
    pub(super) has_links: bool,
    #[serde(skip)]
    pub(super) owner: (u32, u32),
}

impl From<FileStat> for Status {
    fn from(status: FileStat) -> Self {
        let nanos =
            |seconds: i64, nanos| seconds.saturating_mul(1_000_000_000).saturating_add(nanos);
        Self {
            mode: status.st_mode,
            size: status.st_size as u64,
            modified: nanos(status.st_mtime, status.st_mtime_nsec),
            changed: nanos(status.st_ctime, status.st_ctime_nsec),
            inode: status.st_ino,
            device: status.st_rdev,
            has_links: status.st_nlink > 1,
            owner: (status.st_uid, status.st_gid),
        }
    }
}

impl Status {
    pub(crate) fn kind(&self) -> u32 {
        self.mode & libc::S_IFMT
    }

    pub(crate) fn is_dir(&self) -> bool {
        self.kind() == libc::S_IFDIR
    }

    pub(crate) fn is_file(&self) -> bool {
        self.kind() == libc::S_IFREG
    }

    pub(super) fn permissions(&self) -> u32 {
        self.mode & 0o7777
    }

    /// A file system that stores whole seconds, or pairs of them, rounds the time down.
    pub(super) fn has_changed_since(&self, time: i64) -> bool {
        self.changed
            + if self.changed % 1_000_000_000 == 0 {
                2_000_000_000
            } else {
                0
            }
            > time
    }

    /// Whether nothing has touched the entry between the two. A directory's entries do not count.
    pub(super) fn is_same(before: Option<Self>, now: Option<Self>) -> bool {
        let key = |status: Self| {
            (
                status.mode,
                (!status.is_dir()).then_some((status.inode, status.changed, status.size)),
            )
        };
        before.map(key) == now.map(key)
    }
}

/// A path that is stored with each byte as the character of that number, since it need not be UTF-8.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub(crate) struct RawPath(pub(crate) PathBuf);

impl From<String> for RawPath {
    fn from(text: String) -> Self {
        Self(OsString::from_vec(text.chars().map(|letter| letter as u8).collect()).into())
    }
}

impl From<RawPath> for String {
    fn from(path: RawPath) -> Self {
        path.0
            .as_os_str()
            .as_bytes()
            .iter()
            .map(|byte| char::from(*byte))
            .collect()
    }
}

/// The empty path is its top.
pub(crate) struct Tree {
    pub(crate) path: PathBuf,
    top: OwnedFd,
    /// In a tree that only bellglass uses: the entries that had to be made readable, with their true modes.
    opened_up: Option<RefCell<BTreeMap<PathBuf, u32>>>,
}

impl Tree {
    /// `path` has no symlink in it.
    pub(crate) fn at(path: &Path) -> Result<Self> {
        let top = open_no_symlinks(AT_FDCWD, path, OFlag::O_PATH | OFlag::O_DIRECTORY)
            .map_err(failed("open", path))?;
        Ok(Self {
            path: path.into(),
            top,
            opened_up: None,
        })
    }

    /// Like `at`, and makes what is closed readable until the tree is dropped.
    pub(super) fn private(path: &Path) -> Result<Self> {
        let mut tree = Self::at(path)?;
        tree.opened_up = Some(RefCell::default());
        Ok(tree)
    }

    pub(crate) fn failed<E: Into<std::io::Error>>(
        &self,
        step: &'static str,
        path: &Path,
    ) -> impl FnOnce(E) -> Error {
        move |cause| failed(step, &joined(&self.path, path))(cause)
    }

    fn open_raw(&self, path: &Path, flags: OFlag) -> nix::Result<OwnedFd> {
        if path.as_os_str().is_empty() {
            // Unlike ".", this needs no permission to search the top.
            return nix::fcntl::open(
                Path::new(&by_descriptor(&self.top)),
                flags | OFlag::O_CLOEXEC,
                nix::sys::stat::Mode::empty(),
            );
        }
        open_no_symlinks(&self.top, path, flags)
    }

    pub(crate) fn open(&self, path: &Path) -> Result<File> {
        let flags = OFlag::O_RDONLY | OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
        self.open_raw(path, flags)
            .map(File::from)
            .map_err(self.failed("read", path))
    }

    /// The directory of `path`, and its name there.
    pub(super) fn place<'a>(&self, path: &'a Path) -> nix::Result<(OwnedFd, &'a OsStr)> {
        let (dir, name) = path.parent().zip(path.file_name()).ok_or(Errno::EINVAL)?;
        Ok((
            self.open_raw(dir, OFlag::O_PATH | OFlag::O_DIRECTORY)?,
            name,
        ))
    }

    /// None if there is no such entry, also behind a symlink.
    pub(crate) fn status(&self, path: &Path) -> Result<Option<Status>> {
        let status = match path.as_os_str().is_empty() {
            true => fstat(&self.top),
            false => self
                .place(path)
                .and_then(|(dir, name)| fstatat(dir, name, AtFlags::AT_SYMLINK_NOFOLLOW)),
        };
        match status {
            Err(Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP) => Ok(None),
            status => self
                .seen(path, status.map_err(self.failed("examine", path))?.into())
                .map(Some),
        }
    }

    fn seen(&self, path: &Path, mut status: Status) -> Result<Status> {
        ENTRIES_HANDLED.fetch_add(1, Ordering::Relaxed);
        let needed = if status.is_dir() { 0o500 } else { 0o400 };
        if let Some(opened_up) = &self.opened_up {
            if let Some(mode) = opened_up.borrow().get(path) {
                status.mode = *mode;
                return Ok(status);
            }
            if status.mode & needed != needed {
                self.chmod(path, status.permissions() | needed)?;
                opened_up.borrow_mut().insert(path.into(), status.mode);
            }
        }
        Ok(status)
    }

    /// The entries of `dir`, sorted.
    pub(super) fn list(&self, dir: &Path) -> Result<Vec<(PathBuf, Status)>> {
        let read = || -> nix::Result<Vec<_>> {
            let mut opened =
                Dir::from_fd(self.open_raw(dir, OFlag::O_RDONLY | OFlag::O_DIRECTORY)?)?;
            let names: Vec<_> = opened
                .iter()
                .map(|entry| Ok(entry?.file_name().to_owned()))
                .collect::<nix::Result<_>>()?;
            let names = names
                .iter()
                .filter(|name| ![c".", c".."].contains(&name.as_c_str()));
            let entry = |name: &std::ffi::CString| match fstatat(
                &opened,
                name.as_c_str(),
                AtFlags::AT_SYMLINK_NOFOLLOW,
            ) {
                Err(Errno::ENOENT) => None,
                status => Some(
                    status.map(|status| (dir.join(OsStr::from_bytes(name.to_bytes())), status)),
                ),
            };
            names.filter_map(entry).collect()
        };
        let mut entries = read().map_err(self.failed("list", dir))?;
        entries.sort_by(|left, right| left.0.as_os_str().cmp(right.0.as_os_str()));
        entries
            .into_iter()
            .map(|(path, status)| self.seen(&path, status.into()).map(|status| (path, status)))
            .collect()
    }

    /// `path` and all below it, each directory before its entries.
    pub(super) fn walk(&self, path: &Path) -> Result<Vec<(PathBuf, Status)>> {
        let (mut found, mut pending) = (
            Vec::new(),
            Vec::from_iter(self.status(path)?.map(|status| (path.to_owned(), status))),
        );
        while let Some((path, status)) = pending.pop() {
            if status.is_dir() {
                pending.extend(self.list(&path)?.into_iter().rev());
            }
            found.push((path, status));
        }
        Ok(found)
    }

    pub(crate) fn read_link(&self, path: &Path) -> Result<OsString> {
        self.place(path)
            .and_then(|(dir, name)| readlinkat(dir, name))
            .map_err(self.failed("read", path))
    }

    /// None if it is longer than `limit`.
    pub(crate) fn read(&self, path: &Path, limit: u64) -> Result<Option<Vec<u8>>> {
        use std::io::Read;
        let mut content = Vec::new();
        self.open(path)?
            .take(limit + 1)
            .read_to_end(&mut content)
            .map_err(self.failed("read", path))?;
        Ok(Some(content).filter(|content| content.len() as u64 <= limit))
    }

    pub(super) fn chmod(&self, path: &Path, mode: u32) -> Result<()> {
        let entry = self
            .open_raw(path, OFlag::O_PATH)
            .map_err(self.failed("change the mode of", path))?;
        fs::set_permissions(by_descriptor(&entry), Permissions::from_mode(mode))
            .map_err(self.failed("change the mode of", path))
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        for (path, mode) in self
            .opened_up
            .take()
            .unwrap_or_default()
            .into_inner()
            .into_iter()
            .rev()
        {
            // It may have been removed since.
            let _ = self.chmod(&path, mode & 0o7777);
        }
    }
}
