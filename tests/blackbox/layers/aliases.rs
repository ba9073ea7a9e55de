//! Host aliases of a hidden or protected path. These need an imitated host, which the boundary suite lacks.

use crate::support::{CANARY, Home, have_tools};

#[test]
fn a_second_mount_of_home_shows_no_secret() {
    if !have_tools(&["unshare", "setpriv"]) {
        return;
    }
    for home in Home::each() {
        home.mkdir("../alias");
        let host = home.imitate("mount --bind ~ ../alias");
        let script = "cat ../alias/.ssh/id_ed25519";
        assert_eq!(host.outside(script).ok(), CANARY);
        host.inside_with(&[], script).failed("No such file");
    }
}

#[test]
fn a_second_mount_of_home_in_a_writable_root_does_not_open_its_dot_files() {
    if !have_tools(&["unshare", "setpriv"]) {
        return;
    }
    for home in Home::each() {
        home.write("~/.bashrc", "");
        home.mkdir("alias");
        let host = home.imitate("mount --bind ~ alias");
        let script = "echo planted >> alias/.bashrc";
        host.inside_with(&[], script).failed("Read-only");
        host.outside(script).ok();
        assert_eq!(home.read("~/.bashrc"), "planted\n");
    }
}

/// Anyone can make this name, and what it points to must not be taken for bellglass's own files and hidden.
#[test]
fn a_link_left_in_tmp_does_not_break_later_runs() {
    if !have_tools(&["unshare", "setpriv"]) {
        return;
    }
    for home in Home::each() {
        let host = home.imitate("mount -t tmpfs tmp /tmp; ln -s /usr /tmp/bellglass-$(id -u)");
        assert_eq!(
            host.inside_with(&[], "/usr/bin/env echo ran").quiet(),
            "ran\n"
        );
    }
}
