//! Reads a file that a command may have replaced.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use nix::fcntl::{AT_FDCWD, OFlag};

use crate::sys::open::open_no_symlinks;

use super::stamp::Stamp;

/// Reads the regular file at a real path, if it has at most `limit` bytes. A FIFO in its place cannot block the caller,
/// and a symlink that has appeared in the path is not followed.
pub(crate) fn read_file(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    read_stamped(path, limit).map(|(content, _)| content)
}

/// Also returns the stamp that the file had before the read.
pub(super) fn read_stamped(path: &Path, limit: u64) -> io::Result<(Vec<u8>, Option<Stamp>)> {
    let flags = OFlag::O_RDONLY | OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
    let file = File::from(open_no_symlinks(AT_FDCWD, path, flags)?);
    let status = file.metadata()?;
    if !status.is_file() {
        return Err(io::ErrorKind::InvalidInput.into());
    } else if status.len() > limit {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let stamp = Stamp::from_metadata(&status);
    let mut content = Vec::with_capacity(status.len() as usize + 1);
    file.take(limit).read_to_end(&mut content)?;
    Ok((content, stamp))
}
