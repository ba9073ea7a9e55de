//! Hosts unlike this one: without user namespaces, inside a container, or just odd.

mod apparmor;
mod containers;
mod fallback;
mod landlock_only_files;
mod landlock_only_processes;
mod landlock_only_sessions;
mod nested_mounts;
mod odd;
mod subreapers;

use crate::support::*;

const LANDLOCK: &[&str] = &["--isolation", "landlock"];
const DENIED: &str = "Permission denied";
const NOT_PERMITTED: &str = "Operation not permitted";
/// Ubuntu 24.04's first kernel: no scopes, and no rules for sockets.
const OLD_ABI: &str = "4";

fn landlock_and<'a>(flags: &[&'a str]) -> Vec<&'a str> {
    [LANDLOCK, flags].concat()
}

fn landlock_abi() -> i64 {
    // SAFETY: with this flag the call takes a null pointer and only reports its version.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0, 0, 1) }
}

pub fn have_landlock() -> bool {
    have(landlock_abi() >= 3, "Landlock ABI 3")
}

/// One home for each user, or none if this kernel does not support Landlock-only mode.
fn homes() -> impl Iterator<Item = Home> {
    have_landlock().then(Home::each).into_iter().flatten()
}

/// `homes()`, and one more that caps the Landlock ABI.
fn homes_old_and_new() -> impl Iterator<Item = Home> {
    let old = (have_landlock() && have_test_hooks())
        .then(|| Home::new().with_env("BELLGLASS_TEST_LANDLOCK_ABI", OLD_ABI));
    homes().chain(old.into_iter().inspect(|_| println!("with ABI {OLD_ABI}")))
}
