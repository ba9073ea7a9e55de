//! Why a mount operation failed, in the words that bwrap's callers match on.

use std::ffi::{CStr, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use nix::errno::Errno;

use super::op::{MountOp, MountStep};
use crate::bwrap::diagnostics::{Diagnostic, diagnostic};

pub(super) enum MountFailure {
    OpenSource(Errno),
    MakeParents(Errno),
    Create(Errno),
    Open(Errno),
    Write(Errno),
    /// The step's own call failed.
    Act(Errno),
    IsSymlink,
    NotDirectory,
    NotFile,
    NotSymlink,
    OtherTarget(OsString),
    /// Gives the place as the kernel names it.
    NotMountPoint(OsString),
    Overlay {
        options: String,
        cause: Errno,
    },
}

fn text(string: &CStr) -> &OsStr {
    OsStr::from_bytes(string.to_bytes())
}

pub(super) fn describe(step: &MountStep, failure: MountFailure) -> Diagnostic {
    let dest = text(&step.dest.path);
    let symlink = || diagnostic!("Can't make symlink at ", dest, ": ").0;
    match failure {
        MountFailure::OpenSource(Errno::ESTALE) => {
            diagnostic!("Race condition binding dirfd").because(Errno::ENOENT)
        }
        MountFailure::OpenSource(cause) => match &step.op {
            MountOp::Bind { source, .. } => {
                diagnostic!("Can't open source ", text(&source.path)).because(cause)
            }
            _ => diagnostic!("Can't open a source of the overlay on ", dest).because(cause),
        },
        MountFailure::MakeParents(cause) => {
            diagnostic!("Can't mkdir parents for ", dest).because(cause)
        }
        MountFailure::Create(cause) => diagnostic!("Can't create file ", dest).because(cause),
        MountFailure::Open(cause) => diagnostic!("Can't open ", dest).because(cause),
        MountFailure::Write(cause) => diagnostic!("Can't write data to file ", dest).because(cause),
        MountFailure::Act(cause) => of_op(&step.op, dest, cause),
        MountFailure::IsSymlink => diagnostic!("Can't mount on symlink destination ", dest),
        MountFailure::NotDirectory => diagnostic!("Destination is not a directory ", dest),
        MountFailure::NotFile => diagnostic!("Destination is not a file ", dest),
        MountFailure::NotSymlink => {
            diagnostic!(symlink(), "destination exists and is not a symlink")
        }
        MountFailure::OtherTarget(target) => {
            diagnostic!(symlink(), "existing destination is ", target)
        }
        MountFailure::NotMountPoint(place) => {
            diagnostic!(
                "Can't remount readonly on ",
                dest,
                ": Unable to find \"",
                place,
                "\" in mount table"
            )
        }
        MountFailure::Overlay { options, cause } => {
            let attempt = diagnostic!(
                "Can't make overlay mount on ",
                dest,
                " with options ",
                options
            );
            match cause {
                Errno::ELOOP => diagnostic!(attempt.0, ": Overlay directories may not overlap"),
                _ => of_mount(attempt, cause),
            }
        }
    }
}

fn of_op(op: &MountOp, dest: &OsStr, cause: Errno) -> Diagnostic {
    let bind = |source| {
        diagnostic!(
            "Can't bind mount ",
            source,
            " on ",
            dest,
            ": Unable to mount source on destination"
        )
    };
    let attempt = match op {
        MountOp::Symlink { .. } => {
            return diagnostic!("Can't make symlink at ", dest).because(cause);
        }
        MountOp::Chmod { mode: 0 } => return diagnostic!("Can't chmod 0 ", dest).because(cause),
        MountOp::Chmod { mode } => {
            return diagnostic!(format!("Can't chmod 0{mode:o} "), dest).because(cause);
        }
        MountOp::Bind { source, .. } => bind(text(&source.path)),
        MountOp::Data { .. } => bind("tmpfile".as_ref()),
        MountOp::NewFileSystem { kind, .. } => {
            diagnostic!("Can't mount ", text(kind), " on ", dest)
        }
        MountOp::RemountReadOnly => diagnostic!("Can't remount readonly on ", dest),
        _ => bind(dest),
    };
    of_mount(attempt, cause)
}

fn of_mount(attempt: Diagnostic, cause: Errno) -> Diagnostic {
    let hint = ": Limit exceeded (ENOSPC). (Hint: Check that /proc/sys/fs/mount-max is sufficient, typically 100000)";
    if cause == Errno::ENOSPC {
        diagnostic!(attempt.0, hint)
    } else {
        attempt.because(cause)
    }
}
