//! Requests to the HTTP proxy. Each is parsed and rewritten, so the request that goes out is the one that was checked.

use std::io;

use httparse::{EMPTY_HEADER, Header, Status};

use super::body::RequestBody;
use crate::net::transport::socket::Parsed;
use crate::settings::network::{Endpoint, split_authority};

pub(in crate::net) const MAX_HEAD: usize = 32 << 10;
pub(in crate::net) const MAX_HEADERS: usize = 128;

/// Hop-by-hop headers, and those that the proxy rewrites.
const NOT_FORWARDED: [&str; 8] = [
    "connection",
    "content-length",
    "host",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "transfer-encoding",
    "upgrade",
];

#[derive(Debug, PartialEq)]
pub(in crate::net) enum ProxyRequest {
    Connect(Endpoint),
    Plain(PlainRequest),
}

/// A request for an `http://` URL.
#[derive(Debug, PartialEq)]
pub(in crate::net) struct PlainRequest {
    pub(in crate::net) target: Endpoint,
    pub(in crate::net) method: String,
    path: String,
    minor_version: u8,
    /// The header lines to send on.
    headers: Vec<u8>,
    pub(in crate::net) body: RequestBody,
    /// Asks to switch to another protocol, such as WebSocket.
    pub(in crate::net) upgrades: bool,
}

#[derive(Debug, thiserror::Error)]
pub(in crate::net) enum BadRequest {
    #[error("the request's head has more than {MAX_HEAD} bytes or {MAX_HEADERS} headers")]
    TooLarge,
    #[error("the request is not HTTP/1: {0}")]
    Syntax(httparse::Error),
    #[error(
        "this is a proxy: ask for a whole http:// URL, or use CONNECT HOST:PORT for HTTPS and the rest"
    )]
    Target,
    #[error("the length of the request's body is unclear")]
    Framing,
    #[error("no whole request arrived: {0}")]
    Incomplete(#[from] io::Error),
}

impl BadRequest {
    pub(in crate::net) fn status(&self) -> &'static str {
        match self {
            Self::TooLarge => "431 Request Header Fields Too Large",
            Self::Incomplete(error) if error.kind() == io::ErrorKind::TimedOut => {
                "408 Request Timeout"
            }
            _ => "400 Bad Request",
        }
    }
}

pub(in crate::net) fn parse_request(bytes: &[u8]) -> Parsed<ProxyRequest, BadRequest> {
    let mut headers = [EMPTY_HEADER; MAX_HEADERS];
    let mut head = httparse::Request::new(&mut headers);
    let length = match head.parse(&bytes[..bytes.len().min(MAX_HEAD)]) {
        Ok(Status::Complete(length)) => length,
        Ok(Status::Partial) if bytes.len() < MAX_HEAD => return Ok(None),
        Ok(Status::Partial) | Err(httparse::Error::TooManyHeaders) => {
            return Err(BadRequest::TooLarge);
        }
        Err(error) => return Err(BadRequest::Syntax(error)),
    };
    let (method, url) = (
        head.method.unwrap_or_default(),
        head.path.unwrap_or_default(),
    );
    let request = if method.eq_ignore_ascii_case("CONNECT") {
        ProxyRequest::Connect(Endpoint::parse(url, None).ok_or(BadRequest::Target)?)
    } else {
        ProxyRequest::Plain(PlainRequest::new(
            method,
            url,
            head.version.unwrap_or_default(),
            head.headers,
        )?)
    };
    Ok(Some((request, length)))
}

impl PlainRequest {
    fn new(
        method: &str,
        url: &str,
        minor_version: u8,
        received: &[Header<'_>],
    ) -> Result<Self, BadRequest> {
        let (_, rest) = url
            .split_once("://")
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("http"))
            .ok_or(BadRequest::Target)?;
        let (_, authority, path) = split_authority(rest);
        let target = Endpoint::parse(authority, Some(80)).ok_or(BadRequest::Target)?;
        let path = if path.starts_with('/') {
            path.to_owned()
        } else {
            format!("/{path}")
        };

        let mut headers = Vec::new();
        write_header(&mut headers, "Host", authority_of(&target).as_bytes());
        copy_headers(received, &NOT_FORWARDED, &mut headers);
        let body = frame_body(received, minor_version, &mut headers)?;
        // Some clients offer h2c with every request, and do as well without it.
        let upgrade =
            values(received, "upgrade").find(|protocol| !protocol.eq_ignore_ascii_case(b"h2c"));
        if let Some(protocol) = upgrade {
            write_header(&mut headers, "Upgrade", protocol);
        }
        write_header(
            &mut headers,
            "Connection",
            if upgrade.is_some() {
                b"Upgrade"
            } else {
                b"close"
            },
        );
        Ok(Self {
            target,
            method: method.to_owned(),
            path,
            minor_version,
            headers,
            body,
            upgrades: upgrade.is_some(),
        })
    }

    pub(in crate::net) fn head_for_server(&self) -> Vec<u8> {
        self.head("", "")
    }

    /// `authorization` is a whole header line, or empty.
    pub(in crate::net) fn head_for_proxy(&self, authorization: &str) -> Vec<u8> {
        self.head(
            &format!("http://{}", authority_of(&self.target)),
            authorization,
        )
    }

    fn head(&self, origin: &str, extra_line: &str) -> Vec<u8> {
        let line = format!(
            "{} {origin}{} HTTP/1.{}\r\n",
            self.method, self.path, self.minor_version
        );
        [
            line.as_bytes(),
            &self.headers,
            extra_line.as_bytes(),
            b"\r\n",
        ]
        .concat()
    }
}

fn authority_of(target: &Endpoint) -> String {
    if target.port == 80 {
        target.host.to_string()
    } else {
        target.to_string()
    }
}

/// Finds where the body ends, and writes the one header that says so.
pub(in crate::net) fn frame_body(
    received: &[Header<'_>],
    minor_version: u8,
    headers: &mut Vec<u8>,
) -> Result<RequestBody, BadRequest> {
    let lengths: Vec<_> = values(received, "content-length").collect();
    let encodings: Vec<_> = values(received, "transfer-encoding").collect();
    match (lengths.as_slice(), encodings.as_slice()) {
        ([], []) => Ok(RequestBody::Sized(0)),
        ([digits], []) if digits.iter().all(u8::is_ascii_digit) => {
            let length = String::from_utf8_lossy(digits)
                .parse::<u64>()
                .map_err(|_| BadRequest::Framing)?;
            write_header(headers, "Content-Length", length.to_string().as_bytes());
            Ok(RequestBody::Sized(length))
        }
        ([], [encoding]) if minor_version == 1 && encoding.eq_ignore_ascii_case(b"chunked") => {
            write_header(headers, "Transfer-Encoding", b"chunked");
            Ok(RequestBody::chunked())
        }
        _ => Err(BadRequest::Framing),
    }
}

pub(in crate::net) fn values<'a>(
    headers: &'a [Header<'_>],
    name: &'a str,
) -> impl Iterator<Item = &'a [u8]> {
    headers
        .iter()
        .filter(move |header| header.name.eq_ignore_ascii_case(name))
        .map(|header| header.value)
}

/// Also leaves out the fields that `Connection` names, unless they say where the body ends.
pub(in crate::net) fn copy_headers(headers: &[Header<'_>], except: &[&str], output: &mut Vec<u8>) {
    let is_named = |name: &str| {
        let mut options =
            values(headers, "connection").flat_map(|value| value.split(|byte| *byte == b','));
        options.any(|option| option.trim_ascii().eq_ignore_ascii_case(name.as_bytes()))
    };
    for header in headers {
        let is_among = |names: &[&str]| {
            names
                .iter()
                .any(|name| header.name.eq_ignore_ascii_case(name))
        };
        let is_hop_by_hop =
            is_named(header.name) && !is_among(&["content-length", "transfer-encoding"]);
        if !is_among(except) && !is_hop_by_hop {
            write_header(output, header.name, header.value);
        }
    }
}

pub(in crate::net) fn write_header(output: &mut Vec<u8>, name: &str, value: &[u8]) {
    for part in [name.as_bytes(), b": ", value, b"\r\n"] {
        output.extend_from_slice(part);
    }
}
