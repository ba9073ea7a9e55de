//! `isolation = "auto"`, and what `doctor` says of each host that refuses namespaces.

use std::process::Command;

use serde_json::Value;

use super::*;

pub(super) fn check<'a>(diagnosis: &'a Value, name: &str) -> &'a Value {
    let found = diagnosis["checks"]
        .as_array()
        .unwrap()
        .iter()
        .find(|check| check["name"] == name);
    found.unwrap_or_else(|| panic!("no {name:?} in {diagnosis:#}"))
}

/// On the host that `on_host` gives, namespaces are refused for `cause`, and `auto` falls back.
#[track_caller]
pub(super) fn assert_falls_back(
    home: &Home,
    on_host: impl Fn(Command) -> Command,
    cause: &str,
    cure: &str,
) {
    on_host(home.sandboxed(&[], "true"))
        .run()
        .refused(&[cause, "`isolation`"]);
    let diagnosis = on_host(home.bellglass(&["doctor", "--json"])).run().json();
    let row = check(&diagnosis, "user namespaces");
    assert_eq!(
        (&diagnosis["ok"], row["status"].as_str()),
        (&false.into(), Some("fail"))
    );
    assert!(row["detail"].to_string().contains(cause), "{row:#}");
    assert!(
        [cure, "`isolation`"]
            .iter()
            .all(|word| row["fix"].to_string().contains(word)),
        "{row:#}"
    );

    let script = "touch made; cat ~/.npmrc";
    let ran = on_host(home.sandboxed(&["--isolation", "auto", "--report", "report"], script)).run();
    ran.said(&[cause, "fell back", "weaker"]).failed(DENIED);
    let report: Value = serde_json::from_str(&home.read("report")).unwrap();
    assert!(
        home.exists("made") && report["layers"]["isolation"] == "landlock",
        "{report:#}"
    );
    assert!(
        report["layers"]["not_enforced"]
            .to_string()
            .contains("process list"),
        "{report:#}"
    );

    let explained = on_host(home.bellglass(&["explain", "--json", "--isolation", "auto", "/tmp"]))
        .run()
        .json();
    assert_eq!(explained["paths"][0]["access"], "hidden");
    let diagnosis = on_host(home.bellglass(&["doctor", "--json", "--isolation", "auto"]))
        .run()
        .json();
    assert_eq!(diagnosis["ok"], true, "{diagnosis:#}");
    assert!(
        check(&diagnosis, "user namespaces")["fix"]
            .to_string()
            .contains(cure),
        "{diagnosis:#}"
    );
    assert_eq!(check(&diagnosis, "process list")["status"], "warn");
}

/// A script that mounts `value` over one sysctl of /proc/sys/kernel, which this kernel may not even have.
pub(super) fn pretend_sysctl(name: &str, value: u8) -> String {
    format!("mount -t tmpfs none /proc/sys/kernel; echo {value} > /proc/sys/kernel/{name}")
}

fn filtered(mut command: Command) -> Command {
    refuse_user_namespaces(&mut command);
    command
}

#[test]
fn auto_uses_namespaces_where_there_are_some() {
    let home = Home::new();
    let (ran, report) = home.reported(&["--isolation", "auto"], "ls -A /tmp");
    assert_eq!(
        (ran.quiet(), report["layers"]["isolation"].as_str()),
        ("", Some("namespaces"))
    );
    let explained = home
        .bellglass(&["explain", "--json", "--isolation", "auto", "/tmp"])
        .run()
        .json();
    assert_eq!(explained["paths"][0]["access"], "writable");
}

#[test]
fn under_a_containers_filter() {
    for home in homes() {
        assert_falls_back(&home, filtered, "seccomp filter", "seccomp=unconfined");
    }
}

#[test]
fn where_no_user_namespace_is_allowed() {
    for home in homes().take(1) {
        let host = home.imitate("echo 0 > /proc/sys/user/max_user_namespaces");
        assert_falls_back(
            &home,
            |command| host.wrap(&command),
            "user.max_user_namespaces is 0",
            "sysctl -w",
        );
    }
}

/// The kernel refuses a user namespace to a process in a chroot, with the same errno as Debian's sysctl.
const CHROOT: &str = r#"mkdir -p ../jail; mount --rbind / ../jail
    exec chroot ../jail sh -c 'cd "$0"; exec setpriv --inh-caps=-all --ambient-caps=-all "$@"' "$PWD" "$@""#;

#[test]
fn in_a_chroot_and_under_debians_switch() {
    for home in homes().take(1) {
        let is_filtered = !home
            .outside("grep Seccomp: /proc/self/status")
            .ok()
            .contains('0');
        if have(!is_filtered, "a test runner without a seccomp filter") {
            assert_falls_back(
                &home,
                |command| home.imitate(CHROOT).wrap(&command),
                "chroot",
                "outside the chroot",
            );
        }
        let host = home.imitate(&format!(
            "{}\n{CHROOT}",
            pretend_sysctl("unprivileged_userns_clone", 0)
        ));
        assert_falls_back(
            &home,
            |command| host.wrap(&command),
            "unprivileged_userns_clone is 0",
            "sysctl -w",
        );
    }
}

#[test]
fn a_limit_that_is_used_up_or_a_missing_proc_is_no_reason_to_fall_back() {
    let home = Home::new();
    for (setup, cause) in [
        (
            "echo 0 > /proc/sys/user/max_pid_namespaces",
            "a limit on namespaces",
        ),
        ("mount -t tmpfs none /proc", "/proc is not mounted"),
    ] {
        home.imitate(setup)
            .inside_with(&["--isolation", "auto"], "true")
            .refused(&[cause]);
    }
}
