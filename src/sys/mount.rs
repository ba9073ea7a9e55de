//! The mount API that works on descriptors.

use std::ffi::{CStr, CString, c_uint};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::ptr;

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, openat};
use nix::mount::{MntFlags, umount2};
use nix::sys::stat::Mode;
use nix::unistd::{chdir, fchdir, pivot_root};

use super::fd::new_fd;

/// Copies the mounts at `place` into a detached tree.
pub(crate) fn clone_tree(place: BorrowedFd<'_>) -> nix::Result<OwnedFd> {
    clone_entry(place, c"")
}

/// The same for the entry `name` of `dir`. A symlink there is not followed.
pub(crate) fn clone_entry(dir: BorrowedFd<'_>, name: &CStr) -> nix::Result<OwnedFd> {
    let lookup = libc::AT_RECURSIVE
        | libc::AT_EMPTY_PATH
        | libc::AT_SYMLINK_NOFOLLOW
        | libc::AT_NO_AUTOMOUNT;
    let flags = libc::OPEN_TREE_CLONE | libc::OPEN_TREE_CLOEXEC | lookup as c_uint;
    // SAFETY: the only pointer is `name`, which ends in NUL and is only read, and the result is a new descriptor.
    unsafe {
        new_fd(libc::syscall(
            libc::SYS_open_tree,
            dir.as_raw_fd(),
            name.as_ptr(),
            flags,
        ))
    }
}

/// Mounts `tree` on the entry `name` of `dir`, or on `dir` itself if `name` is empty. No symlink is followed.
pub(crate) fn attach(tree: BorrowedFd<'_>, dir: BorrowedFd<'_>, name: &CStr) -> nix::Result<()> {
    const BOTH_MAY_BE_EMPTY: c_uint = 0x04 | 0x40;
    // SAFETY: both strings end in NUL, outlive the call and are only read.
    let result = unsafe {
        libc::syscall(
            libc::SYS_move_mount,
            tree.as_raw_fd(),
            c"".as_ptr(),
            dir.as_raw_fd(),
            name.as_ptr(),
            BOTH_MAY_BE_EMPTY,
        )
    };
    Errno::result(result).map(drop)
}

/// Whether a change reaches the mounts below.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Depth {
    One,
    Recursive,
}

/// Adds `MOUNT_ATTR_*` flags to the mount at `mount`.
pub(crate) fn add_flags(mount: BorrowedFd<'_>, flags: u64, depth: Depth) -> nix::Result<()> {
    set_attributes(mount, [flags, 0, 0, 0], depth)
}

/// Sets the propagation type, such as `MS_PRIVATE`.
pub(crate) fn set_propagation(
    mount: BorrowedFd<'_>,
    propagation: u64,
    depth: Depth,
) -> nix::Result<()> {
    set_attributes(mount, [0, 0, propagation, 0], depth)
}

fn set_attributes(mount: BorrowedFd<'_>, attributes: [u64; 4], depth: Depth) -> nix::Result<()> {
    let flags = libc::AT_EMPTY_PATH
        | if depth == Depth::Recursive {
            libc::AT_RECURSIVE
        } else {
            0
        };
    let size = size_of_val(&attributes);
    // SAFETY: four words are a `mount_attr`, which the kernel only reads, as it does the empty path.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            mount.as_raw_fd(),
            c"".as_ptr(),
            flags,
            attributes.as_ptr(),
            size,
        )
    };
    Errno::result(result).map(drop)
}

/// Sets the propagation type of every mount in this mount namespace, and returns its root.
pub(crate) fn open_root_with_propagation(propagation: u64) -> nix::Result<OwnedFd> {
    let root = openat(
        AT_FDCWD,
        c"/",
        OFlag::O_PATH | OFlag::O_CLOEXEC,
        Mode::empty(),
    )?;
    set_propagation(root.as_fd(), propagation, Depth::Recursive)?;
    Ok(root)
}

/// Like `clone_tree`, but leaves out the mount `skipped`, which ends up private.
pub(crate) fn clone_tree_without(
    place: BorrowedFd<'_>,
    skipped: BorrowedFd<'_>,
) -> nix::Result<OwnedFd> {
    set_propagation(skipped, libc::MS_UNBINDABLE, Depth::One)?;
    let tree = clone_tree(place)?;
    set_propagation(skipped, libc::MS_PRIVATE, Depth::One)?;
    Ok(tree)
}

/// Mounts `place` on itself with more flags.
pub(crate) fn rebind(place: BorrowedFd<'_>, flags: u64) -> nix::Result<OwnedFd> {
    let tree = clone_tree(place)?;
    if flags != 0 {
        add_flags(tree.as_fd(), flags, Depth::Recursive)?;
    }
    attach(tree.as_fd(), place, c"")?;
    Ok(tree)
}

/// Makes `new_root` this process's root and unmounts the old one. It lies in `staging`, a mount on top of `old_root`.
pub(crate) fn switch_root(
    new_root: BorrowedFd<'_>,
    staging: BorrowedFd<'_>,
    old_root: BorrowedFd<'_>,
) -> nix::Result<()> {
    // Unmounting takes the topmost mount at a path, so `staging` must not stay on top of the old root.
    attach(staging, old_root, c"proc")?;
    fchdir(new_root)?;
    pivot_root(c".", c".")?;
    umount2(c".", MntFlags::MNT_DETACH)?;
    chdir(c"/")
}

/// Creates a file system of type `kind`. An option without a value is a flag.
pub(crate) fn create_file_system(
    kind: &CStr,
    options: &[(&CStr, Option<CString>)],
) -> nix::Result<Unmounted> {
    let file_system = FileSystem::open(kind)?;
    for (key, value) in options {
        file_system.set(key, value.as_deref())?;
    }
    file_system.create()
}

/// A file system that is being configured.
pub(crate) struct FileSystem(OwnedFd);

impl FileSystem {
    pub(crate) fn open(kind: &CStr) -> nix::Result<Self> {
        const FSOPEN_CLOEXEC: c_uint = 1;
        // SAFETY: `kind` ends in NUL and is only read, and the result is a new descriptor.
        let file_system = Self(unsafe {
            new_fd(libc::syscall(
                libc::SYS_fsopen,
                kind.as_ptr(),
                FSOPEN_CLOEXEC,
            ))
        }?);
        // `df` and `mount` print the source.
        file_system.set(c"source", Some(kind))?;
        Ok(file_system)
    }

    /// Sets an option; one without a value is a flag.
    pub(crate) fn set(&self, key: &CStr, value: Option<&CStr>) -> nix::Result<()> {
        const SET_FLAG: c_uint = 0;
        const SET_STRING: c_uint = 1;
        self.configure(
            if value.is_some() {
                SET_STRING
            } else {
                SET_FLAG
            },
            Some(key),
            value,
        )
    }

    /// Creates it as a detached mount with these `MOUNT_ATTR_*` flags.
    pub(crate) fn mount(self, flags: u64) -> nix::Result<OwnedFd> {
        self.create()?.mount(flags)
    }

    pub(crate) fn create(self) -> nix::Result<Unmounted> {
        const CREATE: c_uint = 6;
        self.configure(CREATE, None, None)
            .map(|()| Unmounted(self.0))
    }

    fn configure(
        &self,
        command: c_uint,
        key: Option<&CStr>,
        value: Option<&CStr>,
    ) -> nix::Result<()> {
        let [key, value] = [key, value].map(|text| text.map_or(ptr::null(), CStr::as_ptr));
        // SAFETY: each pointer is null or a string that ends in NUL, outlives the call and is only read.
        Errno::result(unsafe {
            libc::syscall(
                libc::SYS_fsconfig,
                self.0.as_raw_fd(),
                command,
                key,
                value,
                0,
            )
        })
        .map(drop)
    }
}

/// A file system that exists, and has no mount yet.
pub(crate) struct Unmounted(OwnedFd);

impl Unmounted {
    pub(crate) fn mount(self, flags: u64) -> nix::Result<OwnedFd> {
        const FSMOUNT_CLOEXEC: c_uint = 1;
        // SAFETY: no argument is a pointer, and the result is a new descriptor.
        unsafe {
            new_fd(libc::syscall(
                libc::SYS_fsmount,
                self.0.as_raw_fd(),
                FSMOUNT_CLOEXEC,
                flags as c_uint,
            ))
        }
    }
}
