//! Turns the options that shape the file tree into mount operations. This runs in the sandbox's first process, before
//! anything is mounted, so a missing source stops the launch with nothing made.

use std::ffi::{CStr, CString, OsStr, OsString};
use std::io::stdout;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::errno::Errno;
use nix::sys::stat::fstat;
use nix::unistd::ttyname;

use super::op::{Destination, HostPath, MountOp, MountStep, Upper};
use crate::bwrap::diagnostics::{Diagnostic, diagnostic};
use crate::bwrap::fd::Inherited;
use crate::bwrap::invocation::{Entry, EntryKind, Invocation, Writes};
use crate::bwrap::setup::Setup;
use crate::plan::mount::{NO_DEVICES, NO_EXEC, NO_SUID, c_path};

const DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];

const DEVICE_LINKS: [(&str, &CStr); 5] = [
    ("stdin", c"/proc/self/fd/0"),
    ("stdout", c"/proc/self/fd/1"),
    ("stderr", c"/proc/self/fd/2"),
    ("fd", c"/proc/self/fd"),
    ("core", c"/proc/kcore"),
];

/// The parts of proc through which root changes the host.
const HOST_CONTROLS: [&str; 4] = ["sys", "sysrq-trigger", "irq", "bus"];

pub(super) fn mounts(invocation: &Invocation) -> Result<Vec<MountStep>, Diagnostic> {
    let mut layout = Layout {
        setup: &invocation.setup,
        mounts: Vec::with_capacity(invocation.entries.len()),
    };
    for entry in &invocation.entries {
        layout.add(entry)?;
    }
    for entry in &invocation.entries {
        if let EntryKind::BindDescriptor { fd, .. } = &entry.kind {
            fd.close();
        }
    }
    Ok(layout.mounts)
}

struct Layout<'invocation> {
    setup: &'invocation Setup,
    mounts: Vec<MountStep>,
}

impl Layout<'_> {
    fn add(&mut self, Entry { dest, kind }: &Entry) -> Result<(), Diagnostic> {
        let op = match kind {
            EntryKind::Bind {
                source,
                flags,
                optional,
            } => match find(source) {
                Err(Errno::ENOENT) if *optional => return Ok(()),
                found => MountOp::Bind {
                    source: found.map_err(|cause| not_found(source, cause))?,
                    flags: *flags,
                },
            },
            EntryKind::BindDescriptor { number, fd, flags } => MountOp::Bind {
                source: find_open(*number, fd)?,
                flags: *flags,
            },
            EntryKind::Overlay { lower, writes } => overlay(lower, writes)?,
            EntryKind::Proc if self.setup.new.pid || self.setup.pid_namespace.is_some() => {
                MountOp::NewFileSystem {
                    kind: c"proc",
                    options: Vec::new(),
                    flags: NO_SUID | NO_DEVICES | NO_EXEC,
                }
            }
            EntryKind::Proc => MountOp::Bind {
                source: host_path("/proc".as_ref()),
                flags: NO_SUID | NO_DEVICES,
            },
            EntryKind::Dev => self.tmpfs(0o755, None),
            EntryKind::Mqueue => MountOp::NewFileSystem {
                kind: c"mqueue",
                options: Vec::new(),
                flags: 0,
            },
            EntryKind::Tmpfs { mode, size } => self.tmpfs(*mode, *size),
            EntryKind::Dir { mode } => MountOp::Dir { mode: *mode },
            EntryKind::File { fd, mode } => MountOp::Copy {
                mode: *mode,
                content: fd.drain(usize::MAX),
            },
            EntryKind::Data { fd, mode, flags } => MountOp::Data {
                mode: *mode,
                content: fd.drain(usize::MAX),
                flags: *flags,
            },
            EntryKind::Symlink { target } => MountOp::Symlink {
                target: c_path(target.as_ref()),
            },
            EntryKind::Chmod { mode } => MountOp::Chmod { mode: *mode },
            EntryKind::RemountReadOnly => MountOp::RemountReadOnly,
        };
        let optional = matches!(kind, EntryKind::Bind { optional: true, .. });
        self.mounts.push(MountStep {
            dest: Destination::new(dest, parent_mode(kind)),
            op,
            optional,
        });
        match kind {
            EntryKind::Proc => {
                for name in HOST_CONTROLS {
                    self.add_below(dest, name, MountOp::ReadOnlyIfWritable);
                }
            }
            EntryKind::Dev => self.add_devices(dest),
            _ => {}
        }
        Ok(())
    }

    fn add_below(&mut self, dir: &OsStr, name: &str, op: MountOp) {
        self.mounts.push(MountStep {
            dest: Destination::new(Path::new(dir).join(name).as_ref(), 0o755),
            op,
            optional: false,
        });
    }

    fn add_devices(&mut self, dev: &OsStr) {
        let device = |path: &Path| MountOp::Bind {
            source: host_path(path),
            flags: NO_SUID,
        };
        for name in DEVICES {
            self.add_below(dev, name, device(&Path::new("/dev").join(name)));
        }
        for (name, target) in DEVICE_LINKS {
            self.add_below(
                dev,
                name,
                MountOp::Symlink {
                    target: target.into(),
                },
            );
        }
        self.add_below(dev, "shm", MountOp::Dir { mode: 0o755 });
        let options = vec![
            (c"ptmxmode", Some(c"0666".into())),
            (c"mode", Some(c"620".into())),
        ];
        self.add_below(
            dev,
            "pts",
            MountOp::NewFileSystem {
                kind: c"devpts",
                options,
                flags: NO_SUID | NO_EXEC,
            },
        );
        self.add_below(
            dev,
            "ptmx",
            MountOp::Symlink {
                target: c"pts/ptmx".into(),
            },
        );
        if let Ok(terminal) = ttyname(stdout()) {
            self.add_below(dev, "console", device(&terminal));
        }
    }

    fn tmpfs(&self, mode: u32, size: Option<u64>) -> MountOp {
        let label = self
            .setup
            .file_label
            .as_ref()
            .map(|label| label.as_bytes().into());
        let values = [
            (c"mode", Some(format!("{mode:o}").into_bytes())),
            (c"size", size.map(|size| size.to_string().into_bytes())),
            (c"context", label),
        ];
        let options = values
            .into_iter()
            .filter_map(|(key, value)| Some((key, CString::new(value?).ok())))
            .collect();
        MountOp::NewFileSystem {
            kind: c"tmpfs",
            options,
            flags: NO_SUID | NO_DEVICES,
        }
    }
}

/// Parents are closed to the group and to others wherever the entry itself is. Entries with no mode count as closed.
fn parent_mode(kind: &EntryKind) -> u32 {
    let mode = match kind {
        EntryKind::Tmpfs { mode, .. }
        | EntryKind::Dir { mode }
        | EntryKind::File { mode, .. }
        | EntryKind::Data { mode, .. } => *mode,
        _ => 0,
    };
    [0o070, 0o007]
        .into_iter()
        .filter(|class| mode & class == 0)
        .fold(0o755, |parent, class| parent & !class)
}

fn overlay(lower: &[OsString], writes: &Writes) -> Result<MountOp, Diagnostic> {
    let layer = |path: &OsString| find(path).map_err(|cause| not_found(path, cause));
    let upper = match writes {
        Writes::Refused => Upper::None,
        Writes::Discarded => Upper::Temporary,
        Writes::Kept { files, work } => Upper::Host {
            files: layer(files)?,
            work: layer(work)?,
        },
    };
    Ok(MountOp::Overlay {
        lower: lower.iter().rev().map(layer).collect::<Result<_, _>>()?,
        upper,
    })
}

fn host_path(path: &Path) -> HostPath {
    HostPath {
        path: c_path(path),
        inode: None,
    }
}

fn find(path: &OsStr) -> nix::Result<HostPath> {
    let real = std::fs::canonicalize(path)
        .map_err(|error| Errno::try_from(error).unwrap_or(Errno::EINVAL))?;
    Ok(host_path(&real))
}

/// A descriptor from the caller's mount namespace cannot be mounted here, so its path is, if that is still the same file.
fn find_open(number: RawFd, fd: &Inherited) -> Result<HostPath, Diagnostic> {
    let link = OsString::from(format!("/proc/self/fd/{number}"));
    let status = fd
        .with(|fd| fstat(fd))
        .map_err(|_| not_found(&link, Errno::ENOENT))?;
    let source = find(&link).map_err(|cause| not_found(&link, cause))?;
    Ok(HostPath {
        inode: Some((status.st_dev, status.st_ino)),
        ..source
    })
}

fn not_found(path: &OsStr, cause: Errno) -> Diagnostic {
    diagnostic!("Can't find source path ", path).because(cause)
}
