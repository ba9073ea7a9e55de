//! Why a command never ran.

use std::path::{Path, PathBuf};

use nix::errno::Errno;

use super::context::HintContext;
use super::hint::Hint;
use crate::api::outcome::NOT_STARTED;
use crate::host::Snapshot;
use crate::report::remedies::Remedy;

const NOT_EXECUTABLE: i32 = 126;
const NOT_FOUND: i32 = 127;

/// The call that failed as init started a command.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum StartFailure {
    Fork(Errno),
    Chdir(Errno),
    Exec(Errno),
}

impl HintContext<'_> {
    /// The exit code and the hint. `program_paths` is where the program was looked for.
    pub(crate) fn why_not_started(
        &self,
        failure: StartFailure,
        program_paths: &[PathBuf],
    ) -> (i32, String) {
        let (exit_code, hint) = match failure {
            StartFailure::Fork(cause) => self.fork_failed(cause),
            StartFailure::Chdir(cause) => self.chdir_failed(cause),
            StartFailure::Exec(cause) => {
                let absolute = program_paths.iter().map(|path| self.directory.join(path));
                self.exec_failed(cause, &absolute.collect::<Vec<_>>())
            }
        };
        (exit_code, hint.to_string())
    }

    fn chdir_failed(&self, cause: Errno) -> (i32, Hint) {
        let dir = self.directory.to_owned();
        let hint = match self.why_hidden(&dir) {
            Some(hidden) => Hint::DirectoryHidden { dir, cause, hidden },
            None => Hint::NoDirectory { dir, cause },
        };
        (NOT_STARTED, hint)
    }

    fn fork_failed(&self, cause: Errno) -> (i32, Hint) {
        let program = self.words[0].clone();
        (NOT_STARTED, Hint::ForkFailed { program, cause })
    }

    fn exec_failed(&self, cause: Errno, paths: &[PathBuf]) -> (i32, Hint) {
        if cause == Errno::ENOENT {
            return (NOT_FOUND, self.why_not_found(paths));
        }
        let program = self.words[0].clone();
        // Without namespaces a hidden program still exists, and Landlock denies access to it.
        if cause == Errno::EACCES
            && self.is_landlock_only()
            && let Some(hidden) = self.why_program_hidden(paths)
        {
            return (NOT_EXECUTABLE, Hint::ProgramDenied { program, hidden });
        }
        (NOT_EXECUTABLE, Hint::ExecFailed { program, cause })
    }

    fn why_not_found(&self, paths: &[PathBuf]) -> Hint {
        let (program, files) = (self.words[0].clone(), Snapshot::default());
        for path in paths {
            let inside = self.policy.view.lookup(&files, path);
            if inside.meta().is_some_and(|meta| !meta.is_dir()) {
                return Hint::NoInterpreter {
                    program,
                    path: path.clone(),
                };
            }
        }
        match self.why_program_hidden(paths) {
            Some(hidden) => Hint::ProgramHidden { program, hidden },
            None => match program.to_str().and_then(shlex::split) {
                Some(words) if words.len() > 1 && self.words.len() == 1 => {
                    Hint::NotSplit { program, words }
                }
                _ => Hint::NotFound(program),
            },
        }
    }

    fn why_program_hidden(&self, paths: &[PathBuf]) -> Option<Remedy> {
        paths.iter().find_map(|path| self.why_hidden(path))
    }

    /// Why a path that the host has is not there inside.
    fn why_hidden(&self, path: &Path) -> Option<Remedy> {
        self.remedies().for_read(&Snapshot::default(), path)
    }
}
