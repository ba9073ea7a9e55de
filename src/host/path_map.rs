//! Lookups by absolute, normalised path. They compare bytes, which is several times faster than `Path`'s components.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::ops::Bound;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

fn from_bytes(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub(crate) fn parent(path: &Path) -> Option<&Path> {
    let bytes = path.as_os_str().as_bytes();
    if bytes.len() <= 1 {
        return None;
    }
    let slash = bytes.iter().rposition(|&byte| byte == b'/')?;
    Some(from_bytes(&bytes[..slash.max(1)]))
}

/// `path` and each directory above it, deepest first.
pub(crate) fn ancestors(path: &Path) -> impl Iterator<Item = &Path> {
    std::iter::successors(Some(path), |path| parent(path))
}

/// What follows `base` in `path`, which is empty if they are the same, or none if `path` lies elsewhere.
pub(crate) fn rest_below<'a>(path: &'a Path, base: &Path) -> Option<&'a Path> {
    match path
        .as_os_str()
        .as_bytes()
        .strip_prefix(base.as_os_str().as_bytes())?
    {
        [b'/', rest @ ..] => Some(from_bytes(rest)),
        rest if rest.is_empty() || base.as_os_str().len() == 1 => Some(from_bytes(rest)),
        _ => None,
    }
}

/// Like `join`, but an empty `rest` adds no slash.
pub(crate) fn joined(base: &Path, rest: &Path) -> PathBuf {
    if rest.as_os_str().is_empty() {
        base.into()
    } else {
        base.join(rest)
    }
}

/// A map in which every path sorts after its parent, and all that lies below one path is contiguous.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PathMap<T>(BTreeMap<OsString, T>);

impl<T> Default for PathMap<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> PathMap<T> {
    pub(crate) fn get(&self, path: &Path) -> Option<&T> {
        self.0.get(path.as_os_str())
    }

    pub(crate) fn insert(&mut self, path: PathBuf, value: T) {
        self.0.insert(path.into(), value);
    }

    pub(crate) fn get_or_insert(&mut self, path: PathBuf, value: T) -> &mut T {
        self.0.entry(path.into()).or_insert(value)
    }

    pub(crate) fn remove(&mut self, path: &Path) {
        self.0.remove(path.as_os_str());
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Path, &T)> {
        self.0.iter().map(|(path, value)| (Path::new(path), value))
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = (&Path, &mut T)> {
        self.0
            .iter_mut()
            .map(|(path, value)| (Path::new(path), value))
    }

    /// The entries at `path` and above it, deepest first.
    pub(crate) fn covering<'a>(&'a self, path: &Path) -> impl Iterator<Item = (&'a Path, &'a T)> {
        ancestors(path)
            .filter_map(|path| self.0.get_key_value(path.as_os_str()))
            .map(|(path, value)| (Path::new(path), value))
    }

    pub(crate) fn nearest(&self, path: &Path) -> Option<(&Path, &T)> {
        self.covering(path).next()
    }

    /// The entries strictly below `path`.
    pub(crate) fn below<'a>(
        &'a self,
        path: &Path,
    ) -> impl Iterator<Item = (&'a Path, &'a T)> + use<'a, T> {
        // `0` is the byte after `/`.
        let [first, end] = ["/", "0"].map(|next| {
            let mut bound = if parent(path).is_some() {
                path.as_os_str().to_owned()
            } else {
                OsString::new()
            };
            bound.push(next);
            bound
        });
        self.0
            .range((Bound::Excluded(first), Bound::Excluded(end)))
            .map(|(path, value)| (Path::new(path), value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_only_starts_alike_is_neither_above_nor_below() {
        let mut map = PathMap::default();
        for path in ["/", "/a", "/a-b", "/a/b", "/a/b/c", "/a0", "/ab"] {
            map.insert(path.into(), ());
        }
        let below = |path: &str| {
            map.below(Path::new(path))
                .map(|(path, ())| path.to_str().unwrap())
                .collect::<Vec<_>>()
        };
        assert_eq!(below("/a"), ["/a/b", "/a/b/c"]);
        assert_eq!(below("/").len(), 6);
        assert_eq!(map.nearest(Path::new("/a/bc")).unwrap().0, Path::new("/a"));
        assert_eq!(rest_below(Path::new("/ab"), Path::new("/a")), None);
        assert_eq!(
            rest_below(Path::new("/ab"), Path::new("/")),
            Some(Path::new("ab"))
        );
    }
}
