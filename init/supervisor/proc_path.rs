//! Builds short paths under `/proc` without a heap.

use core::ffi::CStr;

/// Holds the longest, `/proc/PID/fd/FD`, and a NUL.
const CAPACITY: usize = 48;

pub struct ProcPath {
    bytes: [u8; CAPACITY],
    len: usize,
}

impl ProcPath {
    pub fn new(start: &[u8]) -> Self {
        Self {
            bytes: [0; CAPACITY],
            len: 0,
        }
        .text(start)
    }

    pub fn text(mut self, text: &[u8]) -> Self {
        self.bytes[self.len..][..text.len()].copy_from_slice(text);
        self.len += text.len();
        self
    }

    pub fn number(self, number: i32) -> Self {
        let start = if number >= 10 {
            self.number(number / 10)
        } else {
            self
        };
        start.text(&[b'0' + (number.unsigned_abs() % 10) as u8])
    }

    pub fn as_c_str(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.bytes).unwrap_or_default()
    }
}
