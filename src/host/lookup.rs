//! Follows a path as the kernel would, and records the symlinks that it crosses.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;

use super::entry::{Entry, Meta};

const MAX_LINKS: usize = 40;

#[derive(Clone, Debug)]
pub(crate) struct Lookup {
    /// The real path. What lies past the last thing that exists is added as it was spelled.
    pub(crate) path: PathBuf,
    pub(crate) end: End,
    /// What the result depends on besides the directories above `path`: each symlink, and each directory left by `..`.
    pub(crate) steps: Vec<PathBuf>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum End {
    Present(Meta),
    /// `first` is the first component that is absent, or is not a directory and would have to be.
    Missing {
        first: PathBuf,
    },
    /// `first` could not be examined.
    Blocked {
        first: PathBuf,
        cause: Errno,
    },
}

impl Lookup {
    pub(crate) fn meta(&self) -> Option<Meta> {
        match self.end {
            End::Present(meta) => Some(meta),
            _ => None,
        }
    }

    pub(crate) fn is_dir(&self) -> bool {
        self.meta().is_some_and(|meta| meta.is_dir())
    }

    /// What is there, or the error that opening it would give.
    pub(crate) fn found(&self) -> Result<Meta, Errno> {
        match self.end {
            End::Present(meta) => Ok(meta),
            End::Missing { .. } => Err(Errno::ENOENT),
            End::Blocked { cause, .. } => Err(cause),
        }
    }
}

/// Follows `path` from the real directory `start` through the files that `look` describes.
pub(crate) fn lookup(start: &Path, path: &Path, look: impl Fn(&Path) -> Entry) -> Lookup {
    let mut real = PathBuf::with_capacity(start.as_os_str().len() + path.as_os_str().len() + 1);
    real.push(start);
    let mut walk = Walk {
        path: real,
        end: None,
        steps: Vec::new(),
        links: 0,
        look: &look,
    };
    walk.follow(path);
    if walk.end.is_none() {
        walk.stat_current();
    }
    Lookup {
        end: walk.end.unwrap_or(End::Present(Meta::MADE_DIRECTORY)),
        path: walk.path,
        steps: walk.steps,
    }
}

struct Walk<'a> {
    path: PathBuf,
    /// None while at a directory that was reached without a `stat`: the start, the root or a parent.
    end: Option<End>,
    steps: Vec<PathBuf>,
    links: usize,
    look: &'a dyn Fn(&Path) -> Entry,
}

impl Walk<'_> {
    fn has_failed(&self) -> bool {
        matches!(self.end, Some(End::Missing { .. } | End::Blocked { .. }))
    }

    fn follow(&mut self, path: &Path) {
        if path.has_root() {
            self.path.push("/");
            self.end = None;
        }
        for name in path
            .as_os_str()
            .as_bytes()
            .split(|&byte| byte == b'/')
            .filter(|name| !matches!(*name, b"" | b"."))
        {
            if matches!(self.end, Some(End::Present(meta)) if !meta.is_dir()) {
                self.end = Some(End::Missing {
                    first: self.path.clone(),
                });
            }
            if name == b".." {
                if !self.has_failed() {
                    self.steps.push(self.path.clone());
                    self.end = None;
                }
                self.path.pop();
            } else {
                self.path.push(OsStr::from_bytes(name));
                if !self.has_failed() {
                    self.stat_current();
                }
            }
        }
    }

    fn stat_current(&mut self) {
        self.end = Some(match (self.look)(&self.path) {
            Entry::Present(meta) => End::Present(meta),
            Entry::Missing => End::Missing {
                first: self.path.clone(),
            },
            Entry::Blocked(cause) => End::Blocked {
                first: self.path.clone(),
                cause,
            },
            Entry::Link(_) if self.links == MAX_LINKS => End::Blocked {
                first: self.path.clone(),
                cause: Errno::ELOOP,
            },
            Entry::Link(target) => {
                self.links += 1;
                self.steps.push(self.path.clone());
                self.path.pop();
                self.end = None;
                return self.follow(&target);
            }
        });
    }
}
