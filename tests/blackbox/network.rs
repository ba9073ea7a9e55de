//! `allow_hosts`, `relays` and `publish`. Every peer is a loopback server of the test, and no name is looked up in DNS.

mod allow_hosts;
mod ports;
mod servers;
mod tools;

pub use servers::free_port;

use crate::support::Home;

#[test]
fn misspelt_settings_are_refused_with_the_right_spelling() {
    let home = Home::new();
    let cases = [
        ("--allow-host", "https://pypi.test/simple", "\"pypi.test\""),
        ("--allow-host", "*pypi.test", "\"*.pypi.test\""),
        ("--allow-host", "pypi.test:99999", "1 to 65535"),
        ("--relay", "5432", "PORT=HOST:PORT"),
        (
            "--relay",
            "80=http://localhost:8080/",
            "\"80=localhost:8080\"",
        ),
        (
            "--relay",
            "80=/no/such/directory/agent.sock",
            "/no/such/directory/agent.sock",
        ),
        ("--publish", "0.0.0.0:80:80", "HOSTPORT:PORT"),
    ];
    for (flag, value, advice) in cases {
        home.inside_with(&["--profile", "workspace", flag, value], "echo started")
            .refused(&[advice]);
    }
}

#[test]
fn relays_and_published_ports_need_a_network_of_their_own() {
    let home = Home::new();
    home.inside_with(&["--relay", "1=localhost:2"], "echo started")
        .refused(&["relays", "workspace"]);
    home.inside_with(&["--publish", "3000"], "echo started")
        .refused(&["publish", "workspace"]);
}
