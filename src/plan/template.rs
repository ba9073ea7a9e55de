//! Divides a plan's mounts between a template, which is built once, and each sandbox that starts from a copy of it.
//!
//! The template has every mount that no command can change. The sandbox covers it with its private file systems, and moves
//! what lies below those up onto them.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::mount::{
    Action, Dest, EMPTY_DIR, EMPTY_FILE, Expect, Mount, NO_DEVICES, NO_EXEC, NO_SUID, QUEUES,
    Source, c_path,
};
use super::mounts::skeleton;
use super::needs::Export;
use crate::host::{Meta, PathMap, parent, rest_below};

/// Where a template has what a launch otherwise finds in its staging tmpfs. Each sandbox covers it with its own devpts.
pub(crate) const STAGING: &CStr = c"/dev/pts";

fn as_path(path: &CStr) -> &Path {
    OsStr::from_bytes(path.to_bytes()).as_ref()
}

fn makes_mount(step: &Mount) -> bool {
    !matches!(
        step.action,
        Action::Dir { .. } | Action::File { .. } | Action::Symlink { .. } | Action::Seal
    )
}

/// The template's steps, or None if these mounts cannot be divided. `host_proc` is the host's `/proc`.
pub(crate) fn shared_mounts(mounts: &[Mount], host_proc: &Meta) -> Option<Vec<Mount>> {
    let is_private_at = |path: &CStr| {
        mounts
            .iter()
            .any(|step| step.is_private && *step.dest.path == *path)
    };
    if !is_private_at(c"/proc") || !is_private_at(STAGING) || is_private_at(c"/") {
        return None;
    }
    let mut shared = Vec::new();
    for step in mounts {
        let path = as_path(&step.dest.path);
        let at = |action| Mount::new(step.dest.clone(), action);
        if step.is_proc {
            // A child writes its id maps there, and the kernel mounts a new proc only where a whole one shows.
            let expect = Expect::Inode {
                device: host_proc.device,
                inode: host_proc.inode,
            };
            let source = Source {
                path: c"/proc".into(),
                expect,
            };
            shared.push(at(Action::Bind {
                source,
                flags: NO_SUID | NO_DEVICES | NO_EXEC,
            }));
        } else if *step.dest.path == *STAGING {
            let entry = |name| Dest::created(&path.join(as_path(name)));
            shared.extend([
                at(skeleton()),
                Mount::new(entry(EMPTY_DIR), Action::Dir { mode: 0o555 }),
                Mount::new(entry(QUEUES), Action::Dir { mode: 0o555 }),
                Mount::new(
                    entry(EMPTY_FILE),
                    Action::File {
                        mode: 0o444,
                        content: Vec::new(),
                    },
                ),
                Mount::new(Dest::existing(path), Action::Seal),
            ]);
        } else if path.starts_with(as_path(STAGING)) {
            return None;
        } else if path.starts_with("/proc") {
            matches!(step.action, Action::Mask { .. } | Action::Rebind { .. }).then_some(())?;
        } else if step.is_private && !mounts.iter().any(|other| is_below(other, path)) {
            shared.extend(
                step.dest
                    .create
                    .as_ref()
                    .map(|_| at(Action::Dir { mode: 0o555 })),
            );
        } else {
            shared.push(Mount {
                rights: 0,
                export: false,
                ..step.clone()
            });
        }
    }
    Some(shared)
}

fn is_below(step: &Mount, dir: &Path) -> bool {
    rest_below(as_path(&step.dest.path), dir).is_some_and(|rest| !rest.as_os_str().is_empty())
}

/// The mounts of each sandbox that starts from one template.
pub(crate) struct PrivateMounts {
    steps: Vec<Mount>,
    exports: Vec<Export>,
}

impl PrivateMounts {
    /// `mounts` has every export, and `exports` says what each is for.
    pub(crate) fn new(mounts: &[Mount], exports: Vec<Export>) -> Self {
        Self {
            steps: private_mounts(mounts),
            exports,
        }
    }

    pub(super) fn with_exports(&self, wanted: &[Export]) -> (Vec<Mount>, Vec<Export>) {
        let (mut steps, mut exports) = (self.steps.clone(), self.exports.clone());
        for (step, export) in steps.iter_mut().filter(|step| step.export).zip(&exports) {
            step.export = wanted.contains(export);
        }
        exports.retain(|export| wanted.contains(export));
        (steps, exports)
    }
}

/// The steps that turn a copy of the template into the tree that `mounts` would build.
fn private_mounts(mounts: &[Mount]) -> Vec<Mount> {
    let (mut private, mut is_private_at) = (Vec::new(), PathMap::default());
    // The outermost private file system that the steps are in, and whether the template's mount there has been kept.
    let mut covered: Option<(&Path, usize, bool)> = None;
    for step in mounts.iter().filter(|step| step.action != Action::Seal) {
        let path = as_path(&step.dest.path);
        let above = parent(path).and_then(|dir| is_private_at.nearest(dir));
        let lies_on_private = above.is_some_and(|(_, is_private)| *is_private);
        if makes_mount(step) {
            is_private_at.insert(path.into(), step.is_private);
        }
        let existing = || Dest {
            path: step.dest.path.clone(),
            create: None,
        };
        if step.is_private && !lies_on_private {
            if covered.is_none_or(|(dir, ..)| rest_below(path, dir).is_none()) {
                covered = Some((path, private.len(), false));
            }
            private.push(Mount {
                dest: existing(),
                ..step.clone()
            });
        } else if lies_on_private
            && (step.is_private || !makes_mount(step) || path.starts_with("/proc"))
        {
            private.push(step.clone());
        } else if lies_on_private && let Some((dir, index, is_kept)) = &mut covered {
            if !std::mem::replace(is_kept, true) {
                private.insert(*index, Mount::new(Dest::existing(dir), Action::KeepCovered));
            }
            let path = c_path(rest_below(path, dir).unwrap_or(path));
            private.push(Mount {
                action: Action::FromCovered { path },
                ..step.clone()
            });
        } else if step.rights != 0 {
            private.push(Mount {
                optional: step.optional,
                rights: step.rights,
                ..Mount::new(existing(), Action::InTemplate)
            });
        }
    }
    private
}
