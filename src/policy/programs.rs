//! What a preset with a minimal root needs: its programs, wherever they are installed, and a HOME that stays empty.

use std::env;
use std::path::{Path, PathBuf};

use crate::error::{Error, ErrorKind, Result};
use crate::host::Snapshot;
use crate::settings::{Bind, Settings};

#[derive(Debug, thiserror::Error)]
#[error(
    "the working directory {0:?} holds HOME, which this preset keeps empty; give the command a directory of its own with `workdir` (--workdir)"
)]
struct HomeIsWorkdir(PathBuf);

/// The real file that the caller's PATH has for `name`. A version manager's shim has another name, and is no use alone.
fn installed(name: &Path, writable: &[PathBuf], files: &Snapshot) -> Option<PathBuf> {
    // A command could have left a symlink there.
    let is_writable = |path: &PathBuf| writable.iter().any(|dir| path.starts_with(dir));
    env::split_paths(&env::var_os("PATH")?)
        .filter(|dir| dir.is_absolute())
        .map(|dir| files.lookup(&dir.join(name)))
        .filter(|found| !is_writable(&found.path) && !found.steps.iter().any(is_writable))
        .find(|found| found.path.ends_with(name) && found.meta().is_some_and(|meta| !meta.is_dir()))
        .map(|found| found.path)
}

/// Paths are absolute by now.
pub(crate) fn with_programs(mut settings: Settings) -> Result<Settings> {
    let Some(workdir) = settings
        .workdir
        .clone()
        .filter(|_| settings.empty_home || !settings.programs.is_empty())
    else {
        return Ok(settings);
    };
    let files = Snapshot::default();
    let real = |path: PathBuf| files.lookup(&path).path;
    if settings.empty_home
        && env::home_dir().is_some_and(|home| real(home).starts_with(real(workdir.clone())))
    {
        return Err(Error::new(ErrorKind::Settings, HomeIsWorkdir(workdir)));
    }
    let binds = settings
        .binds
        .iter()
        .filter(|bind| bind.writable)
        .map(|bind| bind.src.clone());
    let writable = Vec::from_iter(binds.chain([workdir]).map(real));
    let mut path = Vec::new();
    for program in settings
        .programs
        .iter()
        .filter_map(|name| installed(name, &writable, &files))
    {
        let Some(dir) = program.parent().filter(|dir| !dir.starts_with("/usr")) else {
            continue;
        };
        path.push(dir.as_os_str().to_owned());
        // Node comes with npm and npx.
        let lib = dir.with_file_name("lib");
        let is_node = program.ends_with("node") && lib.join("node_modules").is_dir();
        let shown = if is_node {
            vec![dir.into(), lib]
        } else {
            vec![program]
        };
        settings
            .binds
            .splice(..0, shown.into_iter().map(Bind::read_only));
    }
    if !path.is_empty() {
        path.extend(env::var_os("PATH"));
        settings
            .env
            .insert(0, ("PATH".into(), path.join(":".as_ref())));
    }
    files.if_known(Ok(settings))
}
