//! Turns a policy's view into the steps that build it.

use std::collections::HashSet;
use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use landlock::BitFlags;

use super::backing_dirs::{Backing, BackingDirs, DraftDirs, HostDir, OverlayDirs, SharedOverlay};
use super::landlock::{CONNECT, REARRANGE, WRITE};
use super::mount::{
    Action, Dest, Expect, Mount, NO_DEVICES, NO_EXEC, NO_SUID, READ_ONLY, Source, c_path,
};
use super::needs::{Export, Needs, Proc};
use crate::error::{Error, Result};
use crate::host::{FileKind, Meta, ancestors, kernel, parent};
use crate::policy::Policy;
use crate::policy::origin::Origin;
use crate::policy::view::{Kind, Mode, Node};

const ALWAYS: u64 = NO_SUID | NO_DEVICES;
/// Where `/proc` lets its owner change the machine.
const MACHINE_CONTROLS: &[&str] = &["sys", "sysrq-trigger", "irq", "bus"];

struct MountList<'a> {
    policy: &'a Policy,
    backing_dirs: &'a BackingDirs,
    needs: &'a Needs,
    /// The Landlock rights that the ruleset restricts; no others may be granted.
    handled: u64,
    mounts: Vec<Mount>,
    exports: Vec<Export>,
    made_dirs: HashSet<&'a Path>,
    /// The shared overlay's empty caches, and the mount points in them.
    empty_in_overlay: Vec<CString>,
}

pub(super) fn of(
    policy: &Policy,
    backing_dirs: &BackingDirs,
    needs: &Needs,
    handled: u64,
) -> Result<(Vec<Mount>, Vec<Export>)> {
    let mut list = MountList {
        policy,
        backing_dirs,
        needs,
        handled,
        mounts: Vec::new(),
        exports: Vec::new(),
        made_dirs: HashSet::new(),
        empty_in_overlay: Vec::new(),
    };
    for (path, node) in policy.view.nodes.iter() {
        list.add(path, node);
        if node.kind == Kind::Proc && needs.proc == Proc::Whole {
            list.cover_machine_controls(path)
                .map_err(Error::during("list /proc"))?;
        }
    }
    for (path, content) in &needs.files {
        list.mounts.push(Mount::new(
            Dest::created(path.as_ref()),
            Action::File {
                mode: 0o644,
                content: content.clone(),
            },
        ));
    }
    for (path, _) in policy
        .view
        .nodes
        .iter()
        .filter(|(_, node)| node.kind == Kind::Private { writable: false })
    {
        list.mounts
            .push(Mount::new(Dest::existing(path), Action::Seal));
    }
    if let Some(overlay) = &backing_dirs.shared_overlay {
        list.mounts
            .insert(0, shared_overlay_step(overlay, list.empty_in_overlay));
    }
    if let Some(draft) = &backing_dirs.draft {
        through_draft(&mut list.mounts, draft);
    }
    Ok((list.mounts, list.exports))
}

fn through_draft(mounts: &mut Vec<Mount>, DraftDirs { lower, overlay }: &DraftDirs) {
    let is_in_draft =
        |path: &CStr| Path::new(std::ffi::OsStr::from_bytes(path.to_bytes())).starts_with(&lower.0);
    let top = c_path(&lower.0);
    for step in mounts.iter_mut() {
        if let Action::Bind { source, .. } = &mut step.action
            && is_in_draft(&source.path)
        {
            source.expect = Expect::NoSymlink;
        }
        // An earlier run may have deleted what the host has there.
        step.optional |= is_in_draft(&step.dest.path) && step.dest.path != top;
    }
    let action = Action::Draft {
        lower: found(lower),
        upper: found(&overlay.upper),
        work: found(&overlay.work),
    };
    mounts.insert(0, Mount::new(Dest::existing(&lower.0), action));
}

fn fresh(kind: &'static CStr, options: &[(&'static CStr, &str)], flags: u64) -> Action {
    let options = options
        .iter()
        .map(|(key, value)| (*key, CString::new(*value).ok()))
        .collect();
    Action::Fresh {
        kind,
        options,
        flags,
    }
}

/// A tmpfs that only holds mount points, and is sealed afterwards.
pub(super) fn skeleton() -> Action {
    fresh(c"tmpfs", &[(c"mode", "755")], ALWAYS)
}

fn scratch(megabytes: u64, is_personal: bool) -> Action {
    let mode = if is_personal { "700" } else { "1777" };
    fresh(
        c"tmpfs",
        &[(c"mode", mode), (c"size", &format!("{megabytes}m"))],
        ALWAYS,
    )
}

fn terminals() -> Action {
    fresh(
        c"devpts",
        &[(c"mode", "620"), (c"ptmxmode", "666")],
        NO_SUID | NO_EXEC,
    )
}

/// What nearly every plan makes, for `/dev`, `/run/user` and HOME, `/tmp` and `/dev/shm`, the runtime directory and
/// `/dev/pts`. A wrong guess costs only time.
pub(crate) fn usual_file_systems(tmp_mb: u64) -> Vec<Action> {
    let shared = || scratch(tmp_mb, false);
    vec![
        skeleton(),
        skeleton(),
        skeleton(),
        shared(),
        shared(),
        scratch(tmp_mb, true),
        terminals(),
    ]
}

fn source(path: &Path, meta: &Meta) -> Source {
    let by_inode = Expect::Inode {
        device: meta.device,
        inode: meta.inode,
    };
    Source {
        path: c_path(path),
        expect: if meta.kind == FileKind::Regular {
            Expect::RegularFile
        } else {
            by_inode
        },
    }
}

fn found((path, meta): &HostDir) -> Source {
    source(path, meta)
}

fn from_backing(node: &Node, backing: &Backing) -> Action {
    match (backing, &node.kind) {
        (Backing::InSharedOverlay(path), _) => Action::FromSharedOverlay { path: c_path(path) },
        (
            Backing::Overlay(OverlayDirs { upper, work }),
            Kind::Host {
                source: lower,
                meta,
                ..
            },
        ) => Action::Cache {
            lower: source(lower, meta),
            upper: found(upper),
            work: found(work),
            flags: ALWAYS,
        },
        (Backing::Plain(shown), Kind::Mask { .. }) => Action::Bind {
            source: found(shown),
            flags: ALWAYS | READ_ONLY,
        },
        (Backing::Plain(shown) | Backing::Overlay(OverlayDirs { upper: shown, .. }), _) => {
            Action::Bind {
                source: found(shown),
                flags: ALWAYS,
            }
        }
    }
}

fn shared_overlay_step(SharedOverlay { home, dirs }: &SharedOverlay, empty: Vec<CString>) -> Mount {
    let (home, upper, work) = (
        home.as_ref().map(found),
        found(&dirs.upper),
        found(&dirs.work),
    );
    Mount::new(
        Dest::existing("/".as_ref()),
        Action::SharedOverlay {
            home,
            empty,
            upper,
            work,
            flags: ALWAYS,
        },
    )
}

fn read_only_flag() -> u64 {
    #[cfg(bellglass_test_hooks)]
    if std::env::var_os("BELLGLASS_TEST_WRITABLE_MOUNTS").is_some() {
        return 0;
    }
    READ_ONLY
}

impl<'a> MountList<'a> {
    fn add(&mut self, path: &'a Path, node: &'a Node) {
        let above = self.policy.view.above(path);
        self.empty_in_overlay
            .extend(self.empty_cache_in_overlay(path).map(c_path));
        // Made beforehand, since making it through the overlay would write to the disk.
        let overlay_point = above.and_then(|(dir, _)| self.mount_point_in_overlay(dir, path, node));
        let dest = match above {
            _ if overlay_point.is_some() => {
                self.empty_in_overlay.extend(overlay_point);
                Dest::existing(path)
            }
            Some((dir, above)) if above.is_made_directory() => {
                self.make_directories(dir, path);
                Dest::created(path)
            }
            _ => Dest::existing(path),
        };
        let export = match node.kind {
            Kind::Proc if self.needs.proc != Proc::Empty => Some(Export::Proc),
            Kind::Terminals => Some(Export::Terminals),
            Kind::Private { writable: true } if node.origin != Origin::Cache => Some(Export::Tmpfs),
            _ => None,
        };
        let export = export.filter(|export| self.needs.exports.contains(export));
        self.exports.extend(export);
        // An entry that vanished was simply scanned too early. What the launch cannot reach, no command can, unless
        // a command may change the permissions.
        let optional = match (&node.kind, node.origin) {
            (Kind::Host { .. }, Origin::Home | Origin::Rebuilt) => true,
            (Kind::Mask { .. } | Kind::File { .. }, _) if dest.create.is_none() => {
                !above.is_some_and(|(_, above)| above.changes_host())
            }
            _ => false,
        };
        let action = self
            .backing_dirs
            .get(path)
            .map_or_else(|| self.action(node), |backing| from_backing(node, backing));
        let action = match action {
            Action::File { content, .. } if dest.create.is_none() => Action::Cover { content },
            action => action,
        };
        let rights = self.rights(path, node);
        self.mounts.push(Mount {
            optional,
            rights,
            is_proc: node.kind == Kind::Proc && self.needs.proc != Proc::Empty,
            export: export.is_some(),
            is_private: matches!(
                node.kind,
                Kind::Proc | Kind::Terminals | Kind::Private { writable: true }
            ),
            ..Mount::new(dest, action)
        });
    }

    /// Where the empty cache at `place` is in the shared overlay.
    fn empty_cache_in_overlay(&self, place: &Path) -> Option<&'a Path> {
        let Backing::InSharedOverlay(in_overlay) = self.backing_dirs.get(place)? else {
            return None;
        };
        self.policy
            .view
            .nodes
            .get(place)?
            .is_made_directory()
            .then_some(in_overlay)
    }

    fn mount_point_in_overlay(&self, cache: &Path, path: &Path, node: &Node) -> Option<CString> {
        let is_dir = matches!(node.kind, Kind::Host { meta, .. } if meta.is_dir());
        if !is_dir || parent(path) != Some(cache) {
            return None;
        }
        let name = path.file_name()?;
        Some(c_path(&self.empty_cache_in_overlay(cache)?.join(name)))
    }

    /// Makes the directories between the tmpfs at `base` and `path`.
    fn make_directories(&mut self, base: &Path, path: &'a Path) {
        let between = ancestors(path)
            .skip(1)
            .take_while(|dir| dir.as_os_str().len() > base.as_os_str().len());
        let missing: Vec<_> = between
            .take_while(|dir| self.made_dirs.insert(dir))
            .collect();
        self.mounts.extend(
            missing
                .into_iter()
                .rev()
                .map(|dir| Mount::new(Dest::created(dir), Action::Dir { mode: 0o755 })),
        );
    }

    fn action(&self, node: &Node) -> Action {
        match &node.kind {
            Kind::Host {
                source: path,
                meta,
                mode,
            } => {
                let flags = match mode {
                    Mode::Writable => ALWAYS,
                    Mode::ReadOnly | Mode::Cache => ALWAYS | read_only_flag(),
                    // A device is written through a read-only mount as well, but its owner cannot chmod it.
                    Mode::Device if meta.owner == self.policy.caller_uid => NO_SUID | READ_ONLY,
                    Mode::Device => NO_SUID,
                };
                Action::Bind {
                    source: source(path, meta),
                    flags,
                }
            }
            Kind::Private { writable: false } => skeleton(),
            Kind::Private { writable: true } => scratch(
                self.needs.tmp_mb,
                node.origin == Origin::Home || node.origin == Origin::RuntimeDir,
            ),
            Kind::Proc => match self.needs.proc {
                Proc::Whole => fresh(c"proc", &[], self.proc_flags()),
                Proc::ProcessesOnly => fresh(c"proc", &[(c"subset", "pid")], self.proc_flags()),
                Proc::Empty => Action::Mask { is_dir: true },
            },
            Kind::Terminals => terminals(),
            Kind::Mask { is_dir } => Action::Mask { is_dir: *is_dir },
            Kind::Dir => Action::Dir { mode: 0o755 },
            Kind::File { content } => Action::File {
                mode: 0o644,
                content: content.clone(),
            },
            Kind::Link { target } => Action::Symlink {
                target: c_path(target),
            },
        }
    }

    /// Root owns the machine's files in `/proc`, some of which show below each process, and could chmod them for everyone.
    fn proc_flags(&self) -> u64 {
        ALWAYS
            | NO_EXEC
            | if self.policy.protection.is_machine_root {
                READ_ONLY
            } else {
                0
            }
    }

    fn rights(&self, path: &Path, node: &Node) -> u64 {
        let rights = match &node.kind {
            Kind::Host {
                mode: Mode::Writable,
                meta,
                ..
            } if meta.is_dir() => WRITE | REARRANGE | CONNECT,
            Kind::Host {
                mode: Mode::Writable,
                ..
            } => WRITE | CONNECT,
            Kind::Host {
                mode: Mode::Device, ..
            }
            | Kind::Terminals => WRITE,
            Kind::Proc if self.needs.proc != Proc::Empty => WRITE,
            Kind::Host { .. } if node.origin.opens_sockets() && parent(path).is_some() => CONNECT,
            Kind::Private { writable: true }
            | Kind::Host {
                mode: Mode::Cache, ..
            } => WRITE | REARRANGE,
            _ => BitFlags::EMPTY,
        };
        rights.bits() & self.handled
    }

    fn cover_machine_controls(&mut self, proc: &Path) -> std::io::Result<()> {
        let protection = &self.policy.protection;
        let mut cover = |name: &Path, action| {
            self.mounts.push(Mount {
                optional: true,
                ..Mount::new(Dest::existing(&proc.join(name)), action)
            });
        };
        if protection.is_machine_root {
            // Root could read the private ones as their owner.
            for (name, kind, _) in kernel::machine_wide_proc_entries()?
                .iter()
                .filter(|(_, _, is_public)| !is_public)
            {
                cover(
                    name.as_ref(),
                    Action::Mask {
                        is_dir: kind.is_dir(),
                    },
                );
            }
        } else if !protection.nested_userns {
            // A sandbox inside gets a /proc only while no part of this one is covered.
            MACHINE_CONTROLS
                .iter()
                .for_each(|name| cover(name.as_ref(), Action::Rebind { flags: READ_ONLY }));
        }
        Ok(())
    }
}
