//! Renames a file that a command created where git would obey it.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, renameat};

use super::finding::Finding;
use super::rules::Flaw;
use super::timestamp::Timestamp;
use crate::host::{End, Snapshot, ancestors, rest_below};
use crate::policy::git::Absent;
use crate::sys::by_descriptor;
use crate::sys::open::open_no_symlinks;

/// Sets aside what now exists at `path`, or the symlink or unsearchable directory that could lead to it.
pub(super) fn check_still_absent(
    path: &Path,
    absent: &Absent,
    started: Timestamp,
) -> Option<Finding> {
    let lookup = Snapshot::default().lookup(path);
    let created = match (lookup.steps.first(), &lookup.end) {
        (Some(link), _) => link.as_path(),
        (None, End::Missing { .. }) => return None,
        (None, End::Present(_)) => path,
        (None, End::Blocked { .. }) => &absent.first,
    };
    let mut components =
        ancestors(created).take_while(|step| rest_below(step, &absent.first).is_some());
    let is_old = |step: &Path| {
        step.symlink_metadata()
            .is_ok_and(|status| !started.precedes(&status))
    };
    // Between the commands of a session, the user may have made it.
    if !absent.is_never_legitimate && components.all(is_old) {
        return Some(Finding::Appeared(created.into()));
    }
    set_aside(created)
}

pub(super) fn set_aside(created: &Path) -> Option<Finding> {
    let path = created.into();
    finding_of(created, created.parent()?, |aside| Finding::SetAside {
        path,
        aside,
    })
}

/// Moves it to the top of `git_dir`. Below `refs` or `logs`, git would use it under any name.
pub(super) fn set_aside_flawed(git_dir: &Path, path: &Path, flaw: Flaw) -> Option<Finding> {
    finding_of(path, git_dir, |aside| Finding::Flawed {
        path: path.into(),
        flaw,
        aside,
    })
}

fn finding_of(
    created: &Path,
    into: &Path,
    finding: impl FnOnce(PathBuf) -> Finding,
) -> Option<Finding> {
    match rename_randomly(created, into) {
        Ok(aside) => Some(finding(aside)),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
        Err(cause) => Some(Finding::RenameFailed {
            path: created.into(),
            cause,
        }),
    }
}

fn rename_randomly(path: &Path, into: &Path) -> io::Result<PathBuf> {
    /// Leaves room for the suffix in a file name.
    const MAX_KEPT_BYTES: usize = 200;
    let (dir, name) = path.parent().zip(path.file_name()).ok_or(Errno::EINVAL)?;
    let open = |dir| open_no_symlinks(AT_FDCWD, dir, OFlag::O_PATH);
    let dirs = [open(dir)?, open(into)?];
    let mut aside =
        OsStr::from_bytes(&name.as_bytes()[..name.len().min(MAX_KEPT_BYTES)]).to_owned();
    // A command cannot predict the name, so it cannot block the rename by creating it first.
    aside.push(format!(
        ".planted-{:x}",
        RandomState::new().hash_one(path) as u32
    ));
    let rename = || renameat(&dirs[0], name, &dirs[1], aside.as_os_str());
    if let Err(cause) = rename() {
        if cause == Errno::EACCES {
            for path in dirs.iter().map(by_descriptor) {
                fs::set_permissions(
                    &path,
                    Permissions::from_mode(fs::metadata(&path)?.mode() | 0o700),
                )?;
            }
        }
        rename()?;
    }
    Ok(into.join(aside))
}
