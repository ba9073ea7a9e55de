//! Makes a directory of a draft renameable. An unprivileged overlay answers EXDEV for one that the host has.
//!
//! The directory's entries are moved into a new one, which then takes its name. All of it goes through the sandbox's own
//! mounts, so nothing that is hidden or read-only there can be moved.

use std::ffi::{CString, OsStr};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, open, openat2, renameat};
use nix::sys::stat::{Mode, fchmod, fstat, futimens, mkdirat};
use nix::sys::statfs::{OVERLAYFS_SUPER_MAGIC, fstatfs};
use nix::sys::time::TimeSpec;
use nix::unistd::{UnlinkatFlags, unlinkat};

use crate::sys::open::rename;

/// Each level takes two descriptors.
const MAX_DEPTH: usize = 100;

fn open_dir(dir: impl AsFd, path: &Path, resolve: ResolveFlag) -> nix::Result<OwnedFd> {
    openat2(
        dir,
        path,
        OpenHow::new()
            .flags(OFlag::O_DIRECTORY | OFlag::O_CLOEXEC)
            .resolve(resolve),
    )
}

fn open_entry(dir: &OwnedFd, name: &OsStr) -> nix::Result<OwnedFd> {
    open_dir(
        dir,
        name.as_ref(),
        ResolveFlag::RESOLVE_NO_SYMLINKS | ResolveFlag::RESOLVE_NO_XDEV,
    )
}

/// For the process `pid`, which is about to rename the absolute `path`. After a failure its call gets EXDEV, as it would have.
pub(crate) fn prepare(pid: u32, path: &Path) -> nix::Result<()> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::EINVAL)?;
    let root = open(
        format!("/proc/{pid}/root").as_str(),
        OFlag::O_PATH | OFlag::O_CLOEXEC,
        Mode::empty(),
    )?;
    let parent = open_dir(
        root,
        parent,
        ResolveFlag::RESOLVE_IN_ROOT | ResolveFlag::RESOLVE_NO_MAGICLINKS,
    )?;
    let dir = open_entry(&parent, name)?;
    if fstatfs(&dir)?.filesystem_type() != OVERLAYFS_SUPER_MAGIC {
        return Ok(());
    }
    let spare = format!(".bellglass-{pid}-{}", super::store::now());
    let [old, new] = [name, spare.as_ref()].map(|name| {
        parent
            .try_clone()
            .map(|parent| (parent, name))
            .map_err(|_| Errno::EMFILE)
    });
    let (old, new) = (old?, new?);
    match rename(&old, &new, libc::RENAME_NOREPLACE) {
        Ok(()) => {}
        Err(Errno::EXDEV) => {
            check_movable(&dir, 0)?;
            if let Err(cause) = move_dir(&old, &new) {
                // As on a full disk. What has been moved is in the draft already, so moving it back takes no room.
                return move_dir(&new, &old).and(Err(cause));
            }
        }
        Err(cause) => return Err(cause),
    }
    rename(&new, &old, libc::RENAME_NOREPLACE)
}

fn names_in(dir: &OwnedFd) -> nix::Result<Vec<CString>> {
    let mut listing = Dir::openat(
        dir,
        ".",
        OFlag::O_DIRECTORY | OFlag::O_CLOEXEC,
        Mode::empty(),
    )?;
    let names: Vec<_> = listing
        .iter()
        .map(|entry| Ok(entry?.file_name().to_owned()))
        .collect::<nix::Result<_>>()?;
    Ok(names
        .into_iter()
        .filter(|name| ![c".", c".."].contains(&name.as_c_str()))
        .collect())
}

/// Fails if there is a mount below `dir`.
fn check_movable(dir: &OwnedFd, depth: usize) -> nix::Result<()> {
    for name in names_in(dir)? {
        match open_entry(dir, OsStr::from_bytes(name.to_bytes())) {
            Ok(_) if depth == MAX_DEPTH => return Err(Errno::ELOOP),
            Ok(below) => check_movable(&below, depth + 1)?,
            Err(Errno::ENOTDIR | Errno::ELOOP) => {}
            Err(cause) => return Err(cause),
        }
    }
    Ok(())
}

fn move_dir(from: &(OwnedFd, &OsStr), to: &(OwnedFd, &OsStr)) -> nix::Result<()> {
    let source = open_entry(&from.0, from.1)?;
    let status = fstat(&source)?;
    let mode = Mode::from_bits_truncate(status.st_mode);
    match mkdirat(&to.0, to.1, Mode::S_IRWXU) {
        Ok(()) | Err(Errno::EEXIST) => {}
        Err(cause) => return Err(cause),
    }
    let dest = open_entry(&to.0, to.1)?;
    fchmod(&source, mode | Mode::S_IRWXU)?;
    fchmod(&dest, mode | Mode::S_IRWXU)?;
    for name in names_in(&source)? {
        let name = OsStr::from_bytes(name.to_bytes());
        match renameat(&source, name, &dest, name) {
            Err(Errno::EXDEV | Errno::EACCES | Errno::ENOTEMPTY) => {
                let [source, dest] = [&source, &dest].map(|dir| {
                    dir.try_clone()
                        .map(|dir| (dir, name))
                        .map_err(|_| Errno::EMFILE)
                });
                move_dir(&source?, &dest?)?
            }
            moved => moved?,
        }
    }
    fchmod(&dest, mode)?;
    futimens(
        &dest,
        &TimeSpec::UTIME_OMIT,
        &TimeSpec::new(status.st_mtime, status.st_mtime_nsec),
    )?;
    unlinkat(&from.0, from.1, UnlinkatFlags::RemoveDir)
}
