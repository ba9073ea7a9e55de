//! The HTTP/1 on one intercepted connection. Requests are rewritten whole, so the server reads each as it was checked.

use std::collections::VecDeque;

use httparse::{EMPTY_HEADER, Header, Status};

use super::body::{Body, Malformed};
use super::scrub::Scrubber;
use super::value::SecretValue;
use crate::net::proxy::body::RequestBody;
use crate::net::proxy::http::{MAX_HEADERS, frame_body, values, write_header};
use crate::settings::network::Endpoint;

const MAX_HEAD: usize = 128 << 10;
const MAX_PIPELINED: usize = 1024;
/// A compressed answer could not be scrubbed. The last two are written anew.
const NOT_FORWARDED: [&str; 5] = [
    "accept-encoding",
    "sec-websocket-extensions",
    "proxy-authorization",
    "content-length",
    "transfer-encoding",
];

#[derive(Debug, thiserror::Error)]
pub(in crate::net) enum Refusal {
    #[error(
        "a host that has a secret is served only in HTTP/1, with heads of up to 128 KiB and a clear length"
    )]
    Malformed,
    #[error("this connection is for {0}, and the request's `Host` or TLS name says otherwise")]
    OtherHost(Endpoint),
}

impl From<Malformed> for Refusal {
    fn from(_: Malformed) -> Self {
        Self::Malformed
    }
}

/// One direction: in a head, which has these bytes so far, or in a body.
enum Part {
    Head(Vec<u8>),
    Body(Body),
}

pub(in crate::net) struct Exchange<'a> {
    secrets: &'a [SecretValue],
    pub(super) target: &'a Endpoint,
    default_port: u16,
    request: Part,
    response: Part,
    /// For each request that awaits its response, whether it is HEAD.
    unanswered: VecDeque<bool>,
    scrubber: Scrubber,
    content: Vec<u8>,
}

/// Adds `input` to `head`, and leaves in `input` what follows a head that `parse` finds complete.
fn read_head<T>(
    head: &mut Vec<u8>,
    input: &mut &[u8],
    parse: impl FnOnce(&[u8]) -> Result<Option<(T, usize)>, Refusal>,
) -> Result<Option<T>, Refusal> {
    let (before, taken) = (head.len(), input.len().min(MAX_HEAD - head.len()));
    head.extend_from_slice(&input[..taken]);
    let parsed = parse(head)?;
    *input = &input[parsed.as_ref().map_or(taken, |(_, length)| length - before)..];
    if parsed.is_none() && head.len() == MAX_HEAD {
        Err(Refusal::Malformed)
    } else {
        Ok(parsed.map(|(parsed, _)| parsed))
    }
}

impl<'a> Exchange<'a> {
    pub(in crate::net) fn new(
        secrets: &'a [SecretValue],
        target: &'a Endpoint,
        is_tls: bool,
    ) -> Self {
        Self {
            secrets,
            target,
            default_port: if is_tls { 443 } else { 80 },
            request: Part::Head(Vec::new()),
            response: Part::Head(Vec::new()),
            unanswered: VecDeque::new(),
            scrubber: Scrubber::new(secrets.iter().map(|secret| secret.value.as_slice())),
            content: Vec::new(),
        }
    }

    pub(in crate::net) fn feed_request(
        &mut self,
        mut input: &[u8],
        output: &mut Vec<u8>,
    ) -> Result<(), Refusal> {
        while !input.is_empty() {
            let mut part = std::mem::replace(&mut self.request, Part::Head(Vec::new()));
            match &mut part {
                Part::Head(head) => {
                    part = read_head(head, &mut input, |head| self.rewrite_request(head, output))?
                        .map_or(part, Part::Body)
                }
                Part::Body(body) => body
                    .take(&mut input)
                    .map(|content| body.put(content, output))?,
            }
            if !matches!(&part, Part::Body(body) if body.has_ended()) {
                self.request = part;
            }
        }
        Ok(())
    }

    fn rewrite_request(
        &mut self,
        bytes: &[u8],
        output: &mut Vec<u8>,
    ) -> Result<Option<(Body, usize)>, Refusal> {
        let mut headers = [EMPTY_HEADER; MAX_HEADERS];
        let mut head = httparse::Request::new(&mut headers);
        let Status::Complete(length) = head.parse(bytes).map_err(|_| Malformed)? else {
            return Ok(None);
        };
        let ((method, path), version) = head
            .method
            .zip(head.path)
            .zip(head.version)
            .ok_or(Malformed)?;
        let hosts = Vec::from_iter(
            values(head.headers, "host")
                .map(|host| Endpoint::parse(str::from_utf8(host).ok()?, Some(self.default_port))),
        );
        if hosts != [Some(self.target.clone())] || !(path.starts_with('/') || path == "*") {
            return Err(Refusal::OtherHost(self.target.clone()));
        } else if self.unanswered.len() == MAX_PIPELINED {
            return Err(Refusal::Malformed);
        }
        let mut framing = Vec::new();
        let body = match frame_body(head.headers, version, &mut framing).map_err(|_| Malformed)? {
            RequestBody::Sized(length) => Body::Sized(length),
            _ => Body::chunked(),
        };
        output.extend(format!("{method} {path} HTTP/1.{version}\r\n").bytes());
        let is_forwarded = |header: &&Header<'_>| {
            !NOT_FORWARDED
                .iter()
                .any(|name| header.name.eq_ignore_ascii_case(name))
                && !header.value.eq_ignore_ascii_case(b"h2c")
        };
        for header in head.headers.iter().filter(is_forwarded) {
            let allowed = self
                .secrets
                .iter()
                .filter(|secret| secret.hosts.lists(self.target));
            write_header(
                output,
                header.name,
                &allowed.fold(header.value.to_vec(), |value, secret| secret.put_in(value)),
            );
        }
        output.extend([&framing[..], b"Accept-Encoding: identity\r\n\r\n"].concat());
        self.unanswered.push_back(method == "HEAD");
        Ok(Some((body, length)))
    }

    pub(in crate::net) fn feed_response(
        &mut self,
        mut input: &[u8],
        output: &mut Vec<u8>,
    ) -> Result<(), Refusal> {
        while !input.is_empty() {
            let mut part = std::mem::replace(&mut self.response, Part::Head(Vec::new()));
            match &mut part {
                Part::Head(head) => {
                    part = read_head(head, &mut input, |head| self.pass_response(head, output))?
                        .map_or(part, Part::Body)
                }
                Part::Body(body) => {
                    self.content.clear();
                    self.scrubber
                        .feed(body.take(&mut input)?, &mut self.content);
                    if body.has_ended() {
                        self.scrubber.finish(&mut self.content);
                    }
                    body.put(&self.content, output);
                }
            }
            if !matches!(&part, Part::Body(body) if body.has_ended()) {
                self.response = part;
            }
        }
        Ok(())
    }

    fn pass_response(
        &mut self,
        bytes: &[u8],
        output: &mut Vec<u8>,
    ) -> Result<Option<(Body, usize)>, Refusal> {
        let mut headers = [EMPTY_HEADER; 2 * MAX_HEADERS];
        let mut head = httparse::Response::new(&mut headers);
        let Status::Complete(length) = head.parse(bytes).map_err(|_| Malformed)? else {
            return Ok(None);
        };
        let start = output.len();
        output.extend_from_slice(&bytes[..length]);
        self.scrubber.overwrite(&mut output[start..]);
        let is_chunked = values(head.headers, "transfer-encoding")
            .any(|value| value.to_ascii_lowercase().ends_with(b"chunked"));
        let size = values(head.headers, "content-length").next().map(|digits| {
            String::from_utf8_lossy(digits)
                .parse()
                .map_err(|_| Malformed)
        });
        let body = match head.code {
            // Another protocol follows, such as WebSocket. Nothing more is put in, and all that comes back is scrubbed.
            Some(101) => {
                self.request = Part::Body(Body::UntilClose);
                Body::UntilClose
            }
            Some(100..200) => Body::Sized(0),
            code if self.unanswered.pop_front() == Some(true)
                || matches!(code, Some(204 | 304)) =>
            {
                Body::Sized(0)
            }
            _ if is_chunked => Body::chunked(),
            _ => size.transpose()?.map_or(Body::UntilClose, Body::Sized),
        };
        Ok(Some((body, length)))
    }

    /// The server has closed.
    pub(in crate::net) fn finish_response(&mut self, output: &mut Vec<u8>) {
        if matches!(self.response, Part::Body(Body::UntilClose)) {
            self.scrubber.finish(output);
        }
    }

    /// Whether an error page would be read as a response.
    pub(super) fn is_between_responses(&self) -> bool {
        matches!(self.response, Part::Head(_))
    }
}
