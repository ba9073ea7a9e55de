//! Why a command never ran.

use std::path::Path;

use nix::errno::Errno;

use super::Case;
use crate::api::outcome::NOT_STARTED;
use crate::engine::init_conn::InitEvent;
use crate::host::Snapshot;
use crate::policy::Access;

const NOT_EXECUTABLE: i32 = 126;
const NOT_FOUND: i32 = 127;

impl Case<'_> {
    /// The exit status, and a hint.
    pub(super) fn why_not_started(&self, message: InitEvent) -> (i32, String) {
        let (program, directory) = (
            &self.request.words[0],
            self.request.start_directory(self.instance),
        );
        match message {
            InitEvent::NoDirectory(cause) => {
                let remedy = self
                    .why_hidden(directory)
                    .unwrap_or("name a directory that exists inside".into());
                (
                    NOT_STARTED,
                    format!(
                        "cannot enter the directory {directory:?}: {}; {remedy}",
                        cause.desc()
                    ),
                )
            }
            InitEvent::NoProgram(Errno::ENOENT) => (
                NOT_FOUND,
                format!(
                    "{program:?}: command not found{}",
                    self.why_not_found(directory)
                ),
            ),
            // Without namespaces a hidden program is there, and closed.
            InitEvent::NoProgram(Errno::EACCES) if self.why_closed(directory).is_some() => (
                NOT_EXECUTABLE,
                format!(
                    "cannot execute {program:?}; {}",
                    self.why_closed(directory).unwrap_or_default()
                ),
            ),
            InitEvent::NoProgram(cause) => {
                let remedy = match cause {
                    Errno::E2BIG => "pass the data in a file or on standard input",
                    Errno::ENOMEM => "raise `memory_mb` (--memory-mb)",
                    _ => "check that it is a program with execute permission",
                };
                (
                    NOT_EXECUTABLE,
                    format!("cannot execute {program:?}: {}; {remedy}", cause.desc()),
                )
            }
            InitEvent::NoProcess(cause) => (
                NOT_STARTED,
                format!(
                    "cannot start {program:?}: {}; check the caller's limits (`ulimit -a`)",
                    cause.desc()
                ),
            ),
            _ => (NOT_STARTED, format!("cannot start {program:?}")),
        }
    }

    /// Why a path that the host has is not there inside.
    fn why_hidden(&self, path: &Path) -> Option<String> {
        let files = Snapshot::default();
        let verdict = self.instance.policy.explain(&files, path);
        (verdict.access == Access::Hidden && files.lookup(path).meta().is_some())
            .then(|| format!("{path:?} is hidden: {}", verdict.rule))
    }

    fn why_closed(&self, directory: &Path) -> Option<String> {
        self.instance.policy.protection.grants.as_ref()?;
        self.request
            .program_paths(self.instance)
            .iter()
            .find_map(|path| self.why_hidden(&directory.join(path)))
    }

    fn why_not_found(&self, directory: &Path) -> String {
        let files = Snapshot::default();
        let paths: Vec<_> = self
            .request
            .program_paths(self.instance)
            .iter()
            .map(|path| directory.join(path))
            .collect();
        let exists_inside = |path: &&std::path::PathBuf| {
            self.instance
                .policy
                .view
                .lookup(&files, path)
                .meta()
                .is_some_and(|meta| !meta.is_dir())
        };
        if let Some(path) = paths.iter().find(exists_inside) {
            return format!("; {path:?} is there, but its interpreter or loader is not");
        }
        paths
            .iter()
            .find_map(|path| self.why_hidden(path))
            .map(|why| format!("; {why}"))
            .unwrap_or_default()
    }
}
