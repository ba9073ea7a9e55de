//! Descriptors, as Python numbers them.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd, RawFd};

use bellglass::Stdio;
use pyo3::prelude::*;

use crate::engine::SettingsError;

// The values of the `subprocess` module's constants.
const PIPE: RawFd = -1;
const STDOUT: RawFd = -2;
const DEVNULL: RawFd = -3;

pub(crate) fn from_number(name: &str, number: Option<RawFd>) -> PyResult<Stdio> {
    match number {
        None => Ok(Stdio::inherit()),
        Some(PIPE) => Ok(Stdio::piped()),
        Some(DEVNULL) => Ok(Stdio::null()),
        Some(STDOUT) if name == "stderr" => Ok(Stdio::stdout()),
        Some(STDOUT) => Err(SettingsError::new_err(format!(
            "{name:?} cannot be STDOUT, which is for \"stderr\""
        ))),
        Some(fd) => duplicate(fd).map(Stdio::from).map_err(|cause| {
            SettingsError::new_err(format!("{name:?} cannot use descriptor {fd}: {cause}"))
        }),
    }
}

/// Copies a descriptor that Python keeps.
#[allow(unsafe_code)]
pub(crate) fn duplicate(fd: RawFd) -> io::Result<OwnedFd> {
    if fd < 0 {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    // SAFETY: `fd` is not -1, and the borrow lasts for one `fcntl`, which answers EBADF if it is not open.
    unsafe { BorrowedFd::borrow_raw(fd) }.try_clone_to_owned()
}

/// Lets `command` inherit descriptors that Python keeps.
#[allow(unsafe_code)]
pub(crate) fn pass(command: &mut bellglass::Command, numbers: &[RawFd]) -> PyResult<()> {
    for &fd in numbers {
        duplicate(fd).map_err(|cause| {
            SettingsError::new_err(format!("\"pass_fds\" cannot use descriptor {fd}: {cause}"))
        })?;
    }
    // SAFETY: each has just been found open, and the borrow lasts for one `fcntl`.
    command.pass_fds(
        numbers
            .iter()
            .map(|&fd| unsafe { BorrowedFd::borrow_raw(fd) }),
    );
    Ok(())
}
