//! What only a root caller could otherwise do.

use crate::support::{Home, User, have_root, have_tools};

#[test]
fn every_capability_set_is_empty() {
    for home in Home::each() {
        for flags in [
            &[][..],
            &["--nested-userns", "true"],
            &["--seccomp", "false", "--landlock", "off"],
        ] {
            let sets = home.inside_with(flags, "grep ^Cap /proc/self/status | cut -f2 | sort -u");
            assert_eq!(sets.quiet(), "0000000000000000\n");
        }
    }
}

/// Root may write these files as their owner. The test only asks whether it could, about namespaces of its own.
#[test]
fn kernel_settings_are_read_only() {
    if !have_root() || !have_tools(&["unshare", "setpriv"]) {
        return;
    }
    let home = Home::of(User::Root);
    let writable = "test -w /proc/sys/kernel/hostname";
    home.outside(&format!(
        "unshare -Uru setpriv --bounding-set=-all {writable}"
    ))
    .ok();
    for flags in [&["--landlock", "off"], &["--nested-userns", "true"]] {
        assert_eq!(home.inside_with(flags, writable).code, 1);
        let script = "for entry in sysrq-trigger irq/* bus/*/*/*; do test ! -w /proc/$entry || echo $entry; done";
        assert_eq!(
            home.inside_with(flags, &format!("cd /proc; {script}"))
                .quiet(),
            ""
        );
    }
}

/// A fresh `/proc` in a nested sandbox would have no read-only parts.
#[test]
fn nesting_does_not_give_root_writable_kernel_settings() {
    if !have_root() || !have_tools(&["unshare"]) {
        return;
    }
    let home = Home::of(User::Root);
    let script = "unshare -Uumpf --keep-caps sh -c 'mount -t proc proc /proc; test -w /proc/sys/kernel/hostname'";
    home.outside(script).ok();
    let ran = home.inside_with(&["--nested-userns", "true"], script);
    assert_eq!(ran.code, 1, "{ran:#?}");
}

/// These entries belong to the network namespace, which the default profile shares. Here it is one of the test's own.
#[test]
fn root_cannot_change_the_hosts_proc_net() {
    if !have_root() || !have_tools(&["unshare"]) {
        return;
    }
    let home = Home::of(User::Root);
    let host = home.imitate("").unsharing(&["--net"]);
    let script = "chmod 000 /proc/self/net/dev";
    host.outside(script).ok();
    for flags in [&[][..], &["--nested-userns", "true"]] {
        host.inside_with(flags, script).failed("Read-only");
    }
}
