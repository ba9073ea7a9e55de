//! The operations that build a sandbox's file tree, as data that the cloned child can use without allocating.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub(crate) const READ_ONLY: u64 = libc::MOUNT_ATTR_RDONLY;
pub(crate) const NO_SUID: u64 = libc::MOUNT_ATTR_NOSUID;
pub(crate) const NO_DEVICES: u64 = libc::MOUNT_ATTR_NODEV;
pub(crate) const NO_EXEC: u64 = libc::MOUNT_ATTR_NOEXEC;

/// The entries of the staging tmpfs that a template has too: an empty directory and file, and a place for message queues.
pub(crate) const EMPTY_DIR: &CStr = c"dir";
pub(crate) const EMPTY_FILE: &CStr = c"file";
pub(crate) const QUEUES: &CStr = c"queues";

/// One step. Steps run in order, and the first one that mounts anything does so on `/`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Mount {
    pub(crate) dest: Dest,
    pub(crate) action: Action,
    /// A source or destination that has gone, or may not be entered, skips the step instead of failing it.
    pub(crate) optional: bool,
    /// Landlock rights to grant on the new mount.
    pub(crate) rights: u64,
    /// It is the sandbox's `/proc`, which a container may refuse.
    pub(crate) is_proc: bool,
    /// Hand the new mount's descriptor to the caller.
    pub(crate) export: bool,
    /// It makes a file system that a command can change or that belongs to its namespaces, so no two may share it.
    pub(crate) is_private: bool,
}

impl Mount {
    pub(crate) fn new(dest: Dest, action: Action) -> Self {
        Self {
            dest,
            action,
            optional: false,
            rights: 0,
            is_proc: false,
            export: false,
            is_private: false,
        }
    }
}

/// A path in the new root. It is absolute and has no symlink in it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Dest {
    pub(crate) path: CString,
    /// For a path that the step makes: its directory, which is on a private tmpfs, and its name there.
    pub(crate) create: Option<(CString, CString)>,
}

impl Dest {
    pub(crate) fn existing(path: &Path) -> Self {
        Self {
            path: c_path(path),
            create: None,
        }
    }

    pub(crate) fn created(path: &Path) -> Self {
        let create = path
            .parent()
            .zip(path.file_name())
            .map(|(dir, name)| (c_path(dir), c_path(name.as_ref())));
        Self {
            path: c_path(path),
            create,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Action {
    /// Shows a host path and the mounts below it, adding `flags` to each.
    Bind {
        source: Source,
        flags: u64,
    },
    /// Mounts a new file system.
    Fresh {
        kind: &'static CStr,
        options: Vec<(&'static CStr, Option<CString>)>,
        flags: u64,
    },
    /// Shows `lower` with every write going to `upper`; where an overlay cannot be had, shows `upper` alone.
    Cache {
        lower: Source,
        upper: Source,
        work: Source,
        flags: u64,
    },
    /// Makes one overlay for many caches, and shows it nowhere. Its lower layers are `home` and a tmpfs that holds the
    /// directories `empty`.
    SharedOverlay {
        home: Option<Source>,
        empty: Vec<CString>,
        upper: Source,
        work: Source,
        flags: u64,
    },
    /// Covers the host's `lower` with an overlay, so that every later bind of it or in it shows the draft.
    Draft {
        lower: Source,
        upper: Source,
        work: Source,
    },
    /// Shows one directory of that overlay.
    FromSharedOverlay {
        path: CString,
    },
    /// Covers the destination with an empty, read-only directory or file.
    Mask {
        is_dir: bool,
    },
    /// Covers the destination with a read-only file.
    Cover {
        content: Vec<u8>,
    },
    /// Mounts the destination on itself, adding `flags`.
    Rebind {
        flags: u64,
    },
    /// Makes the mount at the destination read-only, and leaves those below it alone.
    Seal,
    /// Mounts nothing, and stands for the template's mount at the destination.
    InTemplate,
    /// Keeps the template's mount at the destination within reach, for when the next step has covered it.
    KeepCovered,
    /// Shows the mounts at this path in the one that was kept.
    FromCovered {
        path: CString,
    },
    Dir {
        mode: u32,
    },
    File {
        mode: u32,
        content: Vec<u8>,
    },
    Symlink {
        target: CString,
    },
}

/// An absolute host path with no symlink in it, and what must still be there.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Source {
    pub(crate) path: CString,
    pub(crate) expect: Expect,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Expect {
    Inode {
        device: u64,
        inode: u64,
    },
    /// Editors save by rename, so a file may be another inode by now. Unlike a directory, it leads nowhere else.
    RegularFile,
    /// In a draft, whose inodes are its own and which may have changed the entry's type.
    NoSymlink,
}

/// Settings refuse NUL bytes and the kernel gives none, so the fallback, an empty path that every call refuses, is for
/// what cannot happen.
pub(crate) fn c_path(path: &Path) -> CString {
    CString::new(path.as_os_str().as_bytes()).unwrap_or_default()
}
