//! The descriptors that options name, and blocking reads and writes.

use std::cell::RefCell;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::rc::Rc;

use nix::errno::Errno;
use nix::unistd::{read, write};

/// A descriptor that the caller named by its number. Several options may name the same one, so clones share it.
#[derive(Clone)]
pub(super) struct Inherited(Rc<RefCell<Option<OwnedFd>>>);

impl Inherited {
    /// `None` stands for a number that is not open.
    pub(super) fn new(fd: Option<OwnedFd>) -> Self {
        Self(Rc::new(RefCell::new(fd)))
    }

    /// Runs `call` on the descriptor, or fails with EBADF if it is closed.
    pub(super) fn with<T>(
        &self,
        call: impl FnOnce(BorrowedFd<'_>) -> nix::Result<T>,
    ) -> nix::Result<T> {
        call(self.0.borrow().as_ref().ok_or(Errno::EBADF)?.as_fd())
    }

    /// Takes the descriptor away from every clone.
    pub(super) fn take(&self) -> Option<OwnedFd> {
        self.0.take()
    }

    pub(super) fn close(&self) {
        drop(self.take());
    }

    pub(super) fn write_all(&self, bytes: &[u8]) -> nix::Result<()> {
        self.with(|fd| write_all(fd, bytes))
    }

    /// Blocks until it gives a byte, ends or fails.
    pub(super) fn await_byte(&self) {
        if let Some(fd) = &*self.0.borrow() {
            await_byte(fd);
        }
    }

    /// Reads to the end, or until more than `limit` bytes have come, and closes the descriptor.
    pub(super) fn drain(&self, limit: usize) -> nix::Result<Vec<u8>> {
        let mut content = Vec::new();
        let mut chunk = [0; 8192];
        while content.len() <= limit {
            match self.with(|fd| read(fd, &mut chunk)) {
                Ok(0) => break,
                Ok(count) => content.extend_from_slice(&chunk[..count]),
                Err(Errno::EINTR) => {}
                Err(cause) => return Err(cause),
            }
        }
        self.close();
        Ok(content)
    }
}

/// Blocks until `fd` gives a byte, ends or fails, and tells whether it was a byte.
pub(super) fn await_byte(fd: impl AsFd) -> bool {
    loop {
        match read(&fd, &mut [0]) {
            Err(Errno::EINTR) => {}
            result => return result == Ok(1),
        }
    }
}

pub(super) fn write_all(fd: impl AsFd, mut bytes: &[u8]) -> nix::Result<()> {
    while !bytes.is_empty() {
        match write(&fd, bytes) {
            Ok(0) => return Err(Errno::ENOSPC),
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::EINTR) => {}
            Err(cause) => return Err(cause),
        }
    }
    Ok(())
}
