//! Drives every parser with the same bytes, and checks what must hold of the results.

use std::ffi::OsStr;
use std::fmt::{Debug, Display};
use std::os::unix::ffi::OsStrExt;

use super::proxy::body::RequestBody;
use super::proxy::environment;
use super::proxy::http::{BadRequest, ProxyRequest, parse_request};
use super::proxy::response::CloseAfterResponse;
use super::proxy::socks;
use super::proxy::upstream::{Traffic, Upstreams};
use super::transport::copier::{FilterResult, StreamFilter};
use crate::host::Environment;
use crate::settings::network::{Endpoint, HostPattern, NetHost, Publish, Relay, SpecError};

/// However the input is split, a secret goes out only for its own `Host`, and never comes back.
#[cfg(feature = "secrets")]
fn intercepted(data: &[u8]) {
    use super::secrets::{exchange::Exchange, value::SecretValue};
    use crate::settings::network::{Endpoint, HostPattern};
    const VALUE: &[u8] = b"s3cr3t-v4lu3";
    let target = Endpoint::parse("a.b", Some(443)).unwrap();
    let hosts = super::proxy::rules::allow_list::AllowList(vec![
        HostPattern::parse("a.b".as_ref()).unwrap(),
    ]);
    let secrets = [SecretValue {
        name: "N".into(),
        aliases: Vec::new(),
        hosts,
        placeholder: "PH".into(),
        value: VALUE.into(),
    }];
    let has = |bytes: &[u8], part: &[u8]| memchr::memmem::find(bytes, part).is_some();
    let size = usize::from(data.last().copied().unwrap_or(0)) + 1;
    for start in [
        &b""[..],
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n",
        b"HTTP/1.1 200 OK\r\n\r\n",
    ] {
        let (mut exchange, mut sent, mut received) = (
            Exchange::new(&secrets, &target, true),
            Vec::new(),
            Vec::new(),
        );
        let _ = data
            .chunks(size)
            .try_for_each(|part| exchange.feed_request(part, &mut sent));
        assert!(
            !has(&sent, VALUE) || has(data, VALUE) || has(&sent.to_ascii_lowercase(), b"host: a.b")
        );
        let _ = [start, data, VALUE]
            .concat()
            .chunks(size)
            .try_for_each(|part| exchange.feed_response(part, &mut received));
        exchange.finish_response(&mut received);
        assert!(!has(&received, VALUE) || start.is_empty() || has(data, b"HTTP/"));
    }
}

pub(crate) fn fuzz(data: &[u8]) {
    #[cfg(feature = "secrets")]
    intercepted(data);
    check_display_round_trip(data, HostPattern::parse);
    check_display_round_trip(data, Publish::parse);
    check_display_round_trip(data, Relay::parse);
    proxy_variables(data);
    http_request(data);
    socks_messages(data);
    check_chunking_independence(data, RequestBody::chunked);
    check_chunking_independence(data, CloseAfterResponse::default);
}

fn check_display_round_trip<T: Debug + Display + PartialEq>(
    data: &[u8],
    parse: fn(&OsStr) -> Result<T, SpecError>,
) {
    if let (Ok(value), Ok(_)) = (parse(OsStr::from_bytes(data)), str::from_utf8(data)) {
        assert_eq!(parse(value.to_string().as_ref()), Ok(value));
    }
}

fn proxy_variables(data: &[u8]) {
    let mut lines = data.split(|&byte| byte == b'\n');
    let variables = ["https_proxy", "no_proxy", "JAVA_OPTS"].map(|name| {
        (
            name.into(),
            OsStr::from_bytes(lines.next().unwrap_or_default()).to_owned(),
        )
    });
    if let Ok(upstreams) = Upstreams::from_environment(&variables) {
        for host in ["example.com", "192.0.2.1", "::1"]
            .into_iter()
            .filter_map(NetHost::parse)
        {
            let line = upstreams
                .choose(&Endpoint { host, port: 443 }, Traffic::Tunnel)
                .map(|chosen| chosen.authorization());
            assert!(line.is_none_or(|line| line.lines().count() <= 1));
        }
    }
    environment::remove_proxy_settings(&mut Environment::from(variables));
}

/// An upstream proxy must get exactly one request, for the host that was checked.
fn http_request(data: &[u8]) {
    let Ok(Some((ProxyRequest::Plain(request), _))) = parse_request(data) else {
        return;
    };
    let head = request.head_for_proxy("");
    match parse_request(&head) {
        Ok(Some((ProxyRequest::Plain(again), length))) => {
            assert_eq!((again, length), (request, head.len()))
        }
        Err(BadRequest::TooLarge) => {}
        other => panic!("{request:?} was rewritten to {other:?}"),
    }
}

fn socks_messages(data: &[u8]) {
    if let Ok(Some((_, length))) = socks::parse_greeting(data) {
        assert!(length <= data.len());
    }
    if let Ok(Some((
        socks::SocksMessage {
            target: Some(target),
            ..
        },
        _,
    ))) = socks::parse_message(data)
    {
        let again = socks::parse_message(&socks::connect_request(&target));
        assert_eq!(
            again.ok().flatten().and_then(|(message, _)| message.target),
            Some(target)
        );
    }
}

fn check_chunking_independence<F: StreamFilter>(data: &[u8], new: fn() -> F) {
    let filtered = |piece_length: usize| {
        let (mut filter, mut next, mut output) = (new(), FilterResult::Continue, Vec::new());
        for piece in data.chunks(piece_length) {
            match next {
                FilterResult::Continue => next = filter.feed(piece, &mut output),
                FilterResult::PassThrough => output.extend_from_slice(piece),
                FilterResult::Close => break,
            }
        }
        (next, output)
    };
    assert_eq!(filtered(data.len() + 1), filtered(data.len() / 7 + 1));
}
