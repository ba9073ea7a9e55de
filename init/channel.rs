//! Receives requests and sends replies, with the descriptors that they carry.

use core::ptr;

use crate::abi::{self, Cmsghdr, Fd, Iovec, Msghdr};
use crate::protocol::{MAX_PASSED, Reply, Request};
use crate::sys;
use crate::syscalls::nr;

/// Three standard streams, a terminal, and the descriptors that are passed.
const MAX_FDS: usize = 4 + MAX_PASSED;

/// An SCM_RIGHTS control message. It closes its descriptors when dropped.
#[repr(C)]
pub struct ScmRights {
    header: Cmsghdr,
    fds: [Fd; MAX_FDS],
}

impl Default for ScmRights {
    fn default() -> Self {
        Self {
            header: Cmsghdr::default(),
            fds: [0; MAX_FDS],
        }
    }
}

impl ScmRights {
    pub fn one(fd: Fd) -> Self {
        Self {
            header: Cmsghdr {
                len: size_of::<Cmsghdr>() + size_of::<Fd>(),
                level: abi::SOL_SOCKET,
                kind: abi::SCM_RIGHTS,
            },
            fds: [fd; MAX_FDS],
        }
    }

    pub fn fds(&self) -> &[Fd] {
        let count = self.header.len.saturating_sub(size_of::<Cmsghdr>()) / size_of::<Fd>();
        &self.fds[..count.min(MAX_FDS)]
    }
}

impl Drop for ScmRights {
    fn drop(&mut self) {
        for &fd in self.fds() {
            sys::close(fd);
        }
    }
}

/// A type that can be read straight from a socket.
///
/// # Safety
/// Every bit pattern must be a valid value.
pub unsafe trait PlainData: Default {}
// SAFETY: all of its fields are integers.
unsafe impl PlainData for Request {}
// SAFETY: all of its fields are integers.
unsafe impl PlainData for Reply {}

/// The next message, or none when the other end has closed.
pub fn receive<M: PlainData>(socket: Fd) -> Option<(M, ScmRights)> {
    let (mut message, mut rights) = (M::default(), ScmRights::default());
    let data = Iovec {
        base: (&raw mut message).cast(),
        len: size_of::<M>(),
    };
    let mut header = Msghdr {
        iov: &data,
        iovlen: 1,
        control: (&raw mut rights).cast(),
        controllen: size_of::<ScmRights>(),
        ..Msghdr::default()
    };
    let flags = abi::MSG_WAITALL | abi::MSG_CMSG_CLOEXEC;
    // SAFETY: the buffers of `header` are the two locals, and any bytes are valid for either.
    let received = unsafe {
        sys::call(
            nr::RECVMSG,
            [socket as usize, sys::output(&mut header), flags],
        )
    };
    (received == Ok(size_of::<M>())).then_some((message, rights))
}

/// Fills `body`. False when the other end has closed.
pub fn receive_body(socket: Fd, mut body: &mut [u8]) -> bool {
    while !body.is_empty() {
        match sys::read(socket, body) {
            Ok(count @ 1..) => body = &mut body[count..],
            _ => return false,
        }
    }
    true
}

/// Ignores errors: the next `receive` notices a closed socket.
pub fn send(socket: Fd, reply: Reply, rights: &ScmRights) {
    let data = Iovec {
        base: ptr::from_ref(&reply).cast_mut().cast(),
        len: size_of::<Reply>(),
    };
    let header = Msghdr {
        iov: &data,
        iovlen: 1,
        control: ptr::from_ref(rights).cast_mut().cast(),
        controllen: rights.header.len,
        ..Msghdr::default()
    };
    let args = [socket as usize, sys::input(&header), abi::MSG_NOSIGNAL];
    // SAFETY: the buffers of `header` are `reply` and `rights`, which are only read.
    let _ = unsafe { sys::call(nr::SENDMSG, args) };
}
