//! `execve` with arguments that were prepared earlier.

use std::ffi::{CStr, c_char};
use std::ptr;

use nix::errno::Errno;

/// A list of strings in the form that `execve` takes.
pub(crate) struct StringList<'text>(Vec<*const c_char>, std::marker::PhantomData<&'text CStr>);

impl<'text> FromIterator<&'text CStr> for StringList<'text> {
    fn from_iter<I: IntoIterator<Item = &'text CStr>>(strings: I) -> Self {
        Self(
            strings
                .into_iter()
                .map(CStr::as_ptr)
                .chain([ptr::null()])
                .collect(),
            std::marker::PhantomData,
        )
    }
}

/// Unlike nix's, this makes no other system call on the way, which a caller's filter might forbid.
pub(crate) fn execve(
    path: &CStr,
    arguments: &StringList<'_>,
    environment: &StringList<'_>,
) -> Errno {
    // SAFETY: both lists end in null and borrow strings that end in NUL.
    unsafe { libc::execve(path.as_ptr(), arguments.0.as_ptr(), environment.0.as_ptr()) };
    Errno::last()
}
