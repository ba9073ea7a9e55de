//! Changes a file's mode, owner, times or attributes on a command's behalf, if the file lies in a writable root.
//!
//! Landlock does not govern these calls. Checking one and letting it continue would be a race, since the command could
//! swap the path or the descriptor in between. So the supervisor opens the file once, checks it, and acts on that.

use core::ffi::CStr;

use super::calls::{self, read_link, read_memory};
use super::notified::{FileArg, MetadataCall, MetadataChange};
use super::proc_path::ProcPath;
use crate::abi::{self, AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW, Fd, Pid, SeccompNotif};
use crate::procfs;
use crate::sys::{self, Result};
use crate::syscalls::nr;

/// The spellings by which a process names its own descriptors, which here would be the supervisor's.
const OWN_DESCRIPTORS: [&[u8]; 3] = [b"/proc/self/fd/", b"/proc/thread-self/fd/", b"/dev/fd/"];

/// Room for copies of a call's arguments, each as long as the kernel allows.
pub struct ArgBuffers {
    path: [u8; abi::PATH_MAX],
    name: [u8; abi::XATTR_NAME_MAX + 1],
    value: [u8; abi::XATTR_SIZE_MAX],
}

impl ArgBuffers {
    pub const EMPTY: Self = Self {
        path: [0; abi::PATH_MAX],
        name: [0; abi::XATTR_NAME_MAX + 1],
        value: [0; abi::XATTR_SIZE_MAX],
    };
}

/// An `O_PATH` descriptor, closed when dropped.
struct PathFd(Fd);

impl Drop for PathFd {
    fn drop(&mut self) {
        sys::close(self.0);
    }
}

/// `roots` is the real paths of the writable roots, each ended by NUL.
pub fn emulate(
    listener: Fd,
    notif: &SeccompNotif,
    call: &MetadataCall,
    roots: &[u8],
    buffers: &mut ArgBuffers,
) -> Result<()> {
    let file = open_target(notif, call, &mut buffers.path)?;
    let file_args = match call.file {
        FileArg::At | FileArg::AtWithFlags(_) => 2,
        FileArg::Path | FileArg::Link | FileArg::Descriptor => 1,
    };
    let values = &notif.data.args[file_args..];
    let link = ProcPath::new(b"/proc/self/fd/").number(file.0);
    let real = read_link(link.as_c_str(), &mut buffers.path)?;
    let is_touch = matches!(call.change, MetadataChange::Nanoseconds) && values[0] == 0;
    if is_touch && real == b"/dev/null" {
        Ok(())
    } else if is_writable(real, roots) {
        apply(
            call.change,
            link.as_c_str(),
            listener,
            notif,
            values,
            buffers,
        )
    } else {
        Err(abi::EACCES)
    }
}

fn is_writable(real: &[u8], roots: &[u8]) -> bool {
    let holds = |root: &[u8]| {
        real.strip_prefix(root)
            .is_some_and(|rest| matches!(rest, [] | [b'/', ..]))
    };
    let has_no_name = real.starts_with(b"pipe:")
        || real.starts_with(b"socket:")
        || (real.starts_with(b"/memfd:") && real.ends_with(b" (deleted)"));
    has_no_name
        || roots
            .split(|&byte| byte == 0)
            .any(|root| !root.is_empty() && holds(root))
}

fn open_target(notif: &SeccompNotif, call: &MetadataCall, buffer: &mut [u8]) -> Result<PathFd> {
    let (thread, [first, second, ..]) = (notif.pid, notif.data.args);
    let (directory, address, flags) = match call.file {
        FileArg::Descriptor if (first as Fd) < 0 => return Err(abi::EBADF),
        FileArg::Descriptor => return open_descriptor(thread, first as Fd),
        FileArg::Path => (AT_FDCWD, first, 0),
        FileArg::Link => (AT_FDCWD, first, AT_SYMLINK_NOFOLLOW),
        FileArg::At => (first as Fd, second, 0),
        FileArg::AtWithFlags(flags) => (
            first as Fd,
            second,
            notif.data.args[usize::from(flags)] as u32 as usize,
        ),
    };
    if flags & !(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) != 0 {
        return Err(abi::EINVAL);
    } else if address == 0
        && directory >= 0
        && matches!(
            call.change,
            MetadataChange::Microseconds | MetadataChange::Nanoseconds
        )
    {
        return open_descriptor(thread, directory);
    }
    let (path, follows) = (
        read_text(thread, address, buffer)?,
        flags & AT_SYMLINK_NOFOLLOW == 0,
    );
    if let Some(start) = OWN_DESCRIPTORS
        .iter()
        .find(|start| path.to_bytes().starts_with(start))
    {
        let rest = &path[start.len()..];
        let digits = rest
            .to_bytes()
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .count();
        let descriptor = || open_descriptor(thread, procfs::leading_number(rest.to_bytes()));
        match rest.to_bytes()[digits..] {
            [] if digits > 0 && follows => return descriptor(),
            [b'/', _, ..] if digits > 0 => {
                return open(descriptor()?.0, &rest[digits + 1..], follows, false);
            }
            _ => {}
        }
    }
    match path.to_bytes() {
        [] if flags & AT_EMPTY_PATH != 0 => open_descriptor(thread, directory),
        [b'/', ..] => open(AT_FDCWD, path, follows, false),
        _ => open(open_descriptor(thread, directory)?.0, path, follows, false),
    }
}

fn open_descriptor(thread: Pid, fd: Fd) -> Result<PathFd> {
    let process = ProcPath::new(b"/proc/").number(thread);
    let path = match fd {
        AT_FDCWD => process.text(b"/cwd"),
        0.. => process.text(b"/fd/").number(fd),
        _ => return Err(abi::EBADF),
    };
    open(AT_FDCWD, path.as_c_str(), true, true).map_err(|cause| {
        if cause == abi::ENOENT {
            abi::EBADF
        } else {
            cause
        }
    })
}

fn open(directory: Fd, path: &CStr, follows: bool, allows_magic_links: bool) -> Result<PathFd> {
    let nofollow = if follows { 0 } else { abi::O_NOFOLLOW };
    let how = abi::OpenHow {
        flags: (abi::O_PATH | nofollow) as u64,
        mode: 0,
        resolve: if allows_magic_links {
            0
        } else {
            abi::RESOLVE_NO_MAGICLINKS
        },
    };
    calls::openat2(directory, path, &how).map(PathFd)
}

fn read_text(thread: Pid, address: u64, buffer: &mut [u8]) -> Result<&CStr> {
    let filled = read_memory(thread, address, buffer)?;
    CStr::from_bytes_until_nul(&buffer[..filled]).or(Err(abi::ENAMETOOLONG))
}

/// The address of a copy of `length` bytes of a command's memory. Null stays null.
fn copy_of(thread: Pid, address: u64, length: usize, buffer: &mut [u8]) -> Result<usize> {
    let copy = buffer.get_mut(..length).ok_or(abi::E2BIG)?;
    match address {
        0 => Ok(0),
        _ if read_memory(thread, address, copy)? == copy.len() => Ok(copy.as_ptr() as usize),
        _ => Err(abi::EFAULT),
    }
}

/// `link` is the `/proc/self/fd` link to the file that was checked, even if that is a symlink.
fn apply(
    change: MetadataChange,
    link: &CStr,
    listener: Fd,
    notif: &SeccompNotif,
    values: &[u64],
    buffers: &mut ArgBuffers,
) -> Result<()> {
    let thread = notif.pid;
    let (cwd, path) = (AT_FDCWD as usize, link.as_ptr() as usize);
    let ArgBuffers { name, value, .. } = buffers;
    let mut name = || read_text(thread, values[0], name).map(|name| name.as_ptr() as usize);
    let mut copy = |address, length| copy_of(thread, address, length, value);
    let (number, args) = match change {
        MetadataChange::Mode => (nr::FCHMODAT, [cwd, path, values[0] as usize, 0, 0]),
        MetadataChange::Owner => (
            nr::FCHOWNAT,
            [cwd, path, values[0] as usize, values[1] as usize, 0],
        ),
        MetadataChange::Seconds => (
            nr::UTIME,
            [path, copy(values[0], size_of::<abi::Utimbuf>())?, 0, 0, 0],
        ),
        MetadataChange::Microseconds => (
            nr::UTIMES,
            [
                path,
                copy(values[0], size_of::<[abi::Timeval; 2]>())?,
                0,
                0,
                0,
            ],
        ),
        MetadataChange::Nanoseconds => (
            nr::UTIMENSAT,
            [
                cwd,
                path,
                copy(values[0], size_of::<[abi::Timespec; 2]>())?,
                0,
                0,
            ],
        ),
        MetadataChange::SetAttribute => (
            nr::SETXATTR,
            [
                path,
                name()?,
                copy(values[1], values[2] as usize)?,
                values[2] as usize,
                values[3] as usize,
            ],
        ),
        MetadataChange::RemoveAttribute => (nr::REMOVEXATTR, [path, name()?, 0, 0, 0]),
    };
    // The file and the values were found by pid, so they are the command's only if its thread still waits.
    calls::check_notif_is_pending(listener, notif)?;
    // SAFETY: each pointer is null, or to `link` or a buffer filled above with all that the call reads.
    unsafe { sys::call(number, args) }.map(drop)
}
