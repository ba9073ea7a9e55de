//! What replaces the private `/tmp`, runtime directory and devpts of a sandbox with mounts.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

use nix::fcntl::{OFlag, open};
use nix::sys::stat::Mode;

use super::temp_dirs::TempDirs;
use crate::error::{Error, ErrorKind, Result};
use crate::host::Environment;
use crate::policy::GENERATED_DIR;
use crate::policy::variables::OTHER_TEMPORARY;
use crate::sys::terminal::open_pty;

/// Dropping it removes the directories. The default has none.
#[derive(Default)]
pub(crate) struct PrivateFiles {
    temp_dirs: Option<TempDirs>,
    /// Master and slave. `/dev/stdout` can reopen only a terminal that got its Landlock rule before the launch.
    terminals: Vec<(OwnedFd, OwnedFd)>,
}

impl PrivateFiles {
    pub(crate) fn create(terminals: usize) -> Result<Self> {
        let temp_dirs =
            TempDirs::create().map_err(|cause| Error::new(ErrorKind::Unavailable, cause))?;
        Ok(Self {
            temp_dirs: Some(temp_dirs),
            // If the host has no terminals, `new_terminal` reports it to the command that asks for one.
            terminals: (0..terminals).map_while(|_| open_host_pty().ok()).collect(),
        })
    }

    pub(crate) fn has_directories(&self) -> bool {
        self.temp_dirs.is_some()
    }

    pub(crate) fn adjust_environment(&self, environment: &mut Environment) {
        let Some(dirs) = &self.temp_dirs else { return };
        environment
            .entry("TMPDIR".into())
            .or_insert(dirs.tmp().into());
        if let Some(dir) = environment.get_mut(OsStr::new("XDG_RUNTIME_DIR")) {
            *dir = dirs.runtime().into();
        }
        for name in OTHER_TEMPORARY {
            if let Some(dir) = environment
                .get_mut(OsStr::new(name))
                .filter(|dir| *dir == "/tmp")
            {
                *dir = dirs.tmp().into();
            }
        }
    }

    /// Writes the files that a sandbox with mounts has in `GENERATED_DIR`, and points the variables to them.
    pub(crate) fn add_generated(
        &self,
        files: &[(String, Vec<u8>)],
        environment: &mut Environment,
    ) -> Result<()> {
        let Some(dir) = self
            .temp_dirs
            .as_ref()
            .map(TempDirs::runtime)
            .filter(|_| !files.is_empty())
        else {
            return Ok(());
        };
        for (name, content) in files {
            std::fs::write(dir.join(name), content)
                .map_err(Error::during("write a copy of a tool's settings"))?;
        }
        for value in environment.values_mut() {
            if let Some(text) = value.to_str().filter(|text| text.contains(GENERATED_DIR)) {
                *value = text.replace(GENERATED_DIR, &dir.to_string_lossy()).into();
            }
        }
        Ok(())
    }

    /// A master and its slave.
    pub(crate) fn new_terminal(&mut self) -> nix::Result<(OwnedFd, OwnedFd)> {
        self.terminals.pop().map_or_else(open_host_pty, Ok)
    }

    /// Their real paths.
    pub(super) fn directories(&self) -> Vec<PathBuf> {
        let dirs = self.temp_dirs.iter();
        dirs.flat_map(|dirs| [dirs.tmp(), dirs.runtime()]).collect()
    }

    pub(super) fn terminal_slaves(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.terminals.iter().map(|(_, slave)| slave.as_fd())
    }
}

fn open_host_pty() -> nix::Result<(OwnedFd, OwnedFd)> {
    open_pty(open(c"/dev", OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?.as_fd())
}
