//! The decisions, as pure functions. Nothing here opens a connection.

use std::net::{IpAddr, SocketAddr};

use super::{allowing, patterns, relaying, variables};
use crate::net::NetworkSetup;
use crate::net::proxy::host_log::{HostLog, MAX_HOSTS};
use crate::net::proxy::rules::allow_list::AllowList;
use crate::net::proxy::upstream::{Traffic, Upstream, Upstreams};
use crate::settings::network::{Endpoint, NetHost, NetworkSettings, Publish};

fn target(text: &str) -> Endpoint {
    Endpoint::parse(text, Some(443)).unwrap()
}

fn address(spelling: &str, port: u16) -> SocketAddr {
    match NetHost::parse(spelling) {
        Some(NetHost::Address(address)) => (address, port).into(),
        other => panic!("{spelling} was read as {other:?}"),
    }
}

#[test]
fn names_match_whatever_their_case_or_trailing_dot() {
    let allowed = AllowList(patterns(&["PyPI.org.", "*.Example.com", "git.test:22"]));
    for listed in [
        "pypi.org",
        "PYPI.ORG.:80",
        "a.example.com",
        "a.b.EXAMPLE.com.",
        "git.test:22",
    ] {
        assert!(allowed.lists(&target(listed)), "{listed}");
    }
    for other in [
        "example.com",
        "badexample.com",
        "a.example.com.test",
        "a.pypi.org",
        "pypi.org:22",
        "git.test:443",
    ] {
        assert!(!allowed.lists(&target(other)), "{other}");
    }
}

#[test]
fn addresses_that_are_not_public_are_refused_in_every_spelling() {
    let allowed = AllowList(patterns(&["*.example.com"]));
    let refused = "127.0.0.1 127.1 2130706433 0x7f000001 0X7F.1 0177.0.0.1 127.0.0.1. 127.255.0.9 0 0.0.0.0 :: ::1 \
        [::1] 0:0:0:0:0:0:0:1 ::ffff:127.0.0.1 ::ffff:7f00:1 ::127.0.0.1 ::ffff:0:10.0.0.1 10.0.0.1 012.1 172.16.0.1 \
        172.31.255.255 192.168.1.1 169.254.0.1 100.64.0.1 198.19.0.1 224.0.0.1 255.255.255.255 fe80::1 fec0::1 fc00::1 \
        fd12::1 ff02::1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:7f00:1:: 2002:c0a8:101::1 2001:0:1::1 \
        192.0.2.1 198.51.100.1 203.0.113.1 2001:db8::1 2001:1ff::1 3fff::1";
    for spelling in refused.split_whitespace() {
        assert!(!allowed.permits(address(spelling, 443)), "{spelling}");
    }
    let public = "192.0.3.1 172.15.255.255 172.32.0.0 100.128.0.1 2001:200::1 ::ffff:192.0.3.1 64:ff9b::192.0.3.1";
    for spelling in public.split_whitespace() {
        assert!(allowed.permits(address(spelling, 443)), "{spelling}");
    }
}

#[test]
fn listing_an_address_or_localhost_opens_it_on_that_port_alone() {
    let allowed = AllowList(patterns(&["10.0.0.5", "localhost:8080"]));
    for (spelling, port) in [("10.0.0.5", 443), ("127.0.0.1", 8080), ("::1", 8080)] {
        assert!(
            allowed.permits(address(spelling, port)),
            "{spelling} {port}"
        );
    }
    assert!(allowed.permits(("::ffff:10.0.0.5".parse::<IpAddr>().unwrap(), 80).into()));
    for (spelling, port) in [
        ("10.0.0.5", 22),
        ("10.0.0.6", 443),
        ("127.0.0.1", 443),
        ("0", 8080),
        ("10.0.0.5", 8080),
    ] {
        assert!(
            !allowed.permits(address(spelling, port)),
            "{spelling} {port}"
        );
    }
}

#[test]
fn denials_are_deduplicated_bounded_and_counted() {
    let mut denials = HostLog::default();
    for host in ["a.test", "b.test:22", "a.test:80"] {
        denials.record(&target(host));
    }
    assert_eq!(denials.since(0), ["b.test:22", "a.test"]);
    assert_eq!(denials.since(2), ["a.test"]);
    assert!(denials.since(denials.count()).is_empty());
    (0..1000).for_each(|number| denials.record(&target(&format!("h{number}.test"))));
    assert_eq!(denials.since(0).len(), MAX_HOSTS);
    assert_eq!(denials.since(denials.count() - 1), ["h999.test"]);
}

#[test]
fn the_upstream_proxy_is_chosen_by_traffic_and_no_proxy() {
    let exceptions = ".corp.test, plain.test:80,10.0.0.0/8,::1";
    let caller_env = variables(&[
        ("HTTPS_PROXY", "up.test:3128"),
        ("https_proxy", ""),
        ("NO_PROXY", exceptions),
    ]);
    let upstreams = Upstreams::from_environment(&caller_env).unwrap();
    let chosen = |host, traffic| {
        upstreams
            .choose(&target(host), traffic)
            .map(|chosen| chosen.address.to_string())
    };
    for proxied in ["a.test", "notcorp.test", "plain.test:443", "192.0.2.1"] {
        assert_eq!(
            chosen(proxied, Traffic::Tunnel).as_deref(),
            Some("up.test:3128"),
            "{proxied}"
        );
    }
    for direct in [
        "corp.test",
        "a.corp.test",
        "plain.test:80",
        "10.1.2.3",
        "[::1]",
    ] {
        assert_eq!(chosen(direct, Traffic::Tunnel), None, "{direct}");
    }
    assert_eq!(chosen("a.test:80", Traffic::PlainHttp), None);
}

#[test]
fn a_login_is_decoded_and_sent_as_basic() {
    for (login, encoded) in [
        ("a:b", "YTpi"),
        ("a:b%40", "YTpiQA=="),
        ("a:b@%", "YTpiQCU="),
        ("a", "YTo="),
    ] {
        let upstream = Upstream::parse(&format!("http://{login}@up.test:1/")).unwrap();
        assert_eq!(
            upstream.authorization(),
            format!("Proxy-Authorization: Basic {encoded}\r\n")
        );
    }
}

#[test]
fn an_unusable_upstream_proxy_is_refused_without_its_password() {
    let caller_env = variables(&[("HTTPS_PROXY", "https://me:hunter2@up.test")]);
    let message = NetworkSetup::new(&allowing(&["a.test"]), &caller_env)
        .unwrap_err()
        .to_string();
    assert!(
        message.contains("$HTTPS_PROXY") && !message.contains("hunter2"),
        "{message}"
    );
}

#[test]
fn the_callers_proxy_settings_stay_outside() {
    let url = "http://me:hunter2@up.test:3128";
    let java = "-Xss1m -Dhttps.proxyPassword=hunter2 -ea";
    let caller_env = variables(&[
        ("HTTPS_PROXY", url),
        ("npm_config_proxy", "http://other:hunter2@up.test"),
        ("MY_COPY", url),
        ("JAVA_TOOL_OPTIONS", java),
        ("TRUST_PROXY", "1"),
    ]);
    let setup = NetworkSetup::new(&allowing(&["a.test"]), &caller_env).unwrap();
    let mut environment = caller_env.into_iter().collect();
    setup.adjust_environment(&mut environment);
    let value = |name: &str| environment[std::ffi::OsStr::new(name)].to_str().unwrap();
    assert!(
        !format!("{environment:?}").contains("hunter2"),
        "{environment:?}"
    );
    assert_eq!(
        value("HTTPS_PROXY"),
        format!("http://{}", setup.inside_addresses()[0])
    );
    assert!(value("JAVA_TOOL_OPTIONS").starts_with("-Xss1m -ea -Dhttp.proxyHost=127.0.0.1"));
    assert_eq!(value("TRUST_PROXY"), "1");
}

#[test]
fn clashing_ports_are_refused_and_the_proxy_takes_a_free_one() {
    let refusal = |relays: &[&str], publish: &[&str]| {
        let publish = publish
            .iter()
            .map(|entry| Publish::parse(entry.as_ref()).unwrap())
            .collect();
        NetworkSetup::new(
            &NetworkSettings {
                publish,
                ..relaying(relays)
            },
            &[],
        )
        .unwrap_err()
        .to_string()
    };
    assert!(refusal(&["1=a.test:1", "1=b.test:1"], &[]).contains("two targets for port 1"));
    assert!(refusal(&["1=a.test:1"], &["2:1"]).contains("in both"));
    assert!(refusal(&[], &["2:1", "2:3"]).contains("port 2 twice"));

    let network = NetworkSettings {
        allow_hosts: Some(Vec::new()),
        ..relaying(&["61080=a.test:1", "61080=a.test:1"])
    };
    let addresses = NetworkSetup::new(&network, &[]).unwrap().inside_addresses();
    assert_eq!(
        addresses.iter().map(SocketAddr::port).collect::<Vec<_>>(),
        [61081, 61080]
    );
}
