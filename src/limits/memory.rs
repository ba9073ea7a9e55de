//! Estimates a tree's memory: anonymous and shared pages, each counted once, and the files in its tmpfs.
//!
//! The true figure takes a walk through every page table. So it is only taken when a cheap upper bound passes the limit.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::thread;
use std::time::Duration;

use nix::sys::stat::{fstat, major, minor};
use nix::sys::statvfs::fstatvfs;
use nix::unistd::{SysconfVar, sysconf};

use super::proc_scanner::{ProcScanner, ProcessStat};

/// Long enough for a child that shares its parent's memory, as with `posix_spawn`, to reach `exec`.
const REMEASURE_DELAY: Duration = Duration::from_millis(10);

pub(super) struct MemoryEstimator {
    limit: u64,
    page_size: u64,
    /// By device, written as `smaps` writes it.
    tmpfs: HashMap<String, OwnedFd>,
    last_seen: HashMap<u32, ProcessStat>,
    /// An upper bound on the processes' memory, without tmpfs files.
    upper_bound: u64,
    last_tmpfs_bytes: u64,
}

impl MemoryEstimator {
    pub(super) fn new(limit: u64, tmpfs_dirs: Vec<OwnedFd>) -> io::Result<Self> {
        let mut tmpfs = HashMap::new();
        for directory in tmpfs_dirs {
            let device = fstat(&directory)?.st_dev;
            tmpfs.insert(
                format!("{:02x}:{:02x}", major(device), minor(device)),
                directory,
            );
        }
        let page_size = sysconf(SysconfVar::PAGE_SIZE)?.ok_or(ErrorKind::Unsupported)? as u64;
        Ok(Self {
            limit,
            page_size,
            tmpfs,
            last_seen: HashMap::new(),
            upper_bound: 0,
            last_tmpfs_bytes: 0,
        })
    }

    pub(super) fn held_fds(&self) -> impl Iterator<Item = RawFd> {
        self.tmpfs.values().map(AsRawFd::as_raw_fd)
    }

    /// The bytes in use. A figure within the limit may be too high; one above it has been confirmed.
    pub(super) fn read(
        &mut self,
        scanner: &ProcScanner,
        processes: HashMap<u32, ProcessStat>,
    ) -> io::Result<u64> {
        self.update_upper_bound(processes);
        self.last_tmpfs_bytes = self.tmpfs_bytes()?;
        if self.upper_bound + self.last_tmpfs_bytes > self.limit {
            self.upper_bound = self.measure(scanner)?;
            self.last_tmpfs_bytes = self.last_tmpfs_bytes.min(self.tmpfs_bytes()?);
        }
        Ok(self.upper_bound + self.last_tmpfs_bytes)
    }

    /// A process gains memory by growing, or by a fault that copies a page it shared.
    fn update_upper_bound(&mut self, processes: HashMap<u32, ProcessStat>) {
        let gained = processes
            .iter()
            .map(|(pid, now)| match self.last_seen.get(pid) {
                Some(before) if before.start_time == now.start_time => {
                    now.resident_pages.saturating_sub(before.resident_pages)
                        + now.page_faults.saturating_sub(before.page_faults)
                }
                _ => now.resident_pages,
            });
        let resident: u64 = processes
            .values()
            .map(|process| process.resident_pages)
            .sum();
        self.upper_bound = (self.upper_bound + gained.sum::<u64>() * self.page_size)
            .min(resident * self.page_size);
        self.last_seen = processes;
    }

    /// A process's PSS grows when another that shares its pages exits, so a sum taken meanwhile can be too high.
    /// A total over the limit is therefore measured again, and the smaller figure for each process counts.
    fn measure(&self, scanner: &ProcScanner) -> io::Result<u64> {
        let measure_each = || {
            self.last_seen
                .values()
                .map(|process| self.proportional_size(scanner, process))
        };
        let first = measure_each().collect::<io::Result<Vec<u64>>>()?;
        let total: u64 = first.iter().sum();
        if total + self.last_tmpfs_bytes <= self.limit {
            return Ok(total);
        }
        thread::sleep(REMEASURE_DELAY);
        measure_each()
            .zip(first)
            .map(|(second, first)| Ok(second?.min(first)))
            .sum()
    }

    fn proportional_size(&self, scanner: &ProcScanner, process: &ProcessStat) -> io::Result<u64> {
        let read = |file| {
            scanner
                .read(&format!("{}/{file}", process.directory))
                .map(Option::unwrap_or_default)
        };
        let rollup = match read("smaps_rollup") {
            Ok(rollup) if !rollup.is_empty() => rollup,
            Err(error) if error.kind() != ErrorKind::PermissionDenied => return Err(error),
            // A process that cannot be inspected is charged for its shared pages in full.
            _ => {
                return read("status")
                    .map(|status| bytes(&status, "RssAnon:") + bytes(&status, "RssShmem:"));
            }
        };
        let mut shared = bytes(&rollup, "Pss_Shmem:");
        if shared > 0 && self.last_tmpfs_bytes > 0 {
            match read("smaps") {
                Ok(smaps) => shared = shared.saturating_sub(self.mapped_tmpfs_bytes(&smaps)),
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
                Err(error) => return Err(error),
            }
        }
        Ok(bytes(&rollup, "Pss_Anon:") + shared)
    }

    /// The part of a process's shared memory that is already counted as files.
    fn mapped_tmpfs_bytes(&self, smaps: &str) -> u64 {
        let (mut in_tmpfs, mut total) = (false, 0);
        for line in smaps.lines() {
            let mut words = line.split_ascii_whitespace();
            if !words.next().is_some_and(|first| first.ends_with(':')) {
                in_tmpfs = words
                    .nth(2)
                    .is_some_and(|device| self.tmpfs.contains_key(device));
            } else if in_tmpfs {
                total += bytes(line, "Pss:");
            }
        }
        total
    }

    fn tmpfs_bytes(&self) -> io::Result<u64> {
        let used = |directory| {
            fstatvfs(directory).map(|fs| (fs.blocks() - fs.blocks_free()) * fs.fragment_size())
        };
        Ok(self.tmpfs.values().map(used).sum::<nix::Result<u64>>()?)
    }
}

/// The value of a line such as `Pss_Anon:  120 kB`, or 0 without one.
fn bytes(text: &str, key: &str) -> u64 {
    let kib = text.lines().find_map(|line| {
        line.strip_prefix(key)?
            .trim_end_matches("kB")
            .trim()
            .parse::<u64>()
            .ok()
    });
    kib.unwrap_or(0) * 1024
}
