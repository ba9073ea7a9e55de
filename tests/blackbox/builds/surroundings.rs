//! What a single user and a network of its own would change for ordinary tools.

use super::BUILD;
use crate::support::*;

const OFFLINE: &[&str] = &["--profile", "workspace"];

#[test]
fn the_profile_is_named_inside() {
    let home = Home::new();
    assert_eq!(
        home.inside_with(OFFLINE, "echo $BELLGLASS").ok(),
        "workspace\n"
    );
    assert_eq!(
        home.inside_with(&["--clear-env"], "echo $BELLGLASS").ok(),
        "\n"
    );
}

#[test]
fn offline_a_server_listens_on_the_machines_name_and_only_loopback_is_listed() {
    if !have_tools(&["python3"]) {
        return;
    }
    let home = Home::new();
    let script = "python3 -c 'import socket; socket.create_server((socket.gethostname(), 0))'; ls /sys/class/net";
    assert_eq!(home.inside_with(OFFLINE, script).quiet(), "lo\n");
}

#[test]
fn fakeroot_can_change_an_owner() {
    if have_tools(&["fakeroot"]) {
        let script = "touch f; fakeroot sh -c 'chown 7:7 f; stat -c %u f'";
        assert_eq!(
            Home::new().with_state().inside_with(BUILD, script).quiet(),
            "7\n"
        );
    }
}

#[test]
fn places_that_variables_name_are_writable() {
    let home = Home::new().with_state();
    for name in [
        "XDG_STATE_HOME",
        "XDG_DATA_HOME/uv",
        "BUN_INSTALL_CACHE_DIR",
        "TMP",
    ] {
        let place = home.mkdir(format!("../{name}"));
        let variable = name.split('/').next().unwrap();
        let mut command = home.sandboxed(BUILD, &format!("touch ${name}/new"));
        command
            .env(variable, home.path(format!("../{variable}")))
            .run()
            .quiet();
        assert!(!place.join("new").exists());
    }
}
