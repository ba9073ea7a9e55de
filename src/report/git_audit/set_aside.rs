//! Renames a file that a command created where git would obey it.

use std::fs::{self, Permissions};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, renameat};

use super::finding::Finding;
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
    match rename_randomly(created) {
        Ok(aside) => Some(Finding::SetAside {
            path: created.into(),
            aside,
        }),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
        Err(cause) => Some(Finding::RenameFailed {
            path: created.into(),
            cause,
        }),
    }
}

fn rename_randomly(path: &Path) -> io::Result<PathBuf> {
    let (dir, name) = path.parent().zip(path.file_name()).ok_or(Errno::EINVAL)?;
    let dir = open_no_symlinks(AT_FDCWD, dir, OFlag::O_PATH)?;
    let mut aside = name.to_owned();
    // A command cannot predict the name, so it cannot block the rename by creating it first.
    aside.push(format!(
        ".planted-{:x}",
        RandomState::new().hash_one(path) as u32
    ));
    let rename = || renameat(&dir, name, &dir, aside.as_os_str());
    if let Err(cause) = rename() {
        if cause == Errno::EACCES {
            let path = by_descriptor(&dir);
            fs::set_permissions(
                &path,
                Permissions::from_mode(fs::metadata(&path)?.mode() | 0o700),
            )?;
        }
        rename()?;
    }
    Ok(path.with_file_name(aside))
}
