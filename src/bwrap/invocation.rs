//! What the arguments ask for, and the rules about which options go together.

use std::ffi::OsString;
use std::os::fd::RawFd;
use std::path::Path;

use nix::unistd::{getgid, getuid};

use super::fd::Inherited;
use super::misuse::{Misuse, NoLaunch};
use super::setup::Setup;

#[derive(Default)]
pub(super) struct Invocation {
    pub(super) setup: Setup,
    pub(super) try_user_namespace: bool,
    pub(super) entries: Vec<Entry>,
}

/// One of the options that shape the file tree.
pub(super) struct Entry {
    pub(super) dest: OsString,
    pub(super) kind: EntryKind,
}

pub(super) enum EntryKind {
    Bind {
        source: OsString,
        flags: u64,
        optional: bool,
    },
    BindDescriptor {
        number: RawFd,
        fd: Inherited,
        flags: u64,
    },
    Overlay {
        lower: Vec<OsString>,
        writes: Writes,
    },
    Proc,
    Dev,
    Mqueue,
    Tmpfs {
        mode: u32,
        size: Option<u64>,
    },
    Dir {
        mode: u32,
    },
    File {
        fd: Inherited,
        mode: u32,
    },
    Data {
        fd: Inherited,
        mode: u32,
        flags: u64,
    },
    Symlink {
        target: OsString,
    },
    Chmod {
        mode: u32,
    },
    RemountReadOnly,
}

/// Where an overlay's writes go.
pub(super) enum Writes {
    Refused,
    Discarded,
    Kept { files: OsString, work: OsString },
}

impl Invocation {
    /// Checks the options against each other, and adds what they imply.
    pub(super) fn complete(&mut self) -> Result<(), NoLaunch> {
        self.check_user_namespace_options()?;
        if self.setup.command.is_empty() {
            return Err(NoLaunch::NoCommand);
        }
        let setup = &mut self.setup;
        let needs_user_namespace = !getuid().is_root() && setup.user_namespace.is_none();
        setup.new.user |= needs_user_namespace || self.try_user_namespace && has_user_namespaces();
        setup.build_as_root = self
            .entries
            .iter()
            .any(|entry| matches!(entry.kind, EntryKind::Dev));
        Ok(self.check_what_needs_a_namespace()?)
    }

    fn check_user_namespace_options(&self) -> Result<(), Misuse> {
        let setup = &self.setup;
        let (blocks, joins) = (
            setup.userns_block_fd.is_some(),
            setup.user_namespace.is_some(),
        );
        first_broken([
            (
                blocks && !setup.new.user,
                "--userns-block-fd requires --unshare-user",
            ),
            (
                blocks && setup.info_fd.is_none(),
                "--userns-block-fd requires --info-fd",
            ),
            (
                joins && setup.new.user,
                "--userns is not compatible with --unshare-user",
            ),
            (
                joins && self.try_user_namespace,
                "--userns is not compatible with --unshare-user-try",
            ),
            (
                setup.disable_userns && !setup.new.user,
                "--disable-userns requires --unshare-user",
            ),
            (
                setup.disable_userns && blocks,
                "--disable-userns is not compatible with --userns-block-fd",
            ),
        ])
    }

    fn check_what_needs_a_namespace(&self) -> Result<(), Misuse> {
        let setup = &self.setup;
        let keeps_ids = !setup.new.user && setup.user_namespace.is_none();
        let other_uid = setup.uid.is_some_and(|uid| uid != getuid().as_raw());
        let other_gid = setup.gid.is_some_and(|gid| gid != getgid().as_raw());
        first_broken([
            (
                keeps_ids && other_uid,
                "Specifying --uid requires --unshare-user or --userns",
            ),
            (
                keeps_ids && other_gid,
                "Specifying --gid requires --unshare-user or --userns",
            ),
            (
                setup.hostname.is_some() && !setup.new.uts,
                "Specifying --hostname requires --unshare-uts",
            ),
            (
                setup.as_pid_1 && !setup.new.pid,
                "Specifying --as-pid-1 requires --unshare-pid",
            ),
            (
                setup.as_pid_1 && !setup.lock_files.is_empty(),
                "Specifying --as-pid-1 and --lock-file is not permitted",
            ),
        ])
    }
}

fn first_broken<const N: usize>(rules: [(bool, &'static str); N]) -> Result<(), Misuse> {
    rules
        .into_iter()
        .find(|(is_broken, _)| *is_broken)
        .map_or(Ok(()), |(_, rule)| Err(Misuse::Rule(rule)))
}

fn has_user_namespaces() -> bool {
    let says =
        |path, text: &[u8]| std::fs::read(path).is_ok_and(|content| content.starts_with(text));
    Path::new("/proc/self/ns/user").exists()
        && !says("/proc/sys/user/max_user_namespaces", b"0\n")
        && !says("/sys/module/user_namespace/parameters/enable", b"N")
}
