//! How a command ended. It serializes to the run report.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::settings::Isolation;

pub(crate) const TIMED_OUT: i32 = 124;
pub(crate) const NOT_STARTED: i32 = 125;

/// How a command ended, what it used, and what protected the host from it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The command's own status; 128 plus the signal that ended it; 124 after a timeout; 125 if it could not be
    /// started, 126 if it is not executable, 127 if it was not found. A command may give those too, so see `reason`.
    /// It is 1 in place of 0 if some output was lost, which `warnings` then says.
    pub exit_code: i32,
    /// The signal that ended it.
    pub signal: Option<i32>,
    /// Why it ended.
    pub reason: Reason,
    /// What probably went wrong and which setting would help, where there is evidence.
    pub hint: Option<String>,
    /// From its start to its end.
    pub wall_ms: f64,
    /// User and system time of the command and of the children that it waited for.
    pub cpu_ms: f64,
    /// The resident memory of the largest of those processes.
    pub max_rss_kb: u64,
    /// The hosts that `allow_hosts` refused.
    pub denied_hosts: Vec<String>,
    /// The hosts that the proxy let through.
    #[serde(default)]
    pub contacted_hosts: Vec<String>,
    /// With `trace`: the host's paths that the command tried, and the sandbox denied.
    #[serde(default)]
    pub denied_paths: Vec<DeniedPath>,
    /// Under `draft`, all that the draft changes. Under `undoable`, what was applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changes: Option<ChangeCounts>,
    /// What deserves a look, although the command ran.
    pub warnings: Vec<String>,
    /// What was in force.
    pub layers: Layers,
}

/// How many paths changed. A directory counts only if it is empty or its mode changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ChangeCounts {
    /// The new ones.
    pub added: u64,
    /// Those with another content, mode or type.
    pub modified: u64,
    /// Those that are gone.
    pub deleted: u64,
}

impl std::fmt::Display for ChangeCounts {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            formatter,
            "{} added, {} modified, {} deleted",
            self.added, self.modified, self.deleted
        )
    }
}

/// What a draft does to a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ChangeKind {
    /// It makes it.
    Added,
    /// It changes its content, mode or type.
    Modified,
    /// It removes it.
    Deleted,
}

/// A path that the sandbox denied.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DeniedPath {
    /// The absolute path. Bytes that are not UTF-8 are replaced.
    pub path: PathBuf,
    /// What was tried.
    pub access: DeniedAccess,
    /// The flag that would permit it, quoted for a shell. None for a credential store.
    pub allow: Option<String>,
}

/// What a command tried with a [`DeniedPath`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DeniedAccess {
    /// To read, execute or examine it.
    Read,
    /// To change, create or remove it.
    Write,
}

/// Why a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// It exited by itself.
    Exited,
    /// A signal ended it.
    Signaled,
    /// It ran past `timeout`.
    Timeout,
    /// It used up `cpu_seconds`.
    CpuLimit,
    /// Its tree went over `total_memory_mb`.
    MemoryLimit,
    /// Its tree went over `max_procs`, as a cgroup or the watchdog saw.
    ProcessLimit,
    /// It never ran.
    NotStarted,
}

/// As in the report.
impl std::fmt::Display for Reason {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// The layers that were in force.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Layers {
    /// Never [`Isolation::Auto`], but what that chose.
    pub isolation: Isolation,
    /// Whether the system-call filter was on.
    pub seccomp: bool,
    /// The kernel's Landlock ABI, or 0 if Landlock was not in force.
    pub landlock_abi: u32,
    /// What held the whole-tree limits.
    pub tree_limits: TreeLimits,
    /// The default layers that this host or these settings could not give.
    pub not_enforced: Vec<String>,
}

/// What holds the limits on a whole tree of processes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TreeLimits {
    /// No such limit is set.
    #[default]
    None,
    /// A delegated cgroup v2.
    Cgroup,
    /// A thread of the caller that samples the tree.
    Watchdog,
}

impl Outcome {
    /// Whether the command ran and exited with 0.
    pub fn success(&self) -> bool {
        self.reason == Reason::Exited && self.exit_code == 0
    }

    /// For a command that ran, and of which something did not reach the user. That is never a success.
    pub(crate) fn note_loss(&mut self, loss: impl ToString) {
        self.warnings.push(loss.to_string());
        self.exit_code = self.exit_code.max(1);
    }

    #[cfg(feature = "cli")]
    pub(crate) fn of_error(error: &crate::error::Error) -> Self {
        Self::not_started(Some(error.to_string()))
    }

    pub(crate) fn not_started(hint: Option<String>) -> Self {
        Self {
            exit_code: NOT_STARTED,
            signal: None,
            reason: Reason::NotStarted,
            hint,
            wall_ms: 0.0,
            cpu_ms: 0.0,
            max_rss_kb: 0,
            denied_hosts: Vec::new(),
            contacted_hosts: Vec::new(),
            denied_paths: Vec::new(),
            changes: None,
            warnings: Vec::new(),
            layers: Layers::default(),
        }
    }
}
