use std::io::Write;
use std::net::Shutdown;

use super::{
    allowing, connect, exchange, listen, read_bytes, read_head, read_text, serve, server,
    web_server,
};
use crate::net::proxy::socks;
use crate::settings::network::Endpoint;

const OK: &str = "HTTP/1.1 200 OK\r\nConnection: keep-alive\r\nContent-Length: 2\r\n\r\nhi";
const OK_AND_LAST: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nhi";
const TUNNEL_OPEN: &str = "HTTP/1.1 200 Connection established\r\n\r\n";

#[test]
fn a_plain_request_reaches_the_host_in_its_url_and_is_the_last_of_its_connection() {
    let (origin, port) = web_server(OK);
    let (_services, proxy) = serve(&allowing(&[&format!("localhost:{port}")]), &[]);
    let headers =
        "Host: other.test\r\nProxy-Connection: keep-alive\r\nA: b\r\nContent-Length: 4\r\n";
    let request = format!(
        "PUT http://LOCALHOST.:{port}?q HTTP/1.1\r\n{headers}\r\nbodyGET / HTTP/1.1\r\n\r\n"
    );
    assert_eq!(exchange(proxy, &request), OK_AND_LAST);
    let headers =
        format!("Host: localhost:{port}\r\nA: b\r\nContent-Length: 4\r\nConnection: close\r\n");
    assert_eq!(
        origin.join().unwrap(),
        format!("PUT /?q HTTP/1.1\r\n{headers}\r\nbody")
    );
}

#[test]
fn an_upgrade_carries_bytes_both_ways() {
    const SWITCHED: &str = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nhello";
    let (origin, port) = web_server(SWITCHED);
    let (_services, proxy) = serve(&allowing(&[&format!("127.0.0.1:{port}")]), &[]);
    let request = format!(
        "GET http://127.0.0.1:{port}/ HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nframe"
    );
    assert_eq!(exchange(proxy, &request), SWITCHED);
    assert!(
        origin
            .join()
            .unwrap()
            .ends_with("Upgrade: websocket\r\nConnection: Upgrade\r\n\r\nframe")
    );
}

#[test]
fn a_tunnel_carries_early_bytes_and_a_half_close() {
    let (_origin, port) = server(|mut stream| {
        let text = read_text(&stream);
        stream.write_all(text.to_uppercase().as_bytes()).unwrap();
    });
    let (_services, proxy) = serve(&allowing(&[&format!("localhost:{port}")]), &[]);
    let answer = exchange(
        proxy,
        &format!("CONNECT localhost:{port} HTTP/1.0\r\n\r\nearly"),
    );
    assert_eq!(answer, format!("{TUNNEL_OPEN}EARLY"));
}

#[test]
fn a_refused_host_gets_403_and_no_connection() {
    let (origin, port) = listen();
    let (network_server, proxy) = serve(&allowing(&[&format!("app.localhost:{port}")]), &[]);
    for host in ["app.localhost", "localhost", "127.1", "[::ffff:127.0.0.1]"] {
        for request in [
            format!("CONNECT {host}:{port}"),
            format!("GET http://app.localhost:{port}@{host}:{port}/"),
        ] {
            let answer = exchange(proxy, &format!("{request} HTTP/1.1\r\n\r\n"));
            assert!(
                answer.starts_with("HTTP/1.1 403") && answer.contains("`allow_hosts`"),
                "{answer}"
            );
        }
    }
    assert_eq!(
        network_server.hosts_since([0; 2])[0],
        ["app.localhost", "localhost", "127.0.0.1"].map(|host| format!("{host}:{port}"))
    );
    let earlier = network_server.counts();
    exchange(
        proxy,
        &format!("CONNECT app.localhost:{port} HTTP/1.1\r\n\r\n"),
    );
    assert_eq!(
        network_server.hosts_since(earlier)[0],
        ["app.localhost", "127.0.0.1"].map(|host| format!("{host}:{port}"))
    );
    origin.set_nonblocking(true).unwrap();
    assert!(origin.accept().is_err());
}

#[test]
fn socks_connects_to_listed_hosts_alone() {
    let (origin, port) = server(read_text);
    let (network_server, proxy) = serve(&allowing(&[&format!("localhost:{port}")]), &[]);
    let ask = |host: &str, command: u8| {
        let mut client = connect(proxy);
        client.write_all(&[5, 2, 2, 0]).unwrap();
        assert_eq!(read_bytes(&mut client, 2), [5, 0]);
        let mut request = socks::connect_request(&Endpoint::parse(host, Some(port)).unwrap());
        request[1] = command;
        client.write_all(&request).unwrap();
        (read_bytes(&mut client, 10)[1], client)
    };
    assert_eq!(ask("127.0.0.1", socks::CONNECT).0, socks::NOT_ALLOWED);
    assert_eq!(ask("localhost", 3).0, socks::COMMAND_NOT_SUPPORTED);
    let (code, mut client) = ask("localhost", socks::CONNECT);
    assert_eq!(code, socks::SUCCEEDED);
    client.write_all(b"through").unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    assert_eq!(origin.join().unwrap(), "through");
    assert_eq!(
        network_server.hosts_since([0; 2])[0],
        [format!("127.0.0.1:{port}")]
    );
}

fn through_upstream(variable: &str, answer: &'static str, request: &str) -> (String, String) {
    let (upstream, port) = web_server(answer);
    let (_services, proxy) = serve(
        &allowing(&["a.test"]),
        &[(variable, &format!("http://a:b@127.0.0.1:{port}"))],
    );
    assert!(exchange(proxy, "CONNECT b.test:443 HTTP/1.1\r\n\r\n").starts_with("HTTP/1.1 403"));
    (exchange(proxy, request), upstream.join().unwrap())
}

#[test]
fn a_tunnel_goes_through_the_upstream_proxy() {
    let answer = "HTTP/1.1 200 Fine\r\nVia: up\r\n\r\nbanner";
    let (inside, upstream) = through_upstream(
        "HTTPS_PROXY",
        answer,
        "CONNECT a.test:443 HTTP/1.1\r\n\r\nhello",
    );
    assert_eq!(inside, format!("{TUNNEL_OPEN}banner"));
    assert_eq!(
        upstream,
        "CONNECT a.test:443 HTTP/1.1\r\nHost: a.test:443\r\nProxy-Authorization: Basic YTpi\r\n\r\nhello"
    );
}

#[test]
fn the_upstream_proxy_gets_one_request_for_each_that_was_checked() {
    let requests = "GET http://a.test/ HTTP/1.1\r\n\r\nGET http://b.test/ HTTP/1.1\r\n\r\n";
    let (inside, upstream) = through_upstream("http_proxy", OK, requests);
    assert_eq!(inside, OK_AND_LAST);
    let headers = "Host: a.test\r\nConnection: close\r\nProxy-Authorization: Basic YTpi\r\n";
    assert_eq!(
        upstream,
        format!("GET http://a.test/ HTTP/1.1\r\n{headers}\r\n")
    );
}

#[test]
fn the_upstream_proxy_has_no_way_to_echo_the_password() {
    let echo = "HTTP/1.1 407 No\r\n\r\nProxy-Authorization: Basic YTpi";
    for (request, sent) in [
        ("GET http://a.test/", "GET"),
        ("TRACE http://a.test/", "CONNECT"),
        ("CONNECT a.test:80", "CONNECT"),
    ] {
        let (inside, upstream) =
            through_upstream("all_proxy", echo, &format!("{request} HTTP/1.1\r\n\r\n"));
        assert!(
            inside.starts_with("HTTP/1.1 502")
                && inside.contains("407")
                && !inside.contains("YTpi"),
            "{inside}"
        );
        assert!(upstream.starts_with(sent), "{upstream}");
    }
}

#[test]
fn the_upstream_proxy_may_speak_socks() {
    let (upstream, port) = server(|mut stream| {
        let dialogue: [(&[u8], &[u8]); 3] = [
            (&[5, 2, 0, 2], &[5, 2]),
            (b"\x01\x02me\x02pw", &[1, 0]),
            (
                b"\x05\x01\x00\x03\x06a.test\x01\xbb",
                &socks::reply(socks::SUCCEEDED),
            ),
        ];
        for (expected, answer) in dialogue {
            assert_eq!(read_bytes(&mut stream, expected.len()), expected);
            stream.write_all(answer).unwrap();
        }
        read_text(stream)
    });
    let (_services, proxy) = serve(
        &allowing(&["a.test"]),
        &[("ALL_PROXY", &format!("socks5h://me:pw@127.0.0.1:{port}"))],
    );
    assert_eq!(
        exchange(proxy, "CONNECT a.test:443 HTTP/1.1\r\n\r\nhello"),
        TUNNEL_OPEN
    );
    assert_eq!(upstream.join().unwrap(), "hello");
}

#[test]
fn an_interim_response_arrives_before_the_body_is_sent() {
    let (origin, port) = web_server("HTTP/1.1 100 Continue\r\n\r\n");
    let (_services, proxy) = serve(&allowing(&[&format!("localhost:{port}")]), &[]);
    let mut client = connect(proxy);
    write!(
        client,
        "PUT http://localhost:{port}/ HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n"
    )
    .unwrap();
    assert_eq!(read_head(&mut client), "HTTP/1.1 100 Continue\r\n\r\n");
    client.write_all(b"ok").unwrap();
    drop(client);
    assert!(origin.join().unwrap().ends_with("\r\n\r\nok"));
}
