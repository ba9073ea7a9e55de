//! Changes a file's mode, owner, times or attributes on a command's behalf, if the file lies in a writable root.
//!
//! Landlock does not govern these calls. They cannot simply be let through after a look, since the command could swap
//! the path or the descriptor meanwhile. So the supervisor opens the file once, judges what it opened, and acts on that.

use core::ffi::CStr;

use super::listener::SeccompNotif;
use super::notified::{FileArg, MetadataCall, MetadataChange};
use crate::descendants;
use crate::sys::{self, Fd, Path, Pid, Result};
use crate::syscalls::nr;

const AT_FDCWD: Fd = -100;
const AT_SYMLINK_NOFOLLOW: u64 = 0x100;
const AT_EMPTY_PATH: u64 = 0x1000;
/// The spellings by which a process names its own descriptors, which here would be the supervisor's.
const OWN_DESCRIPTORS: [&[u8]; 3] = [b"/proc/self/fd/", b"/proc/thread-self/fd/", b"/dev/fd/"];

/// Room for the longest of each that the kernel takes.
pub struct Buffers {
    path: [u8; 4096],
    name: [u8; 256],
    value: [u8; 65536],
}

impl Buffers {
    pub const EMPTY: Self = Self {
        path: [0; 4096],
        name: [0; 256],
        value: [0; 65536],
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
pub fn alter(
    notif: &SeccompNotif,
    call: &MetadataCall,
    roots: &[u8],
    buffers: &mut Buffers,
) -> Result<()> {
    let place = open_named(notif, call, &mut buffers.path)?;
    let values = &notif.arguments
        [1 + usize::from(matches!(call.file, FileArg::At | FileArg::AtWithFlags(_)))..];
    let link = Path::new(b"/proc/self/fd/").number(place.0);
    let real = read_link(link.as_c_str(), &mut buffers.path)?;
    let is_touch = matches!(call.change, MetadataChange::Nanoseconds) && values[0] == 0;
    if is_touch && real == b"/dev/null" {
        Ok(())
    } else if is_writable(real, roots) {
        apply(call.change, link.as_c_str(), notif.thread, values, buffers)
    } else {
        Err(sys::EACCES)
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

fn open_named(notif: &SeccompNotif, call: &MetadataCall, buffer: &mut [u8]) -> Result<PathFd> {
    let (thread, [first, second, ..]) = (notif.thread, notif.arguments);
    let (directory, address, flags) = match call.file {
        FileArg::Descriptor if (first as Fd) < 0 => return Err(sys::EBADF),
        FileArg::Descriptor => return open_descriptor(thread, first as Fd),
        FileArg::Path => (AT_FDCWD, first, 0),
        FileArg::Link => (AT_FDCWD, first, AT_SYMLINK_NOFOLLOW),
        FileArg::At => (first as Fd, second, 0),
        FileArg::AtWithFlags(flags) => (
            first as Fd,
            second,
            notif.arguments[usize::from(flags)] & 0xffff_ffff,
        ),
    };
    if flags & !(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) != 0 {
        return Err(sys::EINVAL);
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
        let descriptor = || open_descriptor(thread, descendants::leading_number(rest.to_bytes()));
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
    let process = Path::new(b"/proc/").number(thread);
    let path = match fd {
        AT_FDCWD => process.text(b"/cwd"),
        0.. => process.text(b"/fd/").number(fd),
        _ => return Err(sys::EBADF),
    };
    open(AT_FDCWD, path.as_c_str(), true, true).map_err(|cause| {
        if cause == sys::ENOENT {
            sys::EBADF
        } else {
            cause
        }
    })
}

fn open(directory: Fd, path: &CStr, follows: bool, passes_proc_links: bool) -> Result<PathFd> {
    const O_PATH: u64 = 0o10000000;
    const O_NOFOLLOW: u64 = if cfg!(target_arch = "aarch64") {
        0o100000
    } else {
        0o400000
    };
    const RESOLVE_NO_MAGICLINKS: u64 = 2;
    let resolve = if passes_proc_links {
        0
    } else {
        RESOLVE_NO_MAGICLINKS
    };
    let how = [O_PATH | if follows { 0 } else { O_NOFOLLOW }, 0, resolve];
    let args = [
        directory as usize,
        path.as_ptr() as usize,
        how.as_ptr() as usize,
        size_of_val(&how),
    ];
    // SAFETY: `path` ends in NUL, `how` is an open_how, and both are only read.
    unsafe { sys::call(nr::OPENAT2, args) }.map(|fd| PathFd(fd as Fd))
}

fn read_link<'a>(link: &CStr, buffer: &'a mut [u8]) -> Result<&'a [u8]> {
    let args = [
        AT_FDCWD as usize,
        link.as_ptr() as usize,
        buffer.as_mut_ptr() as usize,
        buffer.len(),
    ];
    // SAFETY: `link` ends in NUL, and the kernel writes at most `buffer.len()` bytes.
    unsafe { sys::call(nr::READLINKAT, args) }.map(|length| &buffer[..length])
}

/// Copies from a command's memory, as far as it is mapped.
fn read_memory(thread: Pid, address: u64, buffer: &mut [u8]) -> Result<usize> {
    let (ours, theirs) = (
        [buffer.as_mut_ptr() as usize, buffer.len()],
        [address as usize, buffer.len()],
    );
    // SAFETY: each is one iovec, and of this process's memory the kernel writes only `buffer`.
    unsafe {
        sys::call(
            nr::PROCESS_VM_READV,
            [
                thread as usize,
                ours.as_ptr() as usize,
                1,
                theirs.as_ptr() as usize,
                1,
            ],
        )
    }
}

fn read_text(thread: Pid, address: u64, buffer: &mut [u8]) -> Result<&CStr> {
    let filled = read_memory(thread, address, buffer)?;
    CStr::from_bytes_until_nul(&buffer[..filled]).or(Err(sys::ENAMETOOLONG))
}

/// The address of a copy of `length` bytes of a command's memory. Null stays null.
fn copy_of(thread: Pid, address: u64, length: u64, buffer: &mut [u8]) -> Result<usize> {
    let copy = buffer.get_mut(..length as usize).ok_or(sys::E2BIG)?;
    match address {
        0 => Ok(0),
        _ if read_memory(thread, address, copy)? == copy.len() => Ok(copy.as_ptr() as usize),
        _ => Err(sys::EFAULT),
    }
}

/// `link` leads to the very file that was opened, also if that is a symlink.
fn apply(
    change: MetadataChange,
    link: &CStr,
    thread: Pid,
    values: &[u64],
    buffers: &mut Buffers,
) -> Result<()> {
    let (here, path) = (AT_FDCWD as usize, link.as_ptr() as usize);
    let Buffers { name, value, .. } = buffers;
    let mut name = || read_text(thread, values[0], name).map(|name| name.as_ptr() as usize);
    let mut copy = |address, length| copy_of(thread, address, length, value);
    let (number, args) = match change {
        MetadataChange::Mode => (nr::FCHMODAT, [here, path, values[0] as usize, 0, 0]),
        MetadataChange::Owner => (
            nr::FCHOWNAT,
            [here, path, values[0] as usize, values[1] as usize, 0],
        ),
        MetadataChange::Seconds => (nr::UTIME, [path, copy(values[0], 16)?, 0, 0, 0]),
        MetadataChange::Microseconds => (nr::UTIMES, [path, copy(values[0], 32)?, 0, 0, 0]),
        MetadataChange::Nanoseconds => (nr::UTIMENSAT, [here, path, copy(values[0], 32)?, 0, 0]),
        MetadataChange::SetAttribute => (
            nr::SETXATTR,
            [
                path,
                name()?,
                copy(values[1], values[2])?,
                values[2] as usize,
                values[3] as usize,
            ],
        ),
        MetadataChange::RemoveAttribute => (nr::REMOVEXATTR, [path, name()?, 0, 0, 0]),
    };
    // SAFETY: each pointer is null, or to `link` or a buffer filled above with all that the call reads.
    unsafe { sys::call(number, args) }.map(drop)
}
