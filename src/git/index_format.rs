//! The bytes of git's index, as gitformat-index(5) describes them.
//!
//! Git has more than one way through the file: by a name's length or by its NUL, in order or by a table of offsets. A
//! file is accepted only if they all give the same entries.

use std::time::Duration;

pub(crate) const MAX_BYTES: u64 = 1 << 30;
const HEADER_BYTES: usize = 12;
const HAS_MORE_FLAGS: u16 = 0x4000;
/// In an entry's flags. All ones means this length or more.
const NAME_LENGTH: u16 = 0xfff;
const TYPE: u32 = 0o170000;
const FILE: u32 = 0o100000;
const SYMLINK: u32 = 0o120000;
const SUBMODULE: u32 = 0o160000;
const SPARSE_DIRECTORY: u32 = 0o040000;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum IndexError {
    #[error("it has a malformed {0}")]
    Malformed(&'static str),
    #[error("it names {0:?}, which is not a path in the work tree")]
    Stray(String),
    #[error("it cannot be read: {0}")]
    Unreadable(std::io::ErrorKind),
}

pub(crate) struct Entry<'a> {
    /// Empty if the entry replaces one of the shared index.
    pub(crate) name: &'a [u8],
    pub(crate) mode: u32,
    pub(crate) hash_and_flags: &'a [u8],
    pub(crate) size: u32,
    pub(crate) modified: Duration,
}

/// How a split index changes the shared one, which holds most of its entries.
pub(crate) struct Split<'a> {
    /// A file in the same directory.
    pub(crate) shared_name: String,
    pub(crate) deleted: Bitmap<'a>,
    /// The first of these is replaced by the first entry, and so on.
    pub(crate) replaced: Bitmap<'a>,
}

/// Whether git would check `path` out inside the work tree, and outside any git directory.
pub(crate) fn is_work_tree_path(path: &[u8]) -> bool {
    path.split(|byte| *byte == b'/').all(|part| {
        // On FAT and NTFS, `.git.` and `GIT~1` are other names of `.git`.
        let is_spelling_of = |name: &[u8]| {
            part.split_at_checked(name.len())
                .is_some_and(|(start, end)| {
                    start.eq_ignore_ascii_case(name) && end.iter().all(|byte| b". ".contains(byte))
                })
        };
        !matches!(part, b"" | b"." | b"..") && !is_spelling_of(b".git") && !is_spelling_of(b"git~1")
    })
}

/// Checks that `index` parses whole and names only paths in the work tree. Returns the name of its shared index, if
/// it has one, which needs the same check.
pub(crate) fn check(index: &[u8], hash_bytes: usize) -> Result<Option<String>, IndexError> {
    let mut first_stray = None;
    let split = parse(index, hash_bytes, |entry| {
        let path = match entry.name.strip_suffix(b"/") {
            Some(dir) if entry.mode & TYPE == SPARSE_DIRECTORY => dir,
            _ => entry.name,
        };
        if first_stray.is_none() && !entry.name.is_empty() && !is_work_tree_path(path) {
            first_stray = Some(stray(entry.name));
        }
    })?;
    match first_stray {
        Some(error) => Err(error),
        None => Ok(split.map(|split| split.shared_name)),
    }
}

fn stray(path: &[u8]) -> IndexError {
    IndexError::Stray(String::from_utf8_lossy(&path[..path.len().min(200)]).into())
}

/// Gives each entry to `visit`, in the file's order, whatever its name.
pub(crate) fn parse(
    index: &[u8],
    hash_bytes: usize,
    visit: impl FnMut(Entry<'_>),
) -> Result<Option<Split<'_>>, IndexError> {
    use IndexError::Malformed;
    // Git does not compare the checksum at the end either.
    let body = &index[..index.len().saturating_sub(hash_bytes)];
    let mut reader = Reader(body);
    let (version, count) = read_header(&mut reader).ok_or(Malformed("header"))?;
    let layout =
        read_entries(&mut reader, version, count, hash_bytes, visit).ok_or(Malformed("entry"))?;
    if !end_marker_agrees(body, hash_bytes, body.len() - reader.0.len()) {
        return Err(Malformed("EOIE extension"));
    }
    let mut link = None;
    while !reader.0.is_empty() {
        let (signature, data) = reader.extension().ok_or(Malformed("extension"))?;
        let mut first_stray = None;
        let note = |path: &[u8]| {
            if first_stray.is_none() && !is_work_tree_path(path) {
                first_stray = Some(stray(path));
            }
        };
        match signature {
            b"link" if link.is_none() => {
                link = Some(parse_link(data, hash_bytes).ok_or(Malformed("link extension"))?)
            }
            b"IEOT" => check_offsets(data, &layout).ok_or(Malformed("IEOT extension"))?,
            b"TREE" => read_trees(data, hash_bytes, note).ok_or(Malformed("TREE extension"))?,
            b"REUC" => read_undo(data, hash_bytes, note).ok_or(Malformed("REUC extension"))?,
            b"UNTR" => read_untracked(data, hash_bytes, note).ok_or(Malformed("UNTR extension"))?,
            // These name no path. Git skips an unknown extension if it starts with a capital.
            b"sdir" | [b'A'..=b'Z', ..] => {}
            _ => return Err(Malformed("extension")),
        }
        if let Some(error) = first_stray {
            return Err(error);
        }
    }
    let split = link.flatten();
    let replaced = split.iter().flat_map(|split| split.replaced.positions());
    if replaced.take(layout.nameless + 1).count() != layout.nameless {
        return Err(Malformed("list of replaced entries"));
    }
    Ok(split)
}

#[derive(Clone, Copy, Default)]
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes(N)?.try_into().ok()
    }

    fn word(&mut self) -> Option<u32> {
        self.array().map(u32::from_be_bytes)
    }

    /// The bytes before the next `end`, which is skipped.
    fn until(&mut self, end: u8) -> Option<&'a [u8]> {
        let length = self.0.iter().position(|byte| *byte == end)?;
        Some(&self.bytes(length + 1)?[..length])
    }

    /// Seven bits to a byte, as in a pack's offsets.
    fn varint(&mut self) -> Option<usize> {
        let mut number = 0usize;
        loop {
            let [byte] = self.array()?;
            number = number.checked_mul(128)? | usize::from(byte & 0x7f);
            if byte & 0x80 == 0 {
                return Some(number);
            }
            number = number.checked_add(1)?;
        }
    }

    fn decimal(&mut self, end: u8) -> Option<i64> {
        str::from_utf8(self.until(end)?).ok()?.parse().ok()
    }

    fn extension(&mut self) -> Option<(&'a [u8], Self)> {
        let (signature, size) = (self.bytes(4)?, self.word()?);
        Some((signature, Self(self.bytes(size as usize)?)))
    }
}

/// The version and the number of entries.
fn read_header(reader: &mut Reader<'_>) -> Option<(u32, u32)> {
    match (reader.bytes(4)?, reader.word()?, reader.word()?) {
        (b"DIRC", version @ 2..=4, count) => Some((version, count)),
        _ => None,
    }
}

/// What the extensions have to agree with.
#[derive(Default)]
struct Layout {
    /// Each entry's offset, or none if its name builds on the one before, so that no reader can start there.
    starts: Vec<Option<u32>>,
    nameless: usize,
}

fn read_entries(
    reader: &mut Reader<'_>,
    version: u32,
    count: u32,
    hash_bytes: usize,
    mut visit: impl FnMut(Entry<'_>),
) -> Option<Layout> {
    let total = HEADER_BYTES + reader.0.len();
    let (mut layout, mut name, mut all_names) = (Layout::default(), Vec::new(), 0);
    for _ in 0..count {
        let start = total - reader.0.len();
        let mut status = [0; 10];
        for word in &mut status {
            *word = reader.word()?;
        }
        let [_, _, seconds, nanoseconds, _, _, mode, _, _, size] = status;
        let from_hash = reader.0;
        reader.bytes(hash_bytes)?;
        let flags = u16::from_be_bytes(reader.array()?);
        if flags & HAS_MORE_FLAGS != 0 {
            reader.bytes(2)?;
        }
        let hash_and_flags = &from_hash[..from_hash.len() - reader.0.len()];
        // From version 4, a name says how much of the one before it to drop, and entries are not padded.
        let kept = if version == 4 {
            name.len().checked_sub(reader.varint()?)?
        } else {
            0
        };
        let ending = reader.until(0)?;
        let is_in_order = ending >= &name[kept..];
        name.truncate(kept);
        name.extend(ending);
        if version < 4 {
            let used = total - reader.0.len() - start;
            reader.bytes(used.next_multiple_of(8) - used)?;
        }
        // Shared beginnings could make a small file stand for terabytes of names.
        all_names += name.len() as u64;
        if !is_in_order
            || all_names > MAX_BYTES
            || usize::from(flags & NAME_LENGTH) != name.len().min(NAME_LENGTH.into())
            || !matches!(mode & TYPE, FILE | SYMLINK | SUBMODULE | SPARSE_DIRECTORY)
        {
            return None;
        }
        let start = u32::try_from(start).ok()?;
        layout.starts.push((kept == 0).then_some(start));
        layout.nameless += usize::from(name.is_empty());
        visit(Entry {
            name: &name,
            mode,
            hash_and_flags,
            size,
            modified: Duration::new(seconds.into(), nanoseconds % 1_000_000_000),
        });
    }
    Some(layout)
}

/// Git looks for EOIE at a fixed distance from the end, even if those bytes belong to something else, and then reads
/// the extensions from where it points. The distance is that of SHA-1 in today's versions.
fn end_marker_agrees(body: &[u8], hash_bytes: usize, entries_end: usize) -> bool {
    [20, hash_bytes].into_iter().all(|hash_bytes| {
        let mut tail = Reader(&body[body.len().saturating_sub(12 + hash_bytes)..]);
        match tail.extension() {
            Some((b"EOIE", mut data)) => data.word().map(|end| end as usize) == Some(entries_end),
            _ => true,
        }
    })
}

/// IEOT lists blocks of entries, which git reads on threads of their own.
fn check_offsets(mut data: Reader<'_>, layout: &Layout) -> Option<()> {
    let (version, mut next) = (data.word()?, 0usize);
    while !data.0.is_empty() {
        let (offset, count) = (data.word()?, data.word()?);
        if *layout.starts.get(next)? != Some(offset) {
            return None;
        }
        next = next.checked_add(count as usize)?;
    }
    (version == 1 && next == layout.starts.len()).then_some(())
}

/// A hash of zeros means that the index is not split after all.
fn parse_link(mut data: Reader<'_>, hash_bytes: usize) -> Option<Option<Split<'_>>> {
    let hash = data.bytes(hash_bytes)?;
    let (deleted, replaced) = if data.0.is_empty() {
        Default::default()
    } else {
        (Bitmap::read(&mut data)?, Bitmap::read(&mut data)?)
    };
    let hex: String = hash.iter().map(|byte| format!("{byte:02x}")).collect();
    let split = hash.iter().any(|byte| *byte != 0).then(|| Split {
        shared_name: format!("sharedindex.{hex}"),
        deleted,
        replaced,
    });
    data.0.is_empty().then_some(split)
}

/// TREE holds the hashes of directories. The first is the top, and has no name.
fn read_trees(mut data: Reader<'_>, hash_bytes: usize, mut note: impl FnMut(&[u8])) -> Option<()> {
    let mut is_top = true;
    while !data.0.is_empty() {
        let name = data.until(0)?;
        if !(is_top && name.is_empty()) {
            note(name);
        }
        let (entries, _subtrees) = (data.decimal(b' ')?, data.decimal(b'\n')?);
        if i32::try_from(entries).ok()? >= 0 {
            data.bytes(hash_bytes)?;
        }
        is_top = false;
    }
    Some(())
}

/// REUC holds the three sides of each resolved conflict, which `git checkout --merge` puts back.
fn read_undo(mut data: Reader<'_>, hash_bytes: usize, mut note: impl FnMut(&[u8])) -> Option<()> {
    while !data.0.is_empty() {
        note(data.until(0)?);
        let mut sides = 0;
        for _ in 0..3 {
            let mode = u32::from_str_radix(str::from_utf8(data.until(0)?).ok()?, 8).ok()?;
            sides += usize::from(mode != 0);
        }
        data.bytes(sides * hash_bytes)?;
    }
    Some(())
}

/// UNTR holds the untracked files of each directory. What follows their names is only times and hashes.
fn read_untracked(
    mut data: Reader<'_>,
    hash_bytes: usize,
    mut note: impl FnMut(&[u8]),
) -> Option<()> {
    const TWO_STATUSES_AND_FLAGS: usize = 2 * 36 + 4;
    let identity_bytes = data.varint()?;
    data.bytes(identity_bytes)?;
    data.bytes(TWO_STATUSES_AND_FLAGS + 2 * hash_bytes)?;
    note(data.until(0)?);
    let (mut pending, mut is_top) = (data.varint()?.min(1), true);
    while pending > 0 {
        let (files, subdirectories) = (data.varint()?, data.varint()?);
        pending = (pending - 1).checked_add(subdirectories)?;
        for _ in 0..=files {
            let name = data.until(0)?;
            if !(is_top && name.is_empty()) {
                note(name.strip_suffix(b"/").unwrap_or(name));
            }
            is_top = false;
        }
    }
    Some(())
}

/// A set of positions, compressed as EWAH: each marker word gives a run of equal bits, and a count of plain words.
#[derive(Clone, Copy, Default)]
pub(crate) struct Bitmap<'a>(Reader<'a>);

impl<'a> Bitmap<'a> {
    fn read(data: &mut Reader<'a>) -> Option<Self> {
        let (_bits, words) = (data.word()?, data.word()?);
        let bitmap = Self(Reader(data.bytes((words as usize).checked_mul(8)?)?));
        let _last_marker = data.word()?;
        let mut rest = bitmap;
        while !rest.0.0.is_empty() {
            rest.take_block()?;
        }
        Some(bitmap)
    }

    /// Whether the run is of ones, its length in bits, and the plain words after it.
    fn take_block(&mut self) -> Option<(bool, u64, &'a [u8])> {
        let marker = u64::from_be_bytes(self.0.array()?);
        let plain = self.0.bytes(((marker >> 33) as usize).checked_mul(8)?)?;
        Some((marker & 1 == 1, (marker >> 1 & 0xffff_ffff) * 64, plain))
    }

    /// In rising order. There may be billions, so the caller has to stop.
    pub(crate) fn positions(mut self) -> impl Iterator<Item = u64> + use<'a> {
        let mut next = 0u64;
        std::iter::from_fn(move || {
            let (is_ones, run, plain) = self.take_block()?;
            let (run_start, plain_start) = (next, next.checked_add(run)?);
            let plain_bits = plain.len() as u64 * 8;
            next = plain_start.checked_add(plain_bits)?;
            let ones = if is_ones { run_start } else { plain_start }..plain_start;
            // The words are big-endian, and their lowest bit comes first.
            let is_set = move |bit: &u64| plain[(bit / 8) as usize ^ 7] >> (bit % 8) & 1 == 1;
            let set = (0..plain_bits).filter(is_set);
            Some(ones.chain(set.map(move |bit| plain_start + bit)))
        })
        .flatten()
    }
}
