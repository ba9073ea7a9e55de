//! A finished policy. Nothing changes it after `Policy::resolve`.

use std::ffi::OsString;
use std::path::PathBuf;

use super::git;
use super::hidden::HiddenPaths;
use super::homes::Homes;
use super::protection::Protection;
use super::view::View;
use super::warning::{ToolWarning, Warning};
use crate::host::{Environment, PathMap};

/// Where variables find the files that are made for a sandbox. Without mounts they lie elsewhere.
pub(crate) const GENERATED_DIR: &str = "/dev/.bellglass";

#[derive(Debug)]
pub(crate) struct Policy {
    pub(crate) view: View,
    pub(crate) caller_uid: u32,
    /// Where commands start, as a path inside.
    pub(crate) workdir: PathBuf,
    pub(crate) environment: Environment,
    pub(crate) protection: Protection,
    pub(crate) warnings: Vec<Warning>,
    /// Given for a command that names such a program. With private caches they are among `warnings` instead.
    pub(crate) tool_warnings: Vec<ToolWarning>,
    /// The names and contents of the files in `GENERATED_DIR`.
    pub(crate) generated: Vec<(String, Vec<u8>)>,
    /// The caller's variables that were left out as secrets.
    pub(crate) stripped: Vec<OsString>,
    /// The sandbox has no way out to any network.
    pub(crate) is_offline: bool,
    pub(crate) denies_hosts: bool,
    pub(crate) git: git::ProtectedGit,
    /// By the place of each mask that covers tracked files: what git is to find there.
    pub(crate) stand_ins: PathMap<Vec<git::StandIn>>,
    pub(crate) homes: Homes,
    pub(crate) hidden: HiddenPaths,
    /// Real host paths that stay read-only.
    pub(crate) protected: PathMap<()>,
    /// The FUSE and network mounts that the command does not need, and so must not be waited for.
    pub(crate) unneeded_mounts: PathMap<()>,
}
