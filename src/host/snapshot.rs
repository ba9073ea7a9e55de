//! The host's files as one launch saw them. Each path is read once, so the policy gets consistent answers.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use nix::errno::Errno;
use nix::unistd::{AccessFlags, access};

use super::caller::Caller;
use super::entry::{Entry, Meta, read_listing};
use super::file::read_stamped;
use super::kernel;
use super::lookup::{Lookup, lookup};
use super::owners::{self, ForeignFiles};
use super::path_map::{parent, rest_below};
use super::remote::RemoteMounts;
use super::search::{Search, SearchHit};
use super::stamp::Stamp;
use super::unknown::{Unknown, is_answer};
use crate::error::Error;

/// A directory's sorted names, each with whether it is a symlink.
pub(crate) type Listing = Result<Rc<[(OsString, bool)]>, Errno>;

/// Says whether an earlier read would still give the same result.
pub(super) type Recheck = Box<dyn FnMut() -> bool + Send>;

/// A read that gives no answer looks to its caller like a closed path. The snapshot keeps the failure, so a pass need
/// not handle it, and cannot lose it.
#[derive(Default)]
pub(crate) struct Snapshot {
    pub(super) entries: RefCell<HashMap<OsString, Entry>>,
    pub(super) listings: RefCell<HashMap<OsString, Listing>>,
    /// One for each read that is neither an entry nor a listing.
    pub(super) rechecks: RefCell<Vec<Recheck>>,
    /// The first read that gave no answer.
    pub(super) unknown: OnceCell<Unknown>,
    /// Every read asks these first. One that they block finds nothing, and is not recorded.
    pub(crate) remote: RemoteMounts,
}

impl Snapshot {
    /// Passes on what was worked out from this snapshot, unless one of its reads gave no answer. That also wins over an
    /// error in `result`, which may be only its consequence.
    pub(crate) fn if_known<T>(&self, result: Result<T, Error>) -> Result<T, Error> {
        match self.unknown.get() {
            Some(unknown) => Err(unknown.clone().into()),
            None => result,
        }
    }

    /// The answer of a read that was made some other way. If there is none, the snapshot keeps the failure.
    pub(crate) fn known<T>(&self, read: Result<T, Unknown>) -> Option<T> {
        read.map_err(|unknown| self.unknown.get_or_init(|| unknown))
            .ok()
    }

    /// Every errno that a read returns has to pass through here.
    pub(super) fn note(&self, step: &'static str, path: &Path, cause: Errno) {
        if !is_answer(cause) {
            self.unknown.get_or_init(|| Unknown::new(step, path, cause));
        }
    }

    /// What is at `path`, whose directory is a real path.
    pub(crate) fn entry(&self, path: &Path) -> Entry {
        if let Some(known) = self.entries.borrow().get(path.as_os_str()) {
            return known.clone();
        }
        if self.listing_lacks(path) == Some(true) {
            return Entry::Missing;
        }
        if let Some(entry) = self.entry_in_outage(path) {
            return entry;
        }
        let entry = Entry::at(path);
        if let Entry::Blocked(cause) = entry {
            self.note("examine", path, cause);
        }
        self.entries.borrow_mut().insert(path.into(), entry.clone());
        entry
    }

    /// None unless `path` is at or below a mount that fails. A mount point is probed only if the kernel cannot describe it.
    fn entry_in_outage(&self, path: &Path) -> Option<Entry> {
        if !self.remote.hold(path) {
            None
        } else if parent(path).is_some_and(|dir| self.remote.block(dir)) {
            Some(Entry::Missing)
        } else if self.remote.has_cached_status(path)
            && matches!(
                Entry::at(path),
                Entry::Present(_) | Entry::Blocked(Errno::EACCES)
            )
        {
            None
        } else {
            self.remote
                .block(path)
                .then_some(Entry::Present(Meta::MADE_DIRECTORY))
        }
    }

    /// Most hidden paths are absent, and their directory's listing says so without a system call.
    fn listing_lacks(&self, path: &Path) -> Option<bool> {
        let dir = parent(path)?;
        let name = rest_below(path, dir)?.as_os_str();
        let listings = self.listings.borrow();
        Some(
            listings
                .get(dir.as_os_str())?
                .as_ref()
                .ok()?
                .binary_search_by(|(listed, _)| listed.as_os_str().cmp(name))
                .is_err(),
        )
    }

    /// The entries of the real directory `dir`.
    pub(crate) fn list(&self, dir: &Path) -> Listing {
        if self.remote.block(dir) {
            return Err(Errno::ENOENT);
        }
        self.listings
            .borrow_mut()
            .entry(dir.into())
            .or_insert_with(|| read_listing(dir).map(Rc::from))
            .clone()
            .inspect_err(|cause| self.note("list", dir, *cause))
    }

    /// The content of the regular file at the real `path`, if it has at most `limit` bytes.
    pub(crate) fn read(&self, path: &Path, limit: u64) -> io::Result<Vec<u8>> {
        self.read_parsed(path, limit, <[u8]>::to_vec)
    }

    /// What `parse` makes of that content. Only the result is recorded, so a large file is not kept in memory, and a
    /// change that `parse` ignores does not make the snapshot stale.
    pub(crate) fn read_parsed<T: Clone + PartialEq + Send + 'static>(
        &self,
        path: &Path,
        limit: u64,
        parse: impl Fn(&[u8]) -> T + Send + 'static,
    ) -> io::Result<T> {
        if self.remote.block(path) {
            return Err(Errno::ENOENT.into());
        }
        let path = path.to_owned();
        let read = move |path: &Path| match read_stamped(path, limit) {
            Ok((content, stamp)) => (Ok(parse(&content)), stamp),
            Err(cause) => (Err(cause), None),
        };
        let (result, mut verified) = read(&path);
        if let Err(cause) = &result {
            self.known(Unknown::check("read", &path, cause));
        }
        let seen = result.as_ref().cloned().map_err(io::Error::kind);
        self.record(move || {
            if verified.is_some() && verified == Stamp::of(&path) {
                return true;
            }
            let (now, stamp) = read(&path);
            let is_same = now.map_err(|cause| cause.kind()) == seen;
            verified = if is_same { stamp } else { None };
            is_same
        });
        result
    }

    /// Walks a tree. Only the hits are recorded, so other files and directories may come and go.
    pub(crate) fn search(&self, search: Search) -> Vec<SearchHit> {
        let hits = search.run(&self.remote);
        for hit in &hits {
            if let SearchHit::Unreadable(dir, cause) = hit {
                self.note("search", dir, *cause);
            }
        }
        self.record(search.into_recheck(hits.clone(), self.remote.clone()));
        hits
    }

    /// Samples the real directory `dir` for files of another owner or group, ignoring its entries `skipped`.
    pub(crate) fn foreign_files(
        &self,
        dir: &Path,
        skipped: &[PathBuf],
        caller: &Caller,
    ) -> ForeignFiles {
        if self.remote.block(dir) {
            return ForeignFiles::Unreadable(Errno::ENOENT);
        }
        let sample = owners::Sample {
            remote: self.remote.clone(),
            dir: dir.into(),
            skipped: skipped.into(),
            ids: (caller.uid, caller.gid),
        };
        let found = sample.run(|_| {});
        if let ForeignFiles::Unreadable(cause) = found {
            self.note("check the owners of the files in", dir, cause);
        }
        self.record(sample.into_recheck(found.clone()));
        found
    }

    /// The result of `access(2)`.
    pub(crate) fn access(&self, path: &Path, mode: AccessFlags) -> nix::Result<()> {
        if self.remote.block(path) {
            return Err(Errno::ENOENT);
        }
        let result = access(path, mode).inspect_err(|cause| self.note("examine", path, *cause));
        let path = path.to_owned();
        self.record(move || access(&path, mode) == result);
        result
    }

    /// Whether the real `path` has a POSIX ACL. It is not recorded, since only a warning rests on it.
    pub(crate) fn has_acl(&self, path: &Path) -> bool {
        [c"system.posix_acl_access", c"system.posix_acl_default"]
            .iter()
            .any(|name| crate::sys::xattr::has_attribute(path, name))
    }

    /// The paths to which the host's Unix sockets are bound.
    pub(crate) fn bound_sockets(&self) -> io::Result<Vec<PathBuf>> {
        let paths = kernel::bound_sockets()?;
        let seen = paths.clone();
        self.record(move || kernel::bound_sockets().is_ok_and(|now| now == seen));
        Ok(paths)
    }

    fn record(&self, recheck: impl FnMut() -> bool + Send + 'static) {
        self.rechecks.borrow_mut().push(Box::new(recheck));
    }

    /// Follows an absolute path to its real place.
    pub(crate) fn lookup(&self, path: &Path) -> Lookup {
        self.lookup_from(Path::new("/"), path)
    }

    /// Follows `path` from the real directory `dir`.
    pub(crate) fn lookup_from(&self, dir: &Path, path: &Path) -> Lookup {
        lookup(dir, path, |path| self.entry(path))
    }
}
