//! Overwrites secrets in a stream with as many asterisks, so that no length in it changes.

use std::ops::Range;

use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD, Engine};
use memchr::memmem::Finder;

/// A stream that pauses after fewer bytes of a secret is not held up, and a shorter value is not looked for, since
/// those come by chance.
const MIN_HELD: usize = 4;

pub(super) struct Scrubber {
    needles: Vec<Finder<'static>>,
    /// The end of the stream, as far as it may start a secret.
    pending: Vec<u8>,
    /// How much of that has been passed on.
    sent: usize,
    /// How much of it belongs to a secret that began before it.
    covered: usize,
}

impl Scrubber {
    pub(super) fn new<'a>(values: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut needles = Vec::new();
        for value in values.into_iter().filter(|value| value.len() >= MIN_HELD) {
            needles.push(value.to_vec());
            // In base64 a value looks different at each offset, and shares the characters at its ends with its neighbours.
            for (offset, engine) in (0..3usize).flat_map(|offset| {
                [
                    (offset, BASE64_STANDARD_NO_PAD),
                    (offset, BASE64_URL_SAFE_NO_PAD),
                ]
            }) {
                let encoded = engine
                    .encode([&[0, 0][..offset], value].concat())
                    .into_bytes();
                let own = encoded.get((offset * 4).div_ceil(3)..(offset + value.len()) * 4 / 3);
                needles.extend(own.filter(|own| own.len() > MIN_HELD).map(<[u8]>::to_vec));
            }
        }
        needles.sort();
        needles.dedup();
        Self {
            needles: needles
                .iter()
                .map(|needle| Finder::new(needle).into_owned())
                .collect(),
            pending: Vec::new(),
            sent: 0,
            covered: 0,
        }
    }

    /// All are found before any is overwritten, since one secret may be part of another.
    fn matches(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        let mut matches = Vec::new();
        for needle in &self.needles {
            let mut start = 0;
            while let Some(at) = needle.find(&bytes[start..]) {
                matches.push(start + at..start + at + needle.needle().len());
                start += at + 1;
            }
        }
        matches
    }

    pub(super) fn overwrite(&self, bytes: &mut [u8]) {
        for found in self.matches(bytes) {
            bytes[found].fill(b'*');
        }
    }

    pub(super) fn feed(&mut self, input: &[u8], output: &mut Vec<u8>) {
        self.pending.extend_from_slice(input);
        let bytes = &self.pending;
        let started = |needle: &Finder<'_>| {
            let needle = needle.needle();
            let end = &bytes[bytes.len().saturating_sub(needle.len() - 1)..];
            memchr::memchr_iter(needle[0], end)
                .find(|at| needle.starts_with(&end[*at..]))
                .map_or(0, |at| end.len() - at)
        };
        let length = self.needles.iter().map(started).max().unwrap_or(0);
        let start = bytes.len() - length;
        let end = if length < MIN_HELD {
            bytes.len()
        } else {
            start.max(self.sent)
        };
        self.pass_on(start, end, output);
    }

    pub(super) fn finish(&mut self, output: &mut Vec<u8>) {
        self.pass_on(self.pending.len(), self.pending.len(), output);
    }

    /// Sends what is pending up to `end`, and keeps it from `start`.
    fn pass_on(&mut self, start: usize, end: usize, output: &mut Vec<u8>) {
        let (offset, sent) = (output.len(), self.sent);
        output.extend_from_slice(&self.pending[sent..end]);
        let mut matches = self.matches(&self.pending);
        matches.push(0..self.covered);
        self.covered = self.covered.saturating_sub(start);
        for found in matches {
            let [from, to] = [found.start, found.end].map(|at| offset + at.clamp(sent, end) - sent);
            output[from..to].fill(b'*');
            if found.start < start {
                self.covered = self.covered.max(found.end.saturating_sub(start));
            }
        }
        self.pending.drain(..start);
        self.sent = end - start;
    }
}

#[test]
fn secrets_that_overlap_are_overwritten_wherever_the_stream_is_cut() {
    let text = b"<account1:password99 account1 password99-tail> 1";
    let values: [&[u8]; 4] = [b"account1", b"account1:password99", b"word99-tail", b"1"];
    for cut in 0..text.len() {
        let (mut scrubber, mut output) = (Scrubber::new(values), Vec::new());
        scrubber.feed(&text[..cut], &mut output);
        scrubber.feed(&text[cut..], &mut output);
        scrubber.finish(&mut output);
        // The first bytes of a secret may have gone ahead.
        for start in [1, 21, 34]
            .into_iter()
            .filter(|start| (start + 1..start + MIN_HELD).contains(&cut))
        {
            output[start..cut].fill(b'*');
        }
        assert_eq!(
            output, b"<******************* ******** pass***********> 1",
            "{cut}"
        );
    }
}

#[test]
fn a_secret_stays_overwritten_while_its_end_may_start_another() {
    let values: [&[u8]; 2] = [b"account1:password99", b"word99-tail"];
    let (mut scrubber, mut output) = (Scrubber::new(values), Vec::new());
    for part in ["account1:password99", "-t", "x"] {
        scrubber.feed(part.as_bytes(), &mut output);
    }
    assert_eq!(output, b"*******************-tx");
}
