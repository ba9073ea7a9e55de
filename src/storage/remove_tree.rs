//! Removes a tree that a command has written, whatever its modes and its depth, and follows no symlink in it.

use std::ffi::{CStr, CString};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use nix::dir::{Dir, Type};
use nix::errno::Errno;
use nix::fcntl::{OFlag, openat, renameat};
use nix::sys::stat::{Mode, fchmod, fstat};
use nix::unistd::{UnlinkatFlags, unlinkat};

use crate::sys::by_descriptor;

/// Each level takes a descriptor and some stack, so what lies deeper is moved to the top and removed from there.
const MAX_DEPTH: usize = 32;
const DIRECTORY: OFlag = OFlag::O_DIRECTORY
    .union(OFlag::O_NOFOLLOW)
    .union(OFlag::O_CLOEXEC);

/// Removes the directory `top`, which is open at `path`. Skips an entry that cannot be removed, and fails at the end.
pub(super) fn remove_tree(path: &Path, top: &File) -> io::Result<()> {
    let mut remover = TreeRemover {
        top: top.as_fd(),
        needs_pass: true,
    };
    while remover.needs_pass {
        remover.needs_pass = false;
        if let Ok(dir) = force_open(top.as_fd(), c".") {
            remover.remove_entries(dir, 0);
        }
    }
    fs::remove_dir(path)
}

/// Removes a cgroup and those below it. The kernel refuses with EBUSY while one of them has a process.
pub(super) fn remove_cgroup(path: &Path) -> io::Result<()> {
    for entry in fs::read_dir(path)?.flatten() {
        if entry.file_type()?.is_dir() {
            remove_cgroup(&entry.path())?;
        }
    }
    fs::remove_dir(path)
}

struct TreeRemover<'a> {
    top: BorrowedFd<'a>,
    /// Set when a deep directory is moved to the top.
    needs_pass: bool,
}

impl TreeRemover<'_> {
    fn remove_entries(&mut self, mut dir: Dir, depth: usize) {
        let entries: Vec<(CString, _)> = dir
            .iter()
            .map_while(Result::ok)
            .filter(|entry| ![c".", c".."].contains(&entry.file_name()))
            .map(|entry| (entry.file_name().into(), entry.file_type()))
            .collect();
        for (name, kind) in entries {
            if kind != Some(Type::Directory) {
                // Not every file system reports the type, so this may still be a directory.
                if force_unlink(&dir, &name, UnlinkatFlags::NoRemoveDir) != Err(Errno::EISDIR) {
                    continue;
                }
            }
            if force_unlink(&dir, &name, UnlinkatFlags::RemoveDir).is_err() {
                let _ = self.empty_or_move(dir.as_fd(), &name, depth + 1);
                let _ = force_unlink(&dir, &name, UnlinkatFlags::RemoveDir);
            }
        }
    }

    fn empty_or_move(
        &mut self,
        parent: BorrowedFd<'_>,
        name: &CStr,
        depth: usize,
    ) -> nix::Result<()> {
        let dir = force_open(parent, name)?;
        if depth < MAX_DEPTH {
            self.remove_entries(dir, depth);
        } else {
            fchmod(&dir, Mode::S_IRWXU)?;
            let new_name = format!("deep-{}", fstat(&dir)?.st_ino);
            renameat(parent, name, self.top, new_name.as_str())?;
            self.needs_pass = true;
        }
        Ok(())
    }
}

/// Unlinks `name`, making `dir` writable if necessary. Go, for one, leaves its directories read-only.
fn force_unlink(dir: &Dir, name: &CStr, flags: UnlinkatFlags) -> nix::Result<()> {
    match unlinkat(dir, name, flags) {
        Err(Errno::EACCES) => {
            fchmod(dir, Mode::S_IRWXU)?;
            unlinkat(dir, name, flags)
        }
        result => result,
    }
}

/// Opens a directory, making it readable if necessary.
fn force_open(parent: BorrowedFd<'_>, name: &CStr) -> nix::Result<Dir> {
    if let Ok(dir) = Dir::openat(parent, name, DIRECTORY, Mode::empty()) {
        return Ok(dir);
    }
    let path_fd = openat(parent, name, DIRECTORY | OFlag::O_PATH, Mode::empty())?;
    fs::set_permissions(by_descriptor(&path_fd), fs::Permissions::from_mode(0o700))
        .map_err(|_| Errno::EACCES)?;
    Dir::openat(&path_fd, c".", DIRECTORY, Mode::empty())
}
