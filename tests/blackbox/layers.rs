//! The system-call filter, Landlock and whole-tree limits: each is enforced, and none breaks ordinary work.
//!
//! What a hostile command might try is in `tests/boundary`.

mod aliases;
mod landlock;
mod nesting;
mod root;
mod seccomp;
mod sockets;
mod tree_limits;

use crate::support::Home;

/// Runtimes that reserve much address space need the default limit on it lifted.
const ROOMY: &[&str] = &["--memory-mb", "0"];

/// Caps the Landlock ABI that launches from this home may use.
fn with_abi(home: Home, abi: u64) -> Home {
    home.with_env("BELLGLASS_TEST_LANDLOCK_ABI", abi.to_string())
}

pub fn kernel_abi() -> u64 {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the kernel reads no ruleset, so the pointer may be null.
    let abi = unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            std::ptr::null::<u8>(),
            0_usize,
            ASK_VERSION,
        )
    };
    abi.try_into().unwrap_or(0)
}

/// Builds `./program` in the working directory, outside the sandbox.
fn build_c(home: &Home, flags: &str, source: &str) {
    home.write("program.c", source);
    home.outside(&format!("gcc {flags} -o program program.c"))
        .ok();
}

fn not_enforced(report: &serde_json::Value) -> String {
    report["layers"]["not_enforced"].to_string().to_lowercase()
}
