//! The syntax of git's configuration, in a file and in `GIT_CONFIG_PARAMETERS`.

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Entry {
    /// `section.subsection.name`, as `git config --list` prints it: only the subsection keeps its case.
    pub(crate) key: Vec<u8>,
    /// None if the name stands alone, which means true.
    pub(crate) value: Option<Vec<u8>>,
}

impl Entry {
    /// Git passes both on as C strings, so `[core "pager\0"] x` sets `core.pager`.
    fn new(key: &[u8], value: Option<&[u8]>) -> Self {
        let before_nul = |text: &[u8]| text.iter().copied().take_while(|byte| *byte != 0).collect();
        Self {
            key: before_nul(key),
            value: value.map(before_nul),
        }
    }

    /// An entry from the environment, whose key may be in any case.
    pub(crate) fn with_any_case(key: &[u8], value: Option<&[u8]>) -> Self {
        let mut entry = Self::new(key, value);
        let is_dot = |byte: &u8| *byte == b'.';
        let section_end = entry.key.iter().position(is_dot).unwrap_or(0);
        let name_start = entry.key.iter().rposition(is_dot).unwrap_or(0);
        entry.key[..section_end].make_ascii_lowercase();
        entry.key[name_start..].make_ascii_lowercase();
        entry
    }

    /// As lines of a config file, with a section header of its own.
    pub(crate) fn to_text(&self) -> Vec<u8> {
        let quoted = |text: &[u8]| {
            let escaped = text.iter().flat_map(|byte| match byte {
                b'\n' => vec![b'\\', b'n'],
                b'\\' | b'"' => vec![b'\\', *byte],
                _ => vec![*byte],
            });
            [b'"']
                .into_iter()
                .chain(escaped)
                .chain([b'"'])
                .collect::<Vec<_>>()
        };
        let is_dot = |byte: &u8| *byte == b'.';
        let (first, last) = (
            self.key.iter().position(is_dot).unwrap_or(0),
            self.key.iter().rposition(is_dot).unwrap_or(0),
        );
        let subsection = self
            .key
            .get(first + 1..last)
            .map(|name| [b" ", &quoted(name)[..]].concat());
        let value = self
            .value
            .as_ref()
            .map(|value| [b" = ", &quoted(value)[..]].concat());
        let name = self.key.get(last + 1..).unwrap_or_default();
        [
            b"[",
            &self.key[..first],
            &subsection.unwrap_or_default(),
            b"]\n\t",
            name,
            &value.unwrap_or_default(),
            b"\n",
        ]
        .concat()
    }

    /// Whether the key is `pattern`, in which one `*` may stand for any text.
    pub(crate) fn is(&self, pattern: &str) -> bool {
        match pattern.split_once('*') {
            Some((start, end)) => self
                .key
                .strip_prefix(start.as_bytes())
                .is_some_and(|rest| rest.ends_with(end.as_bytes())),
            None => self.key == pattern.as_bytes(),
        }
    }
}

/// A line at which git would stop with an error.
#[derive(Debug, PartialEq)]
pub(crate) struct Malformed;

/// The entries of a file. It goes on after a malformed line, since the user may mend that at any time.
pub(crate) fn entries(text: &[u8]) -> Entries<'_> {
    Entries {
        rest: text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text),
        section: Vec::new(),
    }
}

pub(crate) struct Entries<'a> {
    rest: &'a [u8],
    /// With its final dot.
    section: Vec<u8>,
}

/// Each key repeats its section, so a longer one could make a small file take hours. No key that git acts on is cut
/// short by this, apart from the middle of its subsection.
const MAX_SECTION_BYTES: usize = 4096;

fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r')
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'-'
}

impl Iterator for Entries<'_> {
    type Item = Result<Entry, Malformed>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            self.take_while(is_blank);
            let result = match *self.rest.first()? {
                b'\n' | b'#' | b';' => {
                    self.skip_line();
                    continue;
                }
                b'[' => match self.read_section() {
                    Some(()) => continue,
                    None => None,
                },
                first if first.is_ascii_alphabetic() => self.read_entry(),
                _ => None,
            };
            self.skip_line();
            return Some(result.ok_or(Malformed));
        }
    }
}

impl<'a> Entries<'a> {
    /// The next byte of the line, or none at its end.
    fn take(&mut self) -> Option<u8> {
        match self.rest {
            [b'\n', ..] | [b'\r', b'\n', ..] => None,
            _ => self.rest.split_off_first().copied(),
        }
    }

    fn take_while(&mut self, is_wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let length = self
            .rest
            .iter()
            .take_while(|byte| is_wanted(**byte))
            .count();
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    fn skip_line(&mut self) {
        self.take_while(|byte| byte != b'\n');
        self.rest.split_off_first();
    }

    fn read_section(&mut self) -> Option<()> {
        self.take();
        let mut section = self
            .take_while(|byte| is_in_name(byte) || byte == b'.')
            .to_ascii_lowercase();
        if !self.take_while(is_blank).is_empty() {
            if self.take()? != b'"' {
                return None;
            }
            section.push(b'.');
            loop {
                match self.take()? {
                    b'"' => break,
                    b'\\' => section.push(self.take()?),
                    byte => section.push(byte),
                }
            }
        }
        if self.take()? != b']' || section.is_empty() {
            return None;
        }
        match section.iter().position(|byte| *byte == 0) {
            Some(nul) => section.truncate(nul + 1),
            None => section.push(b'.'),
        }
        if section.len() > MAX_SECTION_BYTES {
            section.drain(MAX_SECTION_BYTES / 2..section.len() - MAX_SECTION_BYTES / 2);
        }
        self.section = section;
        Some(())
    }

    fn read_entry(&mut self) -> Option<Entry> {
        let name = self.take_while(is_in_name).to_ascii_lowercase();
        self.take_while(|byte| matches!(byte, b' ' | b'\t'));
        let value = match self.take() {
            None => None,
            Some(b'=') => Some(self.read_value()?),
            Some(_) => return None,
        };
        let key = [&self.section[..], &name].concat();
        Some(Entry::new(&key, value.as_deref()))
    }

    fn read_value(&mut self) -> Option<Vec<u8>> {
        let (mut value, mut blanks, mut is_quoted) = (Vec::new(), Vec::new(), false);
        while let Some(byte) = self.take() {
            if !is_quoted && matches!(byte, b'#' | b';') {
                break;
            } else if !is_quoted && is_blank(byte) {
                if !value.is_empty() {
                    blanks.push(byte);
                }
                continue;
            }
            value.append(&mut blanks);
            match byte {
                b'"' => is_quoted = !is_quoted,
                b'\\' => match self.take() {
                    None => self.skip_line(),
                    Some(b'n') => value.push(b'\n'),
                    Some(b't') => value.push(b'\t'),
                    Some(b'b') => value.push(8),
                    Some(escaped @ (b'\\' | b'"')) => value.push(escaped),
                    Some(_) => return None,
                },
                _ => value.push(byte),
            }
        }
        if is_quoted { None } else { Some(value) }
    }
}

/// The entries of `GIT_CONFIG_PARAMETERS`, up to the first malformed one. Each is `'key'='value'` or `'key=value'`.
pub(crate) fn parameters(mut text: &[u8]) -> Vec<Entry> {
    let mut entries = Vec::new();
    while let Some(first) = take_quoted(&mut text) {
        entries.push(if let Some(rest) = text.strip_prefix(b"=") {
            text = rest;
            Entry::with_any_case(&first, take_quoted(&mut text).as_deref())
        } else {
            let mut parts = first.splitn(2, |byte| *byte == b'=');
            Entry::with_any_case(parts.next().unwrap_or(&first).trim_ascii(), parts.next())
        });
        text = text.trim_ascii_start();
    }
    entries
}

/// A word in single quotes, in which `'\''` and `'\!'` stand for those two characters.
fn take_quoted(text: &mut &[u8]) -> Option<Vec<u8>> {
    let (mut rest, mut word) = (text.strip_prefix(b"'")?, Vec::new());
    loop {
        rest = match rest {
            [b'\'', b'\\', byte @ (b'\'' | b'!'), b'\'', rest @ ..] => {
                word.push(*byte);
                rest
            }
            [b'\'', rest @ ..] => {
                *text = rest;
                return Some(word);
            }
            [byte, rest @ ..] => {
                word.push(*byte);
                rest
            }
            [] => return None,
        };
    }
}
