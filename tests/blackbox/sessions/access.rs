//! Who can reach a named session.

use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;

use super::*;

/// Speaks to `main` as a client would but trusts any daemon, and prints whether the command ran.
const CLIENT: &str = r#"
import json, socket, struct, sys
secret = bytes(json.loads(sys.argv[2]))
order = json.dumps({"Exec": {"words": [{"Unix": list(b"true")}], "variables": [], "directory": None, "timeout": None,
                             "streams": ["Closed"] * 3, "terminal": None, "reads_errors": False}}).encode()
daemon = socket.socket(socket.AF_UNIX)
daemon.connect(sys.argv[1])
try:
    daemon.sendall(secret + struct.pack("I", len(order)) + order)
    print("served" if daemon.recv(4) else "refused")
except ConnectionError:
    print("refused")
"#;

fn secret(named: &Named) -> String {
    let record: serde_json::Value =
        serde_json::from_str(&named.home.read("../run/bellglass/main.json")).unwrap();
    record["secret"].to_string()
}

#[test]
fn no_sandbox_sees_the_directory_of_sessions() {
    for home in Home::each() {
        let named = Named::start_in(home, &[]);
        let run = named.home.abs("../run");
        let look = format!("ls {run}/bellglass; true");
        assert_eq!(named.home.outside(&look).ok(), "main.json\nmain.sock\n");
        assert_eq!(named.exec(&look).ok(), "");
        assert_eq!(
            named
                .home
                .inside_with(&["--bind", &format!("{run}:rw")], &look)
                .ok(),
            ""
        );
        let ran = named.exec(&format!(
            "XDG_RUNTIME_DIR={run} {} session stop main",
            text(binary())
        ));
        assert_eq!((ran.code, named.listed().len()), (125, 1));
    }
}

#[test]
fn the_daemon_serves_only_an_equally_confined_client_with_the_secret() {
    if !have_tools(&["python3"]) {
        return;
    }
    let named = Named::start(&[]);
    let (home, secret) = (&named.home, secret(&named));
    home.write("client.py", CLIENT);
    // A second name for the socket imitates a directory that a sandbox does not hide.
    fs::hard_link(
        home.path("../run/bellglass/main.sock"),
        home.path("exposed"),
    )
    .unwrap();
    let ask = |secret: &str| format!("python3 client.py exposed '{secret}'");

    assert_eq!(home.outside(&ask(&secret)).ok(), "served\n");
    assert_eq!(
        home.outside(&ask(&format!("{:?}", [0; 16]))).ok(),
        "refused\n"
    );
    assert_eq!(home.inside(&ask(&secret)).ok(), "refused\n");
    assert_eq!(named.exec(&ask(&secret)).ok(), "refused\n");
    let without_namespaces = ["--isolation", "landlock"];
    if have(
        home.inside_with(&without_namespaces, "true").code == 0,
        "a Landlock that can isolate by itself",
    ) {
        assert_eq!(
            home.inside_with(&without_namespaces, &ask(&secret)).ok(),
            "refused\n"
        );
    }
    if have_root() {
        let mut as_root = Command::new("sh");
        assert_eq!(
            as_root
                .args(["-c", &ask(&secret)])
                .current_dir(home.work())
                .run()
                .ok(),
            "refused\n"
        );
    }
    assert_eq!(home.outside(&ask(&secret)).ok(), "served\n");
}

#[test]
fn a_client_sends_nothing_to_a_daemon_in_a_sandbox() {
    if !have_tools(&["python3"]) {
        return;
    }
    let named = Named::start(&[]);
    let home = &named.home;
    let listen = "import socket; s = socket.socket(socket.AF_UNIX); s.bind('fake.sock'); s.listen(); \
                  print('ready', flush=True); print(len(s.accept()[0].recv(99)))";
    let impostor = home.bellglass(&["run", "python3", "-c", listen]).start();
    impostor.wait_for("ready");
    fs::rename(
        home.path("fake.sock"),
        home.path("../run/bellglass/fake.sock"),
    )
    .unwrap();
    home.write(
        "../run/bellglass/fake.json",
        home.read("../run/bellglass/main.json"),
    );
    named
        .session(&["exec", "fake", "true"])
        .refused(&["fake", "namespaces"]);
    assert_eq!(impostor.finish().ok(), "ready\n0\n");
}

#[test]
fn malformed_and_idle_clients_do_not_disturb_the_daemon() {
    as_caller_with(&[User::Ordinary], Home::rerun, |home| {
        let named = Named::start_in(Home::under(home.base(), User::Ordinary), &[]);
        let connect = || {
            std::os::unix::net::UnixStream::connect(named.home.path("../run/bellglass/main.sock"))
                .unwrap()
        };
        let (_silent, secret) = (
            connect(),
            serde_json::from_str::<Vec<u8>>(&secret(&named)).unwrap(),
        );
        for nonsense in [&b"\xff\xff\xff\xff"[..], b"\x02\0\0\0{}", b"\0\0\0\0"] {
            let (mut client, mut answer) = (connect(), Vec::new());
            client.write_all(&[&secret, nonsense].concat()).unwrap();
            client.read_to_end(&mut answer).unwrap();
            assert!(String::from_utf8_lossy(&answer).contains("Refused"));
        }
        assert_eq!(named.exec("echo alive").quiet(), "alive\n");
    });
}

#[test]
fn a_directory_that_others_could_use_is_refused() {
    let named = Named::not_started(Home::new());
    let assert_refused = || {
        for args in [
            &["start", "main"][..],
            &["list"],
            &["exec", "main", "true"],
            &["stop", "main"],
        ] {
            named
                .session(args)
                .refused(&["run/bellglass", "nobody else"]);
        }
    };
    let dir = named.home.mkdir("../run/bellglass");
    fs::set_permissions(&dir, fs::Permissions::from_mode(0o755)).unwrap();
    assert_refused();

    fs::set_permissions(&dir, fs::Permissions::from_mode(0o700)).unwrap();
    fs::rename(&dir, named.home.path("../elsewhere")).unwrap();
    named.home.symlink(&dir, "../elsewhere");
    assert_refused();

    if have_root() {
        fs::remove_file(&dir).unwrap();
        fs::create_dir(&dir).unwrap();
        fs::set_permissions(&dir, fs::Permissions::from_mode(0o700)).unwrap();
        assert_refused();
    }
}

#[test]
fn a_sandbox_without_namespaces_cannot_read_the_secret_or_stop_the_session() {
    let (named, flags) = (Named::start(&[]), ["--isolation", "landlock"]);
    let home = &named.home;
    if !have(
        home.inside_with(&flags, "true").code == 0,
        "a Landlock that can isolate by itself",
    ) {
        return;
    }
    home.assert_denied(
        &flags,
        "cat ../run/bellglass/main.json",
        "Permission denied",
    );
    for order in ["exec main touch reached", "stop main"] {
        let script = format!(
            "XDG_RUNTIME_DIR={} {} session {order}",
            home.abs("../run"),
            text(binary())
        );
        assert_eq!(home.inside_with(&flags, &script).code, 125);
    }
    assert_eq!(named.exec("ls").quiet(), "");
}
