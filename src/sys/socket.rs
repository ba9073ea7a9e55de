//! Passing descriptors over a Unix socket, and the loopback interface.

use std::mem;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockType, socket};

/// The most descriptors that one message carries.
pub(crate) const MAX_CARRIED: usize = 4 + super::protocol::MAX_PASSED;

#[repr(C)]
struct Rights {
    header: libc::cmsghdr,
    fds: [RawFd; MAX_CARRIED],
}

fn message(data: &mut libc::iovec) -> (libc::msghdr, Rights) {
    // SAFETY: both are C structs of integers and pointers, for which zero is valid.
    let (mut message, rights): (libc::msghdr, Rights) = unsafe { mem::zeroed() };
    (message.msg_iov, message.msg_iovlen) = (data, 1);
    (message, rights)
}

/// Sends the start of `bytes`, or all, with `fds`. A closed peer is an error and never a SIGPIPE.
pub(crate) fn send_with_fds(
    socket: BorrowedFd<'_>,
    bytes: &[u8],
    fds: &[BorrowedFd<'_>],
) -> nix::Result<usize> {
    if fds.len() > MAX_CARRIED {
        return Err(Errno::E2BIG);
    }
    let mut data = libc::iovec {
        iov_base: bytes.as_ptr().cast_mut().cast(),
        iov_len: bytes.len(),
    };
    let (mut message, mut rights) = message(&mut data);
    if !fds.is_empty() {
        let length = size_of::<libc::cmsghdr>() + size_of_val(fds);
        rights
            .fds
            .iter_mut()
            .zip(fds)
            .for_each(|(slot, fd)| *slot = fd.as_raw_fd());
        (rights.header.cmsg_level, rights.header.cmsg_type) = (libc::SOL_SOCKET, libc::SCM_RIGHTS);
        rights.header.cmsg_len = length as _;
        (message.msg_control, message.msg_controllen) = ((&raw mut rights).cast(), length as _);
    }
    // SAFETY: `message` points to `bytes` and `rights`, which outlive the call and are only read.
    Errno::result(unsafe { libc::sendmsg(socket.as_raw_fd(), &message, libc::MSG_NOSIGNAL) })
        .map(|sent| sent as usize)
}

/// Sends all of `bytes`. `fds` travel with the first byte.
pub(crate) fn send_all(
    socket: BorrowedFd<'_>,
    mut bytes: &[u8],
    mut fds: &[BorrowedFd<'_>],
) -> nix::Result<()> {
    while !bytes.is_empty() {
        match send_with_fds(socket, bytes, fds) {
            Err(Errno::EINTR) => {}
            sent => (bytes, fds) = (&bytes[sent?..], &[]),
        }
    }
    Ok(())
}

/// Receives into `buffer`, and adds the descriptors that came with it to `fds`. This one allocates.
pub(crate) fn receive_with_fds(
    socket: BorrowedFd<'_>,
    buffer: &mut [u8],
    fds: &mut Vec<OwnedFd>,
    flags: MsgFlags,
) -> nix::Result<usize> {
    receive_each(socket, buffer, flags, |fd| fds.push(fd))
}

/// Receives into `buffer`, and gives `take` each descriptor that came with it.
pub(crate) fn receive_each(
    socket: BorrowedFd<'_>,
    buffer: &mut [u8],
    flags: MsgFlags,
    take: impl FnMut(OwnedFd),
) -> nix::Result<usize> {
    let mut data = libc::iovec {
        iov_base: buffer.as_mut_ptr().cast(),
        iov_len: buffer.len(),
    };
    let (mut message, mut rights) = message(&mut data);
    (message.msg_control, message.msg_controllen) =
        ((&raw mut rights).cast(), size_of::<Rights>() as _);
    let flags = flags.bits() | libc::MSG_CMSG_CLOEXEC;
    // SAFETY: `message` points to `buffer` and `rights` with their true sizes, and any bytes are valid for both.
    let received =
        Errno::result(unsafe { libc::recvmsg(socket.as_raw_fd(), &mut message, flags) })?;
    if (rights.header.cmsg_level, rights.header.cmsg_type) == (libc::SOL_SOCKET, libc::SCM_RIGHTS) {
        // C libraries differ in the type of this field.
        let length: usize = rights.header.cmsg_len as _;
        let count = (length - size_of::<libc::cmsghdr>()) / size_of::<RawFd>();
        // SAFETY: the kernel has just installed these descriptors for this process, so nothing else owns them.
        rights
            .fds
            .iter()
            .take(count)
            .map(|&fd| unsafe { OwnedFd::from_raw_fd(fd) })
            .for_each(take);
    }
    if message.msg_flags & libc::MSG_CTRUNC != 0 {
        Err(Errno::EMFILE)
    } else {
        Ok(received as usize)
    }
}

/// Brings up `lo` in this process's network namespace. The kernel then gives it its addresses.
pub(crate) fn raise_loopback() -> nix::Result<()> {
    let socket = socket(
        AddressFamily::Inet,
        SockType::Datagram,
        SockFlag::SOCK_CLOEXEC,
        None,
    )?;
    // SAFETY: `ifreq` is a C struct of integers and pointers, for which zero is valid.
    let mut request: libc::ifreq = unsafe { mem::zeroed() };
    (request.ifr_name[0], request.ifr_name[1]) = (b'l' as _, b'o' as _);
    request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_LOOPBACK | libc::IFF_RUNNING) as _;
    // SAFETY: SIOCSIFFLAGS reads one `ifreq`.
    Errno::result(unsafe {
        libc::ioctl(
            socket.as_raw_fd(),
            libc::SIOCSIFFLAGS as _,
            &raw const request,
        )
    })
    .map(drop)
}
