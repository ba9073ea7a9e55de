use std::ffi::OsStr;
use std::fmt::{Debug, Display};

use crate::net::proxy::body::RequestBody;
use crate::net::proxy::http::{MAX_HEAD, parse_request};
use crate::net::transport::copier::{FilterResult, StreamFilter};
use crate::settings::network::{HostPattern, NetHost, Publish, Relay, SpecError};

fn assert_read<T: Display>(parse: fn(&OsStr) -> Result<T, SpecError>, cases: &[(&str, &str)]) {
    for (text, canonical) in cases {
        assert_eq!(
            parse(text.as_ref())
                .map(|value| value.to_string())
                .as_deref(),
            Ok(*canonical)
        );
    }
}

fn assert_advice<T: Debug>(parse: fn(&OsStr) -> Result<T, SpecError>, cases: &[(&str, &str)]) {
    for (text, advice) in cases {
        let message = parse(text.as_ref()).unwrap_err().to_string();
        assert!(message.contains(advice), "{text}: {message}");
    }
}

#[test]
fn settings_are_read_into_one_spelling() {
    let hosts = [
        (" PyPI.org. ", "pypi.org"),
        ("*.a.test:22", "*.a.test:22"),
        ("::1", "[::1]"),
        ("[::1]:8", "[::1]:8"),
    ];
    assert_read(HostPattern::parse, &hosts);
    assert_read(
        HostPattern::parse,
        &[("xn--a-1.test", "xn--a-1.test"), ("_my_db_1", "_my_db_1")],
    );
    assert_read(
        Relay::parse,
        &[
            ("1=DB:2", "1=db:2"),
            ("1=[::1]:2", "1=[::1]:2"),
            ("1=/a:b=c", "1=/a:b=c"),
        ],
    );
    assert_read(
        Publish::parse,
        &[("3000", "3000:3000"), ("8080:80", "8080:80")],
    );
    assert!(
        Relay::parse("1=agent.sock".as_ref())
            .unwrap()
            .socket_path_mut()
            .is_some()
    );
}

#[test]
fn misspelt_settings_get_the_right_spelling() {
    let long = "a".repeat(5000);
    let hosts = [
        ("https://me:pw@pypi.org/simple", "write \"pypi.org\""),
        ("http://a.test:8080", "write \"a.test:8080\""),
        ("pypi.org/simple", "write \"pypi.org\""),
        ("git@a.test:me/repo.git", "write \"a.test:22\""),
        ("*pypi.org", "\"*.pypi.org\""),
        (".pypi.org", "\"*.pypi.org\""),
        ("a.*.test", "\"*.example.com\""),
        ("*.10.0.0.1", "\"*.example.com\""),
        ("010.0.0.1", "\"8.0.0.1\""),
        ("a.test:0", "1 to 65535"),
        ("a.test:65536", "1 to 65535"),
        ("a.test:", "1 to 65535"),
        ("bücher.test", "punycode"),
        ("10.0.0.0/8", "one HOST[:PORT]"),
        ("a.test,b.test", "one HOST[:PORT]"),
        ("", "one HOST[:PORT]"),
        ("-1", "one HOST[:PORT]"),
        ("--timeout", "one HOST[:PORT]"),
        ("*.a-.test", "one HOST[:PORT]"),
        ("8080", "one HOST[:PORT]"),
        (&long, "longer than"),
    ];
    assert_advice(HostPattern::parse, &hosts);
    let relays = [
        ("5432", "PORT=HOST:PORT"),
        ("1=db", "PORT=HOST:PORT"),
        ("1=-db:2", "PORT=HOST:PORT"),
        ("x=db:1", "\"x\" is not a port"),
        ("1=postgres://me@db:5432/x", "\"1=db:5432\""),
        ("1=unix:///run/a.sock", "\"1=/run/a.sock\""),
    ];
    assert_advice(Relay::parse, &relays);
    assert_advice(
        Publish::parse,
        &[
            ("0.0.0.0:80:80", "always 127.0.0.1"),
            ("80/tcp", "not a port"),
            ("-1", "not a"),
        ],
    );
}

#[test]
fn text_that_a_resolver_might_read_otherwise_is_no_host() {
    for text in [
        "a.test\0.b.test",
        "a b",
        "a..test",
        ".",
        "a.test..",
        "1.2.3.4.5",
        "256.1",
        "1.0x",
        "fe80::1%lo",
        "09",
    ] {
        assert_eq!(NetHost::parse(text), None, "{text:?}");
    }
}

#[test]
fn unclear_or_oversized_requests_are_refused() {
    let post = |headers: &str| format!("POST http://a.test/ HTTP/1.1\r\n{headers}\r\n");
    let cases = [
        (
            post("Content-Length: 1\r\nTransfer-Encoding: chunked\r\n"),
            "400",
        ),
        (post("Content-Length: 1\r\nContent-Length: 2\r\n"), "400"),
        (post("Content-Length: +1\r\n"), "400"),
        (post("Transfer-Encoding: gzip, chunked\r\n"), "400"),
        (post(&"A: b\r\n".repeat(200)), "431"),
        (post(&format!("A: {}\r\n", "b".repeat(MAX_HEAD))), "431"),
        ("GET / HTTP/1.1\r\nHost: a.test\r\n\r\n".to_owned(), "400"),
        ("CONNECT a.test HTTP/1.1\r\n\r\n".to_owned(), "400"),
    ];
    for (request, status) in cases {
        assert!(
            parse_request(request.as_bytes())
                .unwrap_err()
                .status()
                .starts_with(status),
            "{request:.80}"
        );
    }
}

#[test]
fn a_chunked_body_is_framed_anew_and_nothing_follows_it() {
    let filtered = |input: &str| {
        let mut output = Vec::new();
        (
            RequestBody::chunked().feed(input.as_bytes(), &mut output),
            String::from_utf8(output).unwrap(),
        )
    };
    let whole =
        filtered("03;x=y\r\nabc\r\n0\r\nTrailer: t\r\n\r\nGET http://b.test/ HTTP/1.1\r\n\r\n");
    assert_eq!(
        whole,
        (FilterResult::Continue, "3\r\nabc\r\n0\r\n\r\n".to_owned())
    );
    for malformed in ["1\r\nabc\r\n", "\r\n", "x\r\n", "1\nA", &"0".repeat(2000)] {
        assert_eq!(
            filtered(malformed).0,
            FilterResult::Close,
            "{malformed:.20?}"
        );
    }
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..Default::default()
    })]
    #[test]
    fn damaged_messages_keep_the_parsers_invariants(
        seed in proptest::sample::select(vec![
            &b"POST http://me@a.test:81/p?q HTTP/1.1\r\nUpgrade: x\r\nContent-Length: 1\r\n\r\nab"[..],
            b"HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 200 OK\r\nConnection: keep-alive\r\n\r\nab",
            b"3;x\r\nabc\r\n0\r\n\r\n",
            b"\x05\x01\x00\x03\x06a.test\x01\xbb",
            b"http://me:p%40@[::1]:1\n.a.test,10.0.0.0/8\n-Dhttp.proxyHost=a",
            b"1=a.test:2",
            b"*.a.test:2",
        ]),
        damage in proptest::collection::vec((0..100usize, 0..=255u8), 0..3),
    ) {
        let mut data = seed.to_vec();
        for (position, byte) in damage {
            data[position % seed.len()] = byte;
        }
        crate::net::fuzz(&data);
    }
}
