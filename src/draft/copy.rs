//! Copies entries from one tree to another, with their modes, times, extended attributes and hard links.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat};
use nix::sys::stat::{Mode, SFlag, UtimensatFlags, fchmod, mkdirat, mknodat, utimensat};
use nix::sys::time::TimeSpec;
use nix::unistd::{fchownat, getegid, geteuid, linkat, symlinkat, syncfs};
use xattr::FileExt;

use super::tree::{ENTRIES_HANDLED, Status, Tree};
use crate::error::Result;

/// Syncing the whole file system waits for others' writes too, but is quicker for more entries than this.
const MAX_SYNCED_SINGLY: usize = 16;

pub(super) struct Copier<'a> {
    from: &'a Tree,
    to: &'a Tree,
    /// By inode number, the first copy of each file that has several links.
    linked: HashMap<u64, PathBuf>,
    /// What has been made. A directory gets its mode and time only when it is full.
    made: Vec<(PathBuf, Status)>,
}

impl<'a> Copier<'a> {
    pub(super) fn new(from: &'a Tree, to: &'a Tree) -> Self {
        Self {
            from,
            to,
            linked: HashMap::new(),
            made: Vec::new(),
        }
    }

    /// Copies one entry, without what is in it. `content` replaces a file's.
    pub(super) fn copy(
        &mut self,
        source: &Path,
        status: Status,
        dest: &Path,
        content: Option<&[u8]>,
    ) -> Result<()> {
        ENTRIES_HANDLED.fetch_add(1, Ordering::Relaxed);
        let opened = (status.is_file() || status.is_dir())
            .then(|| self.from.open(source))
            .transpose()?;
        let target = (status.kind() == libc::S_IFLNK)
            .then(|| self.from.read_link(source))
            .transpose()?;
        let first_link = self.linked.get(&status.inode).filter(|_| content.is_none());
        let make = || -> io::Result<()> {
            let (dir, name) = self.to.place(dest)?;
            if let Some(first) = first_link {
                let (first_dir, first_name) = self.to.place(first)?;
                return Ok(linkat(first_dir, first_name, &dir, name, AtFlags::empty())?);
            }
            let open = |flags| {
                openat(
                    &dir,
                    name,
                    flags | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC,
                    Mode::S_IRUSR | Mode::S_IWUSR,
                )
                .map(File::from)
            };
            let copy = match (&opened, &target) {
                (Some(_), _) if status.is_dir() => Some(
                    mkdirat(&dir, name, Mode::S_IRWXU).and_then(|()| open(OFlag::O_DIRECTORY))?,
                ),
                (Some(_), _) => Some(open(OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL)?),
                (_, Some(target)) => symlinkat(target.as_os_str(), &dir, name).map(|()| None)?,
                _ => mknodat(
                    &dir,
                    name,
                    SFlag::from_bits_retain(status.kind()),
                    Mode::empty(),
                    status.device,
                )
                .map(|()| None)?,
            };
            if status.owner != (geteuid().as_raw(), getegid().as_raw()) {
                let (uid, gid) = status.owner;
                match fchownat(
                    &dir,
                    name,
                    Some(uid.into()),
                    Some(gid.into()),
                    AtFlags::AT_SYMLINK_NOFOLLOW,
                ) {
                    // Only root can give a file away.
                    Ok(()) | Err(Errno::EPERM | Errno::EINVAL) => {}
                    Err(cause) => return Err(cause.into()),
                }
            }
            if let (Some(mut source), Some(mut copy)) = (opened.as_ref(), copy) {
                copy_attributes(source, &copy)?;
                if status.is_file() {
                    match content {
                        Some(content) => copy.write_all(content)?,
                        None => drop(io::copy(&mut source, &mut copy)?),
                    }
                    fchmod(&copy, Mode::from_bits_retain(status.permissions()))?;
                }
            }
            Ok(set_time(&dir, name, &status)?)
        };
        make().map_err(self.to.failed("write", dest))?;
        if status.has_links && status.is_file() && content.is_none() {
            self.linked
                .entry(status.inode)
                .or_insert_with(|| dest.into());
        }
        self.made.push((dest.into(), status));
        Ok(())
    }

    /// Gives the directories their modes, and returns when all is on the disk.
    pub(super) fn finish(self) -> Result<()> {
        let is_readable = |status: &Status| {
            status.mode & 0o500 == 0o500 || (status.is_file() && status.mode & 0o400 != 0)
        };
        let syncs_singly = self.made.len() <= MAX_SYNCED_SINGLY
            && self.made.iter().all(|(_, status)| is_readable(status));
        for (path, status) in self.made.iter().rev() {
            if status.is_dir() {
                let timed = self
                    .to
                    .place(path)
                    .and_then(|(dir, name)| set_time(&dir, name, status));
                timed.map_err(self.to.failed("write", path))?;
            }
            if !status.is_file() && status.kind() != libc::S_IFLNK {
                self.to.chmod(path, status.permissions())?;
            }
            if syncs_singly && (status.is_file() || status.is_dir()) {
                self.to
                    .open(path)?
                    .sync_all()
                    .map_err(self.to.failed("sync", path))?;
            }
        }
        if syncs_singly {
            Ok(())
        } else {
            sync_all(self.to)
        }
    }
}

pub(super) fn sync_all(tree: &Tree) -> Result<()> {
    let top = Path::new("");
    syncfs(tree.open(top)?).map_err(tree.failed("sync", top))
}

/// Copies all that is in `from` into the empty `to`.
pub(super) fn copy_all(from: &Tree, to: &Tree) -> Result<()> {
    let mut copier = Copier::new(from, to);
    for (path, status) in from.walk("".as_ref())?.iter().skip(1) {
        copier.copy(path, *status, path, None)?;
    }
    copier.finish()
}

fn set_time(
    dir: &std::os::fd::OwnedFd,
    name: &std::ffi::OsStr,
    status: &Status,
) -> nix::Result<()> {
    let time = TimeSpec::new(
        status.modified.div_euclid(1_000_000_000),
        status.modified.rem_euclid(1_000_000_000),
    );
    utimensat(
        dir,
        name,
        &TimeSpec::UTIME_OMIT,
        &time,
        UtimensatFlags::NoFollowSymlink,
    )
}

/// The user's attributes and the ACLs. The overlay's own stay behind, and so do file capabilities.
fn copy_attributes(from: &File, to: &File) -> io::Result<()> {
    let copy = || -> io::Result<()> {
        for name in from.list_xattr()? {
            let starts = |start: &str| name.as_bytes().starts_with(start.as_bytes());
            if ((starts("user.") && !starts("user.overlay.")) || starts("system.posix_acl_"))
                && let Some(value) = from.get_xattr(&name)?
            {
                to.set_xattr(&name, &value)?;
            }
        }
        Ok(())
    };
    copy().or_else(|cause| {
        if cause.raw_os_error() == Some(libc::EOPNOTSUPP) {
            Ok(())
        } else {
            Err(cause)
        }
    })
}
