//! Makes the directories and files that are mounted as a policy's private caches and git stand-ins.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use crate::host::state_dirs::{can_copy_up, supports_overlay_upper};
use crate::host::{Host, Snapshot, joined, parent, rest_below};
use crate::plan::backing_dirs::{Backing, BackingDirs, HostDir, OverlayDirs, SharedOverlay};
use crate::policy::Policy;
use crate::policy::git::{StandIn, StandInKind};
use crate::policy::origin::Origin;
use crate::policy::view::{Kind, Node, View};

/// Past this size a stand-in is sparse, which takes no time to write.
const MAX_WRITTEN_BYTES: u32 = 1 << 16;

/// Fills the empty directory `dir`. Unless `may_share_overlay`, each cache gets an overlay of its own.
pub(super) fn fill(
    dir: &Path,
    policy: &Policy,
    host: &Host,
    may_share_overlay: bool,
    persistent: Option<&Path>,
) -> io::Result<BackingDirs> {
    let mut backing_dirs = make_caches(dir, &policy.view, host, may_share_overlay, persistent)?;
    for (number, (mount_point, stand_ins)) in policy.stand_ins.iter().enumerate() {
        let root = dir.join(format!("{number}.mask"));
        // Symlinks come last, so that no other entry is made through one.
        let is_link = |stand_in: &&StandIn| matches!(stand_in.kind, StandInKind::Link(_));
        let (links, others): (Vec<_>, Vec<_>) = stand_ins.iter().partition(is_link);
        for stand_in in others.into_iter().chain(links) {
            make_stand_in(&joined(&root, &stand_in.rest), &stand_in.kind)?;
        }
        backing_dirs
            .items
            .insert(mount_point.into(), Backing::Plain(identify(root)?));
    }
    Ok(backing_dirs)
}

fn make_caches(
    dir: &Path,
    view: &View,
    host: &Host,
    may_share_overlay: bool,
    persistent: Option<&Path>,
) -> io::Result<BackingDirs> {
    let can_overlay = supports_overlay_upper(dir);
    let home = home_dir(host);
    let mut backing_dirs = BackingDirs::default();
    let (mut needs_shared_overlay, mut needs_home) = (false, false);
    let caches = view
        .nodes
        .iter()
        .filter(|(_, node)| node.origin == Origin::Cache);
    for (number, (mount_point, node)) in caches.enumerate() {
        // What would have to be made in an empty cache could meet what an earlier command left there.
        let can_last = !(node.is_made_directory()
            && view.nodes.below(mount_point).next().is_some())
            && mount_point != Path::new("/var/tmp");
        if let Some(persistent) = persistent.filter(|_| can_last) {
            let backing = persistent_cache(
                &persistent.join(super::lasting::project_name(mount_point)),
                node,
            )?;
            backing_dirs.items.insert(mount_point.into(), backing);
            continue;
        }
        let name = number.to_string();
        let shared_path = if !(may_share_overlay && can_overlay) {
            None
        } else if let Kind::Host { source, .. } = &node.kind {
            home.as_ref()
                .and_then(|(home, _)| path_in_home(source, home, host))
        } else {
            // An empty cache needs a name that nothing in HOME has, and the name of `dir` is new.
            dir.with_extension(&name).file_name().map(PathBuf::from)
        };
        let backing = match shared_path {
            Some(path) => {
                needs_shared_overlay = true;
                needs_home |= !node.is_made_directory();
                Backing::InSharedOverlay(path)
            }
            None => make_separate_cache(dir.join(name), view, mount_point, node, can_overlay)?,
        };
        backing_dirs.items.insert(mount_point.into(), backing);
    }
    if needs_shared_overlay {
        backing_dirs.shared_overlay = Some(SharedOverlay {
            home: if needs_home { home } else { None },
            dirs: make_overlay_dirs(dir.join("pool"))?,
        });
    }
    Ok(backing_dirs)
}

fn persistent_cache(dir: &Path, node: &Node) -> io::Result<Backing> {
    let [upper, work] = ["upper", "work"].map(|name| dir.join(name));
    // A volatile overlay marks it as not to be used again.
    super::lasting::remove(&work.join("work"))?;
    [&upper, &work]
        .into_iter()
        .try_for_each(|dir| make_directories(dir))?;
    // A command may have closed it.
    fs::set_permissions(&upper, fs::Permissions::from_mode(0o700))?;
    let (upper, work) = (identify(upper)?, identify(work)?);
    Ok(if node.is_made_directory() {
        Backing::Plain(upper)
    } else {
        Backing::Overlay(OverlayDirs { upper, work })
    })
}

fn home_dir(host: &Host) -> Option<HostDir> {
    let lookup = host.files.lookup(host.caller.path_var("HOME")?);
    let meta = lookup.meta()?;
    Some((lookup.path, meta))
}

/// The path of `cache` relative to `home`, if an overlay on `home` could write there.
fn path_in_home(cache: &Path, home: &Path, host: &Host) -> Option<PathBuf> {
    let relative = rest_below(cache, home)?;
    if can_copy_up(cache, home, &host.caller) {
        Some(relative.into())
    } else {
        None
    }
}

/// For a cache that is not in the shared overlay.
fn make_separate_cache(
    dir: PathBuf,
    view: &View,
    mount_point: &Path,
    node: &Node,
    can_overlay: bool,
) -> io::Result<Backing> {
    make_directories(&dir)?;
    if node.is_made_directory() {
        return identify(dir).map(Backing::Plain);
    }
    // If the overlay fails and the cache starts empty, the mounts in it still need mount points.
    for (path, below) in view.nodes.below(mount_point) {
        let is_child_mount = view
            .above(path)
            .is_some_and(|(above, _)| above == mount_point);
        if is_child_mount && let Some(relative) = rest_below(path, mount_point) {
            match &below.kind {
                Kind::Mask { .. } => {}
                Kind::Host { meta, .. } if !meta.is_dir() => {
                    drop(create_file(&dir.join(relative))?)
                }
                _ => make_directories(&dir.join(relative))?,
            }
        }
    }
    if can_overlay {
        make_overlay_dirs(dir).map(Backing::Overlay)
    } else {
        identify(dir).map(Backing::Plain)
    }
}

fn make_overlay_dirs(upper: PathBuf) -> io::Result<OverlayDirs> {
    let work = upper.with_extension("work");
    make_directories(&upper)?;
    make_directories(&work)?;
    Ok(OverlayDirs {
        upper: identify(upper)?,
        work: identify(work)?,
    })
}

/// For a directory that has just been made, and so is not in the launch's snapshot.
fn identify(path: PathBuf) -> io::Result<HostDir> {
    let lookup = Snapshot::default().lookup_from(
        parent(&path).unwrap_or(&path),
        path.file_name().unwrap_or_default().as_ref(),
    );
    Ok((path, lookup.found()?))
}

pub(super) fn make_directories(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn create_file(path: &Path) -> io::Result<File> {
    make_directories(parent(path).unwrap_or(path))?;
    File::create_new(path)
}

fn make_stand_in(path: &Path, kind: &StandInKind) -> io::Result<()> {
    match kind {
        StandInKind::File {
            size,
            modified,
            mode,
        } => {
            let mut file = create_file(path)?;
            // Blank lines are an empty file to nearly every reader of settings and keys.
            io::copy(
                &mut io::repeat(b'\n').take((*size).min(MAX_WRITTEN_BYTES).into()),
                &mut file,
            )?;
            file.set_len((*size).into())?;
            file.set_permissions(fs::Permissions::from_mode(*mode))?;
            file.set_modified(UNIX_EPOCH + *modified)
        }
        StandInKind::Link(target) => {
            make_directories(parent(path).unwrap_or(path))?;
            symlink(target, path)
        }
        StandInKind::Submodule => make_directories(path),
    }
}
