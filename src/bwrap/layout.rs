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

use super::diagnostics::{Diagnostic, diagnostic};
use super::invocation::{Entry, EntryKind, Invocation, Writes};
use crate::bwrap::process::Setup;
use crate::plan::mount::{
    Action, Dest, Expect, Mount, NO_DEVICES, NO_EXEC, NO_SUID, Source, Upper, c_path,
};
use crate::sys::door::Inherited;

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

pub(super) fn mounts(invocation: &Invocation) -> Result<Vec<Mount>, Diagnostic> {
    let mut layout = Layout {
        setup: &invocation.setup,
        mounts: Vec::with_capacity(invocation.entries.len()),
    };
    invocation
        .entries
        .iter()
        .try_for_each(|entry| layout.add(entry))?;
    for entry in &invocation.entries {
        if let EntryKind::BindDescriptor { fd, .. } = &entry.kind {
            fd.close();
        }
    }
    Ok(layout.mounts)
}

struct Layout<'invocation> {
    setup: &'invocation Setup,
    mounts: Vec<Mount>,
}

impl Layout<'_> {
    fn add(&mut self, Entry { dest, kind }: &Entry) -> Result<(), Diagnostic> {
        let action = match kind {
            EntryKind::Bind {
                source,
                flags,
                optional,
            } => match find(source) {
                Err(Errno::ENOENT) if *optional => return Ok(()),
                found => Action::Bind {
                    source: found.map_err(|cause| not_found(source, cause))?,
                    flags: *flags,
                },
            },
            EntryKind::BindDescriptor { number, fd, flags } => Action::Bind {
                source: find_open(*number, fd)?,
                flags: *flags,
            },
            EntryKind::Overlay { lower, writes } => overlay(lower, writes)?,
            EntryKind::Proc if self.setup.new.pid || self.setup.pid_namespace.is_some() => {
                Action::Fresh {
                    kind: c"proc",
                    options: Vec::new(),
                    flags: NO_SUID | NO_DEVICES | NO_EXEC,
                }
            }
            EntryKind::Proc => Action::Bind {
                source: anything_at("/proc".as_ref()),
                flags: NO_SUID | NO_DEVICES,
            },
            EntryKind::Dev => self.tmpfs(0o755, None),
            EntryKind::Mqueue => Action::Fresh {
                kind: c"mqueue",
                options: Vec::new(),
                flags: 0,
            },
            EntryKind::Tmpfs { mode, size } => self.tmpfs(*mode, *size),
            EntryKind::Dir { mode } => Action::Dir { mode: *mode },
            EntryKind::File { fd, mode } => Action::Copy {
                mode: *mode,
                content: fd.drain(usize::MAX),
            },
            EntryKind::Data { fd, mode, flags } => Action::Data {
                mode: *mode,
                content: fd.drain(usize::MAX),
                flags: *flags,
            },
            EntryKind::Symlink { target } => Action::Symlink {
                target: c_path(target.as_ref()),
            },
            EntryKind::Chmod { mode } => Action::Chmod { mode: *mode },
            EntryKind::RemountReadOnly => Action::Seal,
        };
        let optional = matches!(kind, EntryKind::Bind { optional: true, .. });
        self.mounts.push(Mount {
            optional,
            ..Mount::new(Dest::anywhere(dest, parent_mode(kind)), action)
        });
        match kind {
            EntryKind::Proc => HOST_CONTROLS
                .iter()
                .for_each(|name| self.add_below(dest, name, Action::Guard)),
            EntryKind::Dev => self.add_devices(dest),
            _ => {}
        }
        Ok(())
    }

    fn add_below(&mut self, dir: &OsStr, name: &str, action: Action) {
        self.mounts.push(Mount::new(
            Dest::anywhere(Path::new(dir).join(name).as_ref(), 0o755),
            action,
        ));
    }

    fn add_devices(&mut self, dev: &OsStr) {
        let device = |path: &Path| Action::Bind {
            source: anything_at(path),
            flags: NO_SUID,
        };
        for name in DEVICES {
            self.add_below(dev, name, device(&Path::new("/dev").join(name)));
        }
        for (name, target) in DEVICE_LINKS {
            self.add_below(
                dev,
                name,
                Action::Symlink {
                    target: target.into(),
                },
            );
        }
        self.add_below(dev, "shm", Action::Dir { mode: 0o755 });
        let options = vec![
            (c"ptmxmode", Some(c"0666".into())),
            (c"mode", Some(c"620".into())),
        ];
        self.add_below(
            dev,
            "pts",
            Action::Fresh {
                kind: c"devpts",
                options,
                flags: NO_SUID | NO_EXEC,
            },
        );
        self.add_below(
            dev,
            "ptmx",
            Action::Symlink {
                target: c"pts/ptmx".into(),
            },
        );
        if let Ok(terminal) = ttyname(stdout()) {
            self.add_below(dev, "console", device(&terminal));
        }
    }

    fn tmpfs(&self, mode: u32, size: Option<u64>) -> Action {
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
        Action::Fresh {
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

fn overlay(lower: &[OsString], writes: &Writes) -> Result<Action, Diagnostic> {
    let layer = |path: &OsString| find(path).map_err(|cause| not_found(path, cause));
    let upper = match writes {
        Writes::Refused => Upper::None,
        Writes::Discarded => Upper::Temporary,
        Writes::Kept { files, work } => Upper::Host {
            files: layer(files)?,
            work: layer(work)?,
        },
    };
    Ok(Action::Overlay {
        lower: lower.iter().rev().map(layer).collect::<Result<_, _>>()?,
        upper,
    })
}

fn anything_at(path: &Path) -> Source {
    Source {
        path: c_path(path),
        expect: Expect::Anything,
    }
}

fn find(path: &OsStr) -> nix::Result<Source> {
    let real = std::fs::canonicalize(path)
        .map_err(|error| Errno::try_from(error).unwrap_or(Errno::EINVAL))?;
    Ok(anything_at(&real))
}

/// A descriptor from the caller's mount namespace cannot be mounted here, so its path is, if that is still the same file.
fn find_open(number: RawFd, fd: &Inherited) -> Result<Source, Diagnostic> {
    let link = OsString::from(format!("/proc/self/fd/{number}"));
    let status = fstat(fd).map_err(|_| not_found(&link, Errno::ENOENT))?;
    let source = find(&link).map_err(|cause| not_found(&link, cause))?;
    Ok(Source {
        expect: Expect::Inode {
            device: status.st_dev,
            inode: status.st_ino,
        },
        ..source
    })
}

fn not_found(path: &OsStr, cause: Errno) -> Diagnostic {
    diagnostic!("Can't find source path ", path).because(cause)
}
