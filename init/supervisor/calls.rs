//! The system calls that only the supervisor makes, with safe types.

use core::ffi::CStr;
use core::slice;

use crate::abi::{self, Fd, Iovec, OpenHow, Pid, SeccompNotif, SeccompNotifResp};
use crate::sys::{Result, call, input, output};
use crate::syscalls::nr;

/// The whole content of a file that nothing writes any more.
pub fn map(fd: Fd) -> Result<&'static [u8]> {
    // SAFETY: no argument is a pointer.
    let length = unsafe { call(nr::LSEEK, [fd as usize, 0, abi::SEEK_END]) }?;
    let args = [0, length, abi::PROT_READ, abi::MAP_PRIVATE, fd as usize];
    // SAFETY: a mapping at an address of the kernel's choice overlaps nothing.
    let address = unsafe { call(nr::MMAP, args) }?;
    // SAFETY: the mapping is `length` read-only bytes, and is never removed.
    Ok(unsafe { slice::from_raw_parts(address as *const u8, length) })
}

pub fn socket_pair() -> Result<[Fd; 2]> {
    let mut pair = [0; 2];
    let kind = abi::SOCK_STREAM | abi::SOCK_CLOEXEC;
    // SAFETY: the kernel writes two descriptors.
    unsafe { call(nr::SOCKETPAIR, [abi::AF_UNIX, kind, 0, output(&mut pair)]) }?;
    Ok(pair)
}

/// Installs a BPF program, and returns its listener.
pub fn install_filter(program: &[u8]) -> Result<Fd> {
    let header = abi::SockFprog {
        len: (program.len() / size_of::<abi::SockFilter>()) as u16,
        filter: program.as_ptr().cast(),
    };
    let flags = abi::SECCOMP_FILTER_FLAG_NEW_LISTENER | abi::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    let args = [abi::SECCOMP_SET_MODE_FILTER, flags, input(&header)];
    // SAFETY: `header` describes no more than `program`, and both are only read.
    unsafe { call(nr::SECCOMP, args) }.map(|fd| fd as Fd)
}

pub fn receive_notif(listener: Fd, notif: &mut SeccompNotif) -> Result<usize> {
    let args = [
        listener as usize,
        abi::SECCOMP_IOCTL_NOTIF_RECV,
        output(notif),
    ];
    // SAFETY: the kernel writes one seccomp_notif.
    unsafe { call(nr::IOCTL, args) }
}

/// Fails once the thread that made the call has died, after which its pid may be another process's.
pub fn check_notif_is_pending(listener: Fd, notif: &SeccompNotif) -> Result<usize> {
    let args = [
        listener as usize,
        abi::SECCOMP_IOCTL_NOTIF_ID_VALID,
        input(&notif.id),
    ];
    // SAFETY: the kernel reads one u64.
    unsafe { call(nr::IOCTL, args) }
}

pub fn send_response(listener: Fd, response: &SeccompNotifResp) -> Result<usize> {
    let args = [
        listener as usize,
        abi::SECCOMP_IOCTL_NOTIF_SEND,
        input(response),
    ];
    // SAFETY: the kernel reads one seccomp_notif_resp.
    unsafe { call(nr::IOCTL, args) }
}

pub fn openat2(directory: Fd, path: &CStr, how: &OpenHow) -> Result<Fd> {
    let args = [
        directory as usize,
        input(path),
        input(how),
        size_of::<OpenHow>(),
    ];
    // SAFETY: `path` ends in NUL, and it and `how` are only read.
    unsafe { call(nr::OPENAT2, args) }.map(|fd| fd as Fd)
}

pub fn read_link<'a>(link: &CStr, buffer: &'a mut [u8]) -> Result<&'a [u8]> {
    let room = buffer.len();
    let args = [abi::AT_FDCWD as usize, input(link), output(buffer), room];
    // SAFETY: `link` ends in NUL, and the kernel writes at most `room` bytes.
    unsafe { call(nr::READLINKAT, args) }.map(|length| &buffer[..length])
}

/// Copies from another process's memory, as far as it is mapped.
pub fn read_memory(thread: Pid, address: u64, buffer: &mut [u8]) -> Result<usize> {
    let len = buffer.len();
    let local = Iovec {
        base: buffer.as_mut_ptr(),
        len,
    };
    let remote = Iovec {
        base: address as *mut u8,
        len,
    };
    let args = [thread as usize, input(&local), 1, input(&remote), 1];
    // SAFETY: each is one iovec, and of this process's memory the kernel writes only `buffer`.
    unsafe { call(nr::PROCESS_VM_READV, args) }
}
