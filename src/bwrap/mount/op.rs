//! bwrap's mount operations. Unlike the library's, they take paths as the caller spelt them, symlinks included.

use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;

use crate::plan::mount::c_path;

pub(super) struct MountStep {
    pub(super) dest: Destination,
    pub(super) op: MountOp,
    /// A source that has gone skips the step instead of failing it.
    pub(super) optional: bool,
}

/// A path in the new root.
pub(super) struct Destination {
    pub(super) path: CString,
    pub(super) parent: CString,
    /// `.` for a path that ends in no name, which is then its own parent.
    pub(super) name: CString,
    /// The mode of any parent that has to be made.
    pub(super) parent_mode: u32,
}

impl Destination {
    pub(super) fn new(path: &OsStr, parent_mode: u32) -> Self {
        let mut names: Vec<_> = path
            .as_bytes()
            .split(|byte| *byte == b'/')
            .filter(|name| !name.is_empty())
            .collect();
        let name = names.pop_if(|name| *name != b"..").unwrap_or(b".");
        let parent = [b"/", &*names.join(&b'/')].concat();
        let [parent, name] = [&parent, name].map(|bytes| c_path(OsStr::from_bytes(bytes).as_ref()));
        Self {
            path: c_path(path.as_ref()),
            parent,
            name,
            parent_mode,
        }
    }
}

pub(super) enum MountOp {
    /// Binds a host path and the mounts below it, adding `flags` to each.
    Bind {
        source: HostPath,
        flags: u64,
    },
    /// Mounts a new file system.
    NewFileSystem {
        kind: &'static CStr,
        options: Vec<(&'static CStr, Option<CString>)>,
        flags: u64,
    },
    /// Mounts a file that has no other name.
    Data {
        mode: u32,
        content: nix::Result<Vec<u8>>,
        flags: u64,
    },
    /// Mounts the union of the layers, which come topmost first.
    Overlay {
        lower: Vec<HostPath>,
        upper: Upper,
    },
    Dir {
        mode: u32,
    },
    /// Writes a file that may exist already.
    Copy {
        mode: u32,
        content: nix::Result<Vec<u8>>,
    },
    Symlink {
        target: CString,
    },
    /// Makes the mount at the destination read-only, and leaves those below it alone.
    RemountReadOnly,
    /// Binds the destination read-only on itself, if it exists and could be written.
    ReadOnlyIfWritable,
    Chmod {
        mode: u32,
    },
}

/// The layer of an overlay that takes the writes.
pub(super) enum Upper {
    None,
    Temporary,
    Host { files: HostPath, work: HostPath },
}

pub(super) struct HostPath {
    pub(super) path: CString,
    /// For the path of a descriptor: the device and inode that must still be there. No symlink is followed to it.
    pub(super) inode: Option<(u64, u64)>,
}
