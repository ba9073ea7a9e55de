//! Where bellglass keeps its own files. Every sandbox hides all of these places.

use std::path::{Path, PathBuf};

use super::caller::Caller;

pub(crate) const CONFIG_IN_HOME: &str = ".config/bellglass";
pub(crate) const STATE_IN_HOME: &str = ".local/state/bellglass";
pub(crate) const CONFIG_NAME: &str = "config.toml";
pub(crate) const PRESETS_NAME: &str = "presets";

fn xdg_dir(caller: &Caller, variable: &str, in_home: &str) -> Option<PathBuf> {
    match caller.path_var(variable) {
        Some(base) => Some(base.join("bellglass")),
        None => Some(caller.path_var("HOME")?.join(in_home)),
    }
}

pub(crate) fn config_dir(caller: &Caller) -> Option<PathBuf> {
    xdg_dir(caller, "XDG_CONFIG_HOME", CONFIG_IN_HOME)
}

/// Places on disk for what a running sandbox needs, best first.
pub(crate) fn state_dirs(caller: &Caller) -> Vec<PathBuf> {
    let shared = format!("/var/tmp/bellglass-{}", caller.uid).into();
    xdg_dir(caller, "XDG_STATE_HOME", STATE_IN_HOME)
        .into_iter()
        .chain([shared])
        .collect()
}

/// Places for the sockets of named sessions, best first.
pub(crate) fn runtime_dirs(caller: &Caller) -> Vec<PathBuf> {
    let uid = caller.uid;
    let usual = [
        format!("/run/user/{uid}/bellglass").into(),
        format!("/tmp/bellglass-{uid}").into(),
    ];
    caller
        .path_var("XDG_RUNTIME_DIR")
        .map(|base: &Path| base.join("bellglass"))
        .into_iter()
        .chain(usual)
        .collect()
}

/// The directory of named sessions: the first of `runtime_dirs` whose parent belongs to the user, or else the last.
#[cfg(feature = "cli")]
pub(crate) fn session_dir(caller: &Caller) -> PathBuf {
    use std::os::unix::fs::MetadataExt;

    let mut dirs = runtime_dirs(caller);
    let in_tmp = dirs.pop().unwrap_or_default();
    for dir in dirs {
        if let Some(Ok(parent)) = dir.parent().map(Path::metadata)
            && parent.uid() == caller.uid
        {
            return dir;
        }
    }
    in_tmp
}

/// Whether one of the places above lies where every user may create files.
pub(crate) fn is_in_shared_directory(place: &Path) -> bool {
    place
        .parent()
        .is_some_and(|dir| dir == Path::new("/tmp") || dir == Path::new("/var/tmp"))
}
