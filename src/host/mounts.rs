//! What the host's mount table tells: the other paths at which the same files are mounted, as WSL2, ostree and a
//! bind-mounted `/home` have them, and which mounts are read-only.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::entry::errno_of;
use super::path_map::{PathMap, joined, rest_below};
use super::remote::{RemoteMount, RemoteMounts};
use super::snapshot::Snapshot;
use super::unknown::Unknown;

const TABLE: &str = "/proc/thread-self/mountinfo";

/// A line of mountinfo.
#[derive(PartialEq)]
struct Mounted {
    device: Vec<u8>,
    /// What is mounted, as a path in its file system.
    root: PathBuf,
    point: PathBuf,
}

/// The caller's mounts, or none if no file system is mounted twice.
#[derive(Default, PartialEq)]
pub(crate) struct Aliases(Vec<Mounted>);

/// The kernel writes a space, a tab, a newline and a backslash as three octal digits.
fn unescaped(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|&byte| byte == b'\\');
    let mut bytes = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        bytes.push(
            digits
                .iter()
                .fold(0, |value: u8, digit| value << 3 | digit & 7),
        );
        bytes.extend(rest);
    }
    OsString::from_vec(bytes).into()
}

/// Even a table that is absent or closed is unknown, since the mounts are there all the same.
fn mount_table() -> Result<Vec<u8>, Unknown> {
    let mut table = Vec::with_capacity(16 << 10);
    File::open(TABLE)
        .and_then(|mut file| file.read_to_end(&mut table))
        .map_err(|cause| Unknown::new("read the mount table", TABLE, errno_of(cause)))?;
    Ok(table)
}

/// Tells whether anything has been mounted, unmounted or remounted since it was started.
pub(crate) struct MountWatch(File);

impl MountWatch {
    pub(crate) fn start() -> Option<Self> {
        File::open(TABLE).ok().map(Self)
    }

    pub(crate) fn saw_no_change(self) -> bool {
        !self.take_event()
    }

    /// Whether the table may have changed since the last call.
    pub(crate) fn take_event(&self) -> bool {
        poll(
            &mut [PollFd::new(self.0.as_fd(), PollFlags::POLLPRI)],
            PollTimeout::ZERO,
        ) != Ok(0)
    }
}

/// For each mount point, whether what is mounted there is read-only. Only `explain` needs this.
pub(crate) fn read_only_mounts(files: &Snapshot) -> PathMap<bool> {
    read_only_in(&files.known(mount_table()).unwrap_or_default())
}

fn read_only_in(table: &[u8]) -> PathMap<bool> {
    let mut mounts = PathMap::default();
    for line in table.split(|&byte| byte == b'\n') {
        let fields: Vec<_> = line.split(|&byte| byte == b' ').collect();
        let [_, _, _, _, point, mount_options, .., system_options] = fields[..] else {
            continue;
        };
        let point = unescaped(point);
        // A mount covers the earlier ones below it. The root may be listed late, and covers none.
        if point != Path::new("/") {
            let covered: Vec<_> = mounts
                .below(&point)
                .map(|(below, _)| below.to_owned())
                .collect();
            for below in &covered {
                mounts.remove(below);
            }
        }
        mounts.insert(
            point,
            mount_options.starts_with(b"ro") || system_options.starts_with(b"ro"),
        );
    }
    mounts
}

/// What a launch needs of the table, from one read of it.
pub(super) fn read_mounts() -> Result<(Aliases, RemoteMounts), Unknown> {
    let table = mount_table()?;
    Ok((Aliases::parse(&table), remote_in(&table)))
}

/// For a walk that is made outside a snapshot.
pub(crate) fn remote_mounts() -> Result<RemoteMounts, Unknown> {
    Ok(remote_in(&mount_table()?))
}

fn remote_in(table: &[u8]) -> RemoteMounts {
    let mut mounts = Vec::<RemoteMount>::new();
    for line in table.split(|&byte| byte == b'\n') {
        let mut fields = line.split(|&byte| byte == b' ');
        // The root covers no mount, and if its server fails then nothing runs at all.
        let (Some(device), Some(point @ [_, _, ..]), Some(kind)) =
            (fields.nth(2), fields.nth(1), fields.nth_back(2))
        else {
            continue;
        };
        if !mounts.is_empty() {
            // A mount covers the earlier ones at and below it.
            let point = unescaped(point);
            mounts.retain(|earlier| rest_below(earlier.point(), &point).is_none());
        }
        mounts.extend(RemoteMount::new(kind, device, || unescaped(point)));
    }
    RemoteMounts::new(mounts)
}

impl Aliases {
    fn parse(table: &[u8]) -> Self {
        let fields = |line| {
            let mut fields = <[u8]>::split(line, |&byte| byte == b' ').skip(2);
            Some([fields.next()?, fields.next()?, fields.next()?])
        };
        let lines: Vec<[&[u8]; 3]> = table
            .split(|&byte| byte == b'\n')
            .filter_map(fields)
            .collect();
        let mut devices = HashSet::new();
        if lines.iter().all(|[device, ..]| devices.insert(device)) {
            return Self::default();
        }
        let mounted = |[device, root, point]: &[&[u8]; 3]| Mounted {
            device: device.to_vec(),
            root: unescaped(root),
            point: unescaped(point),
        };
        Self(lines.iter().map(mounted).collect())
    }

    /// The other mounts of the file system that holds the real path `path`, and its path in that file system.
    fn siblings(&self, path: &Path) -> Option<(impl Iterator<Item = &Mounted>, PathBuf)> {
        // Of several mounts at one place, the last is on top.
        let containing = self
            .0
            .iter()
            .filter(|mount| rest_below(path, &mount.point).is_some())
            .max_by_key(|mount| mount.point.as_os_str().len())?;
        let siblings = self.0.iter().filter(move |mount| {
            mount.device == containing.device && !std::ptr::eq(*mount, containing)
        });
        Some((
            siblings,
            joined(&containing.root, rest_below(path, &containing.point)?),
        ))
    }

    /// The other real paths of the very file or directory at `path`.
    pub(crate) fn of(&self, files: &Snapshot, path: &Path) -> Vec<PathBuf> {
        let Some((siblings, inner)) = self.siblings(path) else {
            return Vec::new();
        };
        let candidates = siblings
            .filter_map(|mount| Some(joined(&mount.point, rest_below(&inner, &mount.root)?)));
        candidates
            .filter(|alias| alias != path && is_same(files, alias, path))
            .collect()
    }

    /// The places elsewhere at which something below the directory `dir` is mounted.
    pub(crate) fn of_parts(&self, files: &Snapshot, dir: &Path) -> Vec<PathBuf> {
        let Some((siblings, inner)) = self.siblings(dir) else {
            return Vec::new();
        };
        let is_part = |mount: &&Mounted| {
            rest_below(&mount.point, dir).is_none()
                && rest_below(&mount.root, &inner)
                    .is_some_and(|rest| is_same(files, &mount.point, &joined(dir, rest)))
        };
        siblings
            .filter(is_part)
            .map(|mount| mount.point.clone())
            .collect()
    }
}

/// Compares inodes, because a later mount may cover one that the table lists.
fn is_same(files: &Snapshot, left: &Path, right: &Path) -> bool {
    let identity = |path| {
        files
            .lookup(path)
            .meta()
            .map(|meta| (meta.device, meta.inode))
    };
    identity(left).is_some_and(|left| Some(left) == identity(right))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_found_in_its_file_system() {
        let aliases =
            Aliases::parse(b"1 0 8:1 / / rw\n2 1 8:2 /my\\040homes /home rw\n3 1 8:2 / /data rw\n");
        let (siblings, inner) = aliases.siblings("/home/ann".as_ref()).unwrap();
        assert_eq!(inner, Path::new("/my homes/ann"));
        assert_eq!(
            siblings
                .map(|mount| mount.point.clone())
                .collect::<Vec<_>>(),
            [Path::new("/data")]
        );
        assert!(
            Aliases::parse(b"1 0 8:1 / / rw\n2 1 8:2 / /home rw\n")
                .0
                .is_empty()
        );
    }

    #[test]
    fn fuse_and_network_mounts_on_top_are_remote() {
        let remote = remote_in(
            b"1 0 0:1 / / rw - nfs a rw\n2 1 0:2 / /my\\040nas rw shared:1 - fuse.sshfs  rw\n3 1 0:3 / /a/b rw - nfs4 c rw\n\
              4 1 8:4 / /a rw - ext4 d rw\n5 1 0:5 / /ctl rw - fusectl e rw\n6 1 0:6 / /c rw - 9p f rw\n",
        );
        let held =
            ["/etc", "/my nas/x", "/a/b", "/ctl", "/c"].map(|path| remote.hold(path.as_ref()));
        assert_eq!(held, [false, true, false, false, true]);
    }

    #[test]
    fn only_the_mounts_on_top_say_what_is_read_only() {
        let table = b"2 1 8:2 / /early ro - ext4 a rw\n1 0 8:1 / / rw shared:1 - ext4 b rw,errors=remount-ro\n\
                  3 1 8:3 / /a/b ro - ext4 c rw\n4 1 8:4 / /a rw - ext4 d rw\n5 1 8:5 / /disc rw - udf e ro\n";
        let mounts = read_only_in(table);
        let found: Vec<_> = mounts
            .iter()
            .map(|(point, is_read_only)| (point.to_str().unwrap(), *is_read_only))
            .collect();
        assert_eq!(
            found,
            [
                ("/", false),
                ("/a", false),
                ("/disc", true),
                ("/early", true)
            ]
        );
    }
}
