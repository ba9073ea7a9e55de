//! Samples a directory tree for files whose owner or group is not the caller's.
//!
//! Such ids are unmapped in the sandbox, so an overlay cannot copy those files up.

use std::collections::VecDeque;
use std::fs::{self, DirEntry};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::unistd::{AccessFlags, access};

use super::entry::{answered, errno_of};
use super::remote::RemoteMounts;
use super::stamp::Stamp;

/// How many files are checked, breadth first.
const SAMPLED_FILES: usize = 32;

/// Where a sample found foreign directories, or foreign files that the caller may write.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ForeignFiles {
    /// Only at or below these subdirectories, of which there may be none.
    InSubdirectories(Vec<PathBuf>),
    /// Directly in the sampled directory.
    AtTop,
    Unreadable(Errno),
}

pub(super) struct Sample {
    pub(super) dir: PathBuf,
    /// Entries of `dir` that are ignored.
    pub(super) skipped: Vec<PathBuf>,
    /// The caller's uid and gid.
    pub(super) ids: (u32, u32),
    pub(super) remote: RemoteMounts,
}

fn is_dir(entry: &DirEntry) -> Result<bool, Errno> {
    Ok(answered(entry.file_type())?.is_some_and(|kind| kind.is_dir()))
}

impl Sample {
    pub(super) fn run(&self, before_listing: impl FnMut(&Path)) -> ForeignFiles {
        self.try_run(before_listing)
            .unwrap_or_else(ForeignFiles::Unreadable)
    }

    fn try_run(&self, mut before_listing: impl FnMut(&Path)) -> Result<ForeignFiles, Errno> {
        let (mut foreign, mut queue, mut budget) = (Vec::new(), VecDeque::new(), SAMPLED_FILES);
        before_listing(&self.dir);
        for entry in fs::read_dir(&self.dir)
            .map_err(errno_of)?
            .take(SAMPLED_FILES)
        {
            let entry = entry.map_err(errno_of)?;
            let name = PathBuf::from(entry.file_name());
            budget -= 1;
            if self.remote.block(&entry.path()) {
                continue;
            }
            match (self.is_foreign(&entry)?, is_dir(&entry)?) {
                _ if self.skipped.contains(&name) => {}
                (true, true) => foreign.push(name),
                (true, false) => return Ok(ForeignFiles::AtTop),
                (false, true) => queue.push_back((entry.path(), name)),
                (false, false) => {}
            }
        }
        while budget > 0
            && let Some((dir, name)) = queue.pop_front()
        {
            before_listing(&dir);
            for entry in answered(fs::read_dir(dir))?
                .into_iter()
                .flatten()
                .take(budget)
            {
                let Some(entry) = answered(entry)? else { break };
                budget -= 1;
                if self.remote.block(&entry.path()) {
                    continue;
                } else if self.is_foreign(&entry)? {
                    foreign.push(name);
                    break;
                } else if is_dir(&entry)? {
                    queue.push_back((entry.path(), name.clone()));
                }
            }
        }
        Ok(ForeignFiles::InSubdirectories(foreign))
    }

    /// A function that says whether the sample would still give `seen`. It samples again on its first call, and
    /// whenever one of the directories that were listed has changed.
    pub(super) fn into_recheck(self, seen: ForeignFiles) -> impl FnMut() -> bool + Send {
        let mut stamps: Vec<(PathBuf, Option<Stamp>)> = Vec::new();
        move || {
            let is_unchanged = |(dir, stamp): &(PathBuf, Option<Stamp>)| {
                stamp.is_some() && *stamp == Stamp::of(dir)
            };
            if !stamps.is_empty() && stamps.iter().all(is_unchanged) {
                return true;
            }
            stamps.clear();
            let is_same = self.run(|dir| stamps.push((dir.into(), Stamp::of(dir)))) == seen;
            if !is_same {
                stamps.clear();
            }
            is_same
        }
    }

    fn is_foreign(&self, entry: &DirEntry) -> Result<bool, Errno> {
        let status = answered(entry.metadata())?;
        let Some(status) = status.filter(|status| (status.uid(), status.gid()) != self.ids) else {
            return Ok(false);
        };
        Ok(status.is_dir()
            || (status.is_file() && answered(access(&entry.path(), AccessFlags::W_OK))?.is_some()))
    }
}
