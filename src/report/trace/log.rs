//! The paths that were denied. It is bounded, because the sandbox controls what goes into it.

use std::collections::HashMap;
use std::path::PathBuf;

use crate::api::outcome::{DeniedAccess, DeniedPath};

/// Credential stores have as many again, so that noise cannot crowd them out.
const MAX_PATHS: usize = 1000;

/// With the flag that would allow each, and when it was last seen.
type Denials = HashMap<(PathBuf, DeniedAccess), (Option<String>, u64)>;

/// What was denied while one command ran.
#[derive(Default)]
pub(crate) struct Trace {
    /// Sorted.
    pub(crate) paths: Vec<DeniedPath>,
    pub(crate) warning: Option<String>,
}

#[derive(Default)]
pub(super) struct Log {
    /// How many commands have started.
    commands: u64,
    /// Those that a flag would allow, then those in credential stores. Each has `commands` as it was at its latest denial.
    paths: [Denials; 2],
    /// `commands` when a path last found no room.
    overflowed: Option<u64>,
    pub(super) failure: Option<nix::Error>,
}

impl Log {
    pub(super) fn record(&mut self, denied: &DeniedPath) {
        let (paths, key) = (
            &mut self.paths[usize::from(denied.allow.is_none())],
            (denied.path.clone(), denied.access),
        );
        if paths.len() == MAX_PATHS && self.overflowed != Some(self.commands) {
            paths.retain(|_, (_, seen)| *seen == self.commands);
        }
        if paths.len() < MAX_PATHS || paths.contains_key(&key) {
            paths.insert(key, (denied.allow.clone(), self.commands));
        } else {
            self.overflowed = Some(self.commands);
        }
    }

    /// For a command that is about to start.
    pub(super) fn mark(&mut self) -> u64 {
        self.commands += 1;
        self.commands
    }

    pub(super) fn since(&self, mark: u64) -> Trace {
        let recent = self
            .paths
            .iter()
            .flatten()
            .filter(|(_, (_, seen))| *seen >= mark);
        let mut paths: Vec<_> = recent
            .map(|((path, access), (allow, _))| DeniedPath {
                path: path.clone(),
                access: *access,
                allow: allow.clone(),
            })
            .collect();
        paths.sort_by(|left, right| (&left.path, left.access).cmp(&(&right.path, right.access)));
        let warning = match self.failure {
            Some(cause) => Some(format!(
                "the trace broke off, and file calls have failed since: {}; run again",
                cause.desc()
            )),
            None => (self.overflowed >= Some(mark))
                .then(|| format!("the trace holds only the first {MAX_PATHS} denied paths")),
        };
        Trace { paths, warning }
    }
}
