//! A row for each layer, from what a real run reported.

use super::Check;
use crate::api::outcome::Layers;
use crate::limits;
use crate::settings::{Isolation, Landlock, Settings};

pub(super) fn checks(settings: &Settings, layers: &Layers) -> Vec<Check> {
    if layers.isolation == Isolation::Landlock {
        return checks_on_shared_host(layers);
    }
    let mut gaps = layers.not_enforced.clone();
    let landlock_fix = match settings.landlock {
        Landlock::Off => "set `landlock` to \"auto\"",
        _ if settings.nested_userns => {
            "turn `nested_userns` off for commands that make no sandbox of their own"
        }
        _ => "use a newer kernel, with `landlock` in its `lsm=` list",
    };
    let mut row = |name: &str, gap: &str, good: String, fix: &str| match gaps
        .iter()
        .position(|line| line.starts_with(gap))
    {
        Some(index) => Check::warn(name, format!("weaker here: {}", gaps.remove(index)), fix),
        None => Check::ok(name, good),
    };
    let (socket_gap, sockets_held) = if settings.shares_host_network() {
        (
            "abstract sockets",
            "control sockets are masked, and abstract sockets are out of reach",
        )
    } else {
        (
            "host sockets",
            "none is reachable unless it is bound or lies in a writable root",
        )
    };
    let mut checks = vec![
        row(
            "seccomp",
            "seccomp",
            "the system-call filter is on".into(),
            "set `seccomp` to true",
        ),
        row(
            "landlock",
            "landlock",
            format!("ABI {} limits writes a second time", layers.landlock_abi),
            landlock_fix,
        ),
        row(
            "host sockets",
            socket_gap,
            sockets_held.into(),
            landlock_fix,
        ),
        tree_limits(),
    ];
    checks.extend(
        gaps.into_iter()
            .map(|gap| Check::warn("not enforced", gap, "see SECURITY.md")),
    );
    checks
}

fn checks_on_shared_host(layers: &Layers) -> Vec<Check> {
    let gaps = layers.not_enforced.iter().map(|gap| {
        let (subject, detail) = gap.split_once(": ").unwrap_or(("not enforced", gap));
        let fix = if subject == "cpus" {
            "see SECURITY.md"
        } else {
            "use namespaces"
        };
        Check::warn(subject, format!("weaker here: {detail}"), fix)
    });
    let held = [
        Check::ok("seccomp", "the system-call filter is on"),
        Check::ok(
            "landlock",
            format!("ABI {} limits reads and writes", layers.landlock_abi),
        ),
        tree_limits(),
    ];
    held.into_iter().chain(gaps).collect()
}

fn tree_limits() -> Check {
    if limits::cgroup_available() {
        return Check::ok("tree limits", "a delegated cgroup v2 holds them");
    }
    Check::warn(
        "tree limits",
        "there is no delegated cgroup v2, so a watchdog holds them, and they can overshoot briefly",
        "for exact ones, run under `systemd-run --user --scope bellglass run …`",
    )
}
