//! Writes one change in git's patch format. A large or binary file is streamed, so memory does not grow with it.

use std::io::{self, BufWriter, Read, StdoutLock, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::time::{Duration, Instant};

use flate2::Compression;
use flate2::read::ZlibEncoder;
use similar::{Algorithm, DiffTag};

use crate::draft::scan::{Change, Comparison};
use crate::draft::tree::{Status, Tree};

/// A larger file is treated as binary.
const MAX_TEXT_BYTES: u64 = 2 << 20;
const BASE85: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

/// Each is its code for a terminal.
#[derive(Clone, Copy)]
pub(super) enum Style {
    Plain = 0,
    Header = 1,
    Removed = 31,
    Added = 32,
    Note = 36,
}

pub(super) struct Patch {
    pub(super) out: BufWriter<StdoutLock<'static>>,
    pub(super) is_terminal: bool,
    pub(super) has_colour: bool,
}

/// One version of a file or symlink.
#[derive(Clone, Copy)]
struct Blob<'a> {
    tree: &'a Tree,
    path: &'a Path,
    status: Status,
}

/// A path as git writes it.
pub(super) fn quoted(prefix: &str, path: &Path) -> String {
    let escape = |byte: &u8| match byte {
        b'"' | b'\\' => format!("\\{}", char::from(*byte)),
        b' '..=b'~' => char::from(*byte).into(),
        _ => format!("\\{byte:03o}"),
    };
    let text: String = path.as_os_str().as_bytes().iter().map(escape).collect();
    if text.contains('\\') {
        format!("\"{prefix}{text}\"")
    } else {
        format!("{prefix}{text}")
    }
}

impl Blob<'_> {
    fn mode(&self) -> &'static str {
        match (self.status.is_file(), self.status.mode & 0o100 != 0) {
            (false, _) => "120000",
            (true, true) => "100755",
            (true, false) => "100644",
        }
    }

    fn reader(blob: Option<Self>) -> io::Result<Box<dyn Read>> {
        Ok(match blob {
            None => Box::new(io::empty()),
            Some(Self { tree, path, status }) if status.is_file() => {
                Box::new(tree.open(path).map_err(io::Error::other)?.take(status.size))
            }
            Some(Self { tree, path, .. }) => Box::new(io::Cursor::new(
                tree.read_link(path).map_err(io::Error::other)?.into_vec(),
            )),
        })
    }

    fn text(blob: Option<Self>) -> io::Result<Option<Vec<u8>>> {
        let mut text = Vec::new();
        Self::reader(blob)?
            .take(MAX_TEXT_BYTES + 1)
            .read_to_end(&mut text)?;
        Ok(Some(text).filter(|text| text.len() as u64 <= MAX_TEXT_BYTES && !text.contains(&0)))
    }

    fn hash(blob: Option<Self>) -> io::Result<String> {
        let Some(Self { status, .. }) = blob else {
            return Ok("0".repeat(40));
        };
        let (mut hash, mut reader) = (
            sha1_smol::Sha1::from(format!("blob {}\0", status.size)),
            Self::reader(blob)?,
        );
        let mut buffer = vec![0; 1 << 16];
        while let count @ 1.. = reader.read(&mut buffer)? {
            hash.update(&buffer[..count]);
        }
        Ok(hash.digest().to_string())
    }
}

impl Patch {
    pub(super) fn can_show(status: &Status) -> bool {
        matches!(status.kind(), libc::S_IFREG | libc::S_IFLNK)
    }

    pub(super) fn line(&mut self, style: Style, text: &[u8]) -> io::Result<()> {
        if !self.is_terminal {
            return self
                .out
                .write_all(text)
                .and_then(|()| self.out.write_all(b"\n"));
        }
        // Also the characters that reorder text, which could make a line read as another.
        let is_unsafe = |letter: char| {
            (letter.is_control() && letter != '\t')
                || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        };
        let escape = |letter: char| {
            if is_unsafe(letter) {
                letter.escape_default().to_string()
            } else {
                letter.into()
            }
        };
        let text: String = String::from_utf8_lossy(text).chars().map(escape).collect();
        if self.has_colour {
            writeln!(self.out, "\x1b[{}m{text}\x1b[m", style as u8)
        } else {
            writeln!(self.out, "{text}")
        }
    }

    fn header(&mut self, text: String) -> io::Result<()> {
        self.line(Style::Header, text.as_bytes())
    }

    pub(super) fn file(&mut self, comparison: &Comparison, change: &Change) -> io::Result<()> {
        let blob = |tree, status: Option<Status>| {
            status.filter(Self::can_show).map(|status| Blob {
                tree,
                path: &change.path,
                status,
            })
        };
        match (
            blob(&comparison.host, change.old),
            blob(&comparison.upper, change.new),
        ) {
            (None, None) => Ok(()),
            (Some(old), Some(new)) if old.status.kind() != new.status.kind() => self
                .versions(&change.path, Some(old), None)
                .and_then(|()| self.versions(&change.path, None, Some(new))),
            (old, new) => self.versions(&change.path, old, new),
        }
    }

    fn versions(
        &mut self,
        path: &Path,
        old: Option<Blob<'_>>,
        new: Option<Blob<'_>>,
    ) -> io::Result<()> {
        let texts = Blob::text(old)?.zip(Blob::text(new)?);
        let hashes = (texts.is_none() && !self.is_terminal)
            .then(|| io::Result::Ok([Blob::hash(old)?, Blob::hash(new)?]))
            .transpose()?;
        let is_same = texts.as_ref().is_some_and(|(old, new)| old == new)
            || hashes.as_ref().is_some_and(|[old, new]| old == new);
        let modes = [old, new].map(|blob| blob.map(|blob| blob.mode()));
        // Git has no way to say that only other permission bits changed.
        if is_same && modes[0] == modes[1] && !self.is_terminal {
            return Ok(());
        }
        let names = [quoted("a/", path), quoted("b/", path)];
        self.header(format!("diff --git {}", names.join(" ")))?;
        match (modes, old.zip(new)) {
            ([None, Some(mode)], _) => self.header(format!("new file mode {mode}"))?,
            ([Some(mode), None], _) => self.header(format!("deleted file mode {mode}"))?,
            (_, Some((old, new))) if self.is_terminal && old.status.mode != new.status.mode => {
                self.header(format!("old mode {:o}", old.status.mode))?;
                self.header(format!("new mode {:o}", new.status.mode))?
            }
            ([Some(old), Some(new)], _) if old != new => {
                self.header(format!("old mode {old}\nnew mode {new}"))?
            }
            _ => {}
        }
        match (texts, hashes) {
            _ if is_same => Ok(()),
            (Some((old_text, new_text)), _) => {
                for ((start, name), blob) in ["---", "+++"].into_iter().zip(&names).zip([old, new])
                {
                    let name = if blob.is_some() { name } else { "/dev/null" };
                    self.header(format!(
                        "{start} {name}{}",
                        if name.contains(' ') { "\t" } else { "" }
                    ))?;
                }
                self.hunks(&old_text, &new_text)
            }
            (None, Some(hashes)) => self
                .header(format!("index {}\nGIT binary patch", hashes.join("..")))
                .and_then(|()| self.literal(new)),
            (None, None) => self.line(Style::Plain, b"Binary or large files differ"),
        }
    }

    fn hunks(&mut self, old: &[u8], new: &[u8]) -> io::Result<()> {
        let [old, new] =
            [old, new].map(|text| Vec::from_iter(text.split_inclusive(|byte| *byte == b'\n')));
        // Past the deadline the diff is longer than it need be, and still right.
        let deadline = Some(Instant::now() + Duration::from_secs(2));
        for hunk in similar::group_diff_ops(
            similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline),
            3,
        ) {
            let span = |range: fn(&similar::DiffOp) -> std::ops::Range<usize>| {
                let length: usize = hunk.iter().map(|op| range(op).len()).sum();
                let start = hunk
                    .iter()
                    .map(range)
                    .find(|range| !range.is_empty())
                    .map_or(0, |range| range.start + 1);
                format!("{start},{length}")
            };
            self.line(
                Style::Note,
                format!(
                    "@@ -{} +{} @@",
                    span(|op| op.old_range()),
                    span(|op| op.new_range())
                )
                .as_bytes(),
            )?;
            for (tag, old_range, new_range) in hunk.iter().map(similar::DiffOp::as_tag_tuple) {
                if tag == DiffTag::Equal {
                    self.lines(Style::Plain, b" ", &old[old_range])?;
                } else {
                    self.lines(Style::Removed, b"-", &old[old_range])?;
                    self.lines(Style::Added, b"+", &new[new_range])?;
                }
            }
        }
        Ok(())
    }

    fn lines(&mut self, style: Style, sign: &[u8], lines: &[&[u8]]) -> io::Result<()> {
        for line in lines {
            self.line(
                style,
                &[sign, line.strip_suffix(b"\n").unwrap_or(line)].concat(),
            )?;
            if !line.ends_with(b"\n") {
                self.line(Style::Plain, b"\\ No newline at end of file")?;
            }
        }
        Ok(())
    }

    /// The whole content, deflated, in lines of base 85 that each start with a letter for their length.
    fn literal(&mut self, blob: Option<Blob<'_>>) -> io::Result<()> {
        writeln!(
            self.out,
            "literal {}",
            blob.map_or(0, |blob| blob.status.size)
        )?;
        let (mut deflated, mut chunk) = (
            io::BufReader::new(ZlibEncoder::new(Blob::reader(blob)?, Compression::fast())),
            Vec::new(),
        );
        while let length @ 1.. = deflated.by_ref().take(52).read_to_end(&mut chunk)? {
            let mut line = vec![BASE85[9 + length]];
            chunk.resize(length.next_multiple_of(4), 0);
            for bytes in chunk.chunks_exact(4) {
                let number = bytes
                    .iter()
                    .fold(0, |number, byte| number << 8 | usize::from(*byte));
                line.extend([4, 3, 2, 1, 0].map(|place| BASE85[number / 85usize.pow(place) % 85]));
            }
            self.line(Style::Plain, &line)?;
            chunk.clear();
        }
        self.line(Style::Plain, b"")
    }
}
