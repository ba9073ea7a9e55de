//! One sandbox's cgroup v2.

use std::fs::{self, File, OpenOptions};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use nix::unistd::Pid;

use super::tree::{Breach, TreeLimits};
use crate::host::cgroups::DelegatedCgroup;
use crate::storage::locked_dir::{LockedDir, LockedDirSpec, Removal, sweep};

const NAME_PREFIX: &str = "bellglass-";
/// The processes live one level below the limits. A command that may nest namespaces can mount the group it is in, and
/// would own that group's files.
const LEAF: &str = "tree";
const CPU_PERIOD_US: f64 = 100_000.0;
const CPU_QUOTA_RANGE_US: (f64, f64) = (1_000.0, 1e12);
/// The kernel refuses a `pids.max` above the number of pids there can be.
const PID_MAX_LIMIT: u64 = 1 << 22;

pub(super) const SPEC: LockedDirSpec = LockedDirSpec {
    mkdir: mkdir_unique,
    matches_name,
    parent_is_shared: false,
    removal: Removal::Cgroup,
};

/// Removed on drop.
pub(super) struct Cgroup {
    /// The lock tells a sweep that the cgroup is in use even when it is empty.
    dir: LockedDir,
    limits_cpu: bool,
    /// `memory.events` and `pids.events`, held open so that a caller with no descriptor left still learns of a breach.
    event_files: [File; 2],
}

impl Cgroup {
    /// Makes a group with these limits and moves init into it.
    pub(super) fn create(
        parent: &DelegatedCgroup,
        limits: &TreeLimits,
        init: Pid,
    ) -> io::Result<Self> {
        let limits_cpu = parent.has_cpu && limits.cpus > 0.0;
        if !limits_cpu && !limits.limits_memory_or_tasks() {
            return Err(ErrorKind::Unsupported.into());
        }
        sweep(&parent.path, &SPEC);
        let dir = LockedDir::create(&parent.path, &SPEC)?;
        let leaf = dir.path().join(LEAF);
        fs::create_dir(&leaf)?;
        let [memory, pids] =
            ["memory.events", "pids.events"].map(|file| File::open(dir.path().join(file)));
        let group = Self {
            dir,
            limits_cpu,
            event_files: [memory?, pids?],
        };
        group.set_limits(limits)?;
        write(&leaf.join("cgroup.procs"), &init.to_string())?;
        Ok(group)
    }

    fn set_limits(&self, limits: &TreeLimits) -> io::Result<()> {
        let set = |file, value: &str| write(&self.dir.path().join(file), value);
        if limits.memory_bytes > 0 {
            set("memory.max", &limits.memory_bytes.to_string())?;
            // Kill the whole tree, as the watchdog does. The death of one process could go unnoticed.
            set("memory.oom.group", "1")?;
            // A kernel that does not count swap has no such file.
            match set("memory.swap.max", "0") {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                result => result?,
            }
        }
        if limits.max_tasks > 0 {
            self.set_max_tasks(limits.max_tasks)?;
        }
        if self.limits_cpu {
            let quota =
                (limits.cpus * CPU_PERIOD_US).clamp(CPU_QUOTA_RANGE_US.0, CPU_QUOTA_RANGE_US.1);
            set("cpu.max", &format!("{quota:.0} {CPU_PERIOD_US:.0}"))?;
        }
        Ok(())
    }

    /// 0 is off.
    pub(super) fn set_max_tasks(&self, max_tasks: u64) -> io::Result<()> {
        let value = match max_tasks {
            0 => PID_MAX_LIMIT,
            _ => max_tasks.min(PID_MAX_LIMIT),
        };
        write(&self.dir.path().join("pids.max"), &value.to_string())
    }

    pub(super) fn limits_cpu(&self) -> bool {
        self.limits_cpu
    }

    pub(super) fn events(&self) -> EventCounts {
        // The counts only name the reason for an end, which the kernel has brought about in any case.
        let [memory, pids] = self.event_files.each_ref().map(|file| {
            let mut text = [0; 512];
            let length = file.read_at(&mut text, 0).unwrap_or(0);
            String::from_utf8_lossy(&text[..length]).into_owned()
        });
        EventCounts::parse(&memory, &pids)
    }
}

/// How often the group has run into its limits.
#[derive(Debug, Default)]
pub(super) struct EventCounts {
    out_of_memory: u64,
    killed_for_memory: u64,
    forks_refused: u64,
}

impl EventCounts {
    pub(super) fn parse(memory: &str, pids: &str) -> Self {
        let count = |text: &str, key| {
            text.lines()
                .find_map(|line| line.strip_prefix(key)?.parse().ok())
                .unwrap_or(0)
        };
        Self {
            out_of_memory: count(memory, "oom "),
            killed_for_memory: count(memory, "oom_kill "),
            forks_refused: count(pids, "max "),
        }
    }

    pub(super) fn breach_since(&self, earlier: &Self) -> Option<Breach> {
        // An OOM kill without an `oom` event of this cgroup comes from the host running out of memory.
        if self.out_of_memory > earlier.out_of_memory
            && self.killed_for_memory > earlier.killed_for_memory
        {
            Some(Breach::Memory)
        } else if self.forks_refused > earlier.forks_refused {
            Some(Breach::Processes)
        } else {
            None
        }
    }
}

fn write(file: &Path, value: &str) -> io::Result<()> {
    OpenOptions::new()
        .write(true)
        .open(file)?
        .write_all(value.as_bytes())
}

fn mkdir_unique(parent: &Path) -> io::Result<PathBuf> {
    let id = RandomState::new().hash_one(Pid::this());
    let path = parent.join(format!("{NAME_PREFIX}{id:016x}"));
    fs::create_dir(&path)?;
    Ok(path)
}

fn matches_name(name: &[u8]) -> bool {
    name.strip_prefix(NAME_PREFIX.as_bytes())
        .is_some_and(|id| id.len() == 16 && id.iter().all(u8::is_ascii_hexdigit))
}
