//! Reads a tree's processes from `/proc`. They come and go meanwhile, and one that is gone is no error.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, open, openat};
use nix::sys::stat::{Mode, fstatat};
use nix::unistd::Pid;

const READ: OFlag = OFlag::O_RDONLY.union(OFlag::O_CLOEXEC);
/// The names of subreapers, and of init when the tree's root is the supervisor.
const HELPER_NAMES: [&str; 2] = ["bellglass-keep\n", "bellglass-init\n"];

pub(super) struct ProcScanner {
    proc_dir: OwnedFd,
    /// Whether `proc_dir` shows the sandbox alone.
    is_private: bool,
    /// Init's pid as `proc_dir` numbers it.
    init: u32,
}

/// The fields of `/proc/PID/stat` that the watchdog uses.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct ProcessStat {
    /// With the pid, this tells it from a later process.
    pub(super) start_time: u64,
    pub(super) threads: u64,
    pub(super) page_faults: u64,
    pub(super) resident_pages: u64,
    /// The directory in `/proc` that describes its memory.
    pub(super) directory: String,
}

impl ProcScanner {
    pub(super) fn new(proc_dir: Option<OwnedFd>, init: Pid) -> io::Result<Self> {
        if let Some(proc_dir) = proc_dir {
            return Ok(Self {
                proc_dir,
                is_private: true,
                init: 1,
            });
        }
        let proc_dir = open("/proc", READ | OFlag::O_DIRECTORY, Mode::empty())?;
        // Not every kernel is built with these files, and without them the tree would always look empty.
        fstatat(
            &proc_dir,
            format!("{init}/task/{init}/children").as_str(),
            AtFlags::empty(),
        )?;
        Ok(Self {
            proc_dir,
            is_private: false,
            init: init.as_raw().unsigned_abs(),
        })
    }

    pub(super) fn held_fd(&self) -> RawFd {
        self.proc_dir.as_raw_fd()
    }

    pub(super) fn pids(&self) -> io::Result<Vec<u32>> {
        if self.is_private {
            self.numbered_entries(".")
        } else {
            self.descendants()
        }
    }

    fn descendants(&self) -> io::Result<Vec<u32>> {
        let mut found = HashSet::from([self.init]);
        let mut unvisited = vec![self.init];
        while let Some(pid) = unvisited.pop() {
            for thread in self.numbered_entries(&format!("{pid}/task"))? {
                let children = self
                    .read(&format!("{pid}/task/{thread}/children"))?
                    .unwrap_or_default();
                let children = children
                    .split_whitespace()
                    .filter_map(|child| child.parse().ok());
                unvisited.extend(children.filter(|&child| found.insert(child)));
            }
        }
        Ok(found.into_iter().collect())
    }

    /// The link count of `task` gives this in one system call, where `stat` takes four.
    pub(super) fn threads(&self, pid: u32) -> io::Result<u64> {
        let task = fstatat(
            &self.proc_dir,
            format!("{pid}/task").as_str(),
            AtFlags::empty(),
        );
        Ok(unless_gone(task.map_err(io::Error::from))?
            .map_or(0, |task| task.st_nlink.saturating_sub(2) as _))
    }

    pub(super) fn process(&self, pid: u32) -> io::Result<Option<ProcessStat>> {
        let Some(process) = self.stat(pid.to_string())? else {
            return Ok(None);
        };
        // A main thread that has exited shows no memory, though the other threads still hold it.
        if process.resident_pages == 0 && process.threads > 1 {
            for thread in self.numbered_entries(&format!("{pid}/task"))? {
                let thread = self
                    .stat(format!("{pid}/task/{thread}"))?
                    .filter(|thread| thread.resident_pages > 0);
                if let Some(ProcessStat {
                    resident_pages,
                    directory,
                    ..
                }) = thread
                {
                    return Ok(Some(ProcessStat {
                        resident_pages,
                        directory,
                        ..process
                    }));
                }
            }
        }
        Ok(Some(process))
    }

    fn stat(&self, directory: String) -> io::Result<Option<ProcessStat>> {
        Ok(self
            .read(&format!("{directory}/stat"))?
            .and_then(|text| parse_stat(&text, directory)))
    }

    /// Whether this is init or one of its helpers. Any process can take their name, but not init's executable.
    ///
    /// Without a user namespace only root may stat `exe`. But if `all_have_lower_rlimit`, every command began with a
    /// hard limit below init's, which neither it nor its descendants can raise, so `limits` tells them apart as well.
    pub(super) fn is_init_or_helper(
        &self,
        pid: u32,
        all_have_lower_rlimit: bool,
    ) -> io::Result<bool> {
        let executable = |pid: u32| {
            let file = fstatat(
                &self.proc_dir,
                format!("{pid}/exe").as_str(),
                AtFlags::empty(),
            )
            .ok()?;
            Some((file.st_dev, file.st_ino))
        };
        let read = |pid: u32, file| match self.read(&format!("{pid}/{file}")) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(None),
            text => text.map(|text| text.filter(|text| !text.is_empty())),
        };
        if pid == self.init {
            return Ok(true);
        } else if !read(pid, "comm")?.is_some_and(|name| HELPER_NAMES.contains(&name.as_str())) {
            return Ok(false);
        }
        Ok(match executable(self.init) {
            Some(file) => executable(pid) == Some(file),
            None if all_have_lower_rlimit && !self.is_private => {
                let limits = read(pid, "limits")?;
                limits.is_some() && limits == read(self.init, "limits")?
            }
            None => false,
        })
    }

    /// Commands choose the names in these files, so they need not be UTF-8.
    pub(super) fn read(&self, path: &str) -> io::Result<Option<String>> {
        let read = || {
            let file = File::from(openat(&self.proc_dir, path, READ, Mode::empty())?);
            let mut bytes = Vec::with_capacity(1024);
            // `take` avoids the system calls with which `File::read_to_end` asks for the size.
            file.take(u64::MAX).read_to_end(&mut bytes)?;
            Ok(String::from_utf8_lossy(&bytes).into_owned())
        };
        unless_gone(read())
    }

    fn numbered_entries(&self, path: &str) -> io::Result<Vec<u32>> {
        let list = || {
            let mut numbers = Vec::new();
            for entry in Dir::openat(
                &self.proc_dir,
                path,
                READ | OFlag::O_DIRECTORY,
                Mode::empty(),
            )? {
                numbers.extend(
                    entry?
                        .file_name()
                        .to_str()
                        .ok()
                        .and_then(|name| name.parse::<u32>().ok()),
                );
            }
            Ok(numbers)
        };
        Ok(unless_gone(list())?.unwrap_or_default())
    }
}

fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error)
            if matches!(
                error.raw_os_error().map(Errno::from_raw),
                Some(Errno::ENOENT | Errno::ESRCH)
            ) =>
        {
            Ok(None)
        }
        other => other.map(Some),
    }
}

pub(super) fn parse_stat(text: &str, directory: String) -> Option<ProcessStat> {
    // The second field is the name, which may hold anything, so fields are counted from its last parenthesis.
    let fields: Vec<&str> = text
        .rsplit_once(')')?
        .1
        .split_ascii_whitespace()
        .take(22)
        .collect();
    let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
    Some(ProcessStat {
        start_time: field(22)?,
        threads: field(20)?,
        page_faults: field(10)? + field(12)?,
        resident_pages: field(24)?,
        directory,
    })
}
