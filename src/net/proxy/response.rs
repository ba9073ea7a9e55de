//! HTTP responses: the proxy's own, and those that it reads or passes on.

use std::fmt::Display;
use std::io;

use httparse::{EMPTY_HEADER, ParserConfig, Status};

use super::http::{MAX_HEADERS, copy_headers};
use crate::net::transport::copier::{FilterResult, StreamFilter};
use crate::net::transport::socket::Parsed;

pub(in crate::net) const TUNNEL_OPEN: &[u8] = b"HTTP/1.1 200 Connection established\r\n\r\n";
pub(in crate::net) const BAD_GATEWAY: &str = "502 Bad Gateway";
const MAX_HEAD: usize = 64 << 10;
const SWITCHING_PROTOCOLS: u16 = 101;
const PROXY_AUTHENTICATION_REQUIRED: u16 = 407;

pub(in crate::net) fn error_page(status: &str, explanation: impl Display) -> Vec<u8> {
    let body = format!("bellglass: {explanation}\n");
    let headers = format!(
        "Content-Type: text/plain\r\nContent-Length: {}\r\nConnection: close\r\n",
        body.len()
    );
    format!("HTTP/1.1 {status}\r\n{headers}\r\n{body}").into_bytes()
}

pub(in crate::net) struct ResponseHead {
    pub(in crate::net) status: u16,
    /// The head to send to the client.
    rewritten: Vec<u8>,
}

pub(in crate::net) fn parse_head(bytes: &[u8]) -> Parsed<ResponseHead, io::Error> {
    let mut headers = [EMPTY_HEADER; 2 * MAX_HEADERS];
    let mut head = httparse::Response::new(&mut headers);
    let parsed = ParserConfig::default()
        .allow_spaces_after_header_name_in_responses(true)
        .allow_obsolete_multiline_headers_in_responses(true)
        .parse_response(&mut head, &bytes[..bytes.len().min(MAX_HEAD)]);
    let length = match parsed {
        Ok(Status::Complete(length)) => length,
        Ok(Status::Partial) if bytes.len() < MAX_HEAD => return Ok(None),
        _ => {
            return Err(io::Error::new(
                io::ErrorKind::InvalidData,
                "the answer is not HTTP/1, or its head is too large",
            ));
        }
    };
    let status = head.code.unwrap_or_default();
    if is_interim(status) {
        return Ok(Some((
            ResponseHead {
                status,
                rewritten: bytes[..length].to_vec(),
            },
            length,
        )));
    }
    let (minor_version, reason) = (
        head.version.unwrap_or_default(),
        head.reason.unwrap_or_default(),
    );
    let mut rewritten = format!("HTTP/1.{minor_version} {status:03} {reason}\r\n").into_bytes();
    copy_headers(
        head.headers,
        &["connection", "keep-alive", "proxy-connection"],
        &mut rewritten,
    );
    rewritten.extend_from_slice(b"Connection: close\r\n\r\n");
    Ok(Some((ResponseHead { status, rewritten }, length)))
}

fn is_interim(status: u16) -> bool {
    (100..200).contains(&status)
}

/// Adds `Connection: close` to a response, so that the client's next request comes on a new connection and is checked
/// too.
#[derive(Default)]
pub(in crate::net) struct CloseAfterResponse {
    unparsed: Vec<u8>,
    is_from_proxy: bool,
}

impl CloseAfterResponse {
    pub(in crate::net) fn new(is_from_proxy: bool) -> Self {
        Self {
            unparsed: Vec::new(),
            is_from_proxy,
        }
    }
}

impl StreamFilter for CloseAfterResponse {
    fn finish(&mut self, output: &mut Vec<u8>) {
        output.extend(error_page(
            BAD_GATEWAY,
            "the server closed the connection without an answer",
        ));
    }

    fn feed(&mut self, input: &[u8], output: &mut Vec<u8>) -> FilterResult {
        self.unparsed.extend_from_slice(input);
        loop {
            let failure = match parse_head(&self.unparsed) {
                Ok(None) => return FilterResult::Continue,
                // Such a page may quote the request, and with it the caller's password.
                Ok(Some((head, _)))
                    if self.is_from_proxy && head.status == PROXY_AUTHENTICATION_REQUIRED =>
                {
                    error_page(
                        BAD_GATEWAY,
                        "the upstream proxy answered 407: check the password in http_proxy",
                    )
                }
                Ok(Some((head, length))) => {
                    output.extend_from_slice(&head.rewritten);
                    self.unparsed.drain(..length);
                    if is_interim(head.status) && head.status != SWITCHING_PROTOCOLS {
                        continue;
                    }
                    output.append(&mut self.unparsed);
                    return FilterResult::PassThrough;
                }
                Err(error) => error_page(BAD_GATEWAY, error),
            };
            output.extend_from_slice(&failure);
            return FilterResult::Close;
        }
    }
}
