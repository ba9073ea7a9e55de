//! Finds the config file that applies when none is named. Skipping one that exists would drop its protections.

use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};

use super::output::warn;
use crate::error::{Error, ErrorKind, Result};
use crate::host::{Caller, Host, Unknown, own_files};
use crate::sys::open::is_cached_as_absent;

#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} is a symlink that leads nowhere, so a config file behind it cannot be read; repair or remove it, or do without a config file (`--no-config`)"
)]
struct BrokenLink(PathBuf);

pub(super) fn find() -> Result<Option<PathBuf>> {
    let Some(dir) = own_files::config_dir(&Caller::now()) else {
        return Ok(None);
    };
    let file = dir.join(own_files::CONFIG_NAME);
    // Most launches have no such directory, and need not read the mount table for it.
    if !is_cached_as_absent(&dir) {
        let files = Host::now().files;
        if !files.remote.is_empty() {
            files.require(&file, "do without a config file (`--no-config`)")?;
        }
    }
    let Err(cause) = look(&file, Path::symlink_metadata)? else {
        return Ok(Some(file));
    };
    match look(&dir, Path::symlink_metadata)? {
        Ok(found) if is_broken_link(&dir, &found)? => {
            Err(Error::new(ErrorKind::Settings, BrokenLink(dir)))
        }
        // The directory is closed, so let the read fail.
        Ok(_) if cause == io::ErrorKind::PermissionDenied => Ok(Some(file)),
        Ok(_) => Ok(None),
        // If even the directory is out of reach, as in another user's HOME, there is no config file.
        Err(_) => {
            // A link further up is no sign that there ever was a config file, so it stops no launch.
            if let Some(above) = dir.parent()
                && let Ok(found) = look(above, Path::symlink_metadata)?
                && is_broken_link(above, &found)?
            {
                warn(&[BrokenLink(above.into()).to_string()]);
            }
            Ok(None)
        }
    }
}

fn is_broken_link(path: &Path, found: &Metadata) -> Result<bool> {
    Ok(found.is_symlink() && look(path, Path::metadata)?.is_err())
}

/// The inner error says that `path` is absent or closed.
fn look(
    path: &Path,
    stat: fn(&Path) -> io::Result<Metadata>,
) -> Result<std::result::Result<Metadata, io::ErrorKind>> {
    let found = stat(path);
    if let Err(cause) = &found {
        Unknown::check("look for the config file at", path, cause)?;
    }
    Ok(found.map_err(|cause| cause.kind()))
}
