//! Runs a command in a throwaway Linux sandbox: the real file system read-only, one writable directory, credentials
//! hidden, limits on. It needs no helper program, daemon, image or privilege.
//!
//! ```
//! use bellglass::{Profile, Sandbox, Settings};
//!
//! let project = tempfile::tempdir()?;
//! let sandbox = Sandbox::new(Settings::default().profile(Profile::Workspace).workdir(project.path()))?;
//!
//! let output = sandbox.command("sh").args(["-c", "echo hello > note && cat note"]).output()?;
//! assert_eq!(output.stdout, b"hello\n");
//! assert!(!sandbox.command("touch").arg("/etc/intruder").output()?.status.success());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Promises
//!
//! - If a protection that was asked for cannot be set up, the command does not start.
//! - No process outlives its sandbox, even when the caller is killed. Its mounts are gone moments later.
//! - The library changes nothing in its caller: no signal handlers, environment, directory or limits, no reaping of
//!   other children, and no output. It may be used from any thread, including one that exits.
//! - A default layer that the host cannot give is listed in [`Layers::not_enforced`].
//!
//! It needs Linux 5.14 or newer, on x86-64 or aarch64. Turn off the default feature `cli` to build without clap.

#[cfg(all(bellglass_test_hooks, not(debug_assertions)))]
compile_error!("the test hooks can weaken a sandbox, so a release build must not have them");

#[forbid(unsafe_code)]
mod api;
#[forbid(unsafe_code)]
mod backend;
#[cfg(feature = "cli")]
#[forbid(unsafe_code)]
mod bwrap;
#[cfg(feature = "cli")]
#[doc(hidden)]
#[forbid(unsafe_code)]
pub mod cli;
#[cfg(feature = "cli")]
#[forbid(unsafe_code)]
mod daemon;
#[forbid(unsafe_code)]
mod doctor;
#[forbid(unsafe_code)]
mod draft;
#[forbid(unsafe_code)]
mod engine;
#[forbid(unsafe_code)]
mod error;
#[cfg(any(test, bellglass_test_hooks))]
#[doc(hidden)]
#[forbid(unsafe_code)]
pub mod fuzzing;
#[forbid(unsafe_code)]
mod git;
#[forbid(unsafe_code)]
mod host;
#[forbid(unsafe_code)]
mod landlock_only;
mod launch;
#[forbid(unsafe_code)]
mod limits;
#[forbid(unsafe_code)]
mod net;
#[forbid(unsafe_code)]
mod plan;
#[forbid(unsafe_code)]
mod policy;
#[forbid(unsafe_code)]
mod report;
#[forbid(unsafe_code)]
mod settings;
#[forbid(unsafe_code)]
mod stdio;
#[forbid(unsafe_code)]
mod storage;
mod sys;
#[forbid(unsafe_code)]
mod threads;

pub use api::child::Child;
pub use api::command::Command;
pub use api::draft::{Change, Draft, undo};
pub use api::handle::Handle;
pub use api::outcome::{
    ChangeCounts, ChangeKind, DeniedAccess, DeniedPath, Layers, Outcome, Reason, TreeLimits,
};
pub use api::output::Output;
pub use api::sandbox::Sandbox;
pub use api::session::Session;
pub use api::stdio::Stdio;
pub use doctor::{Check, CheckStatus, Diagnosis, doctor};
pub use error::{Error, ErrorKind};
pub use policy::{Access, Description, Explanation};
pub use settings::{
    Bind, Caches, HomeDeny, Isolation, Landlock, Preset, Profile, Root, Settings, Value,
};
