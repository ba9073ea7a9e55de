//! Host sockets, by Landlock where it governs them and by masks where it does not.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use super::{kernel_abi, not_enforced, with_abi};
use crate::support::{Home, have, have_test_hooks, have_tools, unique_word};

const OFFLINE: &[&str] = &["--profile", "workspace"];
const ABSTRACT_SCOPE_ABI: u64 = 6;

/// No Landlock, file rules only, scopes too, and all that this kernel has.
fn old_and_new_kernels() -> impl Iterator<Item = Home> {
    let abis = [0, 2, ABSTRACT_SCOPE_ABI, kernel_abi()]
        .into_iter()
        .filter(|&abi| abi <= kernel_abi());
    let wanted = have_tools(&["perl"]) && have_test_hooks();
    abis.filter(move |_| wanted)
        .inspect(|abi| println!("ABI {abi}"))
        .map(|abi| with_abi(Home::new(), abi))
}

fn listen(home: &Home, path: &str) -> UnixListener {
    let path = home.path(path);
    home.mkdir(path.parent().unwrap());
    let listener = UnixListener::bind(&path).unwrap();
    home.own(&path);
    listener
}

/// A script that connects. A leading `@` marks an abstract name.
fn connect(address: &str) -> String {
    let perl = r#"$_ = shift; s/^@/\0/; socket S, AF_UNIX, SOCK_STREAM, 0; connect S, pack_sockaddr_un $_ or die "connect: $!""#;
    format!("perl -MSocket -e '{perl}' {address}")
}

#[test]
fn a_host_socket_is_out_of_reach_without_the_host_network() {
    for home in old_and_new_kernels() {
        let _servers = [listen(&home, "../run/s"), listen(&home, "~/.cache/s")];
        home.assert_denied(OFFLINE, &connect("../run/s"), "connect:");
        home.assert_denied(OFFLINE, &connect("~/.cache/s"), "connect:");
        home.assert_denied(
            &[OFFLINE, &["--landlock", "off"]].concat(),
            &connect("../run/s"),
            "connect:",
        );
        home.assert_denied(
            &[OFFLINE, &["--nested-userns", "true"]].concat(),
            &connect("../run/s"),
            "connect:",
        );
        home.inside(&connect("../run/s")).quiet();
    }
}

#[test]
fn a_socket_bound_through_a_symlink_is_out_of_reach_too() {
    for home in old_and_new_kernels() {
        home.mkdir("../run");
        let _server = UnixListener::bind(home.symlink("../link", "run").join("s")).unwrap();
        home.own(&home.path("../run/s"));
        home.assert_denied(OFFLINE, &connect("../run/s"), "connect:");
    }
}

#[test]
fn a_read_only_working_directory_does_not_open_its_sockets() {
    for home in old_and_new_kernels() {
        let _server = listen(&home, "s");
        home.assert_denied(&["--profile", "restricted"], &connect("s"), "connect:");
    }
}

#[test]
fn a_socket_that_is_bound_in_or_lies_in_a_writable_root_is_reachable() {
    for home in old_and_new_kernels() {
        let _servers = [
            listen(&home, "s"),
            listen(&home, "../run/s"),
            listen(&home, "../run/other"),
        ];
        home.inside_with(OFFLINE, &connect("s")).quiet();
        let socket = home.abs("../run/s");
        let bound = [OFFLINE, &["--bind", &socket]].concat();
        home.inside_with(&bound, &connect("../run/s")).quiet();
        home.assert_denied(&bound, &connect("../run/other"), "connect:");
    }
}

#[test]
fn a_commands_own_sockets_work() {
    let serve = r#"for ("s", "/tmp/s", "/dev/shm/s", "\0own") {
        socket S, AF_UNIX, SOCK_STREAM, 0; bind S, pack_sockaddr_un $_ and listen S, 1 or die "bind $_: $!";
        socket C, AF_UNIX, SOCK_STREAM, 0; connect C, pack_sockaddr_un $_ or die "connect $_: $!"; }"#;
    for home in old_and_new_kernels() {
        home.inside_with(OFFLINE, &format!("perl -MSocket -e '{serve}'"))
            .quiet();
    }
}

#[test]
fn the_report_says_that_masks_miss_later_sockets() {
    if !have_test_hooks() {
        return;
    }
    let (_, report) = with_abi(Home::new(), 2).reported(OFFLINE, "true");
    assert!(not_enforced(&report).contains("socket"), "{report}");
}

#[test]
fn abstract_sockets_are_scoped_on_the_host_network_or_reported_open() {
    if !have_test_hooks()
        || !have(kernel_abi() >= ABSTRACT_SCOPE_ABI, "Landlock's scopes")
        || !have_tools(&["perl"])
    {
        return;
    }
    let name = format!("bellglass-test-{}", unique_word());
    let _server = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let script = connect(&format!("@{name}"));
    let new = with_abi(Home::new(), ABSTRACT_SCOPE_ABI);
    new.assert_denied(&[], &script, "Operation not permitted");
    new.assert_denied(
        &["--nested-userns", "true"],
        &script,
        "Operation not permitted",
    );

    let old = with_abi(Home::new(), ABSTRACT_SCOPE_ABI - 1);
    old.assert_denied(OFFLINE, &script, "Connection refused");
    let (ran, report) = old.reported(&[], &script);
    ran.quiet();
    assert!(not_enforced(&report).contains("abstract"), "{report}");
}
