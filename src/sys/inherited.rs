//! Taking over and closing the descriptors that a process was started with.

use std::collections::BTreeSet;
use std::ffi::c_uint;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::sync::Mutex;

use nix::errno::Errno;

/// Takes ownership of the descriptor `number`, if the process was started with it and nothing has taken it yet.
pub(crate) fn take(number: RawFd) -> Option<OwnedFd> {
    static TAKEN: Mutex<BTreeSet<RawFd>> = Mutex::new(BTreeSet::new());
    // SAFETY: F_GETFD only reads a flag, and any number is allowed.
    let survives_exec = unsafe { libc::fcntl(number, libc::F_GETFD) } == 0;
    if !survives_exec || !TAKEN.lock().ok()?.insert(number) {
        return None;
    }
    // SAFETY: std and this crate open every descriptor with close-on-exec, which this one lacks, and `TAKEN` gives each
    // number away once. So it has no other owner.
    Some(unsafe { OwnedFd::from_raw_fd(number) })
}

/// Closes every descriptor above stderr except those in `kept`.
///
/// # Safety
/// No other descriptor that is open now may be used or dropped afterwards.
pub(super) unsafe fn close_all_but<const N: usize>(kept: &[Option<OwnedFd>; N]) -> nix::Result<()> {
    let mut kept = kept
        .each_ref()
        .map(|fd| fd.as_ref().map_or(0, |fd| fd.as_raw_fd() as c_uint));
    kept.sort_unstable();
    let mut first: c_uint = 3;
    for next in kept.into_iter().chain([c_uint::MAX]) {
        if next > first {
            // SAFETY: the caller has given up every descriptor in the range.
            Errno::result(unsafe { libc::syscall(libc::SYS_close_range, first, next - 1, 0) })?;
        }
        first = first.max(next.saturating_add(1));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::fd::{AsRawFd, IntoRawFd};

    use super::take;

    #[test]
    fn only_a_descriptor_without_an_owner_is_taken_and_only_once() {
        let owned = tempfile::tempfile().unwrap();
        assert!(take(owned.as_raw_fd()).is_none());

        let inherited = nix::unistd::dup(&owned).unwrap().into_raw_fd();
        let first = take(inherited);
        assert!(first.is_some() && take(inherited).is_none());
    }
}
