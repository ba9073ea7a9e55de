//! Carries out mount operations whose destinations the caller chose. Those may lie behind symlinks, which are followed
//! inside the new root, and may lack parents, which are made. A symlink is never the destination itself.

use std::ffi::{CStr, CString, OsStr, OsString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag, openat, readlink, readlinkat};
use nix::mount::{MsFlags, mount};
use nix::sys::stat::{FchmodatFlags, Mode, SFlag, fchmodat, fstat, mkdirat, mknodat};
use nix::unistd::{AccessFlags, UnlinkatFlags, faccessat, symlinkat, unlinkat};

use self::MountFailure::{Act, Create, MakeParents, Open, OpenSource, Write};
use super::write_all;
use crate::launch::tree::{Tree, fresh, open_following, rebind};
use crate::plan::mount::{Action, Dest, Mount, NO_DEVICES, NO_SUID, READ_ONLY, Source, Upper};
use crate::sys::by_descriptor;
use crate::sys::mount::{Depth, add_flags, attach, clone_tree};

#[derive(Debug)]
pub(crate) enum MountFailure {
    OpenSource(Errno),
    MakeParents(Errno),
    Create(Errno),
    Open(Errno),
    Write(Errno),
    /// The step's own call failed.
    Act(Errno),
    IsSymlink,
    NotDirectory,
    NotFile,
    NotSymlink,
    OtherTarget(OsString),
    /// Gives the place as the kernel names it.
    NotMountPoint(OsString),
    Overlay {
        options: String,
        cause: Errno,
    },
}

/// Its name on the stage, from its making until it is mounted.
const DATA_FILE: &CStr = c"bindfile";

pub(super) fn apply(tree: &mut Tree<'_>, index: usize, step: &Mount) -> Result<(), MountFailure> {
    let dest = &step.dest;
    match &step.action {
        Action::Bind { source, flags } => {
            let (fd, is_dir) = match tree.stage.open_source(source) {
                Err(Errno::ENOENT) if step.optional => return Ok(()),
                opened => opened.map_err(OpenSource)?,
            };
            let point = Location::find(tree, dest)?.into_mount_point(is_dir)?;
            point.attach(tree.stage.clone_opened(source, fd.as_fd(), *flags), tree)
        }
        Action::Fresh {
            kind,
            options,
            flags,
        } => Location::find(tree, dest)?
            .into_mount_point(true)?
            .attach(fresh(kind, options, *flags), tree),
        Action::Data {
            mode,
            content,
            flags,
        } => {
            let point = Location::find(tree, dest)?.into_mount_point(false)?;
            let stage = tree.stage.directory();
            let file = write_file(stage, DATA_FILE, *mode, content)?;
            let data = clone_tree(file.as_fd())
                .and_then(|data| add_flags(data.as_fd(), *flags, Depth::One).map(|()| data));
            point.attach(data, tree)?;
            unlinkat(
                tree.stage.directory(),
                DATA_FILE,
                UnlinkatFlags::NoRemoveDir,
            )
            .map_err(Act)
        }
        Action::Overlay { lower, upper } => {
            let point = Location::find(tree, dest)?.into_mount_point(true)?;
            overlay(tree, index, lower, upper, point.open().map_err(Create)?)?;
            tree.reopen_root().map_err(Act)
        }
        Action::Dir { mode } => Location::find(tree, dest)?.make_directory(*mode),
        Action::Copy { mode, content } => {
            let place = Location::find(tree, dest)?;
            write_file(place.dir.as_fd(), place.name, *mode, content).map(drop)
        }
        Action::Symlink { target } => Location::find(tree, dest)?.make_symlink(target),
        Action::Seal => Location::find(tree, dest)?.seal(),
        Action::Guard => Location::find(tree, dest)?.guard().map_err(Act),
        Action::Chmod { mode } => chmod(tree, &dest.path, *mode),
        Action::File { .. }
        | Action::Cache { .. }
        | Action::Pool { .. }
        | Action::Pooled { .. }
        | Action::Mask { .. }
        | Action::Rebind { .. } => Err(Act(Errno::EOPNOTSUPP)),
    }
}

/// A name in a directory of the new tree.
struct Location<'plan> {
    dir: OwnedFd,
    name: &'plan CStr,
}

impl<'plan> Location<'plan> {
    fn find(tree: &Tree<'_>, dest: &'plan Dest) -> Result<Self, MountFailure> {
        let root = tree.root().map_err(MakeParents)?;
        let (parent, name) = dest.create.as_ref().ok_or(Create(Errno::EEXIST))?;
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

    fn attach(&self, mount: nix::Result<OwnedFd>, tree: &mut Tree<'_>) -> Result<(), MountFailure> {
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

    fn seal(&self) -> Result<(), MountFailure> {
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

    fn guard(&self) -> nix::Result<()> {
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

fn chmod(tree: &Tree<'_>, path: &CStr, mode: u32) -> Result<(), MountFailure> {
    let path = if path.is_empty() { c"/" } else { path };
    let place = tree
        .root()
        .and_then(|root| open_following(root, path, OFlag::O_NOFOLLOW))
        .map_err(Open)?;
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
    tree: &Tree<'_>,
    index: usize,
    lower: &[Source],
    upper: &Upper,
    point: OwnedFd,
) -> Result<(), MountFailure> {
    let writable = match upper {
        Upper::None => None,
        Upper::Host { files, work } => {
            Some([files, work].map(|layer| tree.stage.open_source(layer).map(|(fd, _)| fd)))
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
        .map(|layer| tree.stage.open_source(layer).map(|(fd, _)| fd));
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

fn new_directory(tree: &Tree<'_>, name: &str) -> nix::Result<OwnedFd> {
    mkdirat(tree.stage.directory(), name, Mode::from_bits_retain(0o755))?;
    openat(
        tree.stage.directory(),
        name,
        OFlag::O_PATH | OFlag::O_CLOEXEC,
        Mode::empty(),
    )
}
