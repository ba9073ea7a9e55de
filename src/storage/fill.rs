//! Makes the directories and files that a policy's caches and stand-ins need.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use nix::sys::statfs::{NFS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC, TMPFS_MAGIC, statfs};

use super::state_dir::make_directories;
use crate::host::{Host, Snapshot, ancestors, joined, kernel, parent, rest_below};
use crate::plan::backing_dirs::{Backing, Found, Pool, Writes};
use crate::policy::Policy;
use crate::policy::git::{StandIn, StandInKind};
use crate::policy::view::{Kind, Node, Rule, View};

/// A larger stand-in is a hole, which takes no time to write.
const MAX_WRITTEN_BYTES: u32 = 1 << 16;

pub(crate) fn fill(dir: &Path, policy: &mut Policy, host: &Host, may_pool: bool) -> io::Result<()> {
    let Policy {
        view,
        stand_ins,
        backing_dirs,
        ..
    } = policy;
    let (can_overlay, mut pools_home) = (can_hold_overlay(dir), false);
    let home = host
        .caller
        .path_var("HOME")
        .map(|home| host.files.lookup(home));
    let home = home.and_then(|home| Some((home.path.clone(), home.meta()?)));
    for (number, (place, node)) in view
        .nodes
        .iter()
        .filter(|(_, node)| node.rule == Rule::Cache)
        .enumerate()
    {
        let own = dir.join(number.to_string());
        let pooled = match &node.kind {
            _ if !(may_pool && can_overlay) => None,
            Kind::Host { source, .. } => home
                .as_ref()
                .and_then(|(home, _)| way_from(home, source, host)),
            // The store's name is new, so nothing in HOME has it.
            _ => dir
                .with_extension(number.to_string())
                .file_name()
                .map(PathBuf::from),
        };
        pools_home |= pooled.is_some() && !node.is_made_directory();
        let backing = pooled.map_or_else(
            || alone(own, view, (place, node), can_overlay),
            |path| Ok(Backing::Pooled(path)),
        );
        backing_dirs.items.insert(place.into(), backing?);
    }
    if backing_dirs
        .items
        .iter()
        .any(|(_, backing)| matches!(backing, Backing::Pooled(_)))
    {
        backing_dirs.pool = Some(Pool {
            home: home.filter(|_| pools_home),
            writes: make_writes(dir.join("pool"))?,
        });
    }
    for (number, (place, stand_ins)) in stand_ins.iter().enumerate() {
        let shown = dir.join(format!("{number}.mask"));
        // Links come last, so that no other entry is made through one.
        let is_link = |stand_in: &&StandIn| matches!(stand_in.kind, StandInKind::Link(_));
        let (links, others): (Vec<_>, Vec<_>) = stand_ins.iter().partition(is_link);
        for stand_in in others.into_iter().chain(links) {
            make_stand_in(&joined(&shown, &stand_in.rest), &stand_in.kind)?;
        }
        backing_dirs
            .items
            .insert(place.into(), Backing::Plain(found(shown)?));
    }
    Ok(())
}

fn can_hold_overlay(dir: &Path) -> bool {
    statfs(dir).is_ok_and(|status| match status.filesystem_type() {
        // An older tmpfs cannot hold the marks that an overlay needs to remove a directory.
        TMPFS_MAGIC => kernel::is_at_least(&kernel::release(), (6, 6)),
        kind => ![NFS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC].contains(&kind),
    })
}

/// The path of `cache` in `home`, if an overlay on `home` could copy up each directory on the way.
fn way_from(home: &Path, cache: &Path, host: &Host) -> Option<PathBuf> {
    let rest = rest_below(cache, home)?;
    let ids = (host.caller.uid, host.caller.gid);
    let is_own = |dir: &Path| {
        dir.symlink_metadata()
            .is_ok_and(|status| (status.uid(), status.gid()) == ids)
    };
    ancestors(cache)
        .take_while(|dir| *dir != home)
        .all(is_own)
        .then(|| rest.into())
}

/// For a cache that is not in the pool.
fn alone(
    dir: PathBuf,
    view: &View,
    (place, node): (&Path, &Node),
    can_overlay: bool,
) -> io::Result<Backing> {
    make_directories(&dir)?;
    if node.is_made_directory() {
        return found(dir).map(Backing::Plain);
    }
    // If the cache turns out to start empty, the mounts in it still need somewhere to stand.
    for (path, below) in view.nodes.below(place) {
        let is_direct = view.above(path).is_some_and(|(above, _)| above == place);
        let Some(point) = rest_below(path, place)
            .filter(|_| is_direct)
            .map(|rest| dir.join(rest))
        else {
            continue;
        };
        match &below.kind {
            Kind::Mask { .. } => {}
            Kind::Host { meta, .. } if !meta.is_dir() => drop(create_file(&point)?),
            _ => make_directories(&point)?,
        }
    }
    if can_overlay {
        make_writes(dir).map(Backing::Overlay)
    } else {
        found(dir).map(Backing::Plain)
    }
}

fn make_writes(upper: PathBuf) -> io::Result<Writes> {
    let work = upper.with_extension("work");
    [&upper, &work]
        .into_iter()
        .try_for_each(|dir| make_directories(dir))?;
    Ok(Writes {
        upper: found(upper)?,
        work: found(work)?,
    })
}

fn found(path: PathBuf) -> io::Result<Found> {
    let lookup = Snapshot::default().lookup_from(
        parent(&path).unwrap_or(&path),
        path.file_name().unwrap_or_default().as_ref(),
    );
    Ok((path, lookup.found()?))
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
            make_directories(parent(path).unwrap_or(path)).and_then(|()| symlink(target, path))
        }
        StandInKind::Submodule => make_directories(path),
    }
}
