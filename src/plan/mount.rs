//! The operations that build a sandbox's file tree, as data that the launch child can use without allocating.

#![cfg_attr(
    not(feature = "cli"),
    allow(dead_code, reason = "some of it serves only the `bwrap` command line")
)]

use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub(crate) const READ_ONLY: u64 = libc::MOUNT_ATTR_RDONLY;
pub(crate) const NO_SUID: u64 = libc::MOUNT_ATTR_NOSUID;
pub(crate) const NO_DEVICES: u64 = libc::MOUNT_ATTR_NODEV;
pub(crate) const NO_EXEC: u64 = libc::MOUNT_ATTR_NOEXEC;

/// One step. Steps run in order, and the first one that mounts anything does so on `/`.
#[derive(Debug, PartialEq)]
pub(crate) struct Mount {
    pub(crate) dest: Dest,
    pub(crate) action: Action,
    /// A source or destination that has gone, or may not be entered, skips the step instead of failing it.
    pub(crate) optional: bool,
    /// Landlock rights to grant on the new mount.
    pub(crate) rights: u64,
    /// Hand the new mount's descriptor to the caller.
    pub(crate) export: bool,
}

impl Mount {
    pub(crate) fn new(dest: Dest, action: Action) -> Self {
        Self {
            dest,
            action,
            optional: false,
            rights: 0,
            export: false,
        }
    }
}

/// A path in the new root. A policy's is absolute and has no symlink in it.
#[derive(Debug, PartialEq)]
pub(crate) struct Dest {
    pub(crate) path: CString,
    /// For a path that the step makes: its directory, which is on a private tmpfs, and its name there.
    pub(crate) create: Option<(CString, CString)>,
    /// For the `bwrap` command line, which makes missing parents too.
    pub(crate) parent_mode: u32,
}

impl Dest {
    pub(crate) fn existing(path: &Path) -> Self {
        Self {
            path: c_path(path),
            create: None,
            parent_mode: 0,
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
            parent_mode: 0,
        }
    }

    /// A path as the caller of the `bwrap` command line spelt it. One that ends in no name is its own directory.
    pub(crate) fn anywhere(path: &OsStr, parent_mode: u32) -> Self {
        let mut names: Vec<_> = path
            .as_bytes()
            .split(|byte| *byte == b'/')
            .filter(|name| !name.is_empty())
            .collect();
        let name = names.pop_if(|name| *name != b"..").unwrap_or(b".");
        let dir = [b"/", &*names.join(&b'/')].concat();
        let [dir, name] = [&dir, name].map(|bytes| c_path(OsStr::from_bytes(bytes).as_ref()));
        Self {
            path: c_path(path.as_ref()),
            create: Some((dir, name)),
            parent_mode,
        }
    }
}

#[derive(Debug, PartialEq)]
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
    Pool {
        home: Option<Source>,
        empty: Vec<CString>,
        upper: Source,
        work: Source,
        flags: u64,
    },
    /// Shows one directory of that overlay.
    Pooled {
        path: CString,
    },
    /// Covers the destination with an empty, read-only directory or file.
    Mask {
        is_dir: bool,
    },
    /// Mounts the destination on itself, adding `flags`.
    Rebind {
        flags: u64,
    },
    /// Makes the mount at the destination read-only, and leaves those below it alone.
    Seal,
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
    /// Writes a file that may exist already. This and the rest are for the `bwrap` command line alone.
    Copy {
        mode: u32,
        content: nix::Result<Vec<u8>>,
    },
    /// Mounts a file that has no other name.
    Data {
        mode: u32,
        content: nix::Result<Vec<u8>>,
        flags: u64,
    },
    /// Shows the union of the layers, which come topmost first.
    Overlay {
        lower: Vec<Source>,
        upper: Upper,
    },
    /// Makes the destination read-only if it exists and could be written.
    Guard,
    Chmod {
        mode: u32,
    },
}

/// The layer of an overlay that takes the writes.
#[derive(Debug, PartialEq)]
pub(crate) enum Upper {
    None,
    Temporary,
    Host { files: Source, work: Source },
}

/// An absolute host path with no symlink in it, and what must still be there.
#[derive(Debug, PartialEq)]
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
    /// No policy judged it, so symlinks are followed too.
    Anything,
}

/// Settings refuse NUL bytes and the kernel gives none, so the fallback, an empty path that every call refuses, is for
/// what cannot happen.
pub(crate) fn c_path(path: &Path) -> CString {
    CString::new(path.as_os_str().as_bytes()).unwrap_or_default()
}
