//! Overwrites secrets in a stream with as many asterisks, so that no length in it changes.

use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD, Engine};
use memchr::memmem::Finder;

/// A stream that pauses after fewer bytes of a secret is not held up, since that happens by chance.
const MIN_HELD: usize = 4;

pub(super) struct Scrubber {
    needles: Vec<Finder<'static>>,
    /// The end of the stream, as far as it may start a secret.
    pending: Vec<u8>,
    /// How much of that has been passed on.
    sent: usize,
}

impl Scrubber {
    pub(super) fn new<'a>(values: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut needles = Vec::new();
        for value in values {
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
        }
    }

    pub(super) fn overwrite(&self, bytes: &mut [u8]) {
        for needle in &self.needles {
            let mut start = 0;
            while let Some(at) = needle.find(&bytes[start..]) {
                bytes[start + at..][..needle.needle().len()].fill(b'*');
                start += at + needle.needle().len();
            }
        }
    }

    pub(super) fn feed(&mut self, input: &[u8], output: &mut Vec<u8>) {
        let mut bytes = std::mem::take(&mut self.pending);
        bytes.extend_from_slice(input);
        self.overwrite(&mut bytes);
        let started = |needle: &[u8]| {
            let end = &bytes[bytes.len().saturating_sub(needle.len())..];
            memchr::memchr_iter(needle[0], end)
                .find(|at| needle.starts_with(&end[*at..]))
                .map_or(0, |at| end.len() - at)
        };
        let length = self
            .needles
            .iter()
            .map(|needle| started(needle.needle()))
            .max()
            .unwrap_or(0);
        let start = bytes.len() - length;
        let end = if length < MIN_HELD {
            bytes.len()
        } else {
            start.max(self.sent)
        };
        output.extend_from_slice(&bytes[self.sent..end]);
        bytes.drain(..start);
        (self.pending, self.sent) = (bytes, end - start);
    }

    pub(super) fn finish(&mut self, output: &mut Vec<u8>) {
        output.extend(self.pending.drain(..).skip(std::mem::take(&mut self.sent)));
    }
}
