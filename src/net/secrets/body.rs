//! Finds the content and the end of an HTTP/1 body.

use std::io::Write;

const MAX_LINE: usize = 8 << 10;

pub(super) enum Body {
    /// With this many bytes left.
    Sized(u64),
    UntilClose,
    /// With this many bytes left of a chunk, or else in a line.
    Chunked {
        left: u64,
        line: Vec<u8>,
        next: Line,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Line {
    Size,
    AfterChunk,
    Trailer,
    None,
}

pub(super) struct Malformed;

impl Body {
    pub(super) fn chunked() -> Self {
        Self::Chunked {
            left: 0,
            line: Vec::new(),
            next: Line::Size,
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(
            self,
            Self::Sized(0)
                | Self::Chunked {
                    next: Line::None,
                    ..
                }
        )
    }

    /// Consumes the start of `input`, and returns the content in that. Chunk extensions and trailers are dropped.
    pub(super) fn take<'a>(&mut self, input: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
        let (length, is_content) = match self {
            Self::UntilClose => (input.len(), true),
            Self::Sized(left)
            | Self::Chunked {
                left: left @ 1.., ..
            } => {
                let length = (*left).min(input.len() as u64);
                *left -= length;
                (length as usize, true)
            }
            Self::Chunked { left, line, next } => {
                let length = memchr::memchr(b'\n', input).map_or(input.len(), |end| end + 1);
                line.extend_from_slice(&input[..length]);
                if line.len() > MAX_LINE {
                    return Err(Malformed);
                } else if line.ends_with(b"\n") {
                    (*left, *next) = after_line(&std::mem::take(line), *next)?;
                }
                (length, false)
            }
        };
        let taken;
        (taken, *input) = input.split_at(length);
        Ok(if is_content { taken } else { &[] })
    }

    /// Writes `content` in this body's framing, and then the end if it has come.
    pub(super) fn put(&self, content: &[u8], output: &mut Vec<u8>) {
        let is_chunked = matches!(self, Self::Chunked { .. });
        if is_chunked && !content.is_empty() {
            let _ = write!(output, "{:x}\r\n", content.len());
            output.extend_from_slice(content);
            output.extend_from_slice(b"\r\n");
        } else {
            output.extend_from_slice(content);
        }
        if is_chunked && self.has_ended() {
            output.extend_from_slice(b"0\r\n\r\n");
        }
    }
}

fn after_line(line: &[u8], kind: Line) -> Result<(u64, Line), Malformed> {
    match (kind, line) {
        (Line::Size, _) => match httparse::parse_chunk_size(line) {
            Ok(httparse::Status::Complete((_, size))) if line[0].is_ascii_hexdigit() => Ok((
                size,
                if size == 0 {
                    Line::Trailer
                } else {
                    Line::AfterChunk
                },
            )),
            _ => Err(Malformed),
        },
        (Line::AfterChunk, b"\r\n") => Ok((0, Line::Size)),
        (Line::Trailer, b"\r\n") => Ok((0, Line::None)),
        (Line::Trailer, _) => Ok((0, Line::Trailer)),
        _ => Err(Malformed),
    }
}
