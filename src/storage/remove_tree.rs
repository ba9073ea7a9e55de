//! Removes a tree that a command has written, whatever its modes and its depth, and follows no symlink in it.

use std::ffi::{CStr, CString};
use std::fs::{self, File};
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

/// Removes the directory `top`, which is open at `path`. What cannot be removed is left for a later sweep.
pub(crate) fn remove_tree(path: &Path, top: &File) {
    let mut removal = Removal {
        top: top.as_fd(),
        has_moved: true,
    };
    while std::mem::take(&mut removal.has_moved) {
        let _ = open_up(top.as_fd(), c".").map(|dir| removal.empty(dir, 0));
    }
    let _ = fs::remove_dir(path);
}

struct Removal<'a> {
    top: BorrowedFd<'a>,
    has_moved: bool,
}

impl Removal<'_> {
    fn empty(&mut self, mut dir: Dir, depth: usize) {
        let entries = dir
            .iter()
            .map_while(Result::ok)
            .filter(|entry| ![c".", c".."].contains(&entry.file_name()));
        let entries: Vec<(CString, _)> = entries
            .map(|entry| (entry.file_name().into(), entry.file_type()))
            .collect();
        for (name, kind) in entries {
            let remove = |flags| match unlinkat(&dir, name.as_c_str(), flags) {
                // Go, for one, leaves its directories read-only.
                Err(Errno::EACCES) => fchmod(&dir, Mode::S_IRWXU)
                    .and_then(|()| unlinkat(&dir, name.as_c_str(), flags)),
                result => result,
            };
            let is_dir = kind == Some(Type::Directory)
                || remove(UnlinkatFlags::NoRemoveDir) == Err(Errno::EISDIR);
            if is_dir && remove(UnlinkatFlags::RemoveDir).is_err() {
                let _ = self.clear(dir.as_fd(), &name, depth + 1);
                let _ = remove(UnlinkatFlags::RemoveDir);
            }
        }
    }

    fn clear(&mut self, parent: BorrowedFd<'_>, name: &CStr, depth: usize) -> nix::Result<()> {
        let dir = open_up(parent, name)?;
        if depth < MAX_DEPTH {
            self.empty(dir, depth);
        } else {
            fchmod(&dir, Mode::S_IRWXU)?;
            renameat(
                parent,
                name,
                self.top,
                format!("deep-{}", fstat(&dir)?.st_ino).as_str(),
            )?;
            self.has_moved = true;
        }
        Ok(())
    }
}

fn open_up(parent: BorrowedFd<'_>, name: &CStr) -> nix::Result<Dir> {
    Dir::openat(parent, name, DIRECTORY, Mode::empty()).or_else(|_| {
        let place = openat(parent, name, DIRECTORY | OFlag::O_PATH, Mode::empty())?;
        fs::set_permissions(by_descriptor(&place), fs::Permissions::from_mode(0o700))
            .map_err(|_| Errno::EACCES)?;
        Dir::openat(&place, c".", DIRECTORY, Mode::empty())
    })
}
