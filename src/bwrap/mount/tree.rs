//! The new root while it is built.

use std::ffi::CStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use nix::errno::Errno;
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2};
use nix::sys::stat::{Mode, mkdirat};

use super::op::HostPath;
use crate::bwrap::failure::{During, Phase, SetupFailure};
use crate::plan::mount::{NO_DEVICES, NO_SUID};
use crate::sys::mount::{
    Depth, FileSystem, add_flags, attach, clone_tree, clone_tree_without,
    open_root_with_propagation, rebind, switch_root,
};
use crate::sys::open::open_in_root;
use crate::sys::status::Status;

/// The new root's directory in the staging tmpfs.
const ROOT: &CStr = c"newroot";
const OPEN_ATTEMPTS: usize = 1000;

pub(super) struct NewRoot {
    old_root: OwnedFd,
    /// A tmpfs on top of the old root. Host paths start below it, so it hides none, and nothing is made on the host.
    staging: OwnedFd,
    root: OwnedFd,
}

impl NewRoot {
    /// Starts as an empty directory. The host's later mounts still arrive in this mount namespace, and none leaves it.
    pub(super) fn create() -> Result<Self, SetupFailure> {
        let old_root = open_root_with_propagation(libc::MS_SLAVE).during(Phase::StopPropagation)?;
        Self::on_top_of(old_root).during(Phase::MakeRoot)
    }

    fn on_top_of(old_root: OwnedFd) -> nix::Result<Self> {
        let staging = FileSystem::open(c"tmpfs")?.mount(NO_SUID | NO_DEVICES)?;
        mkdirat(&staging, ROOT, Mode::from_bits_retain(0o755))?;
        attach(staging.as_fd(), old_root.as_fd(), c"")?;
        let root = rebind(open_in_root(staging.as_fd(), ROOT)?.as_fd(), 0)?;
        Ok(Self {
            old_root,
            staging,
            root,
        })
    }

    pub(super) fn root(&self) -> BorrowedFd<'_> {
        self.root.as_fd()
    }

    /// A writable directory outside the new root.
    pub(super) fn staging(&self) -> BorrowedFd<'_> {
        self.staging.as_fd()
    }

    /// To be called after a mount on the root, which the old descriptor does not see.
    pub(super) fn reopen_root(&mut self) -> nix::Result<()> {
        self.root = open_in_root(self.staging(), ROOT)?;
        Ok(())
    }

    /// Opens a host path, and tells whether it is a directory. Fails with ESTALE if it is not the expected inode.
    pub(super) fn open_source(&self, source: &HostPath) -> nix::Result<(OwnedFd, bool)> {
        let fd = match source.inode {
            None => open_following(self.old_root.as_fd(), &source.path, OFlag::empty())?,
            Some(_) => open_in_root(self.old_root.as_fd(), &source.path)?,
        };
        let status = Status::cached(fd.as_fd(), c"")?;
        if source
            .inode
            .is_some_and(|inode| inode != (status.device(), status.inode))
        {
            return Err(Errno::ESTALE);
        }
        Ok((fd, status.kind() == libc::S_IFDIR))
    }

    /// A detached copy of the mounts at `source`, which is open as `fd`, with `flags` added.
    pub(super) fn clone_source(
        &self,
        source: &HostPath,
        fd: BorrowedFd<'_>,
        flags: u64,
    ) -> nix::Result<OwnedFd> {
        let tree = if source.path.as_c_str() == c"/" {
            clone_tree_without(fd, self.staging())?
        } else {
            clone_tree(fd)?
        };
        add_flags(tree.as_fd(), flags, Depth::Recursive)?;
        Ok(tree)
    }

    pub(super) fn enter(self) -> Result<(), SetupFailure> {
        switch_root(self.root(), self.staging(), self.old_root.as_fd()).during(Phase::EnterRoot)
    }
}

/// Opens `path` with `root` in the place of `/`. Symlinks are followed, and none can lead out of it.
pub(super) fn open_following(
    root: BorrowedFd<'_>,
    path: &CStr,
    flags: OFlag,
) -> nix::Result<OwnedFd> {
    let how = OpenHow::new()
        .flags(flags | OFlag::O_PATH | OFlag::O_CLOEXEC)
        .resolve(ResolveFlag::RESOLVE_IN_ROOT | ResolveFlag::RESOLVE_NO_MAGICLINKS);
    for _ in 0..OPEN_ATTEMPTS {
        match openat2(root, path, how) {
            // A `..` fails if anything on the host was renamed or mounted meanwhile.
            Err(Errno::EAGAIN) => {}
            result => return result,
        }
    }
    Err(Errno::EAGAIN)
}
