//! Relays and published ports.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener};
use std::os::unix::net::UnixListener;
use std::thread;

use bellglass::{Sandbox, Settings, Stdio, Value};
use serde_json::json;

use super::servers::{Site, connect, free_port, listen, shout};
use crate::support::{Home, Run, as_caller, have, have_tools};

/// Sends its argument to the sandbox's port 80, closes its sending side, and prints the answer.
const CLIENT: &str = "import socket, sys
s = socket.create_connection(('127.0.0.1', 80))
s.sendall(sys.argv[1].encode())
s.shutdown(socket.SHUT_WR)
print(s.makefile().read(), end='')";

/// Listens on port 3000 of the address in its argument. Answers each line at once, and says goodbye after the last.
const SERVER: &str = "import socket, sys
listener = socket.create_server((sys.argv[1], 3000), family=socket.AF_INET6 if ':' in sys.argv[1] else socket.AF_INET)
print('ready', flush=True)
s, _ = listener.accept()
for line in s.makefile('rb'):
    s.sendall(line.upper())
s.sendall(b'bye')";

/// Takes turns with `SERVER` on one open connection, as a WebSocket does, and ends with a half-close.
fn converse(port: u16) {
    let mut stream = connect(port);
    for (line, expected) in [(b"one\n", b"ONE\n"), (b"two\n", b"TWO\n")] {
        let mut answer = [0; 4];
        stream
            .write_all(line)
            .and_then(|()| stream.read_exact(&mut answer))
            .unwrap();
        assert_eq!(&answer, expected);
    }
    stream.shutdown(Shutdown::Write).unwrap();
    assert_eq!(io::read_to_string(stream).unwrap(), "bye");
}

fn ask_through(home: &Home, target: &str) -> String {
    let relay = format!("80={target}");
    let arguments = [
        "run",
        "--profile",
        "restricted",
        "--relay",
        &relay,
        "--",
        "python3",
        "-c",
        CLIENT,
        "hi",
    ];
    home.bellglass(&arguments).run().quiet().to_owned()
}

#[test]
fn a_relay_reaches_one_host_port() {
    if !have_tools(&["python3", "curl"]) {
        return;
    }
    let other = Site::start();
    for home in Home::each() {
        let (listener, port) = listen();
        thread::spawn(move || shout(listener.accept().unwrap().0));
        assert_eq!(ask_through(&home, &format!("localhost:{port}")), "HI");

        let flags = [
            "--profile",
            "workspace",
            "--relay",
            &format!("80={}", other.host()),
        ];
        home.assert_denied(
            &flags,
            &format!("curl -sS http://{}/", other.host()),
            "curl: (7)",
        );
    }
}

#[test]
fn a_relay_reaches_a_host_server_on_ipv6_loopback() {
    let listener = TcpListener::bind("[::1]:0");
    if !have_tools(&["python3"]) || !have(listener.is_ok(), "IPv6") {
        return;
    }
    let listener = listener.unwrap();
    let target = listener.local_addr().unwrap().to_string();
    thread::spawn(move || shout(listener.accept().unwrap().0));
    assert_eq!(ask_through(&Home::new(), &target), "HI");
}

#[test]
fn a_relay_reaches_a_unix_socket_that_the_sandbox_cannot_see() {
    if !have_tools(&["python3"]) {
        return;
    }
    for home in Home::each() {
        let path = home.mkdir("~/.hermes").join("agent.sock");
        let listener = UnixListener::bind(&path).unwrap();
        home.own(&path);
        thread::spawn(move || {
            for stream in listener.incoming().take(2) {
                shout(stream.unwrap());
            }
        });
        assert_eq!(ask_through(&home, "~/.hermes/agent.sock"), "HI");
        assert_eq!(ask_through(&home, "../home/.hermes/agent.sock"), "HI");
    }
}

#[test]
fn a_relay_through_a_link_that_a_command_could_have_made_is_refused() {
    let home = Home::new();
    let _listener = UnixListener::bind(home.path("../private.sock")).unwrap();
    home.symlink("agent.sock", home.path("../private.sock"));
    home.inside_with(
        &["--profile", "workspace", "--relay", "80=./agent.sock"],
        "echo started",
    )
    .refused(&["agent.sock"]);
}

#[test]
fn what_a_command_sends_as_it_exits_is_delivered() {
    if !have_tools(&["bash"]) {
        return;
    }
    let (listener, port) = listen();
    let receiver = thread::spawn(move || {
        io::copy(&mut listener.accept().unwrap().0, &mut io::sink()).unwrap()
    });
    let flags = [
        "--profile",
        "workspace",
        "--relay",
        &format!("80=127.0.0.1:{port}"),
    ];
    Home::new()
        .inside_with(
            &flags,
            "exec bash -c 'head -c 5000000 /dev/zero >/dev/tcp/127.0.0.1/80'",
        )
        .quiet();
    assert_eq!(receiver.join().unwrap(), 5_000_000);
}

#[test]
fn a_published_port_reaches_a_server_on_either_loopback_address() {
    if !have_tools(&["python3"]) || !have(TcpListener::bind("[::1]:0").is_ok(), "IPv6") {
        return;
    }
    let port = free_port();
    let publish = format!("{port}:3000");
    for home in Home::each() {
        for address in ["127.0.0.1", "::1"] {
            let arguments = [
                "run",
                "--profile",
                "workspace",
                "--publish",
                &publish,
                "--",
                "python3",
                "-c",
                SERVER,
                address,
            ];
            let server = home.bellglass(&arguments).start();
            server.wait_for("ready");
            converse(port);
            server.finish().quiet();
        }
    }
}

#[test]
fn a_host_port_in_use_is_refused_before_the_command_starts() {
    let (_taken, port) = listen();
    let flags = [
        "--profile",
        "workspace",
        "--publish",
        &format!("{port}:3000"),
    ];
    Home::new()
        .inside_with(&flags, "echo started")
        .refused(&[&port.to_string(), "in use"]);
}

fn list_of(entry: String) -> Value {
    Value::List(vec![Value::Text(entry.into())])
}

#[test]
fn a_session_publishes_its_server_and_reports_each_commands_own_denials() {
    if !have_tools(&["python3", "curl"]) {
        return;
    }
    as_caller(|_| {
        let (port, site) = (free_port(), Site::start());
        let mut settings = Settings::default();
        settings
            .set("allow_hosts", Value::List(Vec::new()))
            .unwrap();
        settings
            .set("publish", list_of(format!("{port}:3000")))
            .unwrap();
        settings
            .set("relays", list_of(format!("80={}", site.host())))
            .unwrap();
        let session = Sandbox::new(settings).unwrap().session().unwrap();

        let mut server = session
            .command("python3")
            .args(["-c", SERVER, "127.0.0.1"])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        assert_eq!(
            BufReader::new(server.stdout.as_mut().unwrap())
                .lines()
                .next()
                .unwrap()
                .unwrap(),
            "ready"
        );
        converse(port);

        let fetch = |url: &str| session.command("curl").args(["-fs", url]).output().unwrap();
        assert_eq!(fetch("http://a.test/").status.denied_hosts, ["a.test"]);
        assert_eq!(
            fetch("https://b.test:8443/").status.denied_hosts,
            ["b.test:8443"]
        );
        let relayed = fetch("http://127.0.0.1/");
        assert_eq!(
            (relayed.stdout, relayed.status.denied_hosts),
            (b"hello".to_vec(), Vec::new())
        );

        drop(server);
        session.close();
        TcpListener::bind(("127.0.0.1", port)).expect("the port is free again");
    });
}

#[test]
fn a_named_session_keeps_its_ports_between_commands() {
    if !have_tools(&["python3", "curl"]) {
        return;
    }
    let home = Home::new();
    let runtime = home.mkdir("../run");
    let (home, port) = (home.with_env("XDG_RUNTIME_DIR", runtime), free_port());
    let flags = [
        "--allow-host",
        "pypi.test",
        "--publish",
        &format!("{port}:3000"),
    ];
    home.bellglass(&[&["session", "start", "dev"], &flags[..]].concat())
        .run()
        .ok();
    let _stop = StopOnDrop(&home);

    let server = home
        .bellglass(&[
            "session",
            "exec",
            "dev",
            "--",
            "python3",
            "-c",
            SERVER,
            "127.0.0.1",
        ])
        .start();
    server.wait_for("ready");
    converse(port);
    server.finish().quiet();

    let fetch = [
        "session",
        "exec",
        "dev",
        "--report",
        "../report",
        "--",
        "curl",
        "-fsS",
        "http://a.test/",
    ];
    home.bellglass(&fetch).run().said(&["a.test"]).failed("403");
    let report: serde_json::Value = serde_json::from_str(&home.read("../report")).unwrap();
    assert_eq!(report["denied_hosts"], json!(["a.test"]));
}

struct StopOnDrop<'a>(&'a Home);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.bellglass(&["session", "stop", "dev"]).run();
    }
}
