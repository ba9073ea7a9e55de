//! The command's environment, in the order that `setenv` and `unsetenv` would leave it.

use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

#[derive(Clone, Default)]
pub(super) struct Environment(Vec<(OsString, OsString)>);

impl Environment {
    pub(super) fn inherited() -> Self {
        Self(std::env::vars_os().collect())
    }

    pub(super) fn set(&mut self, name: &OsStr, value: &OsStr) {
        match self.0.iter_mut().find(|(known, _)| known == name) {
            Some((_, old)) => value.clone_into(old),
            None => self.0.push((name.into(), value.into())),
        }
    }

    pub(super) fn unset(&mut self, name: &OsStr) {
        self.0.retain(|(known, _)| known != name);
    }

    pub(super) fn get(&self, name: &str) -> Option<&OsStr> {
        self.0
            .iter()
            .find(|(known, _)| known == name)
            .map(|(_, value)| value.as_os_str())
    }

    /// The entries for `execve`. None is lost, since the kernel and `--args` both end their strings at a NUL.
    pub(super) fn entries(&self) -> Vec<CString> {
        let entry = |(name, value): &(OsString, OsString)| {
            CString::new([name.as_bytes(), b"=", value.as_bytes()].concat())
        };
        self.0.iter().flat_map(entry).collect()
    }
}
