//! Decides whether the policy denies a use of a path that would have worked outside.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use nix::unistd::AccessFlags;

use crate::api::outcome::{DeniedAccess, DeniedPath};
use crate::backend::Backend;
use crate::host::{Host, Snapshot, parent};
use crate::plan::seccomp::file_calls::Use;
use crate::policy::view::Kind;
use crate::policy::{Access, Policy};
use crate::report::remedies::{Remedies, Remedy};

/// When the paths that are remembered take this many bytes, all are forgotten.
const MAX_REMEMBERED_BYTES: usize = 2 << 20;
const ENTRY_BYTES: usize = 128;
/// Programs look there by habit, and no setting shows the host's.
const SYSTEM_DIRECTORIES: [&str; 4] = ["/proc", "/sys", "/dev", "/run/user"];

pub(super) struct Verdicts<'a> {
    policy: &'a Policy,
    files: Snapshot,
    known: HashMap<(OsString, Use), Option<DeniedPath>>,
    known_bytes: usize,
}

impl<'a> Verdicts<'a> {
    pub(super) fn new(policy: &'a Policy) -> Self {
        Self {
            policy,
            files: Host::now().files,
            known: HashMap::new(),
            known_bytes: 0,
        }
    }

    pub(super) fn denial(&mut self, path: PathBuf, used: Use, pid: u32) -> Option<&DeniedPath> {
        if self.known_bytes > MAX_REMEMBERED_BYTES {
            *self = Self::new(self.policy);
        }
        let key = (path.into_os_string(), used);
        if !self.known.contains_key(&key) {
            self.known_bytes += key.0.len() + ENTRY_BYTES;
            let verdict = self.decide(key.0.as_ref(), used, pid);
            self.known.insert(key.clone(), verdict);
        }
        self.known.get(&key)?.as_ref()
    }

    fn decide(&self, path: &Path, used: Use, pid: u32) -> Option<DeniedPath> {
        let (policy, files) = (self.policy, &self.files);
        // Python caches its byte code wherever it can, and does as well without.
        if SYSTEM_DIRECTORIES.iter().any(|dir| path.starts_with(dir))
            || path.iter().any(|name| name == "__pycache__")
        {
            return None;
        }
        let inside = policy.view.lookup(files, path);
        let (_, node) = policy.view.nodes.nearest(&inside.path)?;
        let is_shown = inside.meta().is_some() && !matches!(node.kind, Kind::Mask { .. });
        let is_private = node.kind == Kind::Private { writable: true };
        if (used == Use::Read && is_shown)
            || (used != Use::Read && (is_private || node.changes_host()))
        {
            return None;
        }
        let remedies = Remedies {
            policy,
            backend: &Backend::Namespaces,
            environment: &policy.environment,
        };
        let (access, remedy) = if used == Use::Read {
            // The command may have made a file of its own where the host has one.
            let is_made = || {
                is_private
                    && Path::new(&format!("/proc/{pid}/root"))
                        .join(path.strip_prefix("/").unwrap_or(path))
                        .exists()
            };
            (
                DeniedAccess::Read,
                remedies.for_read(files, path).filter(|_| !is_made())?,
            )
        } else if self.could_write_outside(path, used)
            && policy.explain_by_view(files, path).access != Access::Writable
        {
            (
                DeniedAccess::Write,
                remedies
                    .for_write(files, path)
                    .or_else(|| remedies.for_closed(files, path))?,
            )
        } else {
            return None;
        };
        let path: PathBuf = if path.iter().any(|name| name == "..") {
            inside.path
        } else {
            path.components().collect()
        };
        Some(DeniedPath {
            path: path.to_string_lossy().into_owned().into(),
            access,
            allow: Remedy::flag(&remedy),
        })
    }

    fn could_write_outside(&self, path: &Path, used: Use) -> bool {
        let lookup = self.files.lookup(
            &self
                .policy
                .view
                .host_path(&path.components().collect::<PathBuf>()),
        );
        let is_writable = |path: &Path| self.files.access(path, AccessFlags::W_OK).is_ok();
        let can_change_entry = || parent(&lookup.path).is_some_and(is_writable);
        match (used, lookup.meta()) {
            (Use::Create | Use::Replace, None) | (Use::Remove, Some(_)) => can_change_entry(),
            (Use::Change | Use::Replace, Some(_)) => is_writable(&lookup.path),
            _ => false,
        }
    }
}
