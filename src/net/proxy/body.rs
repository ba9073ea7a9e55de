//! Forwards the body of one HTTP request and drops what follows it. That could be a request for another host, which an
//! upstream proxy would serve although it was never checked against `allow_hosts`.

use crate::net::transport::copier::{FilterResult, StreamFilter};

/// The longest line that gives a chunk's size, extensions included.
const MAX_LINE: usize = 1024;

#[derive(Clone, Debug, PartialEq)]
pub(in crate::net) enum RequestBody {
    /// A body of known length, with this many bytes left.
    Sized(u64),
    /// In the line that starts a chunk.
    ChunkHead(Vec<u8>),
    /// In a chunk, with this many bytes left.
    Chunk(u64),
    /// In the line break that ends a chunk.
    ChunkEnd(Vec<u8>),
}

impl RequestBody {
    pub(in crate::net) fn chunked() -> Self {
        Self::ChunkHead(Vec::new())
    }

    /// Consumes the start of `input`, and returns the next state if the current part is complete. The framing is
    /// rewritten without extensions and trailers, so that the next server cannot parse it differently.
    fn advance(
        &mut self,
        input: &mut &[u8],
        output: &mut Vec<u8>,
    ) -> Result<Option<Self>, Malformed> {
        Ok(match self {
            Self::Sized(left) => {
                pass(left, input, output);
                *input = &[];
                None
            }
            Self::Chunk(left) => {
                pass(left, input, output);
                if *left == 0 {
                    Some(Self::ChunkEnd(Vec::new()))
                } else {
                    None
                }
            }
            Self::ChunkHead(line) => match take_line(line, input)? {
                Some(line) => Some(start_chunk(line, output)?),
                None => None,
            },
            Self::ChunkEnd(line) => match take_line(line, input)? {
                None => None,
                Some(b"\r\n") => {
                    output.extend_from_slice(b"\r\n");
                    Some(Self::chunked())
                }
                Some(_) => return Err(Malformed),
            },
        })
    }
}

impl StreamFilter for RequestBody {
    fn feed(&mut self, mut input: &[u8], output: &mut Vec<u8>) -> FilterResult {
        while !input.is_empty() {
            match self.advance(&mut input, output) {
                Ok(Some(next)) => *self = next,
                Ok(None) => {}
                Err(Malformed) => return FilterResult::Close,
            }
        }
        FilterResult::Continue
    }
}

struct Malformed;

fn pass(left: &mut u64, input: &mut &[u8], output: &mut Vec<u8>) {
    let (passed, rest) = input.split_at((*left).min(input.len() as u64) as usize);
    output.extend_from_slice(passed);
    *left -= passed.len() as u64;
    *input = rest;
}

/// Moves `input` to `line` up to a line break, and returns the line once it is complete.
fn take_line<'a>(line: &'a mut Vec<u8>, input: &mut &[u8]) -> Result<Option<&'a [u8]>, Malformed> {
    let length = input
        .iter()
        .position(|&byte| byte == b'\n')
        .map_or(input.len(), |end| end + 1);
    if line.len() + length > MAX_LINE {
        return Err(Malformed);
    }
    line.extend_from_slice(&input[..length]);
    *input = &input[length..];
    Ok(line.ends_with(b"\n").then_some(line))
}

fn start_chunk(line: &[u8], output: &mut Vec<u8>) -> Result<RequestBody, Malformed> {
    match httparse::parse_chunk_size(line) {
        Ok(httparse::Status::Complete((_, size))) if line[0].is_ascii_hexdigit() => {
            output.extend_from_slice(format!("{size:x}\r\n").as_bytes());
            if size > 0 {
                return Ok(RequestBody::Chunk(size));
            }
            output.extend_from_slice(b"\r\n");
            Ok(RequestBody::Sized(0))
        }
        _ => Err(Malformed),
    }
}
