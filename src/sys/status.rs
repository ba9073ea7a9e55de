//! What the kernel already knows about a file. Asking a network file system's server could wait for good.

use std::ffi::CStr;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::{Duration, SystemTime};

use nix::errno::Errno;

const AT_STATX_FORCE_SYNC: libc::c_int = 0x2000;
const AT_STATX_DONT_SYNC: libc::c_int = 0x4000;
const STATX_BASIC_STATS: u32 = 0x7ff;
const STATX_BTIME: u32 = 0x800;
const STATX_ATTR_MOUNT_ROOT: u64 = 0x2000;

/// The kernel's `struct statx`, which libc does not give on musl.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Status {
    mask: u32,
    _block_size: u32,
    attributes: u64,
    pub(crate) links: u32,
    pub(crate) owner: u32,
    _group: u32,
    pub(crate) mode: u16,
    pub(crate) inode: u64,
    pub(crate) size: u64,
    _blocks_to_access_time: [u64; 4],
    born: Timestamp,
    changed: Timestamp,
    _modified_and_node: [u64; 3],
    device: [u32; 2],
    _rest: [u64; 14],
}

const _: () = assert!(size_of::<Status>() == 256);

#[derive(Default)]
#[repr(C)]
struct Timestamp {
    seconds: i64,
    nanoseconds: u32,
}

impl Timestamp {
    fn time(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::new(self.seconds.max(0) as u64, self.nanoseconds)
    }
}

impl Status {
    /// Of `path` below `dir`, or of `dir` itself if `path` is empty. A final symlink is not followed.
    pub(crate) fn cached(dir: BorrowedFd<'_>, path: &CStr) -> nix::Result<Self> {
        Self::read(dir, path, AT_STATX_DONT_SYNC)
    }

    /// The same, but from the server. Only a helper process may risk that.
    pub(super) fn fresh(dir: BorrowedFd<'_>, path: &CStr) -> nix::Result<Self> {
        Self::read(dir, path, AT_STATX_FORCE_SYNC)
    }

    fn read(dir: BorrowedFd<'_>, path: &CStr, sync: libc::c_int) -> nix::Result<Self> {
        let flags = libc::AT_EMPTY_PATH | libc::AT_SYMLINK_NOFOLLOW | libc::AT_NO_AUTOMOUNT | sync;
        let (mut status, wanted) = (Self::default(), STATX_BASIC_STATS | STATX_BTIME);
        // SAFETY: `path` ends in NUL and is only read; `status` has the 256 bytes that the kernel writes.
        let result = unsafe {
            libc::syscall(
                libc::SYS_statx,
                dir.as_raw_fd(),
                path.as_ptr(),
                flags,
                wanted,
                &raw mut status,
            )
        };
        Errno::result(result).map(|_| status)
    }

    /// One of the `S_IF*` values.
    pub(crate) fn kind(&self) -> libc::mode_t {
        libc::mode_t::from(self.mode) & libc::S_IFMT
    }

    /// Whether something is mounted exactly here.
    pub(crate) fn is_mount_root(&self) -> bool {
        self.attributes & STATX_ATTR_MOUNT_ROOT != 0
    }

    pub(crate) fn device(&self) -> u64 {
        libc::makedev(self.device[0], self.device[1])
    }

    pub(crate) fn born(&self) -> Option<SystemTime> {
        (self.mask & STATX_BTIME != 0).then(|| self.born.time())
    }

    pub(crate) fn changed(&self) -> SystemTime {
        self.changed.time()
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;
    use std::os::unix::fs::MetadataExt;

    #[test]
    fn fields_lie_where_the_kernel_puts_them() {
        let file = tempfile::tempfile().unwrap();
        let (ours, std) = (
            super::Status::cached(file.as_fd(), c"").unwrap(),
            file.metadata().unwrap(),
        );
        assert_eq!(
            (ours.kind(), ours.device(), ours.inode, ours.owner),
            (libc::S_IFREG, std.dev(), std.ino(), std.uid())
        );
        assert_eq!(
            (ours.born(), ours.changed.nanoseconds.into()),
            (std.created().ok(), std.ctime_nsec())
        );
        assert!(
            !ours.is_mount_root()
                && super::Status::cached(file.as_fd(), c"/proc")
                    .unwrap()
                    .is_mount_root()
        );
    }
}
