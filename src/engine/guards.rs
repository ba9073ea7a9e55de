//! What a running sandbox has to keep guarded, and what its commands are told when the host has interfered.

use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use super::launch_error::LaunchError;
use super::protected_files::ProtectedFiles;
use crate::launch::restore::{Needed, restore};
use crate::plan::mount::c_path;
use crate::policy::Policy;
use crate::policy::guards::Guard;
use crate::threads::lock;

pub(super) type GuardList = Arc<[Needed]>;

/// Shared by a sandbox and its guard watcher.
pub(super) struct Guards {
    pub(super) launched: Arc<Policy>,
    /// None until it is first needed. Whoever restores guards holds the lock.
    pub(super) list: Mutex<Option<GuardList>>,
    record: Mutex<Record>,
    lost: OnceLock<Arc<LostGuard>>,
}

/// Why the watcher ended the sandbox.
#[derive(Debug, thiserror::Error)]
pub(super) enum LostGuard {
    #[error(
        "the sandbox was ended, because the host replaced a path that it hides or protects: {0}"
    )]
    Unrestored(LaunchError),
    #[error(
        "the sandbox was ended, because its hidden and protected paths can no longer be checked: {0}; start it again"
    )]
    Unwatched(String),
}

struct Record {
    /// The policy that a session last resolved.
    current: Arc<Policy>,
    /// Those that it replaced while something ran. What the newer one protects in git's directories may be planted.
    superseded: Vec<Arc<Policy>>,
    files: ProtectedFiles,
    running_commands: usize,
    /// A command has left processes behind. They may have ended since.
    has_background_jobs: bool,
}

impl Record {
    fn is_idle(&self) -> bool {
        self.running_commands == 0 && !self.has_background_jobs
    }

    fn to_audit(&self) -> Vec<Arc<Policy>> {
        self.superseded
            .iter()
            .chain([&self.current])
            .cloned()
            .collect()
    }
}

/// What is left to do and to say after a command.
pub(super) struct Review {
    /// The git audit has to run for each.
    pub(super) to_audit: Vec<Arc<Policy>>,
    pub(super) warnings: Vec<String>,
}

impl Guards {
    pub(super) fn new(launched: Arc<Policy>) -> Self {
        Self {
            list: Mutex::default(),
            record: Mutex::new(Record {
                current: Arc::clone(&launched),
                superseded: Vec::new(),
                files: ProtectedFiles::of(&launched),
                running_commands: 0,
                has_background_jobs: false,
            }),
            lost: OnceLock::new(),
            launched,
        }
    }

    pub(super) fn first_list(&self) -> GuardList {
        self.watched(&self.launched, self.list_for(&self.launched))
    }

    /// A look into a mount that has stalled could hold the watcher, and with it the caller's exit, for ever.
    fn watched(&self, wanted: &Policy, mut list: Vec<Needed>) -> GuardList {
        list.retain(|needed| {
            let host_path = self.launched.host_path_under(needed.place());
            wanted.unneeded_mounts.nearest(&host_path).is_none()
        });
        list.into()
    }

    fn list_for(&self, wanted: &Policy) -> Vec<Needed> {
        let needed = |(path, guard): (&Path, &Guard)| Needed {
            path: c_path(path),
            guard: *guard,
            optional: self.launched.may_skip_guard(path),
        };
        let guards = wanted.guards_for(&self.launched);
        let (pins, others): (Vec<_>, Vec<_>) = guards
            .iter()
            .map(needed)
            .partition(|needed| needed.guard == Guard::Pin);
        // A process that is already in a directory stays below its pin, and sees only the mounts that were made before.
        others.into_iter().chain(pins.into_iter().rev()).collect()
    }

    pub(super) fn restore(init: BorrowedFd<'_>, list: &[Needed]) -> Result<(), LaunchError> {
        restore(init, list).map_err(|failure| {
            let path = list.get(failure.index).map(|needed| needed.path.as_c_str());
            LaunchError::in_restoring(failure, path)
        })
    }

    /// Gives a session the guards of a newer policy. The watcher wakes at the new mounts, and takes them over.
    pub(super) fn update(&self, init: BorrowedFd<'_>, wanted: Policy) -> Result<(), LaunchError> {
        let (new_list, mut list) = (self.list_for(&wanted), lock(&self.list));
        Self::restore(init, &new_list)?;
        *list = Some(self.watched(&wanted, new_list));
        let mut record = lock(&self.record);
        record.files.add(&wanted);
        let old = std::mem::replace(&mut record.current, Arc::new(wanted));
        let is_audited = record.to_audit().iter().any(|policy| policy.git == old.git);
        if !record.is_idle() && !is_audited {
            record.superseded.push(old);
        }
        Ok(())
    }

    pub(super) fn to_audit(&self) -> Vec<Arc<Policy>> {
        lock(&self.record).to_audit()
    }

    pub(super) fn has_git_to_audit(&self) -> bool {
        let record = lock(&self.record);
        !(record.current.git.is_empty() && record.superseded.is_empty())
    }

    pub(super) fn note_protected_files(&self) {
        lock(&self.record).files.note_first_versions();
    }

    pub(super) fn note_exposed(&self, needed: &Needed) {
        let host_path = self.launched.host_path_under(needed.place());
        lock(&self.record)
            .files
            .note_exposed(host_path, needed.guard);
    }

    pub(super) fn note_lost(&self, lost: LostGuard) {
        self.lost.get_or_init(|| Arc::new(lost));
    }

    pub(super) fn lost(&self) -> Option<Arc<LostGuard>> {
        self.lost.get().cloned()
    }

    /// What changed while nothing ran is the host's own work. Call it before the guards are checked for a command.
    pub(super) fn accept_changes_if_idle(&self) {
        let mut record = lock(&self.record);
        if record.is_idle() {
            record.files.accept_changes();
        }
    }

    /// Call it before the command is sent.
    pub(super) fn note_command_start(&self) {
        lock(&self.record).running_commands += 1;
    }

    pub(super) fn review_after_command(&self, left_nothing: bool) -> Review {
        let mut record = lock(&self.record);
        let review = Review {
            to_audit: record.to_audit(),
            warnings: record.files.take_warnings(),
        };
        record.running_commands -= 1;
        record.has_background_jobs |= !left_nothing;
        if record.running_commands == 0 {
            record.superseded.clear();
        }
        review
    }
}
