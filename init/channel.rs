//! Receives requests and sends replies, with the descriptors that they carry.

use core::ptr;

use crate::protocol::{Reply, Request};
use crate::sys::{self, Fd};
use crate::syscalls::nr;

const MSG_WAITALL: usize = 0x100;
const MSG_NOSIGNAL: usize = 0x4000;
const MSG_CMSG_CLOEXEC: usize = 0x4000_0000;
const CONTROL_HEADER_BYTES: usize = 16;

/// A control message of SCM_RIGHTS. It closes its descriptors when dropped.
#[derive(Default)]
#[repr(C)]
pub struct ScmRights {
    bytes: usize,
    level: i32,
    kind: i32,
    fds: [Fd; 4],
}

impl ScmRights {
    pub fn one(fd: Fd) -> Self {
        Self {
            bytes: CONTROL_HEADER_BYTES + size_of::<Fd>(),
            level: 1,
            kind: 1,
            fds: [fd, 0, 0, 0],
        }
    }

    pub fn fds(&self) -> &[Fd] {
        &self.fds[..(self.bytes.saturating_sub(CONTROL_HEADER_BYTES) / size_of::<Fd>()).min(4)]
    }
}

impl Drop for ScmRights {
    fn drop(&mut self) {
        self.fds().iter().copied().for_each(sys::close);
    }
}

/// A row of words, for which any bytes are valid.
pub trait Message: Default {}
impl Message for Request {}
impl Message for Reply {}

/// The next message, or none when the other end has gone.
pub fn receive<M: Message>(socket: Fd) -> Option<(M, ScmRights)> {
    let (mut message, mut rights) = (M::default(), ScmRights::default());
    let data = [(&raw mut message) as usize, size_of::<M>()];
    let mut header = [
        0,
        0,
        data.as_ptr() as usize,
        1,
        (&raw mut rights) as usize,
        size_of::<ScmRights>(),
        0,
    ];
    let args = [
        socket as usize,
        header.as_mut_ptr() as usize,
        MSG_WAITALL | MSG_CMSG_CLOEXEC,
    ];
    // SAFETY: `header` is a msghdr whose buffers are the two locals, and any bytes are valid for either.
    let received = unsafe { sys::call(nr::RECVMSG, args) };
    (received == Ok(size_of::<M>())).then_some((message, rights))
}

/// Fills `body`. False when the caller has gone.
pub fn receive_body(socket: Fd, mut body: &mut [u8]) -> bool {
    while !body.is_empty() {
        match sys::read(socket, body) {
            Ok(count @ 1..) => body = &mut body[count..],
            _ => return false,
        }
    }
    true
}

/// A caller that has gone is noticed by the next `receive`.
pub fn send(socket: Fd, reply: Reply, rights: &ScmRights) {
    let data = [ptr::from_ref(&reply) as usize, size_of::<Reply>()];
    let header = [
        0,
        0,
        data.as_ptr() as usize,
        1,
        ptr::from_ref(rights) as usize,
        rights.bytes,
        0,
    ];
    // SAFETY: `header` is a msghdr whose buffers are `reply` and `rights`, which are only read.
    let _ = unsafe {
        sys::call(
            nr::SENDMSG,
            [socket as usize, header.as_ptr() as usize, MSG_NOSIGNAL],
        )
    };
}
