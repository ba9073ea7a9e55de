use std::net::UdpSocket;

use serde_json::json;

use super::servers::Site;
use crate::support::{Home, Run, binary, have_tools};

#[test]
fn a_listed_host_is_reached_by_http_connect_and_socks() {
    if !have_tools(&["curl"]) {
        return;
    }
    let site = Site::start();
    let script = format!(
        r#"url=http://LocalHost.:{}/; curl -sS $url && curl -sS --proxytunnel $url && curl -sS -x "$ALL_PROXY" $url"#,
        site.port
    );
    for home in Home::each() {
        for profile in ["restricted", "network"] {
            let (ran, report) = home.reported(
                &["--profile", profile, "--allow-host", &site.host()],
                &script,
            );
            assert_eq!(ran.quiet(), "hellohellohello");
            assert_eq!(report["denied_hosts"], json!([]));
        }
    }
}

#[test]
fn a_refused_host_gets_a_403_an_entry_in_the_report_and_one_hint() {
    if !have_tools(&["curl"]) {
        return;
    }
    let (listed, other) = (Site::start(), Site::start());
    let script = format!(
        "curl -sS -w ' %{{http_code}}' http://{0}/; curl -sS --proxytunnel http://{0}/",
        other.host()
    );
    for home in Home::each() {
        assert_eq!(
            home.outside(&format!("curl -sS http://{}/", other.host()))
                .ok(),
            "hello"
        );
        let served = other.heads().len();
        let (ran, report) = home.reported(&["--allow-host", &listed.host()], &script);
        assert!(
            ran.stdout.contains("`allow_hosts`") && ran.stdout.ends_with(" 403"),
            "{ran:#?}"
        );
        ran.said(&[&other.host(), "allow"]).failed("403");
        assert_eq!(report["denied_hosts"], json!([other.host()]));
        assert_eq!(other.heads().len(), served);
    }
}

#[test]
fn a_client_that_reuses_its_connection_is_checked_again() {
    if !have_tools(&["curl"]) {
        return;
    }
    let (listed, other) = (Site::start(), Site::start());
    let script = format!(
        "curl -s -o /dev/null -o /dev/null -w '%{{http_code}} ' {} {}",
        listed.host(),
        other.host()
    );
    assert_eq!(
        Home::new()
            .inside_with(&["--allow-host", &listed.host()], &script)
            .ok(),
        "200 403 "
    );
    assert_eq!((listed.heads().len(), other.heads().len()), (1, 0));
}

#[test]
fn a_listed_name_does_not_lead_to_loopback_unless_that_is_listed_too() {
    if !have_tools(&["curl"]) {
        return;
    }
    let (home, site) = (Home::new(), Site::start());
    let (wildcard, script) = (
        format!("*.{}", site.host()),
        format!("curl -sS --noproxy '' http://app.{}/", site.host()),
    );
    assert!(
        home.inside_with(&["--allow-host", &wildcard], &script)
            .ok()
            .contains("non-public address")
    );
    assert_eq!(
        home.inside_with(
            &["--allow-host", &wildcard, "--allow-host", &site.host()],
            &script
        )
        .ok(),
        "hello"
    );
    assert_eq!(site.heads().len(), 1);
}

#[test]
fn the_resolvers_answer_is_checked_too() {
    if !have_tools(&["curl"]) {
        return;
    }
    let (home, site) = (Home::new(), Site::start());
    home.write("../hosts", "127.0.0.1 app.test\n");
    home.write("../nsswitch", "hosts: files\n");
    let host = home
        .imitate("mount --bind ../hosts /etc/hosts; mount --bind ../nsswitch /etc/nsswitch.conf");
    let (name, address) = (
        format!("app.test:{}", site.port),
        format!("127.0.0.1:{}", site.port),
    );
    let script = format!("curl -sS http://{name}/");
    assert_eq!(host.outside(&script).ok(), "hello");
    assert!(
        host.inside_with(&["--allow-host", &name], &script)
            .ok()
            .contains(&format!("non-public address {address}"))
    );
    assert_eq!(
        host.inside_with(&["--allow-host", &name, "--allow-host", &address], &script)
            .quiet(),
        "hello"
    );
    assert_eq!(site.heads().len(), 2);
}

#[test]
fn an_empty_list_allows_nothing() {
    if !have_tools(&["curl"]) {
        return;
    }
    let (home, site) = (Home::new(), Site::start());
    home.write("../none.toml", "allow_hosts = []\n");
    let script = format!("curl -fsS --noproxy '' http://{}/", site.host());
    home.assert_denied(&["--config", &home.abs("../none.toml")], &script, "403");
}

#[test]
fn no_traffic_bypasses_the_proxy() {
    if !have_tools(&["curl", "bash"]) {
        return;
    }
    let (site, datagrams) = (Site::start(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let flags = ["--allow-host", &site.host()];
    let send = |word: &str| {
        format!(
            "bash -c 'echo {word} > /dev/udp/127.0.0.1/{}'",
            datagrams.local_addr().unwrap().port()
        )
    };
    for home in Home::each() {
        home.assert_denied(
            &flags,
            &format!("curl -sS --noproxy '*' http://{}/", site.host()),
            "curl: (7)",
        );
        assert_eq!(
            home.inside_with(
                &flags,
                "tail -n +3 /proc/net/dev | grep -c -w lo; tail -n +2 /proc/net/route"
            )
            .ok(),
            "1\n"
        );

        home.inside_with(&flags, &send("in")).ok();
        home.outside(&send("out")).ok();
        let mut first = [0; 4];
        datagrams.recv(&mut first).unwrap();
        assert_eq!(&first, b"out\n");
    }
}

#[test]
fn the_sandboxes_own_servers_stay_reachable() {
    if !have_tools(&["curl", "python3"]) {
        return;
    }
    let (home, site) = (Home::new(), Site::start());
    home.write("page", "own");
    let script =
        "python3 -u -m http.server -b 127.0.0.1 8000 2>/dev/null | { read -r _; curl -sS localhost:8000/page >got; } &
        until [ -s got ]; do sleep 0.05; done; cat got; rm got";
    for listed in ["pypi.test", &site.host()] {
        let (ran, report) = home.reported(&["--allow-host", listed, "--timeout", "120"], script);
        assert_eq!((ran.quiet(), &report["denied_hosts"]), ("own", &json!([])));
    }
}

#[test]
fn the_callers_proxy_is_used_and_its_password_stays_outside() {
    if !have_tools(&["curl"]) {
        return;
    }
    let (upstream, direct) = (Site::start(), Site::start());
    let url = format!("http://me:hunter2@127.0.0.1:{}", upstream.port);
    let home = Home::new()
        .with_env("HTTPS_PROXY", &url)
        .with_env("http_proxy", &url)
        .with_env("NO_PROXY", "localhost");
    let script = format!(
        "curl -sS http://pypi.test/a; curl -sS --proxytunnel http://pypi.test/b; curl -sS http://{}/c
         curl -fs http://other.test/; echo \" $?\"; env; cat /proc/[0-9]*/environ 2>/dev/null; true",
        direct.host()
    );
    let ran = home.inside_with(
        &["--allow-host", "pypi.test", "--allow-host", &direct.host()],
        &script,
    );
    assert!(
        ran.ok().starts_with("hellohellohello 22\n") && !ran.stdout.contains("hunter2"),
        "{ran:#?}"
    );

    let heads = upstream.heads();
    let lines: Vec<_> = heads
        .iter()
        .map(|head| head.lines().next().unwrap())
        .collect();
    assert_eq!(
        lines,
        [
            "GET http://pypi.test/a HTTP/1.1",
            "CONNECT pypi.test:80 HTTP/1.1",
            "GET /b HTTP/1.1"
        ]
    );
    let logged_in: Vec<_> = heads
        .iter()
        .map(|head| head.contains("Basic bWU6aHVudGVyMg=="))
        .collect();
    assert_eq!(logged_in, [true, true, false]);
    assert_eq!(direct.heads().len(), 1);
}

#[test]
fn more_connections_than_the_limit_wait_their_turn() {
    if !have_tools(&["curl"]) {
        return;
    }
    let (home, site) = (Home::new(), Site::start());
    let fetch = format!(
        "curl -sS --no-progress-meter -Z --parallel-immediate --parallel-max 200 'http://{}/[1-200]'",
        site.host()
    );
    // With 128 descriptors the caller serves 32 connections at once.
    let script = format!(
        r#"ulimit -Sn 128; exec "$0" run --allow-host {} -- sh -c "ulimit -Sn 512; {fetch}""#,
        site.host()
    );
    let ran = home.command("sh").args(["-c", &script]).arg(binary()).run();
    assert_eq!(ran.quiet(), "hello".repeat(200));
}
