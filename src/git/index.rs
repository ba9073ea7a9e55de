//! Reads git's index, to learn which files are tracked and what git expects them to look like.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::host::Snapshot;

const MAX_BYTES: u64 = 1 << 30;
const SUBMODULE: u32 = 0o160000;
const HAS_MORE_FLAGS: u16 = 0x4000;
/// A longer name is not a path on Linux.
const MAX_NAME_BYTES: usize = 4096;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Tracked {
    /// Relative to the top of the work tree.
    pub(crate) path: PathBuf,
    pub(crate) mode: u32,
    pub(crate) size: u32,
    pub(crate) modified: std::time::Duration,
}

fn stays_in_work_tree(path: &Path) -> bool {
    path.as_os_str()
        .as_bytes()
        .split(|byte| *byte == b'/')
        .all(|part| !matches!(part, b"" | b"." | b".." | b".git"))
}

/// The entries in the work tree that `is_wanted` picks.
pub(crate) fn read(
    files: &Snapshot,
    git_dir: &Path,
    hash_bytes: usize,
    is_wanted: impl Fn(&Path) -> bool + Clone + Send + 'static,
) -> Vec<Tracked> {
    entries(files, git_dir, hash_bytes, move |path, _| {
        is_wanted(path) && stays_in_work_tree(path)
    })
}

/// Whether the index names a submodule outside the work tree. Git never writes one, but would run git in it.
pub(crate) fn has_stray_submodule(git_dir: &Path, hash_bytes: usize) -> bool {
    !entries(&Snapshot::default(), git_dir, hash_bytes, |path, mode| {
        mode & libc::S_IFMT == SUBMODULE && !stays_in_work_tree(path)
    })
    .is_empty()
}

/// `is_wanted` picks by path and mode. An index that git could not read either has no entries.
fn entries(
    files: &Snapshot,
    git_dir: &Path,
    hash_bytes: usize,
    is_wanted: impl Fn(&Path, u32) -> bool + Clone + Send + 'static,
) -> Vec<Tracked> {
    let parse_file = move |index: &[u8]| {
        let mut found = Vec::new();
        let extensions = parse(index, hash_bytes, &is_wanted, &mut found);
        (
            found,
            extensions.and_then(|extensions| shared_index_name(extensions, hash_bytes)),
        )
    };
    let read = |name: &str| {
        files
            .read_parsed(&git_dir.join(name), MAX_BYTES, parse_file.clone())
            .unwrap_or_default()
    };
    let (mut found, shared) = read("index");
    if let Some(shared) = shared {
        found.extend(read(&shared).0);
    }
    found.sort_by(|left, right| left.path.cmp(&right.path));
    found.dedup_by(|left, right| left.path == right.path);
    found
}

/// A split index keeps most of its entries in another file, and names that in its first extension.
fn shared_index_name(extensions: &[u8], hash_bytes: usize) -> Option<String> {
    let hash = extensions.strip_prefix(b"link")?.get(4..4 + hash_bytes)?;
    Some(hash.iter().fold("sharedindex.".to_owned(), |name, byte| {
        format!("{name}{byte:02x}")
    }))
}

/// Adds the wanted entries to `found`, and returns the extensions that follow them.
fn parse<'a>(
    index: &'a [u8],
    hash_bytes: usize,
    is_wanted: impl Fn(&Path, u32) -> bool,
    found: &mut Vec<Tracked>,
) -> Option<&'a [u8]> {
    let word = |bytes: &[u8], number: usize| {
        Some(u32::from_be_bytes(*bytes.get(4 * number..)?.first_chunk()?))
    };
    let header = index.strip_prefix(b"DIRC")?;
    let (version, count) = (
        word(header, 0).filter(|version| (2..=4).contains(version))?,
        word(header, 1)?,
    );
    let (mut rest, mut name) = (header.get(8..)?, Vec::new());
    for _ in 0..count {
        let entry = rest;
        let flags = u16::from_be_bytes(*entry.get(40 + hash_bytes..)?.first_chunk()?);
        rest = entry.get(42 + hash_bytes + if flags & HAS_MORE_FLAGS == 0 { 0 } else { 2 }..)?;
        // From version 4, a name says how much of the one before it to drop, and entries are not padded.
        let dropped = if version == 4 {
            take_number(&mut rest)?
        } else {
            name.len()
        };
        name.truncate(name.len().checked_sub(dropped)?);
        let length = rest
            .iter()
            .position(|byte| *byte == 0)
            .filter(|length| name.len() + length <= MAX_NAME_BYTES)?;
        name.extend(&rest[..length]);
        let used = entry.len() - rest.len() + length + 1;
        rest = entry.get(
            if version == 4 {
                used
            } else {
                used.next_multiple_of(8)
            }..,
        )?;

        let path = Path::new(OsStr::from_bytes(&name));
        // In a split index, an entry that replaces a shared one has no name.
        if !name.is_empty() && is_wanted(path, word(entry, 6)?) {
            let modified =
                std::time::Duration::new(word(entry, 2)?.into(), word(entry, 3)? % 1_000_000_000);
            found.push(Tracked {
                path: path.into(),
                mode: word(entry, 6)?,
                size: word(entry, 9)?,
                modified,
            });
        }
    }
    Some(rest)
}

fn take_number(bytes: &mut &[u8]) -> Option<usize> {
    let mut number = 0usize;
    loop {
        let byte = *bytes.split_off_first()?;
        number = number.checked_mul(128)? | usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(number);
        }
        number = number.checked_add(1)?;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..Default::default()
        })]
        #[test]
        fn no_index_names_a_path_outside_the_work_tree(
            version in 2u8..=4,
            names in prop::collection::vec(r"[\x00\x01]?[a./]{0,6}", 1..4),
            noise in prop::collection::vec(any::<u8>(), 0..80),
        ) {
            let mut index = [&b"DIRC\0\0\0"[..], &[version, 0, 0, 0, 9]].concat();
            for name in names {
                let padding = if version == 4 { 1 } else { 8 - (62 + name.len()) % 8 };
                index.extend([&[0; 62][..], name.as_bytes(), &vec![0; padding]].concat());
            }
            index.extend(noise);
            let mut found = Vec::new();
            super::parse(&index, 20, |path, _| super::stays_in_work_tree(path), &mut found);
            for tracked in found {
                prop_assert!(tracked.path.components().all(|part| matches!(part, std::path::Component::Normal(_))));
            }
        }
    }
}
