//! The harness: a fake HOME with canary secrets, and ways to run things in it as an ordinary user or as root.
//!
//! ```ignore
//! for home in Home::each() {
//!     home.assert_denied(&[], "cat ~/.ssh/id_ed25519", "No such file");
//!     assert_eq!(home.inside_with(&["--profile", "workspace"], "echo hi > f; cat f").ok(), "hi\n");
//! }
//! ```
//!
//! Another test binary includes it with `#[path = "../blackbox/support/mod.rs"] mod support;`.
#![allow(
    dead_code,
    unused_imports,
    unsafe_code,
    reason = "each test binary uses its own part of the harness"
)]

mod caller;
mod fuse;
mod home;
mod host;
mod needs;
mod process;
mod test_dir;
mod user;

pub use caller::{as_caller, as_caller_with};
pub use fuse::{Fuse, FuseMounts, with_fuse};
pub use home::{CANARY, Home, PATH, SECRETS};
pub use host::{ImitatedHost, kill_for_call, refuse_user_namespaces};
pub use needs::{have, have_root, have_test_hooks, have_tools, which};
pub use process::{Ran, Run, Running, processes_with, unique_word, wait_until};
pub use test_dir::{binary, install_program, test_binary};
pub use user::User;

/// What a command prints for the three usual denials.
pub const ABSENT: &str = "No such file";
pub const READ_ONLY: &str = "Read-only file system";
pub const PINNED: &str = "Device or resource busy";

/// A path as an argument. The harness's own paths are always UTF-8.
pub fn text(path: &std::path::Path) -> &str {
    path.to_str().expect("a UTF-8 path")
}
