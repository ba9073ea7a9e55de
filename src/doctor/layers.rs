//! A row for each layer, from what a real run reported.

use super::check::Check;
use crate::backend::Backend;
use crate::engine::instance::Instance;
use crate::limits;
use crate::policy::gap::Gap;
use crate::settings::{Landlock, Settings};

pub(super) fn checks(settings: &Settings, sandbox: &Instance) -> Vec<Check> {
    let (gaps, landlock_abi) = (sandbox.gaps.clone(), sandbox.policy.protection.landlock_abi);
    match sandbox.backend {
        Backend::Namespaces => with_namespaces(settings, gaps, landlock_abi),
        Backend::LandlockOnly(_) => landlock_only(&gaps, landlock_abi),
    }
}

fn with_namespaces(settings: &Settings, mut gaps: Vec<Gap>, landlock_abi: u32) -> Vec<Check> {
    let landlock_fix = match settings.landlock {
        Landlock::Off => "set `landlock` to \"auto\"",
        _ if settings.nested_userns => {
            "turn `nested_userns` off for commands that make no sandbox of their own"
        }
        _ => "use a newer kernel, with `landlock` in its `lsm=` list",
    };
    let mut row = |name: &str, is_gap: fn(&Gap) -> bool, good: String, fix: &str| match gaps
        .iter()
        .position(is_gap)
    {
        Some(index) => Check::warn(name, format!("weaker here: {}", gaps.remove(index)), fix),
        None => Check::ok(name, good),
    };
    let (socket_gap, sockets_held): (fn(&Gap) -> bool, _) = if settings.shares_host_network() {
        (
            |gap| matches!(gap, Gap::AbstractSockets(_)),
            "control sockets are masked, and abstract sockets are out of reach",
        )
    } else {
        (
            |gap| matches!(gap, Gap::HostSockets(_)),
            "none is reachable unless it is bound or lies in a writable root",
        )
    };
    let mut checks = vec![
        row(
            "seccomp",
            |gap| *gap == Gap::Seccomp,
            "the system-call filter is on".into(),
            "set `seccomp` to true",
        ),
        row(
            "landlock",
            |gap| matches!(gap, Gap::LandlockFileRules(_)),
            format!("ABI {landlock_abi} limits writes a second time"),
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
            .map(|gap| Check::warn("not enforced", gap.to_string(), "see SECURITY.md")),
    );
    checks
}

fn landlock_only(gaps: &[Gap], landlock_abi: u32) -> Vec<Check> {
    let gaps = gaps.iter().map(|gap| {
        let fix = if *gap == Gap::CpuQuota {
            "see SECURITY.md"
        } else {
            "use namespaces"
        };
        Check::warn(gap.subject(), format!("weaker here: {}", gap.detail()), fix)
    });
    let held = [
        Check::ok("seccomp", "the system-call filter is on"),
        Check::ok(
            "landlock",
            format!("ABI {landlock_abi} limits reads and writes"),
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
