//! Safe wrappers for the system calls that nix lacks, by subject. None allocates unless it says so, so the cloned child
//! may call the rest. The modules that only the command line has change their whole process, and may allocate.

#![allow(unsafe_code)]

pub(crate) mod capabilities;
#[cfg(feature = "cli")]
pub(crate) mod exec;
pub(crate) mod fd;
#[cfg(feature = "cli")]
pub(crate) mod fork;
#[cfg(feature = "cli")]
pub(crate) mod inherited;
pub(crate) mod inotify;
pub(crate) mod mount;
pub(crate) mod namespace;
pub(crate) mod notify;
pub(crate) mod open;
pub(crate) mod poll;
pub(crate) mod probe;
pub(crate) mod process;
#[path = "../../init/protocol.rs"]
pub(crate) mod protocol;
pub(crate) mod restrict;
#[cfg(feature = "cli")]
pub(crate) mod signal;
pub(crate) mod socket;
pub(crate) mod spare_fd;
pub(crate) mod status;
pub(crate) mod terminal;
pub(crate) mod xattr;

pub(crate) use fd::by_descriptor;
