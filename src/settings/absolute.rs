//! Makes every path of the settings absolute, once, so that a later change of directory cannot move a boundary.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use super::bind::Bind;
use super::choices::Root;
use super::data::Settings;
use super::network::SecretSource;
use super::value::is_variable_name;
use crate::error::{Error, ErrorKind, Result};

#[derive(Debug, thiserror::Error)]
enum InvalidSettings {
    #[error(
        "cannot use the current directory {path:?}: {cause}; change to one that exists, or give absolute paths and `workdir`"
    )]
    CurrentDirectory {
        path: PathBuf,
        #[source]
        cause: io::Error,
    },
    #[error(
        "`{key}` path {path:?} starts at HOME, which is not set; set HOME or give an absolute path"
    )]
    NoHome { key: &'static str, path: PathBuf },
    #[error("`{key}` path {path:?} is empty or holds a NUL byte; give a real path")]
    Path { key: &'static str, path: PathBuf },
    #[error(
        "`env` cannot set {name:?}: a name is not empty and has no `=`, and neither name nor value has a NUL byte"
    )]
    Variable { name: std::ffi::OsString },
    #[error("`cpus` is {0}; give a positive number, or 0 for no limit")]
    Cpus(f64),
    #[error(
        "{name:?} cannot name a {what}; use up to 64 letters, digits, `.`, `_` and `-`, and start with a letter or digit"
    )]
    Name { what: &'static str, name: String },
    #[error("`{0}` cannot be combined with `{1}`; choose one")]
    Both(&'static str, &'static str),
}

impl From<InvalidSettings> for Error {
    fn from(cause: InvalidSettings) -> Self {
        Self::new(ErrorKind::Settings, cause)
    }
}

fn current_directory() -> Result<PathBuf> {
    env::current_dir().map_err(|cause| {
        let path = fs::read_link("/proc/self/cwd")
            .ok()
            .or(env::var_os("PWD").map(PathBuf::from))
            .unwrap_or_default();
        InvalidSettings::CurrentDirectory { path, cause }.into()
    })
}

/// The absolute form of a path that the user typed: `~` is HOME, and a relative path starts at the current directory.
pub(crate) fn absolute_path(key: &'static str, path: &Path) -> Result<PathBuf> {
    let bytes = path.as_os_str().as_bytes();
    if bytes.is_empty() || bytes.contains(&0) {
        return Err(InvalidSettings::Path {
            key,
            path: path.into(),
        }
        .into());
    }
    match path.strip_prefix("~") {
        Ok(rest) => Ok(home()
            .ok_or_else(|| InvalidSettings::NoHome {
                key,
                path: path.into(),
            })?
            .join(rest)),
        Err(_) if path.is_absolute() => Ok(path.into()),
        Err(_) => Ok(join_resolving_parents(current_directory()?, path)),
    }
}

/// Joins `path` to `real`, which has no symlinks. Each leading `..` is resolved here, so that the result does not pass
/// through `real`.
fn join_resolving_parents(mut real: PathBuf, mut path: &Path) -> PathBuf {
    while let Ok(rest) = path.strip_prefix("..") {
        real.pop();
        path = rest;
    }
    if path.as_os_str().is_empty() {
        real
    } else {
        real.join(path)
    }
}

/// For a name that becomes a file's.
pub(crate) fn check_name(what: &'static str, name: &str) -> Result<()> {
    let is_plain = name
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if is_plain && name.len() <= 64 && name.starts_with(|first: char| first.is_ascii_alphanumeric())
    {
        return Ok(());
    }
    Err(InvalidSettings::Name {
        what,
        name: name.chars().take(100).collect(),
    }
    .into())
}

fn home() -> Option<PathBuf> {
    env::home_dir().filter(|home| home.is_absolute())
}

/// Treats `a:b` as one path if it exists. Otherwise, if `a` exists, it is the source and `b` a relative destination.
fn disambiguate_colon(key: &'static str, bind: &mut Bind) {
    let exists =
        |path: &Path| absolute_path(key, path).is_ok_and(|path| path.symlink_metadata().is_ok());
    if let Some((src, dest)) = bind.split_at_colon()
        && !exists(&bind.src)
        && exists(src)
    {
        (bind.src, bind.dest) = (src.into(), Some(dest.into()));
    }
}

impl Settings {
    /// These settings with absolute paths and a working directory, or the first value that cannot be used.
    pub(super) fn with_absolute_paths(mut self) -> Result<Self> {
        let make_absolute =
            |key, path: &mut PathBuf| absolute_path(key, path).map(|absolute| *path = absolute);
        match &mut self.workdir {
            Some(workdir) => make_absolute("workdir", workdir)?,
            None => self.workdir = Some(current_directory()?),
        }
        for (key, binds) in [("binds", &mut self.binds), ("reveal", &mut self.reveal)] {
            for bind in binds {
                disambiguate_colon(key, bind);
                make_absolute(key, &mut bind.src)?;
                if let Some(dest) = &mut bind.dest {
                    make_absolute(key, dest)?;
                }
            }
        }
        for path in &mut self.hide {
            if path.is_relative() && !path.starts_with("~") && !path.as_os_str().is_empty() {
                *path = Path::new("~").join(&*path);
            }
            make_absolute("hide", path)?;
        }
        for path in &mut self.protect {
            make_absolute("protect", path)?;
        }
        if let Some(path) = &mut self.scratch {
            make_absolute("scratch", path)?;
        }
        for relay in &mut self.network.relays {
            if let Some(path) = relay.socket_path_mut() {
                make_absolute("relays", path)?;
            }
        }
        for secret in &mut self.network.secrets {
            if let SecretSource::File(path) = &mut secret.source {
                make_absolute("secrets", path)?;
                self.config_files.push(path.clone());
            }
        }
        if let Root::Directory(path) = &mut self.root {
            make_absolute("root", path)?;
        }
        if let Some((name, _)) = self
            .env
            .iter()
            .find(|(name, value)| !is_variable_name(name) || value.as_bytes().contains(&0))
        {
            return Err(InvalidSettings::Variable { name: name.clone() }.into());
        }
        self.draft
            .iter()
            .try_for_each(|name| check_name("draft", name))?;
        self.state
            .iter()
            .try_for_each(|name| check_name("state", name))?;
        if self.draft.is_some() && self.undoable {
            return Err(InvalidSettings::Both("draft", "undoable").into());
        } else if self.has_draft() && self.prewarm > 0 {
            return Err(InvalidSettings::Both(
                if self.undoable { "undoable" } else { "draft" },
                "prewarm",
            )
            .into());
        }
        if !(0.0..f64::INFINITY).contains(&self.cpus) {
            return Err(InvalidSettings::Cpus(self.cpus).into());
        }
        Ok(self)
    }
}
