//! Walks a directory tree with a filter, and repeats the walk cheaply.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::errno::Errno;

use super::entry::{answered, errno_of};
use super::path_map::joined;
use super::remote::RemoteMounts;
use super::stamp::Stamp;

/// What a search does with a directory entry.
pub(crate) enum Choice {
    Skip,
    Match,
    /// Descend into it. Only for a directory.
    Enter,
}

/// Takes an entry's path relative to the root, and whether it is a directory. It must not read the host.
type Filter = Box<dyn Fn(&Path, bool) -> Choice + Send>;

/// A walk that follows no symlink.
pub(crate) struct Search {
    /// A real directory.
    pub(crate) root: PathBuf,
    pub(crate) filter: Filter,
    /// How many levels of directories are listed. The root is the first.
    pub(crate) max_depth: usize,
    /// A directory that is entered matches if it has an entry of this name. It need not be listed for that.
    pub(crate) marker: Option<&'static str>,
    /// The walk stops once it has more matches than this.
    pub(crate) max_matches: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum SearchHit {
    Match(PathBuf),
    /// A directory that exists and could not be listed.
    Unreadable(PathBuf, Errno),
}

/// What the filter picked in one directory, relative to the root.
#[derive(Clone, Default)]
struct Scan {
    matches: Vec<PathBuf>,
    subdirectories: Vec<PathBuf>,
    error: Option<Errno>,
}

impl SearchHit {
    fn path(&self) -> &Path {
        match self {
            Self::Match(path) | Self::Unreadable(path, _) => path,
        }
    }
}

impl Search {
    pub(super) fn run(&self, remote: &RemoteMounts) -> Vec<SearchHit> {
        self.walk(remote, |dir| self.scan(dir))
    }

    /// A function that says whether the search would still give `hits`. Its first call lists every directory. Later
    /// calls `stat` each one, and list only those that have changed.
    pub(super) fn into_recheck(
        self,
        hits: Vec<SearchHit>,
        remote: RemoteMounts,
    ) -> impl FnMut() -> bool + Send {
        let mut known = HashMap::<OsString, (Stamp, Scan)>::new();
        move || {
            let mut previous = std::mem::take(&mut known);
            let now = self.walk(&remote, |dir| {
                let stamp = Stamp::of(&joined(&self.root, dir));
                let scan = match previous.remove(dir.as_os_str()) {
                    Some((before, scan)) if stamp == Some(before) => scan,
                    _ => self.scan(dir),
                };
                if let (Some(stamp), None) = (stamp, scan.error) {
                    known.insert(dir.into(), (stamp, scan.clone()));
                }
                scan
            });
            sorted(&now) == sorted(&hits)
        }
    }

    fn walk(&self, remote: &RemoteMounts, mut scan: impl FnMut(&Path) -> Scan) -> Vec<SearchHit> {
        let (mut hits, mut matches) = (Vec::new(), 0);
        let mut pending = vec![(PathBuf::new(), 0)];
        while matches <= self.max_matches
            && let Some((dir, depth)) = pending.pop()
        {
            if !remote.is_empty() && remote.block(&joined(&self.root, &dir)) {
                continue;
            }
            if let Some(marker) = self.marker
                && depth > 0
            {
                match answered(self.root.join(&dir).join(marker).symlink_metadata()) {
                    Ok(Some(_)) => {
                        matches += 1;
                        hits.push(SearchHit::Match(self.root.join(&dir)));
                    }
                    Ok(None) => {}
                    Err(cause) => hits.push(SearchHit::Unreadable(self.root.join(&dir), cause)),
                }
            }
            if depth == self.max_depth {
                continue;
            }
            let found = scan(&dir);
            matches += found.matches.len();
            hits.extend(
                found
                    .matches
                    .iter()
                    .map(|path| SearchHit::Match(self.root.join(path))),
            );
            pending.extend(found.subdirectories.into_iter().map(|dir| (dir, depth + 1)));
            match found.error {
                None | Some(Errno::ENOENT | Errno::ENOTDIR) => {}
                Some(cause) => hits.push(SearchHit::Unreadable(joined(&self.root, &dir), cause)),
            }
        }
        hits
    }

    fn scan(&self, dir: &Path) -> Scan {
        let mut scan = Scan::default();
        scan.error = self.filter_entries(dir, &mut scan).map_err(errno_of).err();
        scan
    }

    fn filter_entries(&self, dir: &Path, scan: &mut Scan) -> io::Result<()> {
        let mut relative = PathBuf::new();
        for entry in fs::read_dir(joined(&self.root, dir))? {
            let entry = entry?;
            relative.clear();
            relative.push(dir);
            relative.push(entry.file_name());
            let is_dir = answered(entry.file_type())?.is_some_and(|kind| kind.is_dir());
            match (self.filter)(&relative, is_dir) {
                Choice::Skip => {}
                Choice::Match => scan.matches.push(relative.clone()),
                Choice::Enter => scan.subdirectories.push(relative.clone()),
            }
        }
        Ok(())
    }
}

/// The order of `readdir` can change when an unrelated entry is added.
fn sorted(hits: &[SearchHit]) -> Vec<&SearchHit> {
    let mut hits: Vec<_> = hits.iter().collect();
    hits.sort_by(|left, right| left.path().as_os_str().cmp(right.path().as_os_str()));
    hits
}
