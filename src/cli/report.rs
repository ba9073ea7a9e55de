//! The `--report` file, which a command can neither forge nor redirect, even where it can write.

use std::ffi::OsStr;
use std::fs::{File, OpenOptions};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, openat, renameat};
use nix::sys::stat::{FchmodatFlags, Mode, fchmodat, fstat, mkdirat};
use nix::unistd::{AccessFlags, UnlinkatFlags, access, geteuid, unlinkat};

use crate::api::outcome::Outcome;
use crate::error::{Error, ErrorKind, Result};
use crate::host::{Entry, Lookup, Snapshot, parent, rest_below};
use crate::settings::{Settings, absolute_path};
use crate::sys::by_descriptor;
use crate::sys::open::open_no_symlinks;

/// A background process of a session may be changing the same names meanwhile.
const ATTEMPTS: usize = 100;

pub(super) enum ReportFile {
    /// A real path. Whatever the command leaves there is replaced once it has ended.
    Replaced(PathBuf),
    /// Something that no command can replace, such as `/dev/fd/3`, opened before the command starts.
    Opened(PathBuf, File),
}

#[derive(Debug, thiserror::Error)]
enum ReportError {
    #[error(
        "cannot write the report {0:?}: {1}; give `--report` a file in a directory that you can write"
    )]
    Io(PathBuf, io::Error),
    #[error(
        "the report {0:?} is reached through the symlink {1:?} in a writable root, which a command could repoint; use the real path"
    )]
    Symlink(PathBuf, PathBuf),
}

fn unwritable<E: Into<io::Error>>(path: &Path) -> impl Fn(E) -> Error {
    move |cause| {
        Error::new(
            ErrorKind::Settings,
            ReportError::Io(path.into(), cause.into()),
        )
    }
}

/// Where commands can write, or could have.
pub(super) enum WritablePaths {
    /// Real paths.
    Roots(Vec<PathBuf>),
    Unknown,
}

impl WritablePaths {
    pub(super) fn under(settings: &Settings) -> Self {
        let Ok(settings) = settings.clone().completed() else {
            return Self::Unknown;
        };
        let binds = settings
            .binds
            .iter()
            .chain(&settings.reveal)
            .filter(|bind| bind.writable);
        let roots = settings
            .workdir
            .iter()
            .chain(&settings.scratch)
            .chain(binds.map(|bind| &bind.src));
        let files = Snapshot::default();
        let roots = roots.map(|root| files.lookup(root).path).collect();
        files.if_known(Ok(roots)).map_or(Self::Unknown, Self::Roots)
    }

    fn contains(&self, path: &Path) -> bool {
        match self {
            Self::Roots(roots) => roots.iter().any(|root| rest_below(path, root).is_some()),
            Self::Unknown => {
                let is_top_level = parent(path) == Some(Path::new("/"));
                path.starts_with("/dev/shm")
                    || !(is_top_level || path.starts_with("/dev") || path.starts_with("/proc"))
            }
        }
    }
}

impl ReportFile {
    /// Fails before the command starts if the report could not be written after it.
    pub(super) fn prepare(path: &Path, writable: &WritablePaths) -> Result<Self> {
        let (files, path) = (Snapshot::default(), absolute_path("report", path)?);
        let (dir, name) = path
            .parent()
            .zip(path.file_name())
            .ok_or(Errno::EISDIR)
            .map_err(unwritable(&path))?;
        let refuse_writable_symlink = |lookup: &Lookup| {
            let is_writable_symlink = |step: &&PathBuf| {
                writable.contains(step) && matches!(files.entry(step), Entry::Link(_))
            };
            let link = lookup.steps.iter().find(is_writable_symlink).cloned();
            files.if_known(link.map_or(Ok(()), |link| {
                Err(Error::new(
                    ErrorKind::Settings,
                    ReportError::Symlink(path.clone(), link),
                ))
            }))
        };
        let dir = files.lookup(dir);
        refuse_writable_symlink(&dir)?;
        let mut real = dir.path.join(name);
        if !writable.contains(&real) {
            let whole = files.lookup(&real);
            // A path through `/proc` names an open descriptor, so where its file lies does not matter.
            let decisive = whole
                .steps
                .iter()
                .find(|step| step.starts_with("/proc") || writable.contains(step));
            if decisive.is_some_and(|step| step.starts_with("/proc")) {
                // `/dev/stdout` may be the very file that the command writes to.
                return Self::open(&real, OpenOptions::new().append(true));
            }
            refuse_writable_symlink(&whole)?;
            real = whole.path;
        }
        if !writable.contains(&real) {
            return Self::open(
                &real,
                OpenOptions::new().write(true).create(true).truncate(true),
            );
        }
        if real.symlink_metadata().is_ok_and(|status| status.is_dir()) {
            return Err(unwritable(&path)(Errno::EISDIR));
        }
        access(parent(&real).unwrap_or(&real), AccessFlags::W_OK).map_err(unwritable(&path))?;
        Ok(Self::Replaced(real))
    }

    fn open(path: &Path, options: &OpenOptions) -> Result<Self> {
        Ok(Self::Opened(
            path.into(),
            options.open(path).map_err(unwritable(path))?,
        ))
    }

    /// The path whose directories a command must not be able to move.
    pub(super) fn path(&self) -> Option<&Path> {
        if let Self::Replaced(path) = self {
            Some(path)
        } else {
            None
        }
    }

    /// Of a report that may have a reader to wait for.
    pub(super) fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        match self {
            Self::Opened(_, file) => Some(file.as_fd()),
            Self::Replaced(_) => None,
        }
    }

    pub(super) fn unread(&self) -> Error {
        let (Self::Opened(path, _) | Self::Replaced(path)) = self;
        unwritable(path)(io::Error::other("nothing is reading it"))
    }

    pub(super) fn write(self, outcome: &Outcome) -> Result<()> {
        let (path, file) = match self {
            Self::Opened(path, file) => (path, Ok(file)),
            Self::Replaced(path) => (path.clone(), replace(&path).map(File::from)),
        };
        let text = serde_json::to_string(outcome).map_err(unwritable(&path))? + "\n";
        file.map_err(unwritable(&path))?
            .write_all(text.as_bytes())
            .map_err(unwritable(&path))
    }
}

/// Creates a new file at the real path `path`, whatever has been put there or in place of its directories.
fn replace(path: &Path) -> nix::Result<OwnedFd> {
    let (dir, name) = path.parent().zip(path.file_name()).ok_or(Errno::EISDIR)?;
    let attempt = || {
        let dir = open_or_recreate(dir)?;
        restore_permissions(&dir, Mode::S_IRWXU)?;
        clear(&dir, name)?;
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
        openat(&dir, name, flags, Mode::from_bits_truncate(0o666))
    };
    for _ in 1..ATTEMPTS {
        if let Ok(file) = attempt() {
            return Ok(file);
        }
    }
    attempt()
}

/// Opens the directory at a real path, recreating it if needed: in a session, no mount keeps a command from removing
/// it.
fn open_or_recreate(path: &Path) -> nix::Result<OwnedFd> {
    let flags = OFlag::O_PATH | OFlag::O_DIRECTORY;
    open_no_symlinks(AT_FDCWD, path, flags).or_else(|cause| {
        let (above, name) = path.parent().zip(path.file_name()).ok_or(cause)?;
        let above = open_or_recreate(above)?;
        restore_permissions(&above, Mode::S_IXUSR)?;
        if let Err(Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP) =
            open_no_symlinks(&above, name, flags)
        {
            restore_permissions(&above, Mode::S_IRWXU)?;
            clear(&above, name)?;
            mkdirat(&above, name, Mode::from_bits_truncate(0o777))?;
        }
        open_no_symlinks(&above, name, flags)
    })
}

/// Restores permission bits that a command has removed from one of the user's directories.
fn restore_permissions(dir: &OwnedFd, rights: Mode) -> nix::Result<()> {
    let status = fstat(dir)?;
    let mode = Mode::from_bits_truncate(status.st_mode);
    if status.st_uid != geteuid().as_raw() || mode.contains(rights) {
        return Ok(());
    }
    fchmodat(
        AT_FDCWD,
        by_descriptor(dir).as_str(),
        mode | rights,
        FchmodatFlags::FollowSymlink,
    )
}

/// Removes `name`. A non-empty directory is renamed instead, to a name that a command cannot predict.
fn clear(dir: &OwnedFd, name: &OsStr) -> nix::Result<()> {
    if unlinkat(dir, name, UnlinkatFlags::NoRemoveDir) != Err(Errno::EISDIR)
        || unlinkat(dir, name, UnlinkatFlags::RemoveDir).is_ok()
    {
        return Ok(());
    }
    renameat(
        dir,
        name,
        dir,
        format!("displaced-{:016x}", RandomState::new().hash_one(name)).as_str(),
    )
}
