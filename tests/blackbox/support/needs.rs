//! Skipping a test that this host cannot run: `if !have_tools(&["git"]) { return; }`.

use std::io::Write;
use std::path::{Path, PathBuf};

/// Returns `present`. When it is false, says what is skipped, or fails if BELLGLASS_TEST_ALL=1.
#[must_use]
pub fn have(present: bool, what: &str) -> bool {
    if !present {
        let required = std::env::var_os("BELLGLASS_TEST_ALL").is_some_and(|value| value == "1");
        assert!(
            !required,
            "BELLGLASS_TEST_ALL=1, but this host lacks {what}"
        );
        // Not `eprintln!`, which the test runner swallows for a test that passes.
        let _ = writeln!(
            std::io::stderr(),
            "skipped in {}: needs {what}",
            super::caller::test_name()
        );
    }
    present
}

#[must_use]
pub fn have_root() -> bool {
    have(nix::unistd::geteuid().is_root(), "root")
}

/// Whether BELLGLASS_TEST_LANDLOCK_ABI and BELLGLASS_TEST_WRITABLE_MOUNTS have any effect.
#[must_use]
pub fn have_test_hooks() -> bool {
    have(
        cfg!(bellglass_test_hooks),
        "the test hooks (run `cargo test-with-hooks`)",
    )
}

#[must_use]
pub fn have_tools(names: &[&str]) -> bool {
    names
        .iter()
        .all(|name| have(which(name).is_some(), &format!("the program {name:?}")))
}

/// Looks in the PATH that commands get, not in the test runner's.
pub fn which(name: &str) -> Option<PathBuf> {
    super::PATH
        .split(':')
        .map(|directory| Path::new(directory).join(name))
        .find(|path| path.is_file())
}
