//! Carries out mount operations whose destinations the caller chose. Those may lie behind symlinks, which are followed
//! inside the new root, and may lack parents, which are made. A symlink is never the destination itself.

use std::ffi::{CStr, CString, OsStr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag, openat, readlink, readlinkat};
use nix::mount::{MsFlags, mount};
use nix::sys::stat::{FchmodatFlags, Mode, SFlag, fchmodat, fstat, mkdirat, mknodat};
use nix::unistd::{AccessFlags, UnlinkatFlags, faccessat, symlinkat, unlinkat};

use super::failure::MountFailure::{self, Act, Create, MakeParents, Open, OpenSource, Write};
use super::op::{Destination, HostPath, MountOp, MountStep, Upper};
use super::tree::{NewRoot, open_following};
use crate::bwrap::fd::write_all;
use crate::plan::mount::{NO_DEVICES, NO_SUID, READ_ONLY};
use crate::sys::by_descriptor;
use crate::sys::mount::{Depth, add_flags, attach, clone_tree, create_file_system, rebind};

/// The name of a `--bind-data` file in the staging tmpfs, until it is mounted.
const DATA_FILE: &CStr = c"bindfile";

pub(super) fn apply(
    tree: &mut NewRoot,
    index: usize,
    step: &MountStep,
) -> Result<(), MountFailure> {
    let dest = &step.dest;
    match &step.op {
        MountOp::Bind { source, flags } => {
            let (fd, is_dir) = match tree.open_source(source) {
                Err(Errno::ENOENT) if step.optional => return Ok(()),
                opened => opened.map_err(OpenSource)?,
            };
            let point = Location::find(tree, dest)?.into_mount_point(is_dir)?;
            point.attach(tree.clone_source(source, fd.as_fd(), *flags), tree)
        }
        MountOp::NewFileSystem {
            kind,
            options,
            flags,
        } => Location::find(tree, dest)?.into_mount_point(true)?.attach(
            create_file_system(kind, options).and_then(|made| made.mount(*flags)),
            tree,
        ),
        MountOp::Data {
            mode,
            content,
            flags,
        } => {
            let point = Location::find(tree, dest)?.into_mount_point(false)?;
            let staging = tree.staging();
            let file = write_file(staging, DATA_FILE, *mode, content)?;
            let data = clone_tree(file.as_fd())
                .and_then(|data| add_flags(data.as_fd(), *flags, Depth::One).map(|()| data));
            point.attach(data, tree)?;
            unlinkat(tree.staging(), DATA_FILE, UnlinkatFlags::NoRemoveDir).map_err(Act)
        }
        MountOp::Overlay { lower, upper } => {
            let point = Location::find(tree, dest)?.into_mount_point(true)?;
            overlay(tree, index, lower, upper, point.open().map_err(Create)?)?;
            tree.reopen_root().map_err(Act)
        }
        MountOp::Dir { mode } => Location::find(tree, dest)?.make_directory(*mode),
        MountOp::Copy { mode, content } => {
            let place = Location::find(tree, dest)?;
            write_file(place.dir.as_fd(), place.name, *mode, content).map(drop)
        }
        MountOp::Symlink { target } => Location::find(tree, dest)?.make_symlink(target),
        MountOp::RemountReadOnly => Location::find(tree, dest)?.remount_read_only(),
        MountOp::ReadOnlyIfWritable => Location::find(tree, dest)?
            .bind_read_only_if_writable()
            .map_err(Act),
        MountOp::Chmod { mode } => chmod(tree, &dest.path, *mode),
    }
}

/// A name in a directory of the new tree.
struct Location<'step> {
    dir: OwnedFd,
    name: &'step CStr,
}

impl<'step> Location<'step> {
    fn find(tree: &NewRoot, dest: &'step Destination) -> Result<Self, MountFailure> {
        let (root, parent, name) = (tree.root(), &dest.parent, &dest.name);
        let dir = open_following(root, parent, OFlag::O_DIRECTORY)
            .or_else(|_| make_parents(root, parent, dest.parent_mode));
        Ok(Self {
            dir: dir.map_err(MakeParents)?,
            name,
        })
    }

    fn open(&self) -> nix::Result<OwnedFd> {
        openat(
            &self.dir,
            self.name,
            OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC,
            Mode::empty(),
        )
    }

    /// The type of what is there, as `S_IF*`.
    fn kind(&self) -> Result<u32, MountFailure> {
        self.open()
            .and_then(fstat)
            .map(|status| status.st_mode & libc::S_IFMT)
            .map_err(Create)
    }

    fn make_directory(&self, mode: u32) -> Result<(), MountFailure> {
        match mkdirat(&self.dir, self.name, Mode::from_bits_retain(mode)) {
            Err(Errno::EEXIST) if self.kind()? == libc::S_IFDIR => Ok(()),
            Err(Errno::EEXIST) => Err(MountFailure::NotDirectory),
            made => made.map_err(Create),
        }
    }

    fn into_mount_point(self, is_dir: bool) -> Result<Self, MountFailure> {
        let made = if is_dir {
            mkdirat(&self.dir, self.name, Mode::from_bits_retain(0o755))
        } else {
            mknodat(
                &self.dir,
                self.name,
                SFlag::S_IFREG,
                Mode::from_bits_retain(0o444),
                0,
            )
        };
        match made {
            Err(Errno::EEXIST) => match self.kind()? {
                libc::S_IFLNK => Err(MountFailure::IsSymlink),
                libc::S_IFDIR if !is_dir => Err(MountFailure::NotFile),
                kind if is_dir && kind != libc::S_IFDIR => Err(MountFailure::NotDirectory),
                _ => Ok(self),
            },
            made => made.map(|()| self).map_err(Create),
        }
    }

    fn attach(&self, mount: nix::Result<OwnedFd>, tree: &mut NewRoot) -> Result<(), MountFailure> {
        attach(mount.map_err(Act)?.as_fd(), self.dir.as_fd(), self.name).map_err(Act)?;
        // Only this name can be the root, and a descriptor does not see what is mounted on it later.
        if self.name == c"." {
            tree.reopen_root().map_err(Act)
        } else {
            Ok(())
        }
    }

    fn make_symlink(&self, target: &CStr) -> Result<(), MountFailure> {
        match symlinkat(target, &self.dir, self.name) {
            Err(Errno::EEXIST) => match readlinkat(&self.dir, self.name) {
                Ok(existing) if existing.as_bytes() == target.to_bytes() => Ok(()),
                Ok(existing) => Err(MountFailure::OtherTarget(existing)),
                Err(Errno::EINVAL) => Err(MountFailure::NotSymlink),
                Err(cause) => Err(Act(cause)),
            },
            made => made.map_err(Act),
        }
    }

    fn remount_read_only(&self) -> Result<(), MountFailure> {
        if self.kind()? == libc::S_IFLNK {
            return Err(MountFailure::IsSymlink);
        }
        let place = self.open().map_err(Create)?;
        add_flags(place.as_fd(), READ_ONLY | NO_SUID | NO_DEVICES, Depth::One).map_err(|cause| {
            match cause {
                Errno::EINVAL => readlink(by_descriptor(&place).as_str())
                    .map_or(Act(cause), MountFailure::NotMountPoint),
                _ => Act(cause),
            }
        })
    }

    fn bind_read_only_if_writable(&self) -> nix::Result<()> {
        match faccessat(&self.dir, self.name, AccessFlags::W_OK, AtFlags::empty()) {
            Err(Errno::ENOENT | Errno::EACCES | Errno::EROFS) => Ok(()),
            writable => writable
                .and_then(|()| rebind(self.open()?.as_fd(), READ_ONLY | NO_SUID | NO_DEVICES))
                .map(drop),
        }
    }
}

/// Makes what is missing of `path`. Each directory is opened from the root, so that no symlink leads out of it.
fn make_parents(root: BorrowedFd<'_>, path: &CStr, mode: u32) -> nix::Result<OwnedFd> {
    let mut dir = open_following(root, c"/", OFlag::O_DIRECTORY)?;
    let mut walked = Vec::new();
    for name in path
        .to_bytes()
        .split(|byte| *byte == b'/')
        .filter(|name| !name.is_empty())
    {
        match mkdirat(&dir, OsStr::from_bytes(name), Mode::from_bits_retain(mode)) {
            Ok(()) | Err(Errno::EEXIST) => walked.extend([b"/", name].concat()),
            Err(cause) => return Err(cause),
        }
        dir = open_following(
            root,
            &CString::new(walked.clone()).map_err(|_| Errno::EINVAL)?,
            OFlag::O_DIRECTORY,
        )?;
    }
    Ok(dir)
}

fn write_file(
    dir: BorrowedFd<'_>,
    name: &CStr,
    mode: u32,
    content: &nix::Result<Vec<u8>>,
) -> Result<OwnedFd, MountFailure> {
    let flags = OFlag::O_WRONLY
        | OFlag::O_CREAT
        | OFlag::O_TRUNC
        | OFlag::O_NOCTTY
        | OFlag::O_NOFOLLOW
        | OFlag::O_CLOEXEC;
    let file = openat(dir, name, flags, Mode::from_bits_retain(mode)).map_err(Create)?;
    write_all(&file, content.as_ref().map_err(|cause| Write(*cause))?).map_err(Write)?;
    Ok(file)
}

fn chmod(tree: &NewRoot, path: &CStr, mode: u32) -> Result<(), MountFailure> {
    let path = if path.is_empty() { c"/" } else { path };
    let place = open_following(tree.root(), path, OFlag::O_NOFOLLOW).map_err(Open)?;
    if fstat(&place).map_err(Open)?.st_mode & libc::S_IFMT == libc::S_IFLNK {
        return Err(Act(Errno::EOPNOTSUPP));
    }
    let mode = Mode::from_bits_retain(mode);
    fchmodat(
        AT_FDCWD,
        by_descriptor(&place).as_str(),
        mode,
        FchmodatFlags::FollowSymlink,
    )
    .map_err(Act)
}

/// Uses the old mount call, since before Linux 6.8 the new one takes too short an option for more than a few layers.
fn overlay(
    tree: &NewRoot,
    index: usize,
    lower: &[HostPath],
    upper: &Upper,
    point: OwnedFd,
) -> Result<(), MountFailure> {
    let writable = match upper {
        Upper::None => None,
        Upper::Host { files, work } => {
            Some([files, work].map(|layer| tree.open_source(layer).map(|(fd, _)| fd)))
        }
        Upper::Temporary => {
            Some(["upper", "work"].map(|role| new_directory(tree, &format!("{role}-{index}"))))
        }
    };
    let writable = writable
        .map(|[files, work]| Ok([files?, work?]))
        .transpose()
        .map_err(OpenSource)?;
    let lower = lower
        .iter()
        .map(|layer| tree.open_source(layer).map(|(fd, _)| fd));
    let lower = lower.collect::<nix::Result<Vec<_>>>().map_err(OpenSource)?;
    let options = format!(
        "{}lowerdir={},userxattr",
        writable.as_ref().map_or_else(String::new, |[files, work]| {
            format!(
                "upperdir={},workdir={},",
                by_descriptor(files),
                by_descriptor(work)
            )
        }),
        lower
            .iter()
            .map(by_descriptor)
            .collect::<Vec<_>>()
            .join(":"),
    );
    // The kernel would cut longer options short, and with them the list of layers.
    let mounted = if options.len() < 4096 {
        let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
        mount(
            Some("overlay"),
            by_descriptor(&point).as_str(),
            Some("overlay"),
            flags,
            Some(options.as_str()),
        )
    } else {
        Err(Errno::E2BIG)
    };
    mounted.map_err(|cause| MountFailure::Overlay { options, cause })
}

fn new_directory(tree: &NewRoot, name: &str) -> nix::Result<OwnedFd> {
    mkdirat(tree.staging(), name, Mode::from_bits_retain(0o755))?;
    openat(
        tree.staging(),
        name,
        OFlag::O_PATH | OFlag::O_CLOEXEC,
        Mode::empty(),
    )
}
