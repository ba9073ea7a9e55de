//! Extended attributes.

use std::ffi::CStr;
use std::path::Path;

use nix::NixPath;

/// Whether `path` has the extended attribute `name`, as far as the caller may know.
pub(crate) fn has_attribute(path: &Path, name: &CStr) -> bool {
    // SAFETY: both strings end in NUL and outlive the call, and with a size of 0 the kernel writes to no buffer.
    let size = path.with_nix_path(|path| unsafe {
        libc::getxattr(path.as_ptr(), name.as_ptr(), std::ptr::null_mut(), 0)
    });
    size.is_ok_and(|size| size >= 0)
}
