//! Why a command never ran.

use std::path::{Path, PathBuf};

use nix::errno::Errno;

use super::context::Case;
use super::hint::Hint;
use crate::api::outcome::NOT_STARTED;
use crate::host::Snapshot;
use crate::policy::Access;
use crate::report::remedies::Remedy;

const NOT_EXECUTABLE: i32 = 126;
const NOT_FOUND: i32 = 127;

/// Each `pub(super)` method returns the exit code and the hint.
impl Case<'_> {
    pub(super) fn chdir_failed(&self, cause: Errno) -> (i32, Hint) {
        let dir = self.request.start_directory(self.instance).to_owned();
        let hint = match self.why_hidden(&dir) {
            Some(hidden) => Hint::DirectoryHidden { dir, cause, hidden },
            None => Hint::NoDirectory { dir, cause },
        };
        (NOT_STARTED, hint)
    }

    pub(super) fn fork_failed(&self, cause: Errno) -> (i32, Hint) {
        let program = self.request.words[0].clone();
        (NOT_STARTED, Hint::ForkFailed { program, cause })
    }

    pub(super) fn exec_failed(&self, cause: Errno) -> (i32, Hint) {
        if cause == Errno::ENOENT {
            return (NOT_FOUND, self.why_not_found());
        }
        let program = self.request.words[0].clone();
        // Without namespaces a hidden program still exists, and Landlock denies access to it.
        if cause == Errno::EACCES
            && self.is_landlock_only()
            && let Some(hidden) = self.why_program_hidden()
        {
            return (NOT_EXECUTABLE, Hint::ProgramDenied { program, hidden });
        }
        (NOT_EXECUTABLE, Hint::ExecFailed { program, cause })
    }

    fn why_not_found(&self) -> Hint {
        let (program, files) = (self.request.words[0].clone(), Snapshot::default());
        for path in self.program_paths() {
            let inside = self.instance.policy.view.lookup(&files, &path);
            if inside.meta().is_some_and(|meta| !meta.is_dir()) {
                return Hint::NoInterpreter { program, path };
            }
        }
        match self.why_program_hidden() {
            Some(hidden) => Hint::ProgramHidden { program, hidden },
            None => Hint::NotFound(program),
        }
    }

    /// The absolute paths at which the program was looked for.
    fn program_paths(&self) -> Vec<PathBuf> {
        let dir = self.request.start_directory(self.instance);
        let paths = self.request.program_paths(self.instance);
        paths.iter().map(|path| dir.join(path)).collect()
    }

    fn why_program_hidden(&self) -> Option<Remedy> {
        self.program_paths()
            .iter()
            .find_map(|path| self.why_hidden(path))
    }

    /// Why a path that the host has is not there inside.
    fn why_hidden(&self, path: &Path) -> Option<Remedy> {
        let files = Snapshot::default();
        let verdict = self.instance.policy.explain(&files, path);
        if verdict.access == Access::Hidden && files.lookup(path).meta().is_some() {
            Some(Remedy::Hidden {
                path: path.into(),
                rule: verdict.rule,
            })
        } else {
            None
        }
    }
}
