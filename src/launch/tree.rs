//! Builds the sandbox's file tree from mount operations, and moves into it. Nothing here allocates.

use std::ffi::{CStr, CString};
use std::io::Write;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use nix::errno::Errno;
use nix::fcntl::{OFlag, open, openat};
use nix::sys::stat::{Mode, SFlag, mkdirat, mknodat};
use nix::sys::statvfs::{FsFlags, fstatvfs};
use nix::unistd::{symlinkat, write};

use crate::plan::mount::{
    Action, Dest, EMPTY_DIR, EMPTY_FILE, Expect, Mount, NO_DEVICES, NO_SUID, QUEUES, READ_ONLY,
    Source,
};
use crate::plan::template::STAGING;
use crate::sys::mount::{
    Depth, FileSystem, Unmounted, add_flags, attach, clone_entry, clone_tree, clone_tree_without,
    create_file_system, open_root_with_propagation, rebind, switch_root,
};
use crate::sys::open::open_in_root;
use crate::sys::status::Status;

/// Where in the staging tmpfs the tree is built.
const ROOT: &CStr = c"newroot";
const POOL: &CStr = c"pool";
const COVERS: &CStr = c"covers";

/// Fails with ESTALE if `found` is not what the policy saw. Otherwise tells if it is a directory.
fn check_source(found: BorrowedFd<'_>, source: &Source) -> nix::Result<bool> {
    let status = Status::cached(found, c"")?;
    let kind = status.kind();
    let is_same = match source.expect {
        Expect::Inode { device, inode } => {
            kind != libc::S_IFLNK && (status.device(), status.inode) == (device, inode)
        }
        Expect::RegularFile => kind == libc::S_IFREG,
        Expect::NoSymlink => kind != libc::S_IFLNK,
    };
    if is_same {
        Ok(kind == libc::S_IFDIR)
    } else {
        Err(Errno::ESTALE)
    }
}

/// A tmpfs that holds the new root while it is built, and the empty file and directory that masks show.
///
/// It is mounted on top of the old root. Paths start below that, so it hides no source, and nothing is made on the host.
pub(super) struct Staging {
    old_root: OwnedFd,
    mount: OwnedFd,
}

impl Staging {
    pub(super) fn new() -> nix::Result<Self> {
        // A mount that the host makes later would otherwise arrive inside with its own, writable flags.
        let old_root = open_root_with_propagation(libc::MS_PRIVATE)?;
        let mount = FileSystem::open(c"tmpfs")?.mount(NO_SUID | NO_DEVICES)?;
        make_entry(mount.as_fd(), ROOT, true)?;
        make_entry(mount.as_fd(), POOL, true)?;
        make_entry(mount.as_fd(), QUEUES, true)?;
        make_entry(mount.as_fd(), COVERS, true)?;
        make_entry(mount.as_fd(), EMPTY_DIR, true)?;
        make_entry(mount.as_fd(), EMPTY_FILE, false)?;
        add_flags(mount.as_fd(), READ_ONLY, Depth::One)?;
        attach(mount.as_fd(), old_root.as_fd(), c"")?;
        Ok(Self { old_root, mount })
    }

    /// A detached mount of an empty, read-only directory or file.
    pub(super) fn empty_mount(&self, is_dir: bool) -> nix::Result<OwnedFd> {
        clone_tree(
            open_in_root(
                self.mount.as_fd(),
                if is_dir { EMPTY_DIR } else { EMPTY_FILE },
            )?
            .as_fd(),
        )
    }

    /// Opens a host path, and fails with ESTALE if it is not what the policy saw. Also tells if it is a directory.
    fn open_source(&self, source: &Source) -> nix::Result<(OwnedFd, bool)> {
        let fd = open_in_root(self.old_root.as_fd(), &source.path)?;
        let is_dir = check_source(fd.as_fd(), source)?;
        Ok((fd, is_dir))
    }

    fn clone_source(&self, source: &Source, flags: u64) -> nix::Result<(OwnedFd, bool)> {
        let (fd, is_dir) = self.open_source(source)?;
        let tree = if source.path.as_c_str() == c"/" {
            clone_tree_without(fd.as_fd(), self.mount.as_fd())?
        } else {
            clone_tree(fd.as_fd())?
        };
        add_flags(tree.as_fd(), flags, Depth::Recursive)?;
        Ok((tree, is_dir))
    }

    /// The overlay that many caches share. Only an attached mount can be a layer or be cloned, so both go in the staging tmpfs.
    fn pool(
        &self,
        home: Option<&Source>,
        empty: &[CString],
        writes: [&Source; 2],
        flags: u64,
    ) -> nix::Result<OwnedFd> {
        let skeleton = FileSystem::open(c"tmpfs")?.mount(flags)?;
        for dir in empty {
            mkdirat(&skeleton, dir.as_c_str(), Mode::S_IRWXU)?;
        }
        attach(skeleton.as_fd(), self.mount.as_fd(), POOL)?;
        let home = home.map(|home| self.open_source(home)).transpose()?;
        let lower = [
            if empty.is_empty() {
                None
            } else {
                Some(skeleton.as_fd())
            },
            home.as_ref().map(|(fd, _)| fd.as_fd()),
        ];
        let pool = self.overlay(lower.into_iter().flatten(), writes, flags)?;
        attach(pool.as_fd(), self.mount.as_fd(), POOL)?;
        Ok(pool)
    }

    fn overlay<'fd>(
        &self,
        lower: impl IntoIterator<Item = BorrowedFd<'fd>>,
        [upper, work]: [&Source; 2],
        flags: u64,
    ) -> nix::Result<OwnedFd> {
        let (overlay, upper, work) = (
            FileSystem::open(c"overlay")?,
            self.open_source(upper)?.0,
            self.open_source(work)?.0,
        );
        set_layers(&overlay, c"lowerdir", lower)?;
        set_layers(&overlay, c"upperdir", [upper.as_fd()])?;
        set_layers(&overlay, c"workdir", [work.as_fd()])?;
        overlay.set(c"userxattr", None)?;
        // Unmounting would sync the whole disk. A cache's writes can be lost, and an apply syncs a draft's.
        overlay.set(c"volatile", None)?;
        overlay.mount(flags)
    }
}

/// An overlay that cannot make its work directory, as on a full disk, is mounted read-only and reports no error.
fn read_only_fault(overlay: BorrowedFd<'_>) -> nix::Result<Option<Errno>> {
    let is_read_only = fstatvfs(overlay)?.flags().contains(FsFlags::ST_RDONLY);
    Ok(is_read_only.then_some(Errno::EROFS))
}

/// Layers are named by descriptor, so no byte of their paths can be read as a separator.
fn set_layers<'fd>(
    overlay: &FileSystem,
    key: &CStr,
    layers: impl IntoIterator<Item = BorrowedFd<'fd>>,
) -> nix::Result<()> {
    let mut names = [0u8; 64];
    let mut free = &mut names[..];
    for layer in layers {
        write!(free, ":/proc/self/fd/{}", layer.as_raw_fd()).map_err(|_| Errno::ENAMETOOLONG)?;
    }
    overlay.set(key, CStr::from_bytes_until_nul(&names[1..]).ok())
}

/// The tree under construction.
pub(super) struct Tree<'plan> {
    staging: Staging,
    root: Option<OwnedFd>,
    pool: Option<OwnedFd>,
    /// The tmpfs that holds the files of `Action::Cover`, and how many it has.
    covers: Option<(OwnedFd, u32)>,
    /// What `Action::KeepCovered` last kept.
    covered: Option<OwnedFd>,
    /// Steps come sorted, so most make their entry in the same directory as the last.
    last_dir: Option<(&'plan CStr, OwnedFd)>,
    /// And most take their source from the same directory of the host.
    last_source_dir: Option<(&'plan CStr, OwnedFd)>,
    /// File systems that were made ahead, each for the first step that asks for exactly that. They are not mounted
    /// yet, since mountinfo lists mounts by age and its readers take the last at a path for the one on top.
    created_ahead: [Option<(&'plan Action, Unmounted)>; 8],
    /// Why the last step's overlay failed and left its cache empty, or EROFS if it came up read-only.
    pub(super) overlay_fault: Option<Errno>,
}

impl<'plan> Tree<'plan> {
    pub(super) fn new() -> nix::Result<Self> {
        Staging::new().map(|staging| Self::with(staging, None))
    }

    /// The tree of a process that is in a copy of a template, whose root is already the sandbox's.
    pub(super) fn in_template() -> nix::Result<Self> {
        let old_root = open(c"/", OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?;
        let (root, mount) = (
            open_in_root(old_root.as_fd(), c"/")?,
            open_in_root(old_root.as_fd(), STAGING)?,
        );
        Ok(Self::with(Staging { old_root, mount }, Some(root)))
    }

    fn with(staging: Staging, root: Option<OwnedFd>) -> Self {
        Self {
            staging,
            root,
            pool: None,
            covers: None,
            covered: None,
            last_dir: None,
            last_source_dir: None,
            created_ahead: Default::default(),
            overlay_fault: None,
        }
    }

    /// One that fails is tried again, and reported, if a step asks for it.
    pub(super) fn create_ahead(&mut self, actions: &'plan [Action]) {
        for (ahead, action) in self.created_ahead.iter_mut().zip(actions) {
            if let Action::Fresh { kind, options, .. } = action {
                *ahead = create_file_system(kind, options)
                    .ok()
                    .map(|made| (action, made));
            }
        }
    }

    /// The IPC namespace's message queues. In the staging tmpfs they are unmounted with the old root, which saves a wait.
    pub(super) fn message_queues(&self) -> nix::Result<OwnedFd> {
        let queues = FileSystem::open(c"mqueue")?.mount(0)?;
        attach(queues.as_fd(), self.staging.mount.as_fd(), QUEUES)?;
        Ok(queues)
    }

    /// Carries out one step, and returns the mount that it made, if any.
    pub(super) fn apply(&mut self, step: &'plan Mount) -> nix::Result<Option<OwnedFd>> {
        match self.try_apply(step) {
            Err(Errno::ENOENT | Errno::EACCES) if step.optional => Ok(None),
            result => result,
        }
    }

    fn try_apply(&mut self, step: &'plan Mount) -> nix::Result<Option<OwnedFd>> {
        let (mount, is_dir) = match &step.action {
            Action::Bind { source, flags } => match &step.dest.create {
                Some((dir, name)) if source.path == step.dest.path => {
                    self.clone_entry(dir, name, source, *flags)?
                }
                _ => self.staging.clone_source(source, *flags)?,
            },
            Action::Fresh {
                kind,
                options,
                flags,
            } => {
                let mut slots = self.created_ahead.iter_mut();
                let file_system =
                    match slots.find_map(|slot| slot.take_if(|(made, _)| **made == step.action)) {
                        Some((_, made)) => made,
                        None => create_file_system(kind, options)?,
                    };
                (file_system.mount(*flags)?, true)
            }
            Action::Cache {
                lower,
                upper,
                work,
                flags,
            } => {
                let lower = self.staging.open_source(lower)?.0;
                match self.staging.overlay([lower.as_fd()], [upper, work], *flags) {
                    Ok(overlay) => {
                        self.overlay_fault = read_only_fault(overlay.as_fd())?;
                        (overlay, true)
                    }
                    Err(cause) => {
                        // EROFS would say that the host's files are there.
                        self.overlay_fault = Some(if cause == Errno::EROFS {
                            Errno::EIO
                        } else {
                            cause
                        });
                        self.staging.clone_source(upper, *flags)?
                    }
                }
            }
            Action::SharedOverlay {
                home,
                empty,
                upper,
                work,
                flags,
            } => {
                let pool = self
                    .staging
                    .pool(home.as_ref(), empty, [upper, work], *flags)?;
                self.overlay_fault = read_only_fault(pool.as_fd())?;
                self.pool = Some(pool);
                return Ok(None);
            }
            Action::FromSharedOverlay { path } => (
                clone_tree(
                    open_in_root(self.pool.as_ref().ok_or(Errno::EBADF)?.as_fd(), path)?.as_fd(),
                )?,
                true,
            ),
            Action::Mask { is_dir } => (self.staging.empty_mount(*is_dir)?, *is_dir),
            Action::Cover { content } => (self.file_mount(content)?, false),
            Action::Rebind { flags } => {
                self.last_dir = None;
                return rebind(self.open(&step.dest.path)?.as_fd(), *flags).map(Some);
            }
            Action::Draft { lower, upper, work } => {
                let lower = self.staging.open_source(lower)?.0;
                let overlay =
                    self.staging
                        .overlay([lower.as_fd()], [upper, work], NO_SUID | NO_DEVICES)?;
                read_only_fault(overlay.as_fd())?.map_or(Ok(()), Err)?;
                return attach(overlay.as_fd(), lower.as_fd(), c"").map(|()| None);
            }
            Action::InTemplate => return self.open(&step.dest.path).map(Some),
            Action::KeepCovered => {
                self.covered = Some(self.open(&step.dest.path)?);
                return Ok(None);
            }
            Action::FromCovered { path } => {
                let source =
                    open_in_root(self.covered.as_ref().ok_or(Errno::EBADF)?.as_fd(), path)?;
                (
                    clone_tree(source.as_fd())?,
                    Status::cached(source.as_fd(), c"")?.kind() == libc::S_IFDIR,
                )
            }
            Action::Seal => {
                return add_flags(self.open(&step.dest.path)?.as_fd(), READ_ONLY, Depth::One)
                    .map(|()| None);
            }
            Action::Dir { mode } => {
                let (dir, name) = self.place(&step.dest)?;
                return mkdirat(dir, name, Mode::from_bits_retain(*mode)).map(|()| None);
            }
            Action::File { mode, content } => {
                let (dir, name) = self.place(&step.dest)?;
                return write_new_file(dir, name, *mode, content).map(|()| None);
            }
            Action::Symlink { target } => {
                let (dir, name) = self.place(&step.dest)?;
                return symlinkat(target.as_c_str(), dir, name).map(|()| None);
            }
        };
        self.mount_at(&step.dest, mount.as_fd(), is_dir)?;
        Ok(Some(mount))
    }

    /// A detached, read-only mount of a new file. Only an attached mount can be cloned, so its tmpfs goes on the staging one.
    fn file_mount(&mut self, content: &[u8]) -> nix::Result<OwnedFd> {
        let (tmpfs, count) = match &mut self.covers {
            Some(covers) => covers,
            none => {
                let tmpfs = FileSystem::open(c"tmpfs")?.mount(NO_SUID | NO_DEVICES)?;
                attach(tmpfs.as_fd(), self.staging.mount.as_fd(), COVERS)?;
                none.insert((tmpfs, 0))
            }
        };
        *count += 1;
        let mut name = [0u8; 12];
        write!(&mut name[..], "{count}").map_err(|_| Errno::ENAMETOOLONG)?;
        let name = CStr::from_bytes_until_nul(&name).map_err(|_| Errno::ENAMETOOLONG)?;
        write_new_file(tmpfs.as_fd(), name, 0o444, content)?;
        let mount = clone_entry(tmpfs.as_fd(), name)?;
        add_flags(mount.as_fd(), READ_ONLY, Depth::One).map(|()| mount)
    }

    /// Clones the source, which is the entry `name` of the host's `dir`, without opening it first.
    fn clone_entry(
        &mut self,
        dir: &'plan CStr,
        name: &CStr,
        source: &Source,
        flags: u64,
    ) -> nix::Result<(OwnedFd, bool)> {
        let tree = clone_entry(
            open_once(
                &mut self.last_source_dir,
                self.staging.old_root.as_fd(),
                dir,
            )?,
            name,
        )?;
        let is_dir = check_source(tree.as_fd(), source)?;
        add_flags(tree.as_fd(), flags, Depth::Recursive)?;
        Ok((tree, is_dir))
    }

    fn mount_at(
        &mut self,
        dest: &'plan Dest,
        mount: BorrowedFd<'_>,
        is_dir: bool,
    ) -> nix::Result<()> {
        if dest.create.is_some() {
            let (dir, name) = self.place(dest)?;
            make_entry(dir, name, is_dir)?;
            return attach(mount, dir, name);
        }
        self.last_dir = None;
        if dest.path.as_c_str() != c"/" {
            return attach(mount, self.open(&dest.path)?.as_fd(), c"");
        }
        attach(mount, self.staging.mount.as_fd(), ROOT)?;
        self.root = Some(open_in_root(self.staging.mount.as_fd(), ROOT)?);
        Ok(())
    }

    fn root(&self) -> nix::Result<BorrowedFd<'_>> {
        self.root.as_ref().map(AsFd::as_fd).ok_or(Errno::EBADF)
    }

    fn open(&self, path: &CStr) -> nix::Result<OwnedFd> {
        open_in_root(self.root()?, path)
    }

    /// The directory in which `dest` is to be made, and its name there.
    fn place(&mut self, dest: &'plan Dest) -> nix::Result<(BorrowedFd<'_>, &'plan CStr)> {
        let (dir, name) = dest.create.as_ref().ok_or(Errno::EEXIST)?;
        Ok((
            open_once(
                &mut self.last_dir,
                self.root.as_ref().ok_or(Errno::EBADF)?.as_fd(),
                dir,
            )?,
            name,
        ))
    }

    /// Makes the tree this process's root, and lets go of the host's.
    pub(super) fn enter(self) -> nix::Result<()> {
        switch_root(
            self.root()?,
            self.staging.mount.as_fd(),
            self.staging.old_root.as_fd(),
        )
    }
}

/// Opens `dir` below `root`, unless it is the one that `last` holds.
fn open_once<'last, 'plan>(
    last: &'last mut Option<(&'plan CStr, OwnedFd)>,
    root: BorrowedFd<'_>,
    dir: &'plan CStr,
) -> nix::Result<BorrowedFd<'last>> {
    let opened = match last.take() {
        Some(last) if last.0 == dir => last,
        _ => (dir, open_in_root(root, dir)?),
    };
    Ok(last.insert(opened).1.as_fd())
}

fn make_entry(dir: BorrowedFd<'_>, name: &CStr, is_dir: bool) -> nix::Result<()> {
    if is_dir {
        mkdirat(dir, name, Mode::from_bits_retain(0o555))
    } else {
        mknodat(dir, name, SFlag::S_IFREG, Mode::from_bits_retain(0o444), 0)
    }
}

pub(super) fn write_new_file(
    dir: BorrowedFd<'_>,
    name: &CStr,
    mode: u32,
    content: &[u8],
) -> nix::Result<()> {
    let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
    let file = openat(dir, name, flags, Mode::from_bits_retain(mode))?;
    if write(&file, content)? == content.len() {
        Ok(())
    } else {
        Err(Errno::ENOSPC)
    }
}
